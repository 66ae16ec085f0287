"""A reply as Try shows it: over the scan, and in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from sonomatch.imaging.scan import Scan
from sonomatch.report.blocks import Block, Card, Chart, Gallery, Text
from sonomatch.report.figures.robustness import probability_by_threshold
from sonomatch.report.palette import assign_pens
from sonomatch.report.viewer import COLOURS, HEAT_MAP, HEAT_MAP_KEY, Viewer
from sonomatch.report.wording import number
from sonomatch_dashboard.advice import descriptor_facts, measurement_facts, probability_facts
from sonomatch_dashboard.trying.question import Adviser, Mass, Overlay, Reply

SOURCES = {
    "drawn": "your mask",
    "box": "from your box",
    "point": "from your click",
    "found": "found by the model",
    "cropped": "the whole image",
}


@dataclass(frozen=True)
class ShownMass:
    mass: Mass
    overlay: Overlay
    source: str
    threshold: float | None

    def distance(self, place: tuple[float, float]) -> float:
        """From x, y to the outline's box."""
        corners = np.concatenate(self.overlay.contours or [[(np.inf, np.inf)]])
        return float(np.linalg.norm(np.clip(place, corners.min(0), corners.max(0)) - place))

    def card(self, title: str) -> Card:
        mass = self.mass
        facts = [
            *probability_facts(mass.probability, self.threshold, mass.birads),
            ("Outline", SOURCES.get(self.source, "none")),
            *measurement_facts(mass.measurements[0]),
            *descriptor_facts(mass.descriptors),
        ]
        return Card(f"{title}: {mass.call}" if title else mass.call.capitalize(), [], facts)


@dataclass(frozen=True)
class Answer:
    """`masses` are numbered from 1, and `asked` is the place of the one that `reply` is about."""

    reply: Reply
    masses: list[ShownMass]
    asked: int = 0

    @classmethod
    def of(cls, reply: Reply) -> Self:
        sources = [reply.outlines[0].source, *["found"] * len(reply.other_masses)]
        own = zip([reply, *reply.other_masses], reply.overlays, sources, strict=True)
        return cls(reply, [ShownMass(*each, reply.threshold) for each in own])

    def corrected(self, reply: Reply, place: tuple[float, float]) -> Answer:
        """With the mass of `reply` in place of the one nearest to x, y."""
        masses = list(self.masses)
        nearest = int(np.argmin([mass.distance(place) for mass in masses]))
        masses[nearest] = Answer.of(reply).masses[0]
        return Answer(reply, masses, nearest)

    def viewer(self, scan: Scan) -> Viewer:
        overlays = [mass.overlay for mass in self.masses]
        layers = {
            COLOURS: [each.colour_image for each in overlays if each.colour_image],
            HEAT_MAP: [each.heat_map for each in overlays if each.heat_map],
        }
        return Viewer.of(scan, [each.contours for each in overlays], layers)

    def blocks(self, adviser: Adviser, covariates: Mapping[str, float]) -> list[Block]:
        reply, several = self.reply, len(self.masses) > 1
        cards = [mass.card(f"Mass {n}" * several) for n, mass in enumerate(self.masses, 1)]
        said = [f"Model: {adviser.name} ({reply.fingerprint[:12]})."]
        if adviser.covariates:
            used = ", ".join(f"{name} {value:g}" for name, value in covariates.items())
            said.append(f"Covariates used: {used or 'none'}.")
        if reply.probability is not None:
            if reply.prevalence:
                said.append(
                    f"The probability assumes that {reply.prevalence:.0%} of masses are cancers."
                )
            if reply.descriptors:
                said.append("Descriptors are estimates, and do not affect the probability.")
            said.append(HEAT_MAP_KEY)
            if covariates:
                said.append(f"The heat map does not show the effect of {', '.join(covariates)}.")
        # One warning tells programs where to look for the other masses.
        warnings = [Text(line, "warning") for line in reply.warnings if "other_masses" not in line]
        return [Gallery("", cards), *warnings, Text(" ".join(said), "note")]

    def sweep(self, reply: Reply) -> list[Block]:
        """From the reply to the same question with its sweep."""
        sweep, threshold = reply.threshold_sweep, reply.threshold
        if sweep is None or threshold is None:
            return []
        (pen,) = assign_pens([reply.model]).values()
        subject = f" of mass {self.asked + 1}" * (len(self.masses) > 1)
        return [
            Chart(
                "At other scanner settings",
                lambda: probability_by_threshold(
                    sweep.thresholds_db, sweep.probabilities, threshold, pen.colour
                ),
                f"The probability{subject} ranges from {number(sweep.low)} to "
                f"{number(sweep.high)}.",
                marks=["emulated thresholds"] if sweep.emulated else [],
            )
        ]
