"""The dashboard's waits in headless Chromium, with 20 runs of 2,000 masses.

    python benchmarks/dashboard.py DATA

The runs hold made-up scores, so DATA is not read. Times are seconds on the wall clock.
"""

import argparse
import json
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

TESTS = Path(__file__).resolve().parent.parent / "tests"
driving = SimpleNamespace(**runpy.run_path(str(TESTS / "dashboard/driving.py")))
synthetic = SimpleNamespace(**runpy.run_path(str(TESTS / "report/synthetic_runs.py")))

# Each page's last block, so that its time is that of the whole page.
PAGES = {
    "Decide": "Subgroups by scanner",
    "Cases": "Errors: 1 to",
    "Robustness": "The steps that turn one RF line",
    "Search": "Provenance and versions",
    "Try": "Image, DICOM or RF frame",
}
SLIDERS = {"Decide": ".confusion", "Cases": ".card", "Robustness": ".card header"}
# Timed inside the page, from the key press to the first frame that shows other text.
WATCH = """selector => {
  const read = () => document.querySelector(selector)?.textContent, before = read();
  window.answered = new Promise(done => addEventListener("keydown", event => {
    const look = () => read() && read() !== before
      ? done((performance.now() - event.timeStamp) / 1000) : requestAnimationFrame(look);
    look();
  }, {once: true, capture: true}));
}"""


def measure(data: Path, quick: bool = False) -> dict[str, Any]:
    runs, masses, moves = (4, 200, 2) if quick else (20, 2000, 10)
    with tempfile.TemporaryDirectory() as folder, driving.chromium() as browser:
        cases = synthetic.make_cases(masses)
        for seed in range(runs):
            experiment = list(synthetic.MODELS)[seed % len(synthetic.MODELS)]
            out = Path(folder, f"{seed:02d}-{experiment}")
            synthetic.make_run(out, experiment, cases=cases, seed=seed, pictures=seed == runs - 1)
        page = browser.new_page(viewport=driving.WINDOW)
        page.set_default_timeout(120_000)
        started = time.perf_counter()
        with driving.dashboard(folder) as url:
            start_up = time.perf_counter() - started
            first_view = _timed(partial(_open, page, url))
            other_models = _timed(partial(_drop_a_model, page))
            pages, sliders = {}, {}
            for title, text in PAGES.items():
                pages[title] = _timed(partial(driving.visit, page, title, text))
                if title in SLIDERS:
                    sliders[title] = _slider(page, SLIDERS[title], moves)
    return {
        "ratios": {},
        "runs": runs,
        "masses": masses,
        "start_up_s": round(start_up, 2),
        "first_view_s": first_view,
        "other_models_s": other_models,
        "first_visit_s": pages,
        "slider_s": sliders,
    }


def _timed(action: Callable[[], None]) -> float:
    started = time.perf_counter()
    action()
    return round(time.perf_counter() - started, 2)


def _open(page: Any, url: str) -> None:
    page.goto(url, wait_until="commit")
    page.locator(".chart svg").first.wait_for()


def _drop_a_model(page: Any) -> None:
    drawn = page.locator(".chart svg text").count()
    page.get_by_test_id("stMultiSelect").get_by_role("button", name="Remove").first.click()
    page.wait_for_function(
        "n => (document.querySelectorAll('.chart svg text').length || n) < n", arg=drawn
    )
    page.keyboard.press("Escape")


def _slider(page: Any, selector: str, moves: int) -> dict[str, float]:
    seconds = []
    for move in range(moves):
        page.evaluate(WATCH, selector)
        page.get_by_role("slider").press("Home" if move % 2 else "End")
        seconds.append(page.evaluate("window.answered"))
        driving.settle(page)
    return {"median": round(statistics.median(seconds), 3), "slowest": round(max(seconds), 3)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", default=Path())
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    print(json.dumps(measure(given.data, given.quick), indent=2))
