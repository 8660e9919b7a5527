"""Stores that released formats wrote, served with a released model."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import lmdb
import polars as pl
import pytest

import askance
from servers import Redis, StartError
from service.support import as_json, needs, score, score_batch, serving

RELEASED = Path(__file__).parents[1] / "released/format-1"


@pytest.fixture(scope="module")
def model():
    return askance.load(RELEASED / "entities.askance")


@pytest.mark.parametrize("kind", ["embedded", "redis"])
def test_a_migrated_store_keeps_its_history_and_retry_keys(tmp_path, model, kind):
    sent = json.loads((RELEASED / "sent.json").read_text())
    later = pl.read_parquet(RELEASED / "later.parquet").filter(~pl.col("sent"))
    with ExitStack() as stack:
        if kind == "embedded":
            state = shutil.copytree(RELEASED / "embedded", tmp_path / "state")
        else:
            needs("redis-server")
            shutil.copy(RELEASED / "dump.rdb", tmp_path)
            redis = stack.enter_context(Redis(tmp_path))
            state = redis.url
        server = stack.enter_context(serving(tmp_path, model, state=state))
        card = sent[0]["transaction"]
        entered = server.entered(model, card)
        assert entered == sum(one["transaction"]["card"] == card["card"] for one in sent)

        again = [score(server, one["transaction"], one["idempotency_key"]) for one in sent]
        assert (server.metric("retries_total"), server.entered(model, card)) == (len(sent), entered)
        assert score(server, card, sent[0]["idempotency_key"]) == again[0]
        conflict = server.http.post(
            "/v1/score",
            json=sent[1]["transaction"] | {"amount": 0.5},
            headers={"Idempotency-Key": sent[1]["idempotency_key"] or ""},
        )
        assert conflict.status_code == 422

        flagged = pl.Series([one["flagged"] for one in score_batch(server, as_json(later))])
        assert (flagged == later["entities.flagged"]).mean() >= 0.99
        assert flagged.filter(later["entities.flagged"]).mean() >= 0.9
        if kind == "redis":
            assert sorted(redis.call("KEYS", "*")) == [b"askance:history", b"askance:identity"]


def test_a_store_that_fails_to_migrate_is_left_as_it_was(tmp_path, model):
    state = shutil.copytree(RELEASED / "embedded", tmp_path / "state")
    with (
        lmdb.open(str(state), 2**30, max_dbs=4) as env,
        env.begin(env.open_db(b"records"), write=True) as txn,
    ):
        txn.put(b"\xff" * 8, b"not a record")
    before = (state / "data.mdb").read_bytes()
    with pytest.raises(StartError, match="could not be migrated"), serving(tmp_path, model):
        pass
    assert (state / "data.mdb").read_bytes() == before
