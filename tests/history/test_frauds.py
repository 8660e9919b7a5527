"""Known frauds in a record: when they are seen, what they teach, and taking them back."""

from pathlib import Path

import numpy as np
import pytest

from askance.features.batch import Batch
from askance.features.named import NamedValues, named_features
from askance.features.named_reasons import named_sentence
from askance.features.schema import Field, Schema
from askance.history.record import DAY
from askance.training.statistics import fit_population
from history.payments import CARD, SHOP, Paid, differences, events, last_facts, replayed

DELAY = 7 * DAY
DAILY = [Paid(day * DAY + 5, 20 + day % 5, card=day) for day in range(30)]


def in_order(rows):
    return sorted(rows, key=lambda row: max(row.time, row.known_at))


def test_risk_counts_settled_payments_and_the_run_of_frauds():
    labels = [row.fraud(row.time + DELAY) for row in DAILY[19:]]
    facts = last_facts([*in_order(DAILY + labels)[:-7], Paid(29.5 * DAY)], SHOP, DELAY)
    assert facts["frauds"].tolist() == [1, 4, 4, 4]
    assert facts["settled"].tolist() == [1, 7, 23, 23]
    assert (facts["fraud_run"], facts["last_frauds"], facts["last_settled"]) == (4, 4, 8)
    assert [facts["since_first_fraud"], facts["since_last_fraud"]] == [
        10.5 * DAY - 5,
        7.5 * DAY - 5,
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_busy_shops_frauds_are_all_counted(seed):
    rng = np.random.default_rng(seed)
    rows = [Paid(time, card=at) for at, time in enumerate(np.sort(rng.uniform(0, 90 * DAY, 4000)))]
    frauds = [row for row in rows if rng.random() < 0.1 and row.time < 83 * DAY]
    labels = [row.fraud(row.time + DELAY) for row in frauds]
    facts = replayed([*in_order(rows + labels), Paid(90 * DAY)], DELAY)[0][-1]
    for window, days in enumerate((1, 7, 30, 90)):
        start = (83 - days) * DAY
        assert facts[SHOP]["frauds"][window] == sum(row.time > start for row in frauds)
        settled = sum(start < row.time <= 83 * DAY for row in rows)
        assert facts[SHOP]["settled"][window] == pytest.approx(settled, abs=25)
    assert facts[0]["value_frauds"][2] == facts[0]["all_frauds"] == facts[SHOP]["frauds"][2]


@pytest.mark.parametrize("count", [1, 8, 30])
def test_no_payment_sees_a_label_before_it_is_known(count):
    rows = [row._replace(card=1) for row in DAILY]
    later = [Paid((30 + day) * DAY, 21) for day in range(5)]
    labels = [row.fraud(35 * DAY) for row in rows[-count:]]
    unlabelled = replayed(rows + later, DELAY)[0][-5:]
    assert not differences(replayed(rows + labels + later, DELAY)[0][-5:], unlabelled)
    assert last_facts([*rows, *labels, Paid(35 * DAY)], CARD, DELAY)["frauds"][3] == count


def test_labels_recorded_ahead_of_time_come_into_view_day_by_day():
    labels = [row.fraud(row.time + 30 * DAY) for row in DAILY]
    seen = [last_facts([*DAILY, *labels, Paid(day * DAY)], SHOP, 30 * DAY) for day in (35, 45, 60)]
    assert [facts["frauds"][3] for facts in seen] == [5, 15, 30]


def test_a_label_that_is_taken_back_leaves_no_trace():
    records = replayed([*DAILY, DAILY[3].fraud(DAY), DAILY[3].withdrawn(DAY)])[1]
    assert {key: kept for key, kept in records.items() if kept} == replayed(DAILY)[1]


def test_taking_back_many_leaves_the_facts_of_the_rest():
    marks, probe = [row.fraud(30 * DAY) for row in DAILY], Paid(31 * DAY)
    taken_back = [row.withdrawn(30 * DAY) for row in DAILY[5:]]
    found = last_facts([*DAILY, *marks, *taken_back, probe], SHOP, DELAY)
    expected = last_facts([*DAILY, *marks[:5], probe], SHOP, DELAY)
    assert {*differences(found, expected)} <= {"since_last_fraud"}
    assert found["since_last_fraud"] == pytest.approx(expected["since_last_fraud"], abs=DAY)


@pytest.mark.parametrize("count", [6, 60])
def test_a_known_fraud_teaches_no_habit(count):
    past = [row._replace(card=1) for row in DAILY[:20]]
    attack = [Paid(20 * DAY + at, 900, method=2) for at in range(count)]
    repeat = Paid(40 * DAY, 900, method=2)
    clean, taught = last_facts([*past, repeat]), last_facts([*past, *attack, repeat])
    marked = last_facts([*past, *attack, *(row.fraud(21 * DAY) for row in attack), repeat])
    assert {"habit", "compared", "new", "rank"} <= {*differences(taught, clean)}
    assert not {"habit", "compared", "new", "rank"} & {*differences(marked, clean)}
    assert marked["usual"] == pytest.approx(clean["usual"], rel=0.1)


def test_silence_settles_nothing():
    assert np.isnan(last_facts(DAILY, SHOP, DELAY)["frauds"]).all()
    facts = replayed([*DAILY[:10], DAILY[2].fraud(9 * DAY), *DAILY[10:]], DELAY)[0]
    assert facts[-1, 0]["silence"] == 19 * DAY
    assert facts[-1, SHOP]["settled"][3] == facts[14, SHOP]["settled"][3] == 4


def test_every_named_feature_has_a_value_a_sentence_and_a_line_in_the_docs():
    roles = {"amount": "amount", "card": "entity", "terminal": "entity", "country": "category"}
    fields = tuple(Field((name,), role) for name, role in (roles | {"time": "time"}).items())
    schema = Schema(fields, risk_delay=DELAY)
    rows = [row._replace(card=1) for row in DAILY[:6]]
    rows += [row.fraud(row.time + DELAY) for row in rows[2:]] + [Paid(15 * DAY, 45)]
    given = events(rows, DELAY)
    batch = Batch(given.amounts[:, None], given.tokens, given.times)
    features, facts = named_features(schema), replayed(rows, DELAY)[0]
    values = NamedValues(fit_population(schema, batch), [*features])(batch, facts)[-1]
    said = {
        name: named_sentence(schema, feature, value, facts[-1], 45)
        for (name, feature), value in zip(features.items(), values, strict=True)
    }
    assert said["terminal.fraud_run"] == "4 of this terminal's last 6 settled payments were fraud"
    assert said["card.since_last_fraud"] == "this card's last known fraud was 9 days earlier"
    assert said["country.frauds_30d"] == "4 known frauds lately had this country"
    assert said["card.count_30d"] == "7 payments on this card in the last 30 days"
    silent = {name.split(".")[1] for name, text in said.items() if not text}
    assert silent == {"frauds_24h", "fraud_rate_24h"}  # which hold none
    docs = (Path(__file__).parents[2] / "docs/history.md").read_text()
    for feature in features.values():
        assert f".{feature.definition.name.removeprefix('labels.').split('{')[0]}" in docs
