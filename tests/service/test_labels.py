"""Labels, from their routes and files to the journal and history."""

from datetime import timedelta

import polars as pl
import pytest

import askance
from askance.training.simulation import simulate_payments
from servers import until
from service.conftest import ROLES, SPLIT
from service.support import (
    as_json,
    drained,
    payment,
    post,
    problem,
    recorded,
    score,
    score_batch,
    serving,
    unique,
)


@pytest.fixture(scope="module")
def labelled():
    return simulate_payments(cards=250, days=38)


@pytest.fixture(scope="module")
def model(labelled):
    past = labelled.filter(pl.col("time") < SPLIT)
    return askance.train(
        past, entity=["card", "merchant"], label="fraud", label_delay="1d", **ROLES
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory, model, new_places):
    with serving(tmp_path_factory.mktemp("labels"), model, workers=2, **new_places()) as started:
        yield started


def settled(server):
    """Labels reach history in order, so once a later one has, all have."""
    sent = payment(merchant=None, time="2026-01-31")
    score(server, sent)
    post(server, "/v1/labels", {"id": sent["id"], "label": True})
    until(lambda: frauds(server, sent["card"]) == 1)


def frauds(server, card):
    found = post(server, "/v1/entities/lookup", {"entity": "card", "key": card})
    return (found["history"] or {}).get("card.frauds_all")


def test_the_latest_label_stands_and_counts_once(server):
    sent = payment(id=7)
    with askance.Client(server.url, timeout=60) as client:
        assert client.label("7", True) == {"id": "7", "status": "recorded", "matched": False}
        score(server, sent)
        steps = [
            (7.0, True, None, "unchanged", True),
            (7, False, "2026-03-02", "recorded", False),
            (7, True, "2026-03-01", "superseded", False),
            (7, True, "2026-03-03", "recorded", True),
            (7, None, None, "recorded", None),
        ]
        for identity, label, known_at, status, standing in steps:
            assert client.label(identity, label, known_at)["status"] == status
            settled(server)
            assert (recorded(server, 7)["label"], frauds(server, sent["card"])) == (
                standing,
                bool(standing),
            )


def test_malformed_labels_are_refused_by_row(server):
    good = {"id": unique(), "label": False}
    rows = [
        good,
        {"id": "a"},
        {"label": True},
        good | {"label": "perhaps"},
        good | {"known_at": "soon"},
        3,
    ]
    first, *refused = post(server, "/v1/labels", rows)["results"]
    assert first["status"] == "recorded"
    fields = [[error["field"] for error in one["error"]["errors"]] for one in refused]
    assert fields == [["label"], ["id"], ["label"], ["known_at"], []]
    problem(server.http.post("/v1/labels", json={"id": "a", "fraud": True}), 422)


def test_labels_are_measured(tmp_path, model):
    with serving(tmp_path, model) as server:
        amounts = [1e6, 1e6, 1e6, 1e6, 25, 25]
        answers = score_batch(server, [payment(amount=amount, merchant=None) for amount in amounts])
        assert [answer["flagged"] for answer in answers] == [True] * 4 + [False] * 2
        drained(server)
        given = zip(answers[1:], [True, False, False, True, False], strict=True)
        post(
            server, "/v1/labels", [{"id": answer["id"], "label": label} for answer, label in given]
        )
        until(lambda: server.metric("recall") == 1 / 2)
        until(lambda: server.metric("precision") == 1 / 3)
        until(lambda: server.metric("labels_received_total", label="fraud") == 2)
        until(lambda: server.metric("label_age_seconds_count") == 5)


def test_the_service_scores_as_a_replay_with_the_same_labels(tmp_path, model, labelled, new_places):
    later = labelled.filter(pl.col("time") >= SPLIT).drop("fraud")
    disputes = later[:600:7].select("id", known_at=pl.col("time") + timedelta(days=2))
    disputes.write_csv(tmp_path / "disputes.csv")
    rows, expected = as_json(later), model.score(later, labels=disputes)
    with serving(tmp_path, model, **new_places()) as server:
        assert "none of the 86 ids" in server.run("label", "disputes.csv").stderr
        answers = score_batch(server, rows[:600])
        drained(server)
        assert "Recorded 86 labels" in server.run("label", "disputes.csv").stderr
        assert "had 86 already" in server.run("label", "disputes.csv").stderr
        answers += score_batch(server, rows[600:])
        assert frauds(server, rows[0]["card"]) >= 1
    assert [answer["score"] for answer in answers] == expected["score"].to_list()
