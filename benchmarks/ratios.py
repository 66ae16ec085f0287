"""Every speed ratio in one run: `make bench`, or `python benchmarks/ratios.py DATA OUT [NAME...]`.

Each benchmark has a process to itself, so that none inherits another's threads or memory.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from sonomatch.runs.atomic import write_json

BENCHMARKS = ("bootstrap", "features", "assess", "svm_grid", "sweep", "serve", "lr_search")
MEASURE = """
import importlib, sys
from pathlib import Path
from sonomatch.runs.atomic import write_json
write_json(Path(sys.argv[3]), importlib.import_module(sys.argv[1]).measure(Path(sys.argv[2])))
"""


def main(data: Path, out: Path, names: list[str]) -> None:
    if not (data / "data" / "breast").is_dir():
        sys.exit(f"Expected BrEaST in {data}/data/breast. Set SONOMATCH_TEST_DATA to its folder.")
    ratios, details, failed = {}, {}, []
    for name in names or BENCHMARKS:
        print(f"Measuring {name}", flush=True)
        part, start = out.with_name(f"bench-{name}.json"), time.perf_counter()
        command = [sys.executable, "-c", MEASURE, name, data, part]
        if subprocess.run(command, cwd=Path(__file__).parent).returncode:
            failed.append(name)
            continue
        details[name] = json.loads(part.read_bytes()) | {"total_s": time.perf_counter() - start}
        part.unlink()
        ratios |= details[name].pop("ratios")
        write_json(out, {"ratios": ratios, "details": details})
    print(json.dumps({"ratios": ratios}, indent=2))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
