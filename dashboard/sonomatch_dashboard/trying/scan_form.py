"""The fields about one scan."""

import re
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from sonomatch.data.source import MASK_ORIENTATIONS, parse_box, parse_point
from sonomatch.errors import InputError
from sonomatch.runs.digest import digest
from sonomatch_dashboard.drawing import Stroke, box_of
from sonomatch_dashboard.trying.question import Reply


@dataclass
class ScanForm:
    """All that the page holds of one upload.

    Each upload gets a new form, and every widget's key starts with `upload`, so nothing that was
    given for one scan can reach the next.

    Attributes:
        is_shown: whether its scan has taken the last one's place on the page.
        masks: how many were taken away, since only a new key empties an uploader.
        frame: names the picture that is shown, which a click or a box belongs to.
        replies: by the digest of the model and the question.
    """

    upload: str
    is_shown: bool = False
    masks: int = 0
    frame: str = ""
    replies: dict[str, Reply] = field(default_factory=dict)

    @classmethod
    def of(cls, upload: str) -> ScanForm:
        if getattr(st.session_state.get("scan-form"), "upload", None) != upload:
            st.session_state["scan-form"] = cls(upload)
        return st.session_state["scan-form"]

    def key(self, name: str) -> str:
        return f"{self.upload}-{name}"

    def mask(self) -> bytes | None:
        file = st.file_uploader(
            "Mask, if you have one", key=self.key(f"mask-{self.masks}"), on_change=self._drop_mark
        )
        return file.getvalue() if file else None

    def details(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments of `ScanSource` that were filled in: of the image, and of its mask."""
        image: dict[str, Any] = {
            "pixel_mm": self._number("Pixel size (mm)", 0.0, format="%.4f"),
            "frame": self._number("Frame, from 0", 0),
        }
        with st.popover("RF and more"):
            image |= {
                "sampling_mhz": self._number("Sampling rate (MHz)", 0.0),
                "pitch_mm": self._number("Line pitch (mm)", 0.0, format="%.4f"),
                "near_field_mm": self._number("Near field to leave out (mm)", 0.0),
                "variable": self._text("Array in a MAT or HDF5 file"),
                "cropped": st.checkbox(
                    "The image is already cropped to the mass", key=self.key("cropped")
                )
                or None,
            }
            mask = {
                "mask_label": self._text("Class of the mass in the mask"),
                "mask_orientation": st.selectbox(
                    "The mask's orientation", MASK_ORIENTATIONS, None, key=self.key("orientation")
                ),
            }
        self.frame = digest(image["frame"], image["variable"])
        return _filled(image), _filled(mask)

    def covariates(self, names: list[str]) -> dict[str, float]:
        """Their values outlive a server's refusal, during which they are not shown."""
        values = {}
        for name in names:
            label = re.sub(r"[\W_]", lambda sign: f"&#{ord(sign[0])};", name)  # Not as Markdown.
            key = self.key(f"covariate-{name}")
            values[name] = st.number_input(
                label, value=None, step=1.0, format="%g", key=key, width=140, persist_state="page"
            )
        return _filled(values)

    def mark(self) -> str:
        """The point or the box, as last drawn or typed."""
        text = st.text_input(
            "Point x,y or box x,y,w,h", key=self._mark_key, on_change=self._drop_mask, width=200
        )
        st.button(
            "Find again",
            on_click=self._start_again,
            help="Remove your mask, point or box, and let the model find the mass.",
        )
        return text.strip()

    def draw(self, stroke: Stroke) -> None:
        numbers = map(int, stroke[0]) if len(stroke) == 1 else box_of(stroke)
        st.session_state[self._mark_key] = ",".join(map(str, numbers))
        self._drop_mask()

    @property
    def _mark_key(self) -> str:
        return self.key(f"mark-{self.frame}")

    def _drop_mark(self) -> None:
        st.session_state[self._mark_key] = ""

    def _drop_mask(self) -> None:
        self.masks += 1

    def _start_again(self) -> None:
        self._drop_mark()
        self._drop_mask()

    def _number(self, label: str, least: Any, **options: Any) -> Any:
        return st.number_input(label, least, value=None, key=self.key(label), width=190, **options)

    def _text(self, label: str) -> str | None:
        return st.text_input(label, key=self.key(label)).strip() or None


def parse_mark(text: str) -> tuple[dict[str, str], tuple[float, float]]:
    """The field that asks about a point or a box, and its centre."""
    try:
        return {"point": text}, parse_point(text)
    except InputError:
        x, y, width, height = parse_box(text)
        return {"box": text}, (x + width / 2, y + height / 2)


def _filled(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
