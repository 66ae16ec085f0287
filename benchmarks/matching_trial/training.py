"""One variant of fine-tuning, in one fold."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from masses import TEST, TRAIN, VALIDATION, Images
from networks import DEVICE, OFFSET, SCALE, Network, pool
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sonomatch.models.fitting.heads import DEVIATION_FLOOR
from sonomatch.models.fitting.logistic import class_weights, fit_linear_head
from sonomatch.stats.roc import auc

SCORED_VIEWS = 2  # The unshifted crop and its mirror image.
FAINT = 0.03
MOMENTUM = 0.8
type Trunk = Callable[[np.ndarray, np.ndarray], list[Tensor]]  # Of images, and a view of each.


@dataclass(frozen=True)
class Variant:
    """`layer_rate` is 0 for the usual preprocessing.

    Attributes:
        head: "regions" and "mp" are linear on those poolings, and train with Adam. "dense" is the
            paper's head, with its SGD, batches and six views an epoch.
        fitted: whether a linear head starts as a logistic regression, and not at zero.
        follows: whether the features are standardised by each batch, and not by the start.
        start: the layer begins as the "usual" preprocessing, in "colour", or at "random".
        patience: training stops after this many epochs without a better validation AUC.
        plant: "faint" squeezes the greys, and "grey-blind" leaves the network only colour to see.
    """

    network: str = "resnet18"
    head: Literal["regions", "mp", "dense"] = "regions"
    fitted: bool = True
    follows: bool = True
    normalise: str = "none"
    rate: float = 1e-4
    layer_rate: float = 0
    start: Literal["usual", "colour", "random"] = "usual"
    with_busi: bool = False
    epochs: int = 30
    patience: int = 5
    plant: Literal["faint", "grey-blind"] | None = None


class Fit(nn.Module):
    """What one fold learns: the layer, the last stage and the head."""

    def __init__(self, variant: Variant, network: Network, size: int, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.unit = torch.ones_like(SCALE) if variant.head == "dense" else SCALE  # As in Matching.
        gain, bias = torch.ones_like(SCALE), OFFSET
        if variant.start == "colour":  # From blue to yellow, as the paper describes its pictures.
            gain = torch.tensor([1.0, 0.5, -1.0], device=DEVICE)
            bias = OFFSET + SCALE * (1 - gain) / 2
        elif variant.start == "random":  # Xavier uniform about mid-grey, as Keras would begin.
            gain = torch.empty_like(SCALE).uniform_(-1.22, 1.22)
            bias = gain * OFFSET
        self.gain, self.shift = nn.Parameter(gain), nn.Parameter(bias / self.unit)
        self.tail = copy.deepcopy(network.stages[-1]).requires_grad_()
        for module in self.tail.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)
        self.dense, self.regions = variant.head == "dense", variant.head == "regions"
        self.follows = variant.follows and not self.dense
        with torch.device(DEVICE), torch.no_grad():
            blank = torch.zeros(1, 2, size, size)
            width = self.features(network.trunk(blank, SCALE[None], OFFSET[None])).shape[1]
            self.centre, self.spread = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
            self.head = nn.Sequential(nn.Linear(width, 1))
            if self.dense:
                hidden = nn.Linear(width, 4096), nn.ReLU(), nn.Dropout(0.8), nn.Linear(4096, 256)
                self.head = nn.Sequential(*hidden, nn.ReLU(), nn.Linear(256, 1))
                for linear in self.head[0], self.head[3], self.head[5]:
                    nn.init.xavier_uniform_(linear.weight)
                    nn.init.zeros_(linear.bias)

    def layer(self) -> Tensor:
        """[2, 3]: a and b."""
        return torch.stack([self.gain * SCALE, self.shift * self.unit])

    def features(self, maps: list[Tensor]) -> Tensor:
        last = self.tail(maps[-1])
        return (
            last.flatten(1)
            if self.dense
            else pool(maps[0], [*maps[1:], last], regions=self.regions)
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        features = self.features(maps)
        centre, spread = self.centre, self.spread
        if self.follows and self.head.training:
            centre, variance = features.mean(0), features.var(0, correction=0) + 1e-16
            spread = 1 / variance.sqrt().clamp(DEVIATION_FLOOR * variance.sqrt().mean())
            self.centre.lerp_(centre.detach(), 1 - MOMENTUM)
            self.spread.reciprocal_().lerp_(1 / spread.detach(), 1 - MOMENTUM).reciprocal_()
        return self.head((features - centre) * spread)[:, 0]

    @torch.no_grad()
    def over(self, trunk: Trunk, rows: np.ndarray, *, features: bool = False) -> np.ndarray:
        """These images' mean scores, or mean features."""
        self.head.eval()
        parts = []
        for batch in np.array_split(rows, math.ceil(len(rows) / 16)):
            views = np.tile(range(SCORED_VIEWS), len(batch))
            values = (self.features if features else self)(trunk(batch.repeat(SCORED_VIEWS), views))
            parts.append(values.unflatten(0, (-1, SCORED_VIEWS)).mean(1))
        self.head.train()
        return torch.cat(parts).cpu().numpy()

    @torch.no_grad()
    def start_from(self, features: np.ndarray, labels: np.ndarray) -> None:
        head = fit_linear_head(features.astype(float), labels, 5 / features.shape[1])
        ((kernel, bias),) = head.layers
        ours = self.centre, self.spread, self.head[0].weight, self.head[0].bias
        for own, value in zip(ours, (*dict(head.scaler).values(), kernel.T, bias), strict=True):
            own.copy_(torch.tensor(value))
        self.spread.clamp_(min=1e-6)


def planted(plant: str | None, network: Network, crops: Tensor) -> tuple[Network, Tensor]:
    if plant == "faint":
        crops = crops.float()
        crops[:, :, 0] = 0.5 + FAINT * (crops[:, :, 0] - 0.5)
    if plant == "grey-blind":
        network = copy.deepcopy(network)
        kernel = network.stages[0][0].weight
        seen = kernel.sum(1, keepdim=True)  # Brightness filters, turned to red against blue.
        kernel.copy_(seen * torch.tensor([SCALE[2], 0, -SCALE[0]]).to(seen)[:, None, None] / 9)
    return network, crops


def remembered(network: Network, crops: Tensor) -> Trunk:
    """The trunk under the usual preprocessing, which sees each crop once for all folds."""
    known: dict[tuple[int, int], tuple[Tensor, ...]] = {}

    def trunk(rows: np.ndarray, views: np.ndarray) -> list[Tensor]:
        keys = list(zip(rows, views, strict=True))
        if new := [key for key in keys if key not in known]:
            maps = network.trunk(crops[*np.transpose(new)], SCALE[None], OFFSET[None])
            known.update(zip(new, zip(*maps, strict=True), strict=True))
        return [torch.stack(each) for each in zip(*(known[key] for key in keys), strict=True)]

    return trunk


def train(
    variant: Variant, network: Network, images: Images, crops: Tensor, usual: Trunk, fold: int
) -> dict:
    """At the best epoch: the scores of the fold's test masses and of OASBUD, and the layer."""
    fit, labels, roles = (
        Fit(variant, network, crops.shape[-1], fold),
        images.labels,
        images.roles[fold],
    )

    def coloured(rows: np.ndarray, views: np.ndarray) -> list[Tensor]:
        return network.trunk(crops[rows, views], *fit.layer()[:, None])

    trunk = coloured if variant.layer_rate else usual
    rows = np.flatnonzero((roles == TRAIN) | variant.with_busi & (images.sets == "BUSI"))
    held_out = np.flatnonzero(roles == VALIDATION)
    if not fit.dense:
        features = fit.over(usual if variant.start == "usual" else trunk, rows, features=True)
        fit.start_from(features, labels[rows])
        if not variant.fitted:
            nn.init.zeros_(fit.head[0].weight)

    groups = [
        {"params": [fit.gain, fit.shift], "lr": variant.layer_rate},
        {"params": [*fit.tail.parameters(), *fit.head.parameters()], "lr": variant.rate},
    ]
    optimiser = (
        torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=True)
        if fit.dense
        else torch.optim.Adam(groups, eps=1e-7, fused=True)
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: 1 - fit.dense * done / 100)
    size, shown = (40, 6) if fit.dense else (16, 1)
    targets, weights = torch.tensor(labels).to(SCALE), torch.zeros(len(labels)).to(SCALE)
    weights[rows] = torch.tensor(class_weights(labels[rows])).to(SCALE)
    random = np.random.default_rng(fold)  # So that the arms see the same crops in the same order.
    aucs: list[float] = []
    while len(aucs) < min(variant.epochs, 1 + np.argmax(aucs or [0]) + variant.patience):
        order = random.permutation(rows.repeat(shown))
        for batch in np.array_split(order, math.ceil(len(order) / size)):
            scores = fit(trunk(batch, random.integers(6, size=len(batch))))
            binary_cross_entropy_with_logits(scores, targets[batch], weights[batch]).backward()
            optimiser.step()
            optimiser.zero_grad()
        schedule.step()
        aucs.append(auc(labels[held_out], fit.over(trunk, held_out)))
        if np.argmax(aucs) == len(aucs) - 1:
            best = copy.deepcopy(fit.state_dict())
    fit.load_state_dict(best)
    tested = np.flatnonzero((roles == TEST) | (images.sets == "OASBUD"))
    return {
        "rows": tested.tolist(),
        "scores": fit.over(trunk, tested).tolist(),
        "validation": aucs,
        "layer": fit.layer().tolist(),
    }
