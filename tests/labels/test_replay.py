from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import askance
from askance.engine import table_scoring
from askance.features.batch import events_of
from askance.history.record import Action
from askance.history.seed import Replay


def one_at_a_time(model, payments, labels):
    """As a service meets them: each payment, and each label when it becomes known."""
    history, standing = Replay(len(model.schema.entities), model.history.seed), {}
    batches = {
        row["id"]: model.decoder.batch([model.decoder.row(row)]) for row in payments.to_dicts()
    }
    arrivals = [(time, 0, id, None) for id, time in payments.select("id", "time").rows()]
    arrivals += [(known, 1, id, label) for id, label, known in labels.rows()]

    def apply(batch, action, known_at):
        events = events_of(model.schema, batch, batch.times)
        history.observe(events._replace(actions=np.uint8([action]), known_at=np.array([known_at])))

    for time, is_label, id, fraud in sorted(arrivals):
        batch = batches[id]
        if not is_label:
            facts = history.observe(events_of(model.schema, batch, batch.times))
            yield model.score_batch(batch, batch.times, facts).scores[0]
            continue
        if id in standing:
            apply(batch, Action.UNMARK_FRAUD, standing.pop(id))
        if fraud:
            standing[id] = pl.Series([time]).dt.epoch("ms").item() / 1000
            apply(batch, Action.MARK_FRAUD, standing[id])


def test_a_replay_meets_labels_as_they_came_reversals_too(model, future, monkeypatch):
    rows = future.head(1500)
    frauds = rows.filter("fraud").select(
        "id", label=True, known_at=pl.col("time") + timedelta(hours=9)
    )
    later = frauds.with_columns(pl.col("known_at") + timedelta(hours=30))
    labels = pl.concat(
        [
            frauds,
            later[::3].with_columns(label=False),
            later[1::6].with_columns(label=pl.lit(None, bool)),
            later[2::6],
        ]
    )
    expected = list(one_at_a_time(model, rows, labels))
    assert expected != model.score(rows)["score"].to_list()
    monkeypatch.setattr(table_scoring, "_RUN_ROWS", 400)
    for order in (rows, rows.sample(fraction=1, shuffle=True, seed=0)):
        found = model.score(order, labels=pl.concat([labels, labels]).reverse()).sort("id")
        assert found["score"].to_list() == expected


def test_changing_later_labels_changes_no_earlier_score(model, future, disputes, scored):
    moment = future["time"][len(future) // 2]
    others = future.sample(500, seed=0).select("id", known_at=pl.max_horizontal("time", moment))
    others = others.join(disputes, on="id", how="anti").cast(disputes.schema)
    changed = model.score(
        future, labels=pl.concat([disputes.filter(pl.col("known_at") < moment), others])
    )
    same = changed["score"] == scored["score"]
    assert same.filter(future["time"] < moment).all()
    assert not same.all()


def test_labels_without_times_take_the_models_delay(model, future, disputes, scored):
    assert model.score(future, labels=disputes.drop("known_at")).equals(scored)
    assert not model.score(future, labels=disputes.drop("known_at"), label_delay="9d").equals(
        scored
    )


def test_a_replay_must_know_when_labels_came(past, future, disputes, roles):
    unlabelled = askance.train(past.head(500), **roles)
    with pytest.raises(askance.AskanceError, match="--label-delay"):
        unlabelled.score(future, labels=disputes.drop("known_at"))
