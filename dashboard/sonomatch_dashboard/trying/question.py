"""What Try asks a model, and what it reads of the reply. docs/serve.md describes both."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import Base64Bytes, BaseModel

from sonomatch.data.source import ScanSource, Upload
from sonomatch.findings.measurements import Measurements
from sonomatch.imaging.display import Contour


@dataclass(frozen=True)
class Question:
    """All that shapes an answer.

    Attributes:
        files: the image and any mask, without their names.
        fields: other arguments of `ScanSource`, which the endpoint's form names alike.
        sweep: whether to try other scanner settings too.
    """

    files: dict[str, bytes] = field(repr=False)
    fields: dict[str, Any]
    covariates: dict[str, float] = field(default_factory=dict)
    sweep: bool = False

    def source(self) -> ScanSource:
        files = {name: Upload(name, content) for name, content in self.files.items()}
        return ScanSource(**files, **self.fields)


class Mass(BaseModel):
    probability: float | None
    call: str
    birads: str | None
    measurements: list[Measurements | None]
    descriptors: dict[str, str]


class Overlay(BaseModel):
    contours: list[Contour]
    heat_map: Base64Bytes | None
    colour_image: Base64Bytes | None


class Outline(BaseModel):
    source: str


class Sweep(BaseModel):
    thresholds_db: list[float]
    probabilities: list[float]
    low: float
    high: float
    emulated: bool


class Reply(Mass):
    threshold: float | None
    prevalence: float | None
    model: str
    fingerprint: str
    warnings: list[str]
    outlines: list[Outline]
    other_masses: list[Mass]
    overlays: list[Overlay]
    threshold_sweep: Sweep | None = None


class Adviser(Protocol):
    """A model, here or behind a server.

    Attributes:
        name: for people.
        fingerprint: differs between any two models that could disagree.
    """

    name: str
    fingerprint: str
    covariates: list[str]

    def ask(self, question: Question) -> Reply: ...
