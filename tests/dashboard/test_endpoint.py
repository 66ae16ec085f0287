"""What Try says of a server that fails in ways that a real one can't be made to at will."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sonomatch.errors import InputError
from sonomatch_dashboard.trying import endpoint
from sonomatch_dashboard.trying.question import Question


@pytest.fixture(scope="module")
def failing():
    """An address whose path says how it fails when it is sent a scan."""
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            card = json.dumps({"name": "small", "fingerprint": "0"})
            self.answer(200, "<h1>A printer</h1>" if "printer" in self.path else card)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            fault = self.path.split("/")[1]
            if fault == "slow":
                ended.wait()
            elif fault.isdigit():
                self.answer(int(fault), "Service unavailable")

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        ended.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("slow", "is running, but gave no answer within"),
        ("503", "is busy, starting or stopping"),
        ("hang-up", "broke off its answer"),
        ("404", "is not a sonomatch server"),
        ("printer", "is not a sonomatch server"),
    ],
)
def test_a_server_that_runs_is_never_said_to_need_starting(failing, monkeypatch, fault, said):
    with pytest.raises(InputError, match=said) as caught:
        server = endpoint.Endpoint(f"{failing}/{fault}")
        monkeypatch.setattr(endpoint, "ANSWER_SECONDS", 0.2 if fault == "slow" else 60)
        server.ask(Question({"image": b"scan"}, {}))
    assert "sonomatch serve " not in str(caught.value)


def test_mistyped_addresses_and_keys(failing, driving):
    for address, key, said in (
        (f"127.0.0.1:{driving.free_port()}", "", "start a server there"),
        (f"ftp://{failing}", "", "Expected a server's address"),
        ("127.0.0.1:port", "", "Expected a server's address"),
        ("", "", "Expected a server's address"),
        (failing, "schlüssel", "Retype it"),
    ):
        with pytest.raises(InputError, match=said):
            endpoint.Endpoint(address, key)
