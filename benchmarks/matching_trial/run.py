"""The matching layer's trial, which needs the `hf` extra. It uses a GPU if there is one.

masses.py makes its input, and summary.py its table. Each fit's result is one file in OUT, and is
not made again. Several processes, of one thread each, may share OUT.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import astuple
from functools import cache, lru_cache, partial
from pathlib import Path

import torch
from direct_search import search
from masses import FOLDS, Images
from networks import DEVICE, load
from training import Variant, planted, remembered, train
from variants import COMPARISONS, without_layer

SEARCH = "search"


def name_of(variant: Variant) -> str:
    return "_".join(map(str, astuple(variant)))


def main(masses: str, out: Path, names: list[str], size: int, fits: int) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    images = Images.read(masses)

    @cache
    def crops(normalise: str) -> torch.Tensor:
        return torch.tensor(images.crops(normalise, size), device=DEVICE)

    @lru_cache(maxsize=1)
    def inputs(name: str, normalise: str, plant: str | None) -> tuple:
        network, own = planted(plant, load(name), crops(normalise))
        return network, images, own, remembered(network, own)

    def tuned(variant: Variant, fold: int) -> dict:
        return train(variant, *inputs(variant.network, variant.normalise, variant.plant), fold)

    work: dict[str, Callable[[], dict]] = {}
    for name in names or [*COMPARISONS, SEARCH]:
        if name == SEARCH:
            work[SEARCH] = lambda: search(load("resnet18"), images, crops("none"))
            continue
        for fold in range(fits):
            for variant in COMPARISONS[name], without_layer(COMPARISONS[name]):
                work[f"{name_of(variant)}-{fold}"] = partial(tuned, variant, fold)
    out.mkdir(exist_ok=True)
    for name, make in work.items():
        file = out / f"{name}.json"
        try:
            file.touch(exist_ok=False)  # Claims it. Delete empty files after a crash.
        except FileExistsError:
            continue
        began = time.perf_counter()
        file.write_text(json.dumps(make()))
        print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masses")
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="Comparisons of variants.py, or `search`.")
    parser.add_argument("--size", type=int, default=112, help="The crops' side in pixels.")
    parser.add_argument("--fits", type=int, default=FOLDS, help="Of three seeds' five folds.")
    main(**vars(parser.parse_args()))
