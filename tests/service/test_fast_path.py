"""Requests whose heads the service has met before, and no longer parses."""

import json
import socket

import pytest

import askance
from service.support import connect, raw_post, read_response, score, serving

ROW = {"a": 50, "b": -7, "c": 0}
KEY = "Authorization: Bearer right\r\n"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, numeric):
    with serving(tmp_path_factory.mktemp("guarded"), numeric, api_keys=["right"]) as started:
        yield started


@pytest.fixture
def link(guarded):
    with connect(guarded) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        assert exchange(connection, raw_post(ROW, headers=KEY))[0] == 200
        yield connection


def exchange(connection, *pieces):
    for piece in pieces:
        connection.sendall(piece)
    status, _, body = read_response(connection)
    return status, json.loads(body)


def test_each_body_gets_its_own_answer(link, numeric):
    for a in (10, 99, 50, ""):
        row = ROW | {"a": a}
        assert exchange(link, raw_post(row, headers=KEY)) == (200, numeric.score_one(row))
    assert exchange(link, raw_post(ROW, headers=KEY).replace(b": 50", b": {["))[0] == 400


def test_another_key_is_another_head(link):
    for _ in range(2):
        assert exchange(link, raw_post(ROW, headers=KEY.replace("right", "wrong")))[0] == 401


def test_a_known_request_may_come_in_pieces(link, numeric):
    whole = raw_post(ROW, headers=KEY)
    for cut in range(1, len(whole)):
        assert exchange(link, whole[:cut], whole[cut:]) == (200, numeric.score_one(ROW))


def test_known_requests_may_be_pipelined(link, numeric):
    rows = [ROW | {"a": a} for a in (10, 20, 30)]
    link.sendall(b"".join(raw_post(row, headers=KEY) for row in rows))
    link.shutdown(socket.SHUT_WR)
    replies = b"".join(iter(lambda: link.recv(2**16), b"")).split(b"HTTP/1.1 200")[1:]
    found = [json.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies]
    assert found == [*map(numeric.score_one, rows)]


def test_a_body_that_looks_like_a_known_request_is_only_a_body(guarded, link):
    inner, before = raw_post(ROW, headers=KEY), guarded.metric("transactions_total")
    link.sendall(f"POST /v1/score HTTP/1.1\r\nHost: x\r\n{KEY}".encode())
    link.sendall(b"Content-Length: %d\r\n\r\n" % len(inner))
    assert guarded.http.get("/healthz").is_success  # so that the head is read by itself
    assert exchange(link, inner)[0] == 400
    assert guarded.metric("transactions_total") == before


def test_names_that_need_escapes_are_printed(tmp_path, numbers):
    model = askance.train(numbers.rename({"a": 'a "quoted"', "b": "b\\c"}))
    row = dict(zip(model.schema.names, (1.0, 2.0, 3.0), strict=True))
    tensors = {"inputs": [{"name": name, "shape": [1], "data": [v]} for name, v in row.items()]}
    with serving(tmp_path, model) as server:
        answer = score(server, row)
        outputs = server.http.post("/v2/models/live/infer", json=tensors).json()["outputs"]
    assert answer == model.score_one(row)
    assert [*answer["attributions"]] == [*row]
    assert outputs[3]["data"] == [*answer["attributions"].values()]
