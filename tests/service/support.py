"""What the service's tests share besides fixtures."""

import json
import os
import shutil
import signal
import socket
from contextlib import contextmanager
from http.client import HTTPResponse
from itertools import count
from pathlib import Path

import pytest

from servers import HOST, Server, postgresql_program, until

# A busy test machine must not pass for an outage.
PATIENT = {
    "history.guarded.DEADLINE": 10,
    "history.embedded.WAIT_SECONDS": 10,
    "service.limits.FROZEN_SECONDS": 60,
}
_numbers = count(10**9)


def needs(program):
    if not (shutil.which(program) or postgresql_program(program)):
        pytest.skip(f"{program} is not installed")


def serving(folder, model, overrides=PATIENT, environment=None, **options):
    """A server of its own copy of the model, which `/v2` calls "live"."""
    folder.mkdir(exist_ok=True)
    model.save(folder / "live.askance")
    return Server(
        folder,
        folder / "live.askance",
        program=[Path(__file__).with_name("instrumented.py")],
        environment={"OVERRIDES": json.dumps(overrides), **(environment or {})},
        **options,
    )


def report(server):
    path = server.folder / "report.json"
    path.unlink(missing_ok=True)
    os.kill(server.workers()[0], signal.SIGUSR1)
    until(path.exists)
    return json.loads(path.read_text())


def swap(server, model):
    model.save(server.model)
    until(lambda: server.metric("model_workers", version=model.version) == len(server.workers()))


def unique():
    return f"x{next(_numbers)}"


def payment(**changes):
    """With a new id, on a new card, unless told otherwise."""
    return {
        "id": unique(),
        "time": "2026-02-01T12:00:00Z",
        "card": unique(),
        "merchant": "shop-elsewhere",
        "category": "groceries",
        "country": "GB",
        "amount": 25.0,
    } | changes


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def as_json(frame):
    return json.loads(frame.write_json())


def score(server, record, key=None, **query):
    headers = {"Idempotency-Key": key} if key else {}
    response = server.http.post("/v1/score", json=record, headers=headers, params=query)
    assert response.status_code == 200, response.text
    return response.json()


def score_batch(server, records, key=None, **query):
    headers = {"Idempotency-Key": key} if key else {}
    response = server.http.post("/v1/score/batch", json=records, headers=headers, params=query)
    assert response.status_code == 200, response.text
    return response.json()["results"]


def problem(response, status):
    """The body of a response that must be problem details with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


def recovered(server):
    until(lambda: not server.metric("store_down_workers") and not server.metric("store_backlog"))


def recorded(server, decision_id):
    """The decision, once the journal has it."""
    return until(
        lambda: (
            (found := server.http.get(f"/v1/decisions/{decision_id}")).is_success and found.json()
        )
    )


def drained(server):
    """Wait until all that has been decided is in the journal, and history has caught up."""
    until(lambda: not [*server.folder.rglob("*.out"), *server.folder.rglob("*.kept")])


def post(server, path, body):
    response = server.http.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def logged(server, words):
    return [event for event in server.events() if words in event["message"]]


@contextmanager
def frozen(process):
    """With its children, since those are what answers."""
    pids = [process.pid, *(process.workers() if isinstance(process, Server) else ())]
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        until(lambda: all("\nState:\tT" in Path(f"/proc/{pid}/status").read_text() for pid in pids))
        yield
    finally:
        os.killpg(process.pid, signal.SIGCONT)


def connect(server):
    return socket.create_connection((HOST, server.port), 30)


def raw_post(record, path="/v1/score", headers=""):
    body = json.dumps(record)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def read_response(connection):
    """The status, headers and body."""
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.headers, response.read()
