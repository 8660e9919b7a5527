"""The compiled record against a slow, obvious twin."""

from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance.history.advance import DamagedRecordError, unpack
from askance.history.record import DAY, RING, WINDOWS, Events
from askance.history.seed import Replay

CARD, TAGS = 99, np.array([11, 12], np.uint32)

payments = st.lists(
    st.tuples(
        st.sampled_from([0, 30, 60, 3000, 3600, 40_000, DAY, 3 * DAY, -DAY, -5000]),
        st.sampled_from([np.nan, 0.0, -20.0, 5.0, 20.0, 20.0, 75.5]),
        st.integers(2, 3),
        st.integers(0, 6),
    ),
    min_size=1,
    max_size=80,
)


def events(rows):
    times, amounts, currencies, shops = np.array(rows, float).T.copy()
    tokens = np.column_stack([np.full(len(rows), CARD), shops]).astype(np.uint64)
    adding = np.zeros(len(times), np.uint8), np.zeros(len(times))
    return Events(times, amounts, currencies.astype(np.uint64), tokens, *adding, TAGS)


def dated(steps):
    times = 1.7e9 + np.cumsum([step for step, *_ in steps])
    return [(time, *rest) for time, (_, *rest) in zip(times, steps, strict=True)]


@given(payments)
def test_facts_match_a_plain_reading_of_the_last_payments(steps):
    rows = dated(steps)
    facts = Replay(2).observe(events(rows))[:, 0]
    for index, (now, _, currency, shop) in enumerate(rows):
        past = [row for row in rows[max(index - RING, 0) : index] if row[0] <= now]
        found = facts[index]
        assert found["lifetime"] == index
        for window, span in enumerate(WINDOWS):
            inside = [row for row in past if now - row[0] < span]
            assert found["measures"][window] == len(inside)
            spend = sum(amount for _, amount, unit, _ in inside if unit == currency and amount > 0)
            assert found["spend"][window] == pytest.approx(spend)
            if span <= found["complete"]:
                assert len(inside) == sum(0 <= now - row[0] < span for row in rows[:index])
        assert found["gap"] == min((now - row[0] for row in inside), default=np.inf)
        assert found["measures"][len(WINDOWS) + 1] == len({row[3] for row in inside} - {0, 1, shop})
        sizes = [abs(amount) for _, amount, unit, _ in past if unit == currency and abs(amount) > 0]
        assert found["usual"] == (median(sizes) if sizes else 0)
        assert found["large"] == (np.quantile(sizes, 0.9, method="lower") if sizes else 0)
        ages = [now - row[0] for row in past if now - row[0] >= DAY / 2]
        assert found["timed"] == len(ages)
        distances = [min(age % DAY, -age % DAY) for age in ages]
        assert (
            sum(d < 5399 for d in distances)
            <= found["near_hour"]
            <= sum(d < 5401 for d in distances)
        )
        assert found["tags"][1]["new"] == (
            shop > 1 and shop not in [row[3] for row in rows[:index]]
        )


@given(payments, st.integers(1, 9))
def test_how_a_run_is_cut_up_changes_nothing(steps, size):
    rows, whole, pieces = dated(steps), Replay(2), Replay(2)
    expected = whole.observe(events(rows))
    found = [pieces.observe(events(rows[at : at + size])) for at in range(0, len(rows), size)]
    assert b"".join(facts.tobytes() for facts in found) == expected.tobytes()
    assert pieces.records == whole.records


def test_threads_and_unwanted_facts_change_nothing():
    rng = np.random.default_rng(0)
    rows = [(1.7e9 + 50 * at, rng.random(), 2, rng.integers(2, 9000)) for at in range(20_000)]
    wanted, at_once, in_pieces = rng.random(len(rows)) < 0.3, Replay(2), Replay(2)
    found = at_once.observe(events(rows), wanted)
    pieces = [in_pieces.observe(events(rows[at : at + 1000])) for at in range(0, len(rows), 1000)]
    assert (found == np.concatenate(pieces)[wanted]).all()
    assert at_once.records == in_pieces.records


def test_a_record_stays_bounded_and_counts_exactly():
    replay = Replay(2)
    facts = replay.observe(events([(1.7e9 + i, 5.0, 2, 1000 + i) for i in range(5000)]))
    assert len(replay.records[CARD]) < 1500
    assert unpack(replay.records[CARD])["lifetime"] == 5000
    assert facts[-1, 0]["forgetful"]


@pytest.mark.parametrize("damage", [lambda r: r[:-8], lambda r: r + bytes(8), lambda r: r[:3]])
def test_bytes_that_are_no_record_are_refused(damage):
    replay = Replay(2)
    replay.observe(events([(1.7e9, 5.0, 2, 3)]))
    replay.records[CARD] = damage(replay.records[CARD])
    with pytest.raises(DamagedRecordError):
        replay.observe(events([(1.7e9, 5.0, 2, 3)]))
