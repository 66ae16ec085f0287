"""A simulated RF cohort, for trying the product without patients' data."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sonomatch.data.simulation.phantom import PITCH_MM, SAMPLING_MHZ, PhantomMass, scan_mass
from sonomatch.errors import InputError
from sonomatch.progress import track

MARKER = "simulated.json"
MIN_MASSES, MAX_MASSES = 2, 10_000
SCANS_PER_MASS = 2
# How malignant a mass looks is normal with unit deviation, and the classes' means lie this far
# apart. So nothing that is seen in the images can beat an AUC of Φ(1.9/√2) = 0.91 in the long run.
SEPARATION = 1.9
# Each reader's error, and leaning towards higher categories, on that scale.
READERS = {"a": (0.5, 0.2), "b": (0.8, -0.1), "c": (1.1, 0.0)}
CATEGORIES = ("2", "3", "4a", "4b", "4c", "5")
CATEGORY_EDGES = (-1.7, -0.7, 0.1, 0.8, 1.6)


def simulate(out: str | Path, *, masses: int = 60, seed: int = 0) -> Path:
    """Write a cohort to the folder `out`, which is then DATA. Half the masses are malignant.

    Args:
        masses: how many, each with two RF frames.
        seed: the same seed gives the same cohort.

    Example:
        >>> train(simulate("cohort", masses=40), "runs/trial")
    """
    out = Path(out)
    prepare_folder(out, masses, seed, folders=("rf", "masks"), last="manifest.csv")
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(masses) % 2)
    rows, patient, age = [], 0, 0
    for index, label in enumerate(track(labels, "Simulating")):
        if index % 8 != 7:  # Every eighth mass is the last patient's second.
            patient += 1
            age = round(np.clip(rng.normal(48 + 10 * label, 12), 20, 90))
        look = rng.normal(SEPARATION * (label - 0.5))
        mass = draw_mass(look, rng)
        case = {
            "label": "malignant" if label else "benign",
            "patient": f"p{patient:04}",
            "lesion": f"m{index + 1:04}",
            "sampling_mhz": SAMPLING_MHZ,
            "pitch_mm": PITCH_MM,
            "age": age,
        }
        case |= {f"birads_{name}": rating for name, rating in draw_ratings(look, rng).items()}
        for scan in range(1, SCANS_PER_MASS + 1):
            rf, outline = scan_mass(mass, rng)
            name = f"{case['lesion']}_{scan}"
            np.save(out / f"rf/{name}.npy", rf)
            Image.fromarray(outline).save(out / f"masks/{name}.png")
            rows.append({"image": f"rf/{name}.npy", "mask": f"masks/{name}.png", **case})
    # Written last, so that an interrupted run leaves no cohort.
    with (out / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return out


def prepare_folder(out: Path, masses: int, seed: int, *, folders: Sequence[str], last: str) -> None:
    """Mark `out` as simulated. A folder with the mark but without the file `last` is reused."""
    if not MIN_MASSES <= masses <= MAX_MASSES or seed < 0:
        raise InputError(
            f"Expected {MIN_MASSES} to {MAX_MASSES:,} masses and a seed of 0 or more, found "
            f"{masses} and {seed}."
        )
    marker = out / MARKER
    unfinished = marker.is_file() and (out / folders[0]).is_dir() and not (out / last).exists()
    if out.exists() and not unfinished and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: Expected a new or empty folder, found it in use. Name another.")
    for folder in folders:
        (out / folder).mkdir(parents=True, exist_ok=True)
    text = json.dumps({"simulated": True, "masses": masses, "seed": seed})
    marker.write_text(text + "\n", encoding="utf-8")


def draw_mass(look: float, rng: np.random.Generator) -> PhantomMass:
    """`look` is how malignant the mass looks, on the scale of `SEPARATION`."""
    traits = 1 / (1 + np.exp(-1.5 * rng.normal(look, 0.6, 4)))
    return PhantomMass(rng.uniform(3.2, 5.8), rng.uniform(10.5, 14.5), *traits.tolist())


def draw_ratings(look: float, rng: np.random.Generator) -> dict[str, str]:
    """Each reader's BI-RADS category."""
    return {
        reader: CATEGORIES[np.searchsorted(CATEGORY_EDGES, rng.normal(look + leaning, error))]
        for reader, (error, leaning) in READERS.items()
    }
