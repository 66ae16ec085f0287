"""Ask a running `sonomatch serve`, and say in plain words why that failed."""

from contextlib import suppress
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from sonomatch.errors import InputError
from sonomatch_dashboard.trying.question import Question, Reply

USUAL_ADDRESS = "http://127.0.0.1:8000"
CONNECT_SECONDS, ANSWER_SECONDS = 3, 120
REFUSALS = {
    403: "answers only under the name 127.0.0.1 or localhost, since it has no API key. Use that "
    "name, or start it with SONOMATCH_API_KEY set",
    **dict.fromkeys((502, 503, 504), "is busy, starting or stopping. Ask again in a moment"),
}


class _Inputs(BaseModel):
    covariates: list[str]


class _Card(BaseModel):
    name: str
    fingerprint: str
    inputs: _Inputs = _Inputs(covariates=[])


def full_address(address: str) -> str:
    """People leave out http://, as they do in a browser."""
    address = address.strip().rstrip("/")
    return address if "://" in address else f"http://{address}"


class Endpoint:
    """A server that has said which model it holds. No scan goes to anything else."""

    def __init__(self, address: str, key: str = "") -> None:
        self.address, self._key = full_address(address), key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("Expected an API key of plain letters, digits and signs. Retype it.")
        card = self._request(_Card, "GET", "/model")
        self.name = f"{card.name} at {self.address}"
        self.fingerprint, self.covariates = card.fingerprint, card.inputs.covariates

    def ask(self, question: Question) -> Reply:
        covariates = [f"{name}={value}" for name, value in question.covariates.items()]
        asked = {"covariate": covariates, "explain": question.sweep, "overlay": True}
        files = {name: (name, content) for name, content in question.files.items()}
        reply = self._request(Reply, "POST", "/predict", files=files, data=question.fields | asked)
        if reply.fingerprint != self.fingerprint:
            raise self._error("has just changed its model. Ask again")
        return reply

    def _request[T: BaseModel](self, form: type[T], method: str, path: str, **body: Any) -> T:
        try:
            response = httpx.request(
                method,
                self.address + path,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
                trust_env=False,  # A patient's image does not go through a proxy that nobody chose.
                **body,
            )
        except httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError:
            raise InputError(
                f"Expected a server's address such as {USUAL_ADDRESS}, found {self.address}."
            ) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise InputError(
                f"Could not connect to {self.address} ({error}). Correct the address, or start a "
                "server there with “sonomatch serve MODEL”."
            ) from None
        except httpx.TimeoutException:
            raise self._error(
                f"is running, but gave no answer within {ANSWER_SECONDS} s. Ask again"
            ) from None
        except httpx.HTTPError:
            raise self._error("broke off its answer. Ask again") from None
        if response.is_error:
            raise self._error(self._reason(response))
        try:
            return form.model_validate_json(response.content)
        except ValidationError:
            raise self._error(
                "is not a sonomatch server of this version. Check the address"
            ) from None

    def _reason(self, response: httpx.Response) -> str:
        status = response.status_code
        if status == 401:
            fault = "did not accept that API key" if self._key else "needs its API key"
            return f"{fault}. Under API key, type the SONOMATCH_API_KEY that it was started with"
        if status in REFUSALS:
            return REFUSALS[status]
        with suppress(ValueError, LookupError, TypeError):
            if status != 404:
                return f"refused: {response.json()['detail']}".removesuffix(".")
        return f"is not a sonomatch server (HTTP {status}). Check the address"

    def _error(self, fault: str) -> InputError:
        return InputError(f"The server at {self.address} {fault}.")
