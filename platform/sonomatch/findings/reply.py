"""The answer for one mass as JSON, the same from the endpoint and from `sonomatch predict`."""

from base64 import b64encode
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from sonomatch.findings.finding import Finding, findings_of
from sonomatch.findings.wording import assumed_prevalence, call_of
from sonomatch.imaging.display import Display, contours
from sonomatch.imaging.scan import Scan
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.finder import outline_source
from sonomatch.models.saved.explain import (
    colour_image,
    colour_layer,
    evidence_map,
    heat_map,
    threshold_sweep,
)
from sonomatch.models.saved.folder import model_digest
from sonomatch.models.saved.model import Mass, Model

OTHER_MASSES = (
    "More than one mass was found. This answer is for the clearest; the others have their own, "
    "under other_masses."
)


def reply(
    model: Model,
    mass: Mass,
    *,
    explain: bool = False,
    overlay: bool = False,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """docs/serve.md lists the keys. Pictures are base64 PNGs, and a no-answer has none."""
    runtime = runtime or Runtime()
    first, *others = findings_of(model, mass, runtime)
    answer = asdict(first.prediction) | _reading(first)
    answer["prevalence"] = assumed_prevalence(model)
    answer["fingerprint"] = model_digest(model)
    answer["outlines"] = [
        {"source": outline_source(given.outline_kind, scan.outline_kind), **_place(scan)}
        for given, scan in zip(mass.scans, first.views.values(), strict=True)
    ]
    answer["other_masses"] = [
        {
            "probability": other.prediction.probability,
            "label": other.prediction.label,
            **_place(other.mass.scans[0]),
            **_reading(other),
        }
        for other in others
    ]
    if others:
        answer["warnings"] += (OTHER_MASSES,)
    if explain:
        answer |= dict.fromkeys(("heat_map", "colour_image", "threshold_sweep"))
    if explain and answer["probability"] is not None:
        colour = colour_image(model, first.mass)
        answer["heat_map"] = b64encode(heat_map(model, first.mass, runtime)).decode()
        answer["colour_image"] = colour and b64encode(colour).decode()
        answer["threshold_sweep"] = asdict(threshold_sweep(model, first.mass, runtime))
    if overlay:
        answer["overlays"] = [_overlay(model, each, runtime) for each in (first, *others)]
    return answer


def _overlay(model: Model, finding: Finding, runtime: Runtime) -> dict[str, Any]:
    """What to draw over the first view that the answer rests on."""
    scan, layers = finding.mass.scans[0], dict.fromkeys(("heat_map", "colour_image"))
    if finding.prediction.probability is not None:
        display, evidence = Display(scan), evidence_map(model, finding.mass, runtime)
        layers["heat_map"] = display.heat_layer(evidence, model.extractors[0].preprocessing)
        layers["colour_image"] = colour_layer(model, finding.mass, display)
    return {
        "contours": contours(scan.outline) if any(finding.measurements.values()) else [],
        **{name: png and b64encode(png).decode() for name, png in layers.items()},
    }


def _reading(finding: Finding) -> dict[str, Any]:
    return {
        "call": call_of(finding.prediction),
        "birads": finding.birads,
        "measurements": [each and asdict(each) for each in finding.measurements.values()],
        "descriptors": finding.descriptors,
    }


def _place(scan: Scan) -> dict[str, Any]:
    """An outline's box as x, y, w, h; and if the finder drew it, its corners as x, y."""
    if scan.outline_kind in ("missed", "none"):
        return {"box": None, "polygon": None}
    outline, polygon = scan.outline.astype(np.uint8), None
    if scan.outline_kind == "found":
        edges, _ = cv2.findContours(outline, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        polygon = cv2.approxPolyDP(max(edges, key=len), 1, closed=True)[:, 0].tolist()
    return {"box": list(cv2.boundingRect(outline)), "polygon": polygon}
