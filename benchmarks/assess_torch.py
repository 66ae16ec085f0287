"""The baseline of assess.py: python benchmarks/assess_torch.py FOLDER OUT.csv

It gives `pretrained`'s outlines, probabilities and measurements from PyTorch, in batches. It runs
only the nine blocks that are read, shares the frame's tokens between finder and classifier, uses
fused attention, and reads files on a thread of its own. It draws no case sheet and no heat map.
What is no network is sonomatch's own code.
"""

import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.functional import conv2d, layer_norm
from transformers import Dinov2Model

from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.findings.measurements import measure
from sonomatch.imaging.crop import bounds
from sonomatch.imaging.field import Field, cut
from sonomatch.models.backbones.dinov2 import DINOV2_SMALL, PATCH_PX, WIDTH, interpolation
from sonomatch.models.features import context_extractor as context
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.features.tokens import CROP_PX, FRAME_PX
from sonomatch.models.finder import finder as rules
from sonomatch.models.finder.decoder import TOKEN_LEVELS, UPSAMPLING, decode
from sonomatch.models.finder.looks import CLOSE_UP_MARGIN
from sonomatch.models.saved.folder import load_model

BATCH = int(os.environ.get("BATCH", 4))  # Scans, so twice as many pictures.
STAGES = (3, 6, 9)


class Networks:
    def __init__(self, finder: rules.Finder) -> None:
        source = DINOV2_SMALL.checkpoint
        self.vit = Dinov2Model.from_pretrained(source.repository, revision=source.revision).eval()
        self.blocks = self.vit.encoder.layer[: max(STAGES)]
        table = finder.weights.read()["positions.table"]
        self.positions = {
            side: torch.from_numpy(interpolation(side // PATCH_PX) @ table)
            for side in (FRAME_PX, CROP_PX)
        }

    def tokens(self, pictures: list[np.ndarray]) -> tuple[torch.Tensor, np.ndarray]:
        """Of each picture and its mirror image: tokens [2n, g, g, stages, c], and the pictures."""
        greys = np.stack([each[:, ::step] for each in pictures for step in (1, -1)])
        images = torch.from_numpy(MatchingLayer.usual(DINOV2_SMALL)(greys)).permute(0, 3, 1, 2)
        x = self.vit.embeddings.patch_embeddings(images)
        x = torch.nn.functional.pad(x, (0, 0, 1, 0)) + self.positions[greys.shape[1]]
        kept = []
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            if number in STAGES:
                kept.append(layer_norm(x[:, 1:], (WIDTH,), eps=1e-6))
        return torch.stack(kept, 2).unflatten(1, (greys.shape[1] // PATCH_PX, -1)), greys

    def odds(self, decoder: dict, tokens: torch.Tensor, greys: np.ndarray) -> np.ndarray:
        def conv(x, name, filters, side, dilation):
            kernel, bias = (
                torch.tensor(decoder[f"{name}.{k}"]).float() for k in ("kernel", "bias")
            )
            x, kernel = x.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1)
            return conv2d(x, kernel, bias, 1, side // 2 * dilation, dilation).permute(0, 2, 3, 1)

        size = (tokens.shape[1] * UPSAMPLING,) * 2
        small = np.stack([cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in greys])
        levels = (tokens.flatten(3) * TOKEN_LEVELS).round().clip(-127, 127) / TOKEN_LEVELS
        hint = torch.zeros(*tokens.shape[:3], 1)
        odds = decode(Arrays, conv, levels, torch.from_numpy(small)[..., None], hint)
        return ((odds[::2] + odds[1::2].flip(2)) / 2).numpy()


class Arrays:
    """The NumPy functions that the decoder is written in."""

    maximum, transpose, reshape = torch.clamp_min, torch.permute, torch.reshape
    concatenate = torch.concatenate


def prepare(file: Path) -> tuple:
    scan = read_scan(ScanSource(file))
    field = Field.of(scan)
    return file, scan, field, field.picture(field.whole, FRAME_PX)


def pooled(look: str, tokens: np.ndarray, cover: np.ndarray) -> dict[str, np.ndarray]:
    weights = context.region_weights(context.regions_of(cover, look), tokens[0, :, :, 0])
    sides = zip((weights, weights[..., ::-1]), tokens, strict=True)
    both = np.stack([np.tensordot(own, maps, 2) for own, maps in sides])
    return {
        f"dinov2_small-{look}.block{stage}": both[:, :, index].reshape(2, -1)
        for index, stage in enumerate(STAGES)
    }


def rows_of(batch: tuple, model, networks: Networks, out: Path) -> list[tuple]:
    files, scans, fields, pictures = zip(*batch, strict=True)
    finder, (frames, greys) = model.finder, networks.tokens(pictures)
    proposals = []
    for index, odds in enumerate(networks.odds(finder.frame, frames, greys)):
        field = fields[index]
        odds = field.paste(odds, field.whole, background=-np.inf)
        for rank, region in enumerate(rules._regions(odds)[: rules.MOST_MASSES]):
            if odds[region].mean() < finder.threshold + rules.FURTHER_MASS * bool(rank):
                if not rank:
                    break
                continue
            proposals.append((index, region, field.around(bounds(region), CLOSE_UP_MARGIN)))
    if not proposals:
        return []
    close = networks.tokens([fields[i].picture(window, CROP_PX) for i, _, window in proposals])
    masses = []
    for (index, region, window), odds in zip(
        proposals, networks.odds(finder.close_up, *close), strict=True
    ):
        regions = rules._regions(fields[index].paste(odds, window, background=-np.inf))
        outline = max(regions, key=lambda each: (each & region).sum())
        outline = rules._filled(
            outline if (outline & region).sum() > 0.15 * region.sum() else region
        )
        if not any(i == index and (outline & field.outline).any() for i, field, _ in masses):
            field = replace(fields[index], outline=outline)
            masses.append((index, field, field.around(context._extent(field), context.CROP_MARGIN)))
    crops = networks.tokens([field.picture(window, CROP_PX) for _, field, window in masses])[0]
    rows = []
    for number, (index, field, window) in enumerate(masses):
        frame, crop = frames[2 * index :][:2].numpy(), crops[2 * number :][:2].numpy()
        blocks = pooled("frame", frame, cut(field.outline, field.whole, FRAME_PX))
        blocks |= pooled("crop", crop, cut(field.outline, window, CROP_PX))
        blocks["dinov2_small-frame.layout"] = context._layout(frame[0, :, :, -1])[None]
        probability = model.answer([blocks], frozenset(), {}).probability
        outline = field.outline_in(scans[index], field.outline)
        cv2.imwrite(
            str(out.with_name(f"{files[index].stem}-{number}.png")), np.uint8(outline) * 255
        )
        size = measure(replace(scans[index], outline=outline, outline_kind="found"))
        rows.append((files[index], probability, size.width_mm, size.height_mm, size.orientation))
    return rows


def main(folder: Path, out: Path) -> None:
    model = load_model("pretrained")
    networks = Networks(model.finder)
    out.parent.mkdir(parents=True, exist_ok=True)
    # NumPy's idle threads would spin on PyTorch's cores.
    limit = threadpool_limits({"libscipy_openblas": 1})
    with limit, torch.inference_mode(), ThreadPoolExecutor(1) as reader, out.open("w") as file:
        writer = csv.writer(file)
        writer.writerow(("image", "probability", "width_mm", "height_mm", "orientation"))
        prepared = reader.map(prepare, sorted(folder.iterdir()), buffersize=2 * BATCH)
        for batch in batched(prepared, BATCH, strict=False):
            writer.writerows(rows_of(batch, model, networks, out))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
