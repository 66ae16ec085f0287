"""The trial's networks in PyTorch, cut where sonomatch cuts them, with the publishers' weights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sonomatch.models.backbones.backbone import IMAGENET_OFFSET, IMAGENET_SCALE

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCALE = torch.tensor(IMAGENET_SCALE, device=DEVICE)
OFFSET = torch.tensor(IMAGENET_OFFSET, device=DEVICE)


@dataclass
class Network:
    """Four stages. The last is the one that is tuned."""

    stages: list[nn.Module]

    def trunk(self, crops: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        """The regions and the frozen stages' maps, behind the layers `a` and `b` [n, 3]."""
        images = crops[:, 0, ..., None].float() * a[:, None, None] + b[:, None, None]
        maps = [images.permute(0, 3, 1, 2)]
        for stage in self.stages[:-1]:
            maps.append(stage(maps[-1]))
        bits = torch.arange(4, device=DEVICE, dtype=torch.uint8)[:, None, None]
        areas = crops[:, 1:].byte() >> bits & 1
        return [nn.functional.avg_pool2d(areas.float(), 2), *maps[1:]]


def pool(areas: Tensor, maps: list[Tensor], *, regions: bool) -> Tensor:
    """sonomatch's box_regions or mp pooling of maps [n, c, h, w], or of tokens [n, 1 + t, c]."""
    means = []
    for x in maps[-3:] if regions else maps:
        x = x.flatten(2).mT if x.ndim == 4 else x[:, 1:]
        if regions:
            cover = nn.functional.adaptive_avg_pool2d(areas, math.isqrt(x.shape[1])) + 1e-6
            means.append(nn.functional.normalize(cover.flatten(2), 1, 2) @ x)
        else:
            means.append(x.mean(1, keepdim=True, dtype=torch.float32))
    return torch.cat([nn.functional.normalize(each.float(), dim=2).flatten(1) for each in means], 1)


def resnet18() -> Network:
    import timm

    net = timm.create_model("resnet18.a1_in1k", pretrained=True)
    first = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1)
    return Network([first, net.layer2, net.layer3, net.layer4])


def dinov2_small() -> Network:
    from transformers import Dinov2Model

    net = Dinov2Model.from_pretrained("facebook/dinov2-small", dtype=torch.float32)
    blocks = [list(net.encoder.layer[start : start + 3]) for start in range(0, 12, 3)]
    blocks[0].insert(0, net.embeddings)
    return Network([nn.Sequential(*stage) for stage in blocks])


def load(name: str) -> Network:
    """Frozen, with batch normalisation in inference mode."""
    network = {"resnet18": resnet18, "dinov2_small": dinov2_small}[name]()
    for stage in network.stages:
        stage.to(DEVICE, memory_format=torch.channels_last).eval().requires_grad_(False)
    return network
