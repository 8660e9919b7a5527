import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest

from servers import Process, until
from service.support import (
    PATIENT,
    as_json,
    connect,
    logged,
    payment,
    raw_post,
    read_response,
    report,
    score,
    score_batch,
    serving,
    swap,
)


@contextmanager
def traffic(server):
    """Requests for as long as the block lasts, none of which may fail. Yields their answers."""
    answers, done = [], Event()

    def send():
        while not done.is_set():
            answers.append(score(server, payment()))

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield answers
        finally:
            done.set()
        sending.result()


def test_a_swap_reaches_every_worker_and_a_bad_file_none(tmp_path, model, retrained):
    with serving(tmp_path, model, workers=2) as server, traffic(server) as answers:
        until(lambda: answers)
        swap(server, retrained)
        assert server.metric("model_workers") == 2
        server.model.write_bytes(server.model.read_bytes()[:-1])
        until(lambda: server.metric("model_reloads_total", result="failed") >= 2)
        until(lambda: any("checksum" in one["cause"] for one in logged(server, "refused")))
        assert {score(server, payment())["model"] for _ in range(20)} == {retrained.version}
        swap(server, model)
    assert {answer["model"] for answer in answers} == {model.version, retrained.version}


def test_the_outbox_is_tended_through_a_slow_reload_and_anothers_is_named(tmp_path, model):
    (stranded := tmp_path / "state/outbox-other").mkdir(parents=True)
    (stranded / f"{1:020}.out").write_bytes(b"waiting")
    with serving(tmp_path, model) as server:
        assert [event["outbox"] for event in logged(server, "another --state")] == [str(stranded)]
        os.kill(server.children("writer")[0], signal.SIGSTOP)
        os.mkfifo(tmp_path / "endless")
        (tmp_path / "endless").replace(server.model)
        time.sleep(0.3)
        score(server, payment())
        until(lambda: server.metric("outbox_bytes"))
        assert not logged(server, "refused")


def test_a_dead_worker_is_replaced_and_a_stop_leaves_nothing(tmp_path, numeric, numbers):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    with serving(tmp_path, numeric, workers=2, environment={"TMPDIR": str(scratch)}) as server:
        files, first = set(tmp_path.rglob("*")), server.workers()
        for row in as_json(numbers[:30]):
            score(server, row)
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        until(lambda: len(logged(server, "died")) == 2 and server.ready())
        assert len(set(server.workers()) - set(first)) == 2
        names = ["transactions_total", "worker_restarts_total", "workers", "model_workers"]
        assert list(map(server.metric, names)) == [30, 2, 2, 2]

        server.send(signal.SIGKILL)  # the supervisor alone
        until(lambda: not Process.ready(server))
        assert set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_requests_in_flight(tmp_path, model, workers):
    sent, patient = payment(), PATIENT | {"service.limits.NOTICE_SECONDS": 3}
    with (
        serving(tmp_path, model, patient, workers=workers) as server,
        connect(server) as slow,
        connect(server) as busy,
    ):
        slow.sendall(raw_post(sent)[:-5])
        server.send(signal.SIGTERM)
        closing = False
        while not closing:  # a caller that is never idle is told to go, not cut off
            busy.sendall(raw_post(payment()))
            status, headers, _ = read_response(busy)
            assert status == 200
            closing = headers["connection"] == "close"
        until(lambda: not Process.ready(server))
        slow.sendall(raw_post(sent)[-5:])
        assert json.loads(read_response(slow)[2])["id"] == sent["id"]
        assert server.wait() == 0
        assert server.entered(model, sent) == 1
        assert {event["level"] for event in server.events()} == {"info"}


def test_a_shadow_is_measured_and_changes_nothing(tmp_path, model, retrained, later):
    retrained.save(tmp_path / "shadow.askance")
    ours, theirs = model.score(later), retrained.score(later)["flagged"]
    with serving(tmp_path, model, shadow=tmp_path / "shadow.askance") as server:
        results = score_batch(server, as_json(later))
        assert [result["score"] for result in results] == ours["score"].to_list()
        assert server.metric("shadow_transactions_total") == len(later)
        assert server.metric("shadow_flagged_total") == theirs.sum()
        assert server.metric("shadow_agreements_total") == (ours["flagged"] == theirs).sum()
        assert server.metric("shadow_both_flagged_total") == (ours["flagged"] & theirs).sum()
        assert report(server)["late"] == []


@pytest.mark.parametrize("kind", ["numeric", "categorical", "model"])
def test_nothing_compiles_after_warm_up(request, tmp_path, kind, numbers, later):
    model = request.getfixturevalue(kind)
    rows = as_json((numbers if kind == "numeric" else later)[:600])
    quantity, other = ("a", "b") if kind == "numeric" else ("amount", "country")
    odd = [rows[0] | {quantity: 1e15, "id": "odd"}, rows[1] | {other: None, "id": "null"}]
    tensors = [{"name": name, "shape": [1], "data": [value]} for name, value in rows[2].items()]
    with serving(tmp_path, model) as server:
        for dry_run in (True, False, False):
            assert score(server, odd[0], dry_run=dry_run)["reasons"]
            score(server, odd[1], dry_run=dry_run)
            score_batch(server, [*rows, *odd, rows[0] | {quantity: 1}, {}], dry_run=dry_run)
        assert server.http.post("/v2/models/live/infer", json={"inputs": tensors}).is_success
        for path in ("/v1/model", "/metrics", "/openapi.json", "/v2/models/live"):
            assert server.http.get(path).is_success
        found = report(server)
    assert found["warm"] > 0
    assert found["late"] == []


def test_no_process_keeps_a_model_that_was_replaced(tmp_path, model, retrained):
    def files_held():
        held = set()
        for pid in (server.pid, *server.children()):
            lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
            held |= {line.split()[4] for line in lines if "memfd:askance" in line}
        return len(held)

    with serving(tmp_path, model) as server:
        for following in (retrained, model):
            assert score(server, payment(card="card-3", amount=90_000.0))["reasons"]
            swap(server, following)
            score(server, payment())
            until(lambda: files_held() == 1)
