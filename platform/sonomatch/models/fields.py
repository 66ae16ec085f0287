"""Field types that a model keeps beside its JSON: arrays and weight files."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_args

import numpy as np
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from sonomatch.models.weights import Precision, Weights


@dataclass
class Attachments:
    """The pydantic context of a save, which fills it, or of a load, which reads from it."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    weight_files: set[Path] = field(default_factory=set)
    weight_folder: Path = Path()


def _dump_array(array: np.ndarray, info: SerializationInfo[Attachments]) -> str:
    name = f"array_{len(info.context.arrays)}"
    info.context.arrays[name] = array
    return name


def _load_array(value: Any, info: ValidationInfo[Attachments]) -> np.ndarray:
    return np.asarray(value) if info.context is None else info.context.arrays[value]


def _dump_weights(weights: Weights, info: SerializationInfo[Attachments]) -> dict[str, Any]:
    info.context.weight_files.update(weights.files)
    stored = {"files": [file.name for file in weights.files], "pretrained": weights.pretrained}
    return stored if weights.precision == "float32" else stored | {"precision": weights.precision}


def _load_weights(value: Any, info: ValidationInfo[Attachments]) -> Weights:
    if isinstance(value, Weights):
        return value
    if not value["files"] or not all(
        re.fullmatch(r"[0-9a-f]+\.(safetensors|onnx)", name) for name in value["files"]
    ):
        raise ValueError("weight files must be named by their digest")
    files = tuple(info.context.weight_folder / name for name in value["files"])
    if (precision := value.get("precision", "float32")) not in get_args(Precision):
        raise ValueError(f"the precision {precision} is unknown")
    return Weights(files, value["pretrained"], precision)


Array = Annotated[np.ndarray, PlainValidator(_load_array), PlainSerializer(_dump_array)]
StoredWeights = Annotated[Weights, PlainValidator(_load_weights), PlainSerializer(_dump_weights)]
