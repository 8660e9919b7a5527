"""The journal through the service, on SQLite and on PostgreSQL."""

import errno
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from threading import Event
from types import SimpleNamespace

import httpx
import polars as pl
import pytest
import redis

import askance
from askance import AskanceError
from askance.journal import tables
from askance.journal.database import Journal
from askance.service.workers import start_checks
from servers import StartError, until
from service.support import (
    PATIENT,
    as_json,
    drained,
    logged,
    payment,
    post,
    problem,
    recorded,
    score,
    score_batch,
    serving,
    swap,
    unique,
    without,
)


def listed(server, **filters):
    with askance.Client(server.url, timeout=60) as client:
        return list(client.decisions(**filters))


def as_answer(decision):
    return without(decision, "decided_at", "transaction", "label", "policy", "rules_held")


@pytest.mark.parametrize("identity", [7, "a/b c?d", "..", 2**70, "N/A", None])
def test_a_decision_is_recorded_as_it_was_answered(journaled, identity):
    sent = payment(id=identity, amount=98765.43, card="card-1234", country=None, secret="x")
    answer = score(journaled, sent)
    assert (answer["decision_id"] == str(identity)) == (identity not in ("N/A", None))
    drained(journaled)
    with askance.Client(journaled.url, timeout=60) as client:
        found = client.decision(answer["decision_id"])
    assert as_answer(found) == answer
    assert (answer["outcome"], found["label"]) == ("review", None)
    assert (
        abs((datetime.now(UTC) - datetime.fromisoformat(found["decided_at"])).total_seconds()) < 60
    )
    hidden = {"card": "••234", "merchant": "••here"}
    assert found["transaction"] == without(sent, "id", "secret") | hidden


def test_dry_runs_and_retries_add_nothing(journaled):
    since, sent, key = datetime.now(UTC), without(payment(), "id"), unique()
    assert score(journaled, payment(), dry_run=True)["decision_id"] is None
    first = score(journaled, sent, key)
    assert [score(journaled, sent, key) for _ in range(6)] == [first] * 6
    drained(journaled)
    assert [*map(as_answer, listed(journaled, since=since))] == [first]
    problem(journaled.http.get(f"/v1/decisions/{unique()}"), 404)


def test_the_listing_pages_through_each_filter(journaled):
    since = datetime.now(UTC)
    rows = [payment(merchant=None, amount=1e6 if at % 3 else 25) for at in range(700)]
    answers = score_batch(journaled, rows)[::-1]
    until_then = datetime.now(UTC)
    score(journaled, payment())
    drained(journaled)
    post(journaled, "/v1/labels", [{"id": row["id"], "label": True} for row in rows[::2]])
    labelled = {row["id"] for row in rows[::2]}
    for outcome in (None, "approve", "review", "decline"):
        for judged in (None, True, False):
            found = listed(
                journaled, since=since, until=until_then, outcome=outcome, labelled=judged
            )
            assert [*map(as_answer, found)] == [
                answer
                for answer in answers
                if outcome in (None, answer["outcome"])
                and judged in (None, answer["id"] in labelled)
            ]
    for query in ("outcome=maybe", "since=soon", "cursor=-1", "limit=1001", "flagged=true"):
        problem(journaled.http.get(f"/v1/decisions?{query}"), 422)


def test_every_answer_survives_kills_once(tmp_path, model, retrained, new_places):
    card, answers, done = unique(), {}, Event()

    def send(server):
        while not done.is_set():
            sent = payment(card=card)
            while sent["id"] not in answers:
                with suppress(httpx.TransportError):
                    answers[sent["id"]] = score(server, sent)

    with serving(tmp_path, model, workers=2, **new_places()) as server:
        with ThreadPoolExecutor(3) as pool:
            sending = [pool.submit(send, server) for _ in range(3)]
            try:
                for victim in ("worker", "writer", "keeper", "all", "worker"):
                    until(lambda before=len(answers): len(answers) > before + 30)  # noqa: B008
                    if victim == "all":
                        server.kill()
                        server.start()
                        swap(server, retrained)
                    else:
                        os.kill(
                            until(lambda victim=victim: server.children(victim))[0], signal.SIGKILL
                        )
            finally:
                done.set()
        for sender in sending:
            sender.result()
        drained(server)
        found = listed(server)
        assert len(found) == len(answers) == server.entered(model, payment(card=card))
        assert {one["id"]: as_answer(one) for one in found} == answers


def test_lost_history_is_rebuilt_to_the_same_scores(tmp_path, model, later, new_places):
    rows, places = as_json(later), new_places()
    with serving(
        tmp_path, model, {"history.store.RECEIPT_SECONDS": 1} | PATIENT, **places
    ) as server:
        score_batch(server, rows[:1000])
        assert server.stop() == 0
        if places:
            with redis.Redis.from_url(places["state"]) as client:
                client.flushdb()
        else:
            (tmp_path / "state/data.mdb").unlink()
        server.start()
        scores = [answer["score"] for answer in score_batch(server, rows[1000:])]
    assert scores == model.score(later)["score"][1000:].to_list()


def test_an_absent_database_loses_nothing_even_across_a_kill(tmp_path, model, postgresql):
    with serving(tmp_path, model, journal=postgresql.new_database()) as server:
        answers = [score(server, payment())]
        post(server, "/v1/lists", {"entity": "card", "key": "stolen", "list": "block"})
        until(lambda: score(server, payment(card="stolen"), dry_run=True)["rule"])
        postgresql.stop()
        try:
            answers += score_batch(server, [payment() for _ in range(300)])
            until(lambda: server.metric("journal_down") and server.metric("outbox_bytes"))
            problem(server.http.get("/v1/decisions"), 503)
            server.kill()
            server.start()
            answers.append(score(server, payment(card="stolen")))
        finally:
            postgresql.start()
        drained(server)
        assert [*map(as_answer, listed(server))] == answers[::-1]
        assert (answers[-1]["outcome"], answers[-1]["degraded"]) == ("decline", False)
        assert "ter@2" not in server.log


def test_a_locked_database_fills_the_outbox_and_then_memory(tmp_path, model):
    with serving(tmp_path, model, {"journal.outbox.MOST_BYTES": 1000} | PATIENT) as server:
        with closing(sqlite3.connect(tmp_path / "state/journal.sqlite", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            answers = []
            until(lambda: answers.append(score(server, payment())) or server.metric("outbox_held"))
            assert logged(server, "wait in memory")
        until(lambda: len(listed(server)) == len(answers))
        assert server.metric("store_dropped_total") == 0


def test_a_damaged_outbox_loses_one_round_and_says_so(tmp_path, model):
    with serving(tmp_path, model) as server:
        os.kill(server.children("writer")[0], signal.SIGSTOP)
        answers = score_batch(server, [payment() for _ in range(3 * 128)])
        server.kill()
        (file,) = [*tmp_path.rglob("*.out"), *tmp_path.rglob("*.kept")]
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
        server.start()
        until(lambda: server.metric("outbox_damaged_total") == 1)
        until(lambda: len(listed(server)) >= 256)
        assert [*map(as_answer, listed(server))][::-1] == answers[:128] + answers[256:]


def test_damage_in_the_journal_is_found_and_its_index_mended(tmp_path, model, new_places):
    with serving(tmp_path, model, **new_places()) as server:
        answers = score_batch(server, [payment() for _ in range(4 * 128)])
        drained(server)
        server.stop()
        with closing(Journal(server.journal, model.key)) as journal, journal.writing() as link:
            blocks = tables.blocks
            link.execute(blocks.update().where(blocks.c.block == 0).values(sealed=bytes(99)))
            link.execute(blocks.update().where(blocks.c.block == 1).values(ids=bytes(1024)))
            link.execute(blocks.update().where(blocks.c.block == 2).values(entities=b"cut"))
        server.start()
        until(lambda: server.metric("journal_damaged_total") == 3)
        for answer in answers[128::100]:
            assert as_answer(recorded(server, answer["decision_id"])) == answer


def test_a_full_disk_stops_a_start_unless_decisions_are_waiting(tmp_path, model, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(start_checks, "TemporaryFile", full)
    places = SimpleNamespace(store_for=lambda *_, **__: None)
    shared = SimpleNamespace(settings=SimpleNamespace(places=places), outbox=tmp_path, journal=None)
    with pytest.raises(AskanceError, match="No space left"):
        start_checks.check_places(shared, model)
    (tmp_path / "1.out").write_bytes(b"waiting")
    assert start_checks.check_places(shared, model) == 0


def test_old_decisions_expire(tmp_path, model, new_places):
    """A short --keep could expire a decision before it was seen, so only one start has that."""
    places = new_places()
    with serving(tmp_path, model, **places) as server:
        first = recorded(server, score(server, payment(amount=1e6))["id"])
        drained(server)
        server.kill()
        with serving(tmp_path, model, keep="1s", **places) as brief:
            until(lambda: not listed(brief))
            problem(brief.http.get(f"/v1/decisions/{first['id']}"), 404)
        server.start()
        assert as_answer(recorded(server, (last := score(server, payment()))["id"])) == last


def test_export_has_every_models_fields_and_the_labels(tmp_path, model, retrained, new_places):
    with serving(tmp_path, retrained, **new_places()) as server:
        answers = score_batch(server, [payment(amount=1e6), payment(category="=1+1")])
        swap(server, model)
        answers.append(score(server, payment()))
        post(server, "/v1/labels", {"id": answers[0]["id"], "label": True})
        drained(server)
        assert "Wrote 3 decisions" in server.run("export", "--out", "all.parquet").stderr
    frame = pl.read_parquet(tmp_path / "all.parquet")
    for name in ("decision_id", "score", "p_value", "flagged", "outcome", "rule", "model"):
        assert frame[name].to_list() == [answer[name] for answer in answers]
    assert frame["label"].to_list() == [True, None, None]
    assert frame["country"].to_list() == [None, None, "GB"]
    assert frame["attribution_amount"][0] == answers[0]["attributions"]["amount"]
    assert frame["reasons"][0].startswith(answers[0]["reasons"][0]["text"])
    assert (frame["card_hash"].n_unique(), frame["merchant_hash"].n_unique()) == (3, 1)


def test_with_the_journal_off_its_routes_name_the_option(numeric_server):
    assert score(numeric_server, {"a": 50, "b": -7, "c": 0})["decision_id"] is None
    assert "--journal" in problem(numeric_server.http.get("/v1/decisions"), 409)["detail"]


def test_a_model_of_numbers_alone_can_have_a_journal(tmp_path, numeric):
    with serving(tmp_path, numeric, journal="j.sqlite") as server:
        answer = score(server, {"a": 50, "b": -7, "c": 0})
        assert as_answer(recorded(server, answer["decision_id"])) == answer


def test_a_journal_that_cannot_work_stops_the_start(tmp_path, model, postgresql):
    url = postgresql.new_database()
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    faults = {url.replace("hun/", "won/"): "refused the user", "notes.txt": "not a database"}
    for journal, cause in faults.items():
        with (
            pytest.raises(StartError, match=cause) as caught,
            serving(tmp_path, model, journal=journal),
        ):
            pass
        assert "ter@2" not in str(caught.value)


def test_a_replay_long_afterwards_counts_nothing_twice(tmp_path, model):
    """The store never noted that it holds these payments, and they are past the retry window."""
    card, brief = unique(), {"history.store.RECEIPT_SECONDS": 1e-3} | PATIENT
    with serving(tmp_path, model) as server:
        os.kill(server.children("keeper")[0], signal.SIGSTOP)
        recorded(server, score_batch(server, [payment(card=card) for _ in range(5)])[-1]["id"])
    for journal in ("state/journal.sqlite", "other.sqlite", "state/journal.sqlite"):
        with serving(tmp_path, model, brief, journal=journal) as server:
            drained(server)
            assert server.entered(model, payment(card=card)) == 5


def test_a_lost_journal_keeps_its_blocks_and_commands_refuse_another(tmp_path, model, later):
    later[:5].write_csv(tmp_path / "gap.csv")
    with serving(tmp_path, model, journal="j.sqlite") as server:
        post(server, "/v1/lists", {"entity": "card", "key": "stolen", "list": "block"})
        until(lambda: score(server, payment(card="stolen"), dry_run=True)["rule"])
        server.kill()
        for path in tmp_path.glob("j.sqlite*"):
            path.unlink()
        server.start()
        assert score(server, payment(card="stolen"))["rule"] == "block list"
        assert logged(server, "not the one")
        refused = serving(tmp_path, model)
        with closing(refused):
            assert "another journal" in refused.run("backfill", "gap.csv").stderr
        assert not (tmp_path / "state/journal.sqlite").exists()


def test_a_label_follows_a_backfilled_payment_to_its_decision(journaled, later):
    row = later[:1].with_columns(id=pl.lit(identity := unique()))
    row.write_csv(journaled.folder / "one.csv")
    journaled.run("backfill", "one.csv")
    assert post(journaled, "/v1/labels", {"id": identity, "label": True})["matched"]
    score(journaled, as_json(row)[0])
    assert recorded(journaled, identity)["label"] is True
