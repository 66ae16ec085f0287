"""What every backbone declares, and what a built-in one adds to that."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from sonomatch.models.backbones.checkpoint import Checkpoint

if TYPE_CHECKING:
    from sonomatch.models.backbones.builder import Builder

Tensor = Any  # A Keras tensor: naming its type would import Keras.
Triple = tuple[float, float, float]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalisation(mean: Triple, std: Triple, pixel_max: float = 1) -> tuple[Triple, Triple]:
    """The scale and offset that take grey in 0..1 to `(pixel_max * grey - mean) / std`."""
    scale = (pixel_max / std[0], pixel_max / std[1], pixel_max / std[2])
    return scale, (-mean[0] / std[0], -mean[1] / std[1], -mean[2] / std[2])


IMAGENET_SCALE, IMAGENET_OFFSET = normalisation(IMAGENET_MEAN, IMAGENET_STD)


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A network's description, without its weights. `get_backbone` returns one.

    Attributes:
        name: what models and blocks of features are named after.
        title: its name in a paper's methods.
        input_px: the side of the square images that it takes.
        scale, offset: its usual preprocessing of grey in 0..1 is `scale * grey + offset`.
        stages: the names of its feature maps, from shallow to deep.
        bgr: the order of the channels, and so of `scale` and `offset`.
        vector_is_pooled: whether its "vector" is the last stage's global average pooling.
        has_maps: false for a graph that gives only a vector, which is then its one stage.
        resizable: whether `at` can give it another input size.

    Example:
        >>> get_backbone("resnet18").stages
        ('layer1', 'layer2', 'layer3', 'layer4')
    """

    name: str
    title: str
    input_px: int
    scale: Triple = IMAGENET_SCALE
    offset: Triple = IMAGENET_OFFSET
    stages: tuple[str, ...]
    bgr: bool = False
    vector_is_pooled: bool = True
    has_maps: bool = True
    resizable: bool = False

    def __str__(self) -> str:
        return self.title

    def at(self, input_px: int) -> Self:
        """The same network and weights on inputs of another size.

        Example:
            >>> get_backbone("dinov2_small").at(252).input_px
            252
        """
        if input_px != self.input_px and not self.resizable:
            raise ValueError(f"{self.title} takes only {self.input_px} px, not {input_px}.")
        return replace(self, input_px=input_px)

    @property
    def source(self) -> str:
        """Where the weights come from."""
        return self.title

    @property
    def outputs(self) -> tuple[str, ...]:
        """All that a runner can be asked for."""
        return (*self.stages, *(f"{stage}_mean" for stage in self.stages), "vector")


@dataclass(frozen=True, kw_only=True)
class BuiltInBackbone(Backbone):
    """A backbone that is defined in Keras, and so can be fine-tuned.

    Attributes:
        checkpoint: fetches the publisher's weights, and reads a user's.
        connect: wires the layers, from images [n, px, px, 3] to each stage's map [n, h, w, c], and
            to "vector" [n, d] unless `vector_is_pooled`.

    Example:
        >>> get_backbone("resnet18").cut
        'layer3'
    """

    resizable: bool = True
    checkpoint: Checkpoint = field(compare=False, repr=False)
    connect: Callable[[Builder, Tensor], dict[str, Tensor]] = field(compare=False, repr=False)

    @property
    def cut(self) -> str:
        """The last stage that fine-tuning leaves frozen."""
        return self.stages[-2]

    @property
    def source(self) -> str:
        return self.checkpoint.source
