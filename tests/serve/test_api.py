"""The HTTP layer, in this process."""

import asyncio
import base64
import io
import logging
import struct
import tempfile
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sonomatch.cli.predict import command as predict_command
from sonomatch.errors import InputError
from sonomatch.imaging.pictures import png
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.models.features.feature_extractor import FeatureExtractor
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.saved.folder import load_model
from sonomatch_serve import predictor as predictor_module
from sonomatch_serve.api import create_app
from sonomatch_serve.batching import Batcher
from sonomatch_serve.form import Form
from sonomatch_serve.gate import Rules
from sonomatch_serve.predictor import MAX_EXPLAINING, Predictor

KEY = "0123456789abcdef"
IMAGE = png(np.random.default_rng(0).random((96, 128)))
MASK = png(np.pad(np.ones((32, 64)), 32))
BOXED = {"files": {"image": IMAGE}, "data": {"box": "32,32,64,32"}}


def declaring(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + IMAGE[24:29]
    return IMAGE[:12] + header + struct.pack(">I", zlib.crc32(header)) + IMAGE[33:]


@pytest.fixture(scope="module")
def predictor(study):
    model = load_model(study / "model")
    layer = MatchingLayer(a=(1, 2, 3), b=(0, 0, 0))
    coloured = FeatureExtractor(
        backbone="tiny",
        weights=model.extractors[0].weights,
        preprocessing=Preprocessing().unaugmented(),
        matching=layer,
    )
    extractors = (*model.extractors, coloured)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SONOMATCH_CACHE", str(study / "cache"))
        return Predictor(
            model.model_copy(update={"extractors": extractors, "distribution_check": None})
        )


@pytest.fixture(scope="module")
def client(predictor):
    return TestClient(create_app(predictor, Rules(local_only=True)), "http://127.0.0.1:8000")


@pytest.mark.parametrize(
    ("files", "data", "cause"),
    [
        ({"image": b"", "mask": MASK}, {}, "image: Expected a file with content"),
        ({"image": IMAGE[:3000], "mask": MASK}, {}, "truncated"),
        ({"image": b"hello", "mask": MASK}, {}, "unknown format"),
        ({"image": declaring(60_000, 60_000), "mask": MASK}, {}, "25,000,000 pixels"),
        (
            {"image": IMAGE, "mask": png(np.eye(40))},
            {},
            "mask: Expected a mask of its image's size",
        ),
        ({"file": IMAGE, "mask": MASK}, {}, "found 'file'"),
        ({"mask": MASK}, {}, "`image`, found none"),
        ({"mask": MASK}, {"image": "scan.png"}, "image=@FILE"),
        ({"image": IMAGE, "box": MASK}, {}, "text in the field `box`"),
        ({"image": IMAGE, "mask": MASK, "age": MASK}, {}, "text in the field `age`"),
        ({"image": IMAGE}, {"box": "100,50,60,60"}, "reaches outside"),
        ([("image", IMAGE)] * 17, {"cropped": "true"}, "at most 16 images"),
        ([("image", IMAGE)] * 2, {"cropped": "true", "pixel_mm": ["0.1", ""]}, "pixel_mm: "),
        *(
            ({"image": IMAGE, "mask": MASK}, data, cause)
            for data, cause in [
                ({"pixel_mm": "nan"}, "pixel_mm: Input should be a finite number"),
                ({"pixel_mm": "80"}, "Check its unit"),
                ({"frame": "3"}, "`frame` from 0 to 0"),
                ({"explain": "perhaps"}, "explain: "),
                ({"age": "old"}, "age: Expected a plain number"),
                ({"age": "1968"}, "Expected an age in years"),
                ({"age": "50", "covariate": "age=60"}, "`age` once"),
                ({"covariate": "weight=60"}, "no covariate 'weight'"),
                ({"covariate": "age"}, "NAME=VALUE"),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(client, files, data, cause):
    response = client.post("/predict", files=files, data=data)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_nothing_that_was_sent_is_dropped_in_silence(client):
    assert client.post("/predict?age=57", **BOXED).status_code == 422
    assert client.post("/predict", json={"image": "x"}).status_code == 415
    whole = client.build_request("POST", "/predict", **BOXED)
    headers = {"Content-Type": whole.headers["Content-Type"]}
    response = client.post("/predict", content=whole.read()[:-40], headers=headers)
    assert (response.status_code, "truncated" in response.text) == (400, True)


@given(st.integers(0, 400), st.binary(max_size=8))
def test_a_damaged_form_is_never_the_servers_fault(client, place, noise):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    body = client.build_request("POST", "/predict", headers=headers, **BOXED).read()
    damaged = body[:place] + noise + body[place + 4 :]
    assert client.post("/predict", content=damaged, headers=headers).status_code in (200, 400, 422)


def test_the_form_has_the_fields_of_the_predict_command():
    names = {"images": "image", "masks": "mask", "boxes": "box"}
    names |= {"frames": "frame", "variables": "variable"}
    options = {names.get(option.name, option.name) for option in predict_command.params}
    fields = set(Form.model_fields) - {"overlay"}  # The command writes it with --pictures.
    assert options - {"model", "age", "pictures", "as_json"} == fields


def test_covariates_count_and_blank_fields_do_not(client):
    def probability(**fields):
        response = client.post("/predict", files=BOXED["files"], data=BOXED["data"] | fields)
        return response.json()["probability"]

    assert probability(age="70") == probability(covariate="age=70") != probability(age="30")
    assert probability(age="", pixel_mm="", mask="") == probability()


def test_an_explanation_has_both_pictures_and_the_sweep(client):
    request = BOXED | {"data": BOXED["data"] | {"explain": "1", "overlay": "1"}}
    answer = client.post("/predict", **request).json()
    for name in ("heat_map", "colour_image"):
        assert Image.open(io.BytesIO(base64.b64decode(answer["overlays"][0][name]))).mode == "RGBA"
        picture = Image.open(io.BytesIO(base64.b64decode(answer[name])))
        assert (picture.size, picture.mode) == ((224, 224), "RGB")
    sweep = answer["threshold_sweep"]
    assert (sweep["thresholds_db"][0], sweep["thresholds_db"][-1]) == (45, 55)
    assert sweep["low"] <= answer["probability"] <= sweep["high"]
    described = client.get("/openapi.json").json()
    assert described["components"]["schemas"]["Reply"]["properties"].keys() == answer.keys()
    form = described["paths"]["/predict"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert {"image", "age"} < form["schema"]["properties"].keys()


def test_the_documentation_page_loads_nothing(client):
    page = client.get("/docs").text
    assert "<code>age</code>" in page
    assert "//" not in page and "<script" not in page


def test_a_large_upload_stays_in_memory(client, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", None)
    padded = BOXED | {"files": {"image": IMAGE + bytes(3 * 2**20)}}
    assert client.post("/predict", **padded).status_code == 200


def test_many_large_views_are_refused(client, monkeypatch):
    monkeypatch.setattr("sonomatch.data.views.MAX_PIXELS", 20_000)
    response = client.post("/predict", files=[("image", IMAGE)] * 2, data={"cropped": "true"})
    assert "20,000 pixels in all" in response.json()["detail"]


def test_a_fault_is_logged_without_its_message(client, monkeypatch, caplog):
    secret = "Jane_Roe"
    caplog.set_level(logging.ERROR, "ray.serve")
    monkeypatch.setattr(predictor_module, "read_views", lambda sources: {}[secret])
    monkeypatch.setattr(logging.getLogger("ray.serve"), "handlers", [caplog.handler])
    response = client.post("/predict", **BOXED)
    assert response.status_code == 500
    assert "KeyError" in caplog.text
    assert secret not in caplog.text + response.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://localhost:8501"}, 200),
        ({"Host": "evil.example:8000"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Origin": "https://evil.example"}, 403),
    ],
)
def test_without_a_key_only_local_names_are_answered(client, headers, status):
    assert client.get("/model", headers=headers).status_code == status


def test_a_key_guards_predictions_and_the_card(predictor, monkeypatch):
    monkeypatch.setenv("SONOMATCH_API_KEY", f"{KEY}\n")
    rules = Rules.from_environment(1, exposed=False)
    assert KEY not in rules.model_dump_json()
    client = TestClient(create_app(predictor, rules))
    assert client.get("/health").status_code == 200
    for wrong in ("", KEY, f"Basic {KEY}", f"Bearer {KEY}0", f"Bearer {rules.key_digest}"):
        assert client.get("/model", headers={"Authorization": wrong}).status_code == 401
    assert client.post("/predict", **BOXED).status_code == 401
    client.headers["Authorization"] = f"Bearer {KEY}"
    assert client.post("/predict", **BOXED).status_code == 200
    assert client.post("/predict", files={"image": bytes(2**20)}).status_code == 413


@pytest.mark.parametrize(("key", "exposed"), [("", True), ("short", False), ("é" * 20, True)])
def test_a_missing_or_weak_key_is_refused(monkeypatch, key, exposed):
    monkeypatch.setenv("SONOMATCH_API_KEY", key)
    with pytest.raises(InputError, match="SONOMATCH_API_KEY"):
        Rules.from_environment(1, exposed=exposed)


def test_explanations_leave_room_for_predictions(predictor, monkeypatch):
    release, reply = threading.Event(), predictor_module.reply

    def held(model, mass, *, explain, overlay, runtime):
        assert not explain or release.wait(100)
        return reply(model, mass, runtime=runtime)

    async def run():
        transport = httpx.ASGITransport(create_app(predictor, Rules()))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            request = BOXED | {"data": BOXED["data"] | {"explain": "1"}}
            tasks = [
                asyncio.create_task(client.post("/predict", **request))
                for _ in range(MAX_EXPLAINING + 1)
            ]
            assert (await next(asyncio.as_completed(tasks))).status_code == 503
            assert (await client.post("/predict", **BOXED)).status_code == 200
            release.set()
            return [response.status_code for response in await asyncio.gather(*tasks)]

    monkeypatch.setattr(predictor_module, "reply", held)
    assert sorted(asyncio.run(run())) == [200] * MAX_EXPLAINING + [503]


def test_waiting_calls_share_a_pass_and_a_failure_stays_with_its_own(monkeypatch):
    monkeypatch.setattr("sonomatch_serve.batching.PASSES", 1)
    sizes, busy, release = [], threading.Event(), threading.Event()

    def runner(images):
        sizes.append(len(images))
        busy.set()
        assert release.wait(100)
        if (images == 3).any():
            raise MemoryError
        return {"double": 2 * images}

    batcher = Batcher(runner, max_images=6)
    with ThreadPoolExecutor(7) as pool:
        futures = [pool.submit(batcher, np.zeros(9))]
        busy.wait()
        futures += [pool.submit(batcher, np.full(2, value)) for value in range(1, 7)]
        while len(batcher._waiting) < 6:
            release.wait(0.01)
        release.set()
    assert sorted(sizes) == [2, 2, 2, 6, 6, 9]
    assert isinstance(futures[3].exception(), MemoryError)
    for value in (1, 2, 4, 5, 6):
        assert futures[value].result()["double"].tolist() == [2 * value] * 2
