import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from sonomatch.cluster.session import keep_workers
from sonomatch.experiments.finetune.experiment import finetune
from sonomatch.experiments.finetune.settings import FinetuneSettings


@pytest.fixture(scope="module")
def tune(tmp_path_factory):
    """Runs the experiment on a manifest's table, with one Ray and one cache for the module."""

    def run(table, **changes):
        folder = tmp_path_factory.mktemp("study")
        table.to_csv(folder / "manifest.csv", index=False)
        small = {"backbone": "tiny", "folds": 2, "replicates": 200, "epochs": 2, "batch_size": 8}
        small |= {"learning_rates": (1e-3, 1e-2), "matching_epochs": 5, "patience": 2}
        settings = FinetuneSettings(**small | changes)
        return finetune(folder / "manifest.csv", folder / "run", settings)

    with pytest.MonkeyPatch.context() as patch, keep_workers():
        patch.setenv("SONOMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield run


@pytest.fixture(scope="session")
def patients(tmp_path_factory):
    """A manifest's table. A patient's masses share a texture, which is coarser in cancer."""

    def draw(count, *, seed=0, effect=1.0, masses=1):
        folder, random = tmp_path_factory.mktemp("scans"), np.random.default_rng(seed)
        y, x = np.ogrid[-40:40, -40:40]
        rows = []
        for patient in range(count):
            malignant = patient % 2
            grain = random.uniform(0.5, 2, 2) + effect * malignant
            for name in [f"{patient}-{mass}" for mass in range(masses)]:
                for view in range(1 + (patient % 5 == 0)):
                    inside = (y / random.uniform(12, 22)) ** 2 + (x / 20) ** 2 < 1
                    speckle = gaussian_filter(random.normal(size=inside.shape), grain)
                    grey = 128 + 25 * speckle / speckle.std() - 30 * inside
                    image, mask = folder / f"{name}-{view}.png", folder / f"{name}-{view}m.png"
                    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(image)
                    Image.fromarray(inside).save(mask)
                    label = "malignant" if malignant else "benign"
                    rows.append([image, mask, label, patient, name])
        return pd.DataFrame(rows, columns=["image", "mask", "label", "patient", "lesion"])

    return draw
