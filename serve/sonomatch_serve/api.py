"""The HTTP interface. It knows nothing of Ray."""

import logging
import traceback
from html import escape
from importlib.metadata import version
from typing import Any, Literal

from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from sonomatch.errors import InputError
from sonomatch.findings.measurements import Measurements
from sonomatch.findings.wording import Category
from sonomatch.models.saved.explain import ThresholdSweep
from sonomatch.models.saved.folder import model_digest
from sonomatch_serve.form import form_schema, read_question
from sonomatch_serve.gate import Gate, Rules, refusal
from sonomatch_serve.predictor import Predictor

DESCRIPTION = "Classifies a breast mass in ultrasound. Research software, not a medical device."
REFUSALS = {
    400: "The body is not a whole multipart form.",
    401: "The API key is missing or wrong.",
    403: "A server without a key was asked under a foreign name.",
    408: "The upload took too long.",
    413: "The body is too large.",
    415: "The body is not multipart/form-data.",
    422: "A field or file is wrong.",
    503: "The server is busy, starting or stopping. Ask again.",
}


Label = Literal["benign", "malignant", "indeterminate"]


class Place(BaseModel):
    box: tuple[int, int, int, int] | None = Field(description="x, y, w, h in the image's pixels.")
    polygon: list[tuple[int, int]] | None = Field(description="Corners x, y of a found outline.")


class Outline(Place):
    source: Literal["drawn", "box", "point", "found", "cropped", "none"]


class Reading(BaseModel):
    call: str = Field(description="The label in words for people: above the biopsy threshold.")
    birads: Category | None = Field(
        description="The BI-RADS category whose likelihood range holds the probability."
    )
    measurements: list[Measurements | None] = Field(
        description="Each view's size and depth in mm, and orientation."
    )
    descriptors: dict[str, str] = Field(description="BI-RADS descriptors, if the model gives any.")


class OtherMass(Place, Reading):
    probability: float | None
    label: Label


class Overlay(BaseModel):
    contours: list[list[tuple[float, float]]] = Field(description="The outline's corners x, y.")
    heat_map: str | None = Field(description="A translucent PNG of the whole image, in base64.")
    colour_image: str | None = Field(description="Likewise, the matching layer's colours.")


class Reply(Reading):
    probability: float | None = Field(
        description="Of malignancy, at the training data's prevalence. null if there is no answer."
    )
    label: Label = Field(description="benign, malignant, or indeterminate if there is no call.")
    threshold: float | None = Field(
        description="The label is malignant from this probability up. null if the model's "
        "training was too weak for calls."
    )
    prevalence: float | None = Field(
        description="The share of cancers that the probability and the category assume."
    )
    no_answer: str | None = Field(description="Why there is no probability, if there is none.")
    model: str = Field(description="The model's name.")
    fingerprint: str = Field(description="Differs between any two models that could disagree.")
    outlines: list[Outline] = Field(description="Each view's outline, and where it came from.")
    other_masses: list[OtherMass] = Field(description="Further masses found in a bare scan.")
    warnings: list[str] = Field(description="Sentences to show with the answer.")
    heat_map: str | None = Field(None, description="With explain: a PNG in base64.")
    colour_image: str | None = Field(
        None, description="With explain: the matching layer's PNG in base64, if there is one."
    )
    threshold_sweep: ThresholdSweep | None = Field(
        None, description="With explain: the probability at each threshold from 45 to 55 dB."
    )
    overlays: list[Overlay] | None = Field(
        None, description="With overlay: what to draw for this mass, and for each other one."
    )


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the remedy.")


def create_app(predictor: Predictor, rules: Rules) -> FastAPI:
    model, schema = predictor.model, form_schema(predictor.model)
    # FastAPI's own documentation pages load their scripts from other sites.
    app = FastAPI(
        title="sonomatch",
        version=version("sonomatch"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Gate, rules=rules)
    # The gate checks the key; this declares it.
    keyed = [Depends(HTTPBearer(auto_error=False))] if rules.key_digest else []

    @app.post(
        "/predict",
        response_model=Reply,
        responses={
            code: {"model": Refusal, "description": text} for code, text in REFUSALS.items()
        },
        dependencies=keyed,
        openapi_extra={
            "requestBody": {
                "required": True,
                "content": {"multipart/form-data": {"schema": schema}},
            }
        },
    )
    async def predict(request: Request) -> JSONResponse:
        """The model's answer for one mass."""
        try:
            return JSONResponse(await predictor.answer(await read_question(request, model)))
        except InputError as error:
            return refusal(422, str(error))
        except HTTPException as error:
            return refusal(error.status_code, error.detail)
        except Exception as error:
            # Without its message, which could quote the upload.
            place = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("ray.serve").error("%s at\n%s", type(error).__name__, place)
            return refusal(500, f"The server failed on this request ({type(error).__name__}).")

    @app.get("/model", dependencies=keyed)
    async def model_card() -> dict[str, Any]:
        """What the model was trained on, what it takes and how it did."""
        return {"name": model.name, "fingerprint": model_digest(model), **model.card}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """200 once the model has made a prediction."""
        return {"status": "ready"}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(
            f"<!doctype html><html lang=en><title>sonomatch</title><h1>sonomatch</h1>{DESCRIPTION}"
            "<p>GET <a href=model>/model</a>, <a href=health>/health</a> and "
            "<a href=openapi.json>/openapi.json</a>.<h2>POST /predict, as multipart/form-data</h2>"
            f"{_field_list(schema)}<h2>The reply</h2>{_field_list(Reply.model_json_schema())}"
        )

    return app


def _field_list(schema: dict[str, Any]) -> str:
    items = [
        f"<dt><code>{escape(name)}</code><dd>{escape(field['description'])}"
        for name, field in schema["properties"].items()
    ]
    return f"<dl>{''.join(items)}</dl>"
