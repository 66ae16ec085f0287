"""A search of the layer's six numbers with no gradient, in front of the frozen network.

Each fold takes the colouring under which ridge regression has the best leave-one-out AUC on its
training and validation masses. The first colouring is the usual preprocessing.
"""

from collections import defaultdict

import numpy as np
import torch
from masses import TEST, TRAIN, VALIDATION, Images
from networks import OFFSET, SCALE, Network, pool
from scipy.stats import qmc
from torch import Tensor

from sonomatch.progress import track
from sonomatch.stats.roc import auc

COLOURINGS = 64
PENALTY = 1.0  # Against features whose squares sum to about one.


def colourings() -> Tensor:
    """[colourings, 2, 3]: slopes within ±2 times the usual, and mid-grey moved by up to ±0.3."""
    draws = torch.tensor(qmc.Sobol(6, rng=0).random(COLOURINGS) * 2 - 1).to(SCALE)
    gain, lift = 2 * draws[:, :3], 0.3 * draws[:, 3:]
    gain[0], lift[0] = 1, 0
    return torch.stack([gain * SCALE, OFFSET + SCALE * (lift + (1 - gain) / 2)], 1)


def pooled(network: Network, crops: Tensor, layer: Tensor) -> dict[str, Tensor]:
    areas, *maps = network.trunk(crops, *layer[:, None])
    maps.append(network.stages[-1](maps[-1]))
    return {
        "regions": pool(areas, maps, regions=True),
        "MP": pool(areas, maps, regions=False),
        "last stage": pool(areas, maps[-1:], regions=False),
    }


def ridge(features: Tensor, labels: Tensor, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Leave-one-out scores of `rows`, and scores of all images, under each colouring."""
    centred = features - features[:, rows].mean(1, keepdim=True)
    deviation = centred[:, rows].std(1, keepdim=True)
    scaled = centred / deviation.clamp(0.1 * deviation.mean(2, keepdim=True))
    gram = scaled @ scaled[:, rows].mT / features.shape[2] + 1  # The 1 is the intercept.
    inverse = torch.linalg.inv(gram[:, rows] + PENALTY * torch.eye(len(rows)).to(gram))
    duals = inverse @ labels[rows]
    left_out = labels[rows] - duals / inverse.diagonal(dim1=1, dim2=2)
    return left_out, (gram @ duals[..., None])[..., 0]


@torch.no_grad()
def search(network: Network, images: Images, crops: Tensor) -> dict[str, list[dict]]:
    """Each fold's result, as from `train`, for each pooling with the usual and the found layer."""
    layers, kept = colourings(), np.flatnonzero(images.sets != "BUSI")
    labels, results = images.labels[kept], defaultdict(list)
    passes = [
        pooled(network, batch, layer)
        for layer in track(layers, "Colouring")
        for batch in crops[kept, 0].split(32)
    ]
    for kind in passes[0]:
        features = torch.cat([each[kind] for each in passes]).unflatten(0, (len(layers), -1))
        for roles in images.roles[:, kept]:
            rows = np.flatnonzero(np.isin(roles, [TRAIN, VALIDATION]))
            tested = np.flatnonzero(np.isin(roles, [TEST, 0]))
            left_out, scores = ridge(features, torch.tensor(2 * labels - 1).to(SCALE), rows)
            best = np.argmax([auc(labels[rows], each) for each in left_out.cpu().numpy()])
            for arm, index in ("usual", 0), ("found", best):
                result = {
                    "rows": kept[tested],
                    "scores": scores[index, tested],
                    "layer": layers[index],
                }
                results[f"{kind}, {arm}"].append({key: x.tolist() for key, x in result.items()})
    return results
