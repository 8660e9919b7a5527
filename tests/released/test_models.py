"""Models that released code wrote, against the scores that it gave."""

import json
from pathlib import Path

import polars as pl
import pytest

import askance
from askance.features.batch import events_of
from askance.features.from_table import TableDecoder
from askance.history.record import CROWD
from askance.history.seed import Replay
from askance.tables.table import open_table

FORMAT_1 = Path(__file__).with_name("format-1")


def rescored(name):
    later = pl.read_parquet(FORMAT_1 / "later.parquet")
    scored = askance.load(FORMAT_1 / f"{name}.askance").score(later)
    return scored, later[f"{name}.score"], later[f"{name}.flagged"]


@pytest.mark.parametrize("name", ["plain", "plain-labelled"])
def test_without_entities_the_scores_are_the_same(name):
    scored, scores, flags = rescored(name)
    assert (scored["score"] - scores).abs().max() < 1e-9
    assert scored["flagged"].to_list() == flags.to_list()


@pytest.mark.parametrize("name", ["entities", "labelled"])
def test_with_entities_the_flags_agree(name):
    scored, _, flags = rescored(name)
    assert flags.sum() > 20
    assert (scored["flagged"] == flags).mean() >= 0.99
    assert scored["flagged"].filter(flags).mean() >= 0.9


def test_with_currencies_the_answers_are_close():
    model = askance.load(FORMAT_1 / "small.askance")
    for case in json.loads((FORMAT_1 / "small.json").read_text()):
        answer = model.score_one(case["transaction"])
        assert answer["score"] == pytest.approx(case["score"], abs=0.02)
        assert answer["reasons"] == case["reasons"]


def test_a_migrated_model_can_be_saved_again(tmp_path):
    askance.load(FORMAT_1 / "entities.askance").save(tmp_path / "again.askance")
    later = pl.read_parquet(FORMAT_1 / "later.parquet")
    assert askance.load(tmp_path / "again.askance").score(later).equals(rescored("entities")[0])


def test_a_pace_beyond_what_format_1_could_count_is_no_excess():
    model = askance.load(FORMAT_1 / "entities.askance")
    later = pl.read_parquet(FORMAT_1 / "later.parquet").filter(merchant="shop-busy").head(1)
    batch = next(TableDecoder(model.schema, model.key, open_table(later)).batches())[1]
    facts = Replay(2, model.history.seed).observe(events_of(model.schema, batch, batch.times))
    assert facts[0, 1]["habit"][CROWD] > 15
    assert 0 < facts[0, 1]["habit"][2] < 3
