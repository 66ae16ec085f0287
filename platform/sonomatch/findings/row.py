"""One mass in one image, as the tables, the case sheets and the DICOM objects all take it."""

from typing import Any

from pydantic import BaseModel

UNREADABLE = "can't be read"


class Row(BaseModel):
    """docs/assess.md describes the columns. An image with no mass, or unreadable, has a row too.

    Attributes:
        frames: how many the file holds.
        study: the Study Instance UID of a DICOM image.
        picture, heat_map: files relative to the results' folder, like `outline`.
        heat_layer: likewise; the heat map alone, to lay over this image.
        record: names this row among the folder's records, so that Review finds it.
        digest: the SHA-256 of the image's file.
        near_field_mm: what its RF was reconstructed with.
        mask: the PNG of `outline` in base64, as it was assessed, since the file may get corrected.
        manifest: the cells that a manifest needs to read this image again.
        cells: the other columns of the manifest that it came from.
    """

    case: int = 0
    image: str
    frame: int | None = None
    patient: str = ""
    accession: str = ""
    study_date: str = ""
    side: str = ""
    lesion: str = ""
    mass: int | None = None
    probability: float | None = None
    threshold: float | None = None
    call: str = UNREADABLE
    birads: str | None = None
    prevalence: float | None = None
    width_mm: float | None = None
    height_mm: float | None = None
    longest_mm: float | None = None
    depth_mm: float | None = None
    orientation: str = ""
    descriptors: dict[str, str] = {}
    outline: str = ""
    outline_source: str = ""
    notes: list[str] = []
    model: str = ""
    path: str = ""

    frames: int = 1
    study: str = ""
    picture: str = ""
    heat_map: str = ""
    heat_layer: str = ""
    record: str = ""
    digest: str = ""
    near_field_mm: float | None = None
    mask: str = ""
    manifest: dict[str, Any] = {}
    cells: dict[str, str] = {}

    def percent(self, name: str) -> str:
        """A share for people to read. It never rounds to certainty."""
        share = getattr(self, name)
        return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"

    @property
    def size(self) -> str:
        return "" if self.width_mm is None else f"{self.width_mm} × {self.height_mm} mm"
