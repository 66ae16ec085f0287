"""The fields of POST /predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, Field, InstanceOf, ValidationError, WithJsonSchema
from starlette.requests import Request

from sonomatch.data.source import ScanSource, Upload
from sonomatch.data.tables.cells import parse_number
from sonomatch.data.views import view_sources
from sonomatch.errors import InputError
from sonomatch.models.saved.model import Model
from sonomatch_serve.upload import MAX_VIEWS, read_fields

FILE_FIELDS = ("image", "mask")
File = Annotated[InstanceOf[Upload], WithJsonSchema({"type": "string", "format": "binary"})]


class Form(BaseModel, allow_inf_nan=False):
    """One mass. A field that is a list is repeated, once for each image."""

    image: list[File] = Field(
        description="A picture, DICOM file or RF array. Several are views of the one mass."
    )
    mask: list[File] = Field([], description="The outline; one for each image.")
    box: list[str] = Field([], description="In place of a mask: x,y,w,h from the top left.")
    point: list[str] = Field([], description="In place of a mask: x,y of a pixel in the mass.")
    mask_label: list[str] = Field([], description="The mask's class or level that is the mass.")
    mask_orientation: list[str] = Field(
        [], description="shown, stored, bottom-up or transposed, where the mask leaves that open."
    )
    cropped: bool = Field(False, description="The images show the mass alone.")
    pixel_mm: list[float] = Field([], description="The side of a pixel; one may serve all images.")
    frame: list[int] = Field([], description="Of a cine loop, from 0; one may serve all images.")
    variable: list[str] = Field([], description="The array in a MAT or HDF5 file.")
    sampling_mhz: float | None = Field(None, description="RF sampling rate.")
    pitch_mm: float | None = Field(None, description="Distance between RF lines.")
    near_field_mm: float | None = Field(
        None, description="Depth left out of the RF frame's maximum. Default: the model's."
    )
    covariate: list[str] = Field([], description="NAME=VALUE, the same as a field named NAME.")
    explain: bool = Field(False, description="Add the pictures and the 45–55 dB sweep.")
    overlay: bool = Field(False, description="Add contours and heat maps to draw over the image.")


@dataclass(frozen=True)
class Question:
    sources: Sequence[ScanSource]
    covariates: dict[str, float]
    explain: bool
    overlay: bool = False


def form_schema(model: Model) -> dict[str, Any]:
    schema = Form.model_json_schema()
    for name in model.covariates:
        schema["properties"].setdefault(name, {"type": "number", "description": "A covariate."})
    return schema


async def read_question(request: Request, model: Model) -> Question:
    given = await read_fields(request)
    known = [*Form.model_fields, *model.covariates]
    if unknown := [name for name in given if name not in known]:
        raise InputError(
            f"Expected fields among {', '.join(known)}; found {unknown[0][:60]!r}. Correct its "
            "name, or leave it out."
        )
    form = _validate({name: given.pop(name) for name in Form.model_fields if name in given})
    for name, equals, value in (text.partition("=") for text in form.covariate):
        if not equals:
            raise InputError(f"Expected a covariate as NAME=VALUE, found {name[:60]!r}.")
        given.setdefault(name.strip(), []).append(value)
    covariates = {}
    for name, values in given.items():
        text = _single(name, values)
        try:
            covariates[name] = parse_number(text)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    model.check_covariates(covariates)
    sources = view_sources(
        form.image,
        masks=form.mask,
        boxes=form.box,
        points=form.point,
        pixel_mm=form.pixel_mm,
        frames=form.frame,
        variables=form.variable,
        sampling_mhz=form.sampling_mhz,
        pitch_mm=form.pitch_mm,
        near_field_mm=model.near_field(form.near_field_mm),
        cropped=form.cropped,
        mask_label=form.mask_label,
        mask_orientation=form.mask_orientation,
    )
    return Question(sources, covariates, form.explain, form.overlay)


def _validate(given: dict[str, list[Any]]) -> Form:
    if "image" not in given:
        raise InputError("Expected a file in the field `image`, found none.")
    if len(given["image"]) > MAX_VIEWS:
        raise InputError(f"Expected at most {MAX_VIEWS} images of a mass, found more.")
    fields = {}
    for name, values in given.items():
        _check_kind(name, values)
        repeats = get_origin(Form.model_fields[name].annotation) is list
        fields[name] = values if repeats else _single(name, values)
    try:
        return Form.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{problem['loc'][0]}: {problem['msg']}; found {problem['input']!r:.60}."
        ) from None


def _check_kind(name: str, values: list[Any]) -> None:
    if any(isinstance(value, Upload) != (name in FILE_FIELDS) for value in values):
        raise InputError(
            f"Expected a file in the field `{name}`, found text. With curl, write {name}=@FILE."
            if name in FILE_FIELDS
            else f"Expected text in the field `{name}`, found a file."
        )


def _single(name: str, values: list[Any]) -> str:
    _check_kind(name, values)
    if len(values) > 1:
        raise InputError(f"Expected the field `{name}` once, found it {len(values)} times.")
    return values[0]
