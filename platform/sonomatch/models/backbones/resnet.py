"""ResNet-18 and ResNet-50 (He et al., 2016), with timm's "ResNet strikes back" weights."""

from functools import partial
from typing import TYPE_CHECKING

from sonomatch.models.backbones.backbone import BuiltInBackbone, Tensor
from sonomatch.models.backbones.checkpoint import HubCheckpoint, convolutions

if TYPE_CHECKING:
    from sonomatch.models.backbones.builder import Builder

STAGES = ("layer1", "layer2", "layer3", "layer4")


def block(net: Builder, x: Tensor, name: str, stride: int, *, bottleneck: bool) -> Tensor:
    if bottleneck:
        y = net.conv(net.conv(x, f"{name}.conv1"), f"{name}.conv2", stride=stride)
        y = net.conv(y, f"{name}.conv3", relu=False)
    else:
        y = net.conv(net.conv(x, f"{name}.conv1", stride=stride), f"{name}.conv2", relu=False)
    if y.shape != x.shape:
        x = net.conv(x, f"{name}.downsample.0", stride=stride, relu=False)
    return net.ops.relu(y + x)


def connect(
    net: Builder, images: Tensor, *, depths: tuple[int, ...], bottleneck: bool
) -> dict[str, Tensor]:
    # After a ReLU nothing is under zero, so padding with zeros cannot change a maximum.
    x = net.ops.max_pool(net.pad(net.conv(images, "conv1", stride=2), 1, 1), 3, 2)
    maps = {}
    for stage, depth in zip(STAGES, depths, strict=True):
        for index in range(depth):
            stride = 2 if index == 0 and stage != "layer1" else 1
            x = block(net, x, f"{stage}.{index}", stride, bottleneck=bottleneck)
        maps[stage] = x
    return maps


def resnet(layers: int, depths: tuple[int, ...], revision: str, sha256: str) -> BuiltInBackbone:
    return BuiltInBackbone(
        name=f"resnet{layers}",
        title=f"ResNet-{layers}",
        input_px=224,
        stages=STAGES,
        checkpoint=HubCheckpoint(
            repository=f"timm/resnet{layers}.a1_in1k",
            revision=revision,
            sha256=sha256,
            landmark="layer1.0.conv1.weight",
            convert=partial(convolutions, epsilon=1e-5),
        ),
        connect=partial(connect, depths=depths, bottleneck=layers == 50),
    )


RESNET18 = resnet(
    18,
    (2, 2, 2, 2),
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
RESNET50 = resnet(
    50,
    (3, 4, 6, 3),
    revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
)
