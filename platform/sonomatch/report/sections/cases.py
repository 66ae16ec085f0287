"""One model's masses, picture by picture."""

from collections.abc import Sequence

import numpy as np

from sonomatch.report.blocks import Card, Gallery
from sonomatch.report.crops import mass_viewer
from sonomatch.report.selection import Selection
from sonomatch.report.viewer import HEAT_MAP, HEAT_MAP_KEY, Viewer
from sonomatch.report.wording import MISSING, apart
from sonomatch.stats.calibration import log_odds
from sonomatch.stats.panel import KEY

DISAGREEMENTS = "Disagreements with a reader"
FILTERS = (
    "Errors",
    "Missed cancers",
    "False alarms",
    "No answer",
    DISAGREEMENTS,
    "Most confident",
    "Least confident",
)
OUTCOMES = {  # By whether the mass is malignant, and whether it was called so.
    (False, False): "Benign, rightly cleared",
    (False, True): "False alarm: benign, called malignant",
    (True, False): "Missed cancer: called benign",
    (True, True): "Cancer, found",
}


class Cases:
    """The masses of a selection of one model, whose run holds their pictures.

    Args:
        selection: of that model alone.

    Example:
        >>> cases = Cases(Selection(library, ["recommended"]))
        >>> cases.gallery("Missed", cases.rows("Missed cancers")[:4], ids=False)
    """

    def __init__(self, selection: Selection) -> None:
        (entry,) = selection.entries.values()
        ((name, model),) = selection.panel.models.items()
        self.run, self.panel, self.scores = entry.run, selection.panel, model.scores
        middle = 0.5 if model.gives_probabilities else np.nanmedian(model.scores)
        self.thresholds = (
            np.full(len(self.scores), middle) if model.thresholds is None else model.thresholds
        )
        self.calls, self.stood_in = self.scores >= self.thresholds, self._stood_in()
        self.answered = model.answered & ~self.stood_in
        self.makes_calls, self.rated = model.thresholds is not None, model.rated
        self.probabilities = model.gives_probabilities
        self.explained = self.run.info.get("explained")
        self.is_explained = selection.library.models[name][1] == self.explained
        readers = self.panel.readers.items()
        self.readers = [name for name, reader in readers if reader.calls is not None]

    def _stood_in(self) -> np.ndarray:
        """Format 1 gave a mass with no answer a score all the same, and listed it apart."""
        listed = self.run.table("unfamiliar") if self.run.info["format_version"] == 1 else None
        if listed is None:
            return np.zeros(len(self.scores), bool)
        return self.panel.cases.set_index(KEY).index.isin(listed.set_index(KEY).index)

    def rows(self, kind: str, reader: str | None = None) -> np.ndarray:
        """The masses that one of `FILTERS` keeps. Confidence is the distance from the threshold.

        Errors hold the masses with no answer that Decide counts among them, listed last.
        Disagreements are with `reader`, or else with any of `readers`.
        """
        labels, calls = self.panel.labels, self.calls
        scale = log_odds if self.probabilities else np.asarray
        distance = np.abs(scale(self.scores) - scale(self.thresholds))
        confidence = np.where(self.answered, distance, -np.inf)
        order = np.argsort(confidence if kind == "Least confident" else -confidence, kind="stable")
        disputed = np.zeros(len(labels), bool)
        for name in [reader] if reader else self.readers:
            disputed |= self.panel.raters[name].rated & (self.panel.raters[name].calls != calls)
        kept = {
            "Errors": calls != labels,
            "Missed cancers": labels & ~calls,
            "False alarms": ~labels & calls,
            "No answer": ~self.answered,
            DISAGREEMENTS: disputed & self.answered,
        }
        return order[(kept.get(kind, self.answered) & self.rated)[order]]

    def of_patient(self, text: str) -> np.ndarray:
        """The masses of the patient with this id; if there is none, of all whose ids hold it."""
        ids, text = self.panel.cases.patient.str.casefold(), text.strip().casefold()
        kept = ids == text if (ids == text).any() else ids.str.contains(text, regex=False)
        return np.flatnonzero(kept.to_numpy(bool) & self.rated)

    def gallery(self, title: str, rows: np.ndarray, *, ids: bool) -> Gallery:
        cards = [self._card(row, ids=ids) for row in rows]
        return Gallery(title, cards, self._caption([c.viewer for c in cards if c.viewer]))

    def _caption(self, viewers: Sequence[Viewer]) -> str:
        said = []
        if any(viewer.aspect is None for viewer in viewers):
            said.append(
                "This older run saved its crops stretched to a square, so do not judge shape or "
                "orientation from them. Repeat the run to see them in true proportions."
            )
        if any(HEAT_MAP in viewer.layers for viewer in viewers):
            said.append(
                f"{HEAT_MAP_KEY} It shows what in the image moved this model's score, not where "
                "a cancer is."
            )
            if covariates := self.run.info.get("settings", {}).get("covariates"):
                said.append(
                    f"The model also used {', '.join(covariates)}, which the heat map does not "
                    "show."
                )
        elif viewers and not self.run.info.get("heat_maps", True):
            said.append("For heat maps, repeat `sonomatch evaluate` with --heat-maps.")
        elif viewers and self.explained and not self.is_explained:
            said.append(f"This model has no heat maps: its run drew those of {self.explained}.")
        return " ".join(said)

    def _card(self, row: int, *, ids: bool) -> Card:
        case = self.panel.cases.iloc[row]
        malignant, called = bool(self.panel.labels[row]), bool(self.calls[row])
        title = OUTCOMES[malignant, called]
        probability, threshold = apart(self.scores[row], self.thresholds[row])
        facts = [
            ("Probability" if self.probabilities else "Score", probability),
            ("Threshold", threshold),
        ]
        outcome = "a cancer" if malignant else "a benign mass"
        if not self.answered[row]:
            counted = (
                "by a default score, as older runs did" if self.stood_in[row] else "as an error"
            )
            title, facts = f"No answer for {outcome}", [("Counted", counted)]
        elif not self.makes_calls:
            title, facts = f"No call for {outcome}", facts[:1]
        if case.get("outline_source") == "found":
            facts.append(("Outline", "found, not drawn"))
        if case.get("images", 1) > 1:
            facts.append(("View", f"the first of {case['images']}"))
        facts += [
            (name, case[reading.column] if self.panel.raters[name].rated[row] else MISSING)
            for name, reading in self.panel.readings.items()
        ]
        if ids:
            facts += [("Patient", case["patient"]), ("Lesion", case["lesion"])]
        explained = self.is_explained and self.answered[row]
        viewer = mass_viewer(self.run, case["crop"], layers=explained) if "crop" in case else None
        note = "" if viewer else "This run holds no picture of the mass."
        return Card(title, [], facts, wrong=malignant != called, viewer=viewer, note=note)
