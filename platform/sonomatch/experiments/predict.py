"""A saved model's answer for one mass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sonomatch.data.source import ScanSource
from sonomatch.data.views import read_views
from sonomatch.findings.reply import reply
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import Mass, Model

type Image = ScanSource | str | Path | np.ndarray


def predict(
    model: str | Path | Model,
    views: Image | Sequence[Image],
    *,
    covariates: Mapping[str, float] | None = None,
    explain: bool = False,
    overlay: bool = False,
) -> dict[str, Any]:
    """The same reply as the endpoint's, which docs/serve.md describes.

    Args:
        model: a folder, "pretrained", or for many masses a model from `load_model`.
        views: one image or several of the same mass. In a path or an array the mass is found; a
            `ScanSource` can carry its outline, box or point.
        covariates: such as `{"age": 57}`, if the model takes them.
        explain: add the heat map and the 45–55 dB sweep.
        overlay: add each mass's contours and heat map, to draw over the image.

    Example:
        >>> answer = predict("pretrained", "scan.dcm")
        >>> answer["probability"], answer["outlines"][0]["box"]
    """
    model = model if isinstance(model, Model) else load_model(model)
    images = views if isinstance(views, Sequence) and not isinstance(views, str) else [views]
    sources = [each if isinstance(each, ScanSource) else ScanSource(each) for each in images]
    sources = [replace(s, near_field_mm=model.near_field(s.near_field_mm)) for s in sources]
    with threadpool_limits(1):  # Idle BLAS threads spin, and take the cores from the network.
        mass = Mass(read_views(sources), covariates or {})
        return reply(model, mass, explain=explain, overlay=overlay)
