"""The model folder: model.json, arrays.npz, weights/ and model_card.md. No pickle, and no code."""

import hashlib
import io
import json
import re
import weakref
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sonomatch.errors import InputError
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.fields import Attachments
from sonomatch.models.finder.ready_made import PACKAGED, Finders, ready_made_finders
from sonomatch.models.saved.model import MODEL_FORMAT, Model
from sonomatch.models.saved.readable_card import CARD_FILE, readable_card
from sonomatch.runs.atomic import plain, write_bytes, write_json
from sonomatch.runs.hashed import file_digest

PRETRAINED = "pretrained"
_digests: dict[int, str] = {}


def save_model(model: Model, folder: Path, *, share_weights: bool = False) -> None:
    """With `share_weights`, they go beside `folder`, once for all the models there."""
    attachments = Attachments()
    description = model.model_dump(mode="json", context=attachments)
    weights = (folder.parent if share_weights else folder) / "weights"
    for file in attachments.weight_files:
        if not (weights / file.name).exists():
            write_bytes(weights / file.name, file.read_bytes())
    _write(description, attachments, folder)


def save_packaged(model: Model, finders: Finders, folder: Path) -> None:
    """The files of `pretrained`, which hold its finder and signatures once, and no backbone."""
    attachments = Attachments()
    rest = model.model_copy(update={"finder": None, "signatures": None})
    finders.save(folder)
    _write(rest.model_dump(mode="json", context=attachments), attachments, folder)


def _write(description: dict[str, Any], attachments: Attachments, folder: Path) -> None:
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **attachments.arrays)
    write_bytes(folder / "arrays.npz", arrays.getvalue())
    card = readable_card(description["name"], plain(description["card"]))
    write_bytes(folder / CARD_FILE, card.encode())
    _write_sealed(description, folder)  # Last: a folder without it is no model.


def amend_model(folder: Path, changes: dict[str, Any]) -> None:
    """Change plain fields of a saved model, without reading its networks."""
    _write_sealed(json.loads((folder / "model.json").read_bytes()) | changes, folder)


def _write_sealed(description: dict[str, Any], folder: Path) -> None:
    write_json(folder / "model.json", description | {"seal": _seal(plain(description), folder)})


def _seal(description: dict[str, Any], folder: Path) -> str:
    """Ties a model's numbers to its card, against edits by hand. It is no signature."""
    text = json.dumps(description | {"seal": file_digest(folder / "arrays.npz")}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _is_unedited(description: dict[str, Any], folder: Path) -> bool:
    if description["format_version"] > 1:
        return description.get("seal") == _seal(description, folder)
    threshold = description["scorers"][0]["threshold"]  # Format 1 has no seal, but has this twice.
    return description.get("card", {}).get("threshold", threshold) == threshold


def load_model(path: str | Path) -> Model:
    """Open a model.

    Args:
        path: a model folder, a run folder, or "pretrained" for the ready-made model. A folder of
            that name wins.

    Example:
        >>> model = load_model("runs/train")
        >>> predict(model, "scan.dcm")["probability"]
    """
    if str(path) == PRETRAINED and not Path(path).is_dir():
        return _pretrained(Runtime().folder)
    folder = Path(path).resolve()
    if (folder / "model").is_dir():
        folder /= "model"
    if not (folder / "model.json").is_file():
        raise InputError(
            f"{path}: expected a model folder, found no model.json. Give the `model` folder of "
            f"a finished finetune, svm, sweep or train run, or `{PRETRAINED}`."
        )
    own = folder / "weights"
    weights = own if own.is_dir() else folder.parent / "weights"
    try:
        saved = json.loads((folder / "model.json").read_bytes())
        description = _from_format_1(saved) if saved["format_version"] == 1 else saved
        if (version := description["format_version"]) != MODEL_FORMAT:
            raise InputError(
                f"{path}: expected model format {MODEL_FORMAT}, found {version}. Upgrade sonomatch."
            )
        model = _assemble(description, folder, weights)
        for extractor in model.extractors:
            for file in extractor.weights.files:
                if file_digest(file) != file.stem:
                    raise ValueError(f"weights/{file.name} does not match its checksum")
            get_backbone(extractor.backbone, extractor.weights)
        if not _is_unedited(saved, folder):
            raise InputError(
                f"{path}: expected the model that its card describes, found that model.json or "
                "arrays.npz was changed after it was saved. Restore it from a copy. For another "
                "threshold, use `sonomatch calibrate`."
            )
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: expected a whole model folder, found it damaged ({error}). Copy it again, "
            "with arrays.npz and weights/."
        ) from error
    return model


def model_digest(model: Model) -> str:
    """The model's fingerprint. It changes with anything that could change an answer."""
    if id(model) not in _digests:  # Every reply holds it, and a model never changes.
        attachments = Attachments()
        digest = hashlib.sha256(model.model_dump_json(context=attachments).encode())
        for array in attachments.arrays.values():
            digest.update(array.tobytes())
        _digests[id(model)] = digest.hexdigest()[:32]
        weakref.finalize(model, _digests.pop, id(model), None)
    return _digests[id(model)]


def _assemble(description: dict[str, Any], folder: Path, weights: Path) -> Model:
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        attachments = Attachments(dict(arrays), weight_folder=weights)
    return Model.model_validate(description, context=attachments)


def _from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """Its parts had other names, and only its methods held its target sensitivity."""
    card = description.get("card", {})
    if target := re.search(r"sensitivity of (\d*\.?\d+)", " ".join(card.get("methods", ()))):
        card["target_sensitivity"] = float(target[1])
    names = {"members": "extractors", "scorers": "classifiers", "familiarity": "distribution_check"}
    renamed = {names.get(key, key): value for key, value in description.items()}
    return renamed | {"format_version": 2}


@cache
def _pretrained(weights_folder: Path) -> Model:
    description = json.loads((PACKAGED / "model.json").read_bytes())
    precision = description["extractors"][0]["weights"].get("precision", "float32")
    finders = ready_made_finders(weights_folder, precision)
    for extractor in description["extractors"]:
        extractor["weights"] = finders.full.weights
    signatures = np.concatenate(list(finders.signatures.values()))
    model = _assemble(description, PACKAGED, weights_folder)
    return model.model_copy(update={"finder": finders.full, "signatures": signatures})
