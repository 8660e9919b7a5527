import json
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from askance.service import limits
from servers import until
from service.support import (
    connect,
    frozen,
    payment,
    problem,
    raw_post,
    read_response,
    report,
    score,
    serving,
)

ROW = {"a": 50, "b": -7, "c": 0}


@pytest.fixture(scope="module")
def cramped(tmp_path_factory, numeric):
    small = {"WAITING_REQUESTS": 4, "STALL_SECONDS": 2, "HELD_BYTES": 2**20}
    overrides = {f"service.limits.{name}": value for name, value in small.items()}
    with serving(tmp_path_factory.mktemp("cramped"), numeric, overrides) as started:
        yield started


def drained(connection):
    """All that arrives until the server ends the connection."""
    received = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**16):
            received += chunk
    return received


@pytest.mark.parametrize("path", ["/v1/score", "/v1/score/batch", "/v2/models/live/infer"])
def test_a_huge_body_is_refused_before_it_is_sent(server, path):
    with connect(server) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {2**30}\r\n\r\n".encode()
        )
        assert read_response(connection)[0] == 413


def test_a_body_of_unstated_length_is_bounded_too(server):
    problem(server.http.post("/v1/score", content=iter([b" " * 2**16] * 17)), 413)
    full = json.dumps(payment()).ljust(limits.SINGLE_BYTES).encode()
    assert server.http.post("/v1/score", content=iter([full])).status_code == 200


def test_batch_rows(numeric_server):
    rows = [ROW] * limits.BATCH_ROWS
    response = numeric_server.http.post("/v1/score/batch?dry_run=1", json=rows)
    assert len(response.json()["results"]) == len(rows)
    problem(numeric_server.http.post("/v1/score/batch", json=[*rows, ROW]), 413)


@pytest.mark.parametrize("path", ["/v1/score", "/v1/score/batch"])
def test_deep_nesting(server, path):
    problem(server.http.post(path, content="[" * 100_000 + "]" * 100_000), 400)


@pytest.mark.parametrize(
    "sent",
    [
        b"GET /healthz HTTP/1.1\r\nX: " + b"a" * limits.HEADER_BYTES,
        b"not http\r\n\r\n",
        b"CONNECT 127.0.0.1 HTTP/1.1\r\n\r\n",
    ],
    ids=["endless header", "garbage", "tunnel"],
)
def test_what_is_no_request_ends_the_connection(server, sent):
    with connect(server) as connection:
        connection.sendall(sent)
        assert drained(connection).startswith(b"HTTP/1.1 400")


def test_an_offer_of_http2_is_declined_and_the_body_read(server):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    with connect(server) as connection:
        for sent in (payment(), payment()):
            connection.sendall(raw_post(sent, headers=offer))
            assert json.loads(read_response(connection)[2])["id"] == sent["id"]


@pytest.mark.parametrize(("requests", "answers"), [(100, 100), (300, 0)])
def test_a_pipeline_is_bounded(numeric_server, requests, answers):
    last = raw_post(ROW, headers="Connection: close\r\n")
    with connect(numeric_server) as connection:
        with frozen(numeric_server):
            connection.sendall(raw_post(ROW) * (requests - 1) + last)
        assert drained(connection).count(b"200 OK") == answers


def test_stalled_clients_are_dropped_and_idle_ones_kept(cramped):
    with ExitStack() as stack:
        idle, *stalled = (stack.enter_context(connect(cramped)) for _ in range(4))
        idle.sendall(raw_post(ROW))
        assert read_response(idle)[0] == 200
        stalled[1].sendall(raw_post(ROW)[:20])
        stalled[2].sendall(raw_post(ROW)[:-3])
        assert not score(cramped, ROW)["flagged"]
        assert [drained(connection) for connection in stalled] == [b""] * 3
        idle.sendall(raw_post(ROW))
        assert read_response(idle)[0] == 200


def test_keep_alive_suits_a_load_balancer(server):
    assert report(server)["undelayed"] == [True]
    assert limits.IDLE_SECONDS > 60


@pytest.mark.parametrize(("path", "body"), [("/v1/score", ROW), ("/v1/score/batch", [ROW])])
def test_overload_is_shed_and_passes(cramped, path, body):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(cramped)) for _ in range(30)]
        for connection in connections:
            connection.sendall(raw_post(ROW))
            read_response(connection)
        with frozen(cramped):  # so that all arrive at once
            for connection in connections:
                connection.sendall(raw_post(body, path))
        responses = [read_response(connection) for connection in connections]
    outcomes = {(status, headers["retry-after"]) for status, headers, _ in responses}
    assert outcomes == {(200, None), (503, "1")}
    assert cramped.http.post(path, json=body).status_code == 200


def test_bodies_held_in_memory_are_bounded(cramped):
    problem(cramped.http.post("/v1/score/batch", content="[]".ljust(2**21)), 503)
    assert cramped.http.post("/v1/score/batch", content="[]".ljust(2**19)).status_code == 200


def test_a_single_request_overtakes_queued_batches(tmp_path, numeric):
    batch = raw_post([ROW] * 10_000, "/v1/score/batch?dry_run=1")
    # On the single request's own connection, so that this process's pace plays no part.
    scrape = b"GET /metrics HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    with serving(tmp_path, numeric) as server, ExitStack() as stack:
        single, *batches = (stack.enter_context(connect(server)) for _ in range(5))
        for connection in batches:
            connection.sendall(batch[:-1])
        until(lambda: not unread_bytes(server))
        with frozen(server):
            for connection in batches:
                connection.sendall(batch[-1:])
            single.sendall(raw_post(ROW) + scrape)
        received = drained(single).decode()
        assert [read_response(connection)[0] for connection in batches] == [200] * 4
    answered = dict(
        re.findall(r'askance_requests_total{route="(.*)",status="200"} (\d+)', received)
    )
    assert int(answered["/v1/score"]) == 1
    assert int(answered["/v1/score/batch"]) < 4


def unread_bytes(server):
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    own = (one[4] for one in sockets if f":{server.port:04X}" in one[1] + one[2])
    return sum(int(queue, 16) for queues in own for queue in queues.split(":"))


@pytest.mark.parametrize("path", ["/v1/score", "/v1/score/batch"])
def test_a_byte_order_mark_and_a_half_closed_connection_are_answered(server, path):
    body = b"\xef\xbb\xbf" + json.dumps([payment()] if "batch" in path else payment()).encode()
    with connect(server) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        connection.shutdown(socket.SHUT_WR)
        assert read_response(connection)[0] == 200
        assert connection.recv(1) == b""


def test_a_request_without_a_host_is_invalid(server):
    with connect(server) as connection:
        connection.sendall(raw_post(payment()).replace(b"Host: x\r\n", b""))
        assert read_response(connection)[0] == 400
    assert server.http.get("/v2/").json()["name"] == "askance"
