"""Records as bytes, and what each action does to them."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance.history.advance import Advance, DamagedRecordError, held, unpack
from askance.history.migrations import record_from_format_1
from askance.history.record import CAPACITY, DAY, TAGS, USERS, Action, Events
from askance.history.seed import Replay, Seed
from history.payments import CARD, SHOP, START, Paid, differences, events, replayed, token

ROWS = [Paid(700 * at, 5 + at % 7, card=at % 150, method=at % 2) for at in range(900)]


@cache
def recorded():
    return replayed(ROWS)[1]


def widest(rows, action=Action.ADD):
    """Six entities and six categories. The first entity is the same in every row."""
    rng = np.random.default_rng(0)
    tokens = rng.integers(3, 2**63, (rows, 12)).astype(np.uint64)
    tokens[:, 0] = 77
    times = START - np.geomspace(100 * DAY, 1, rows)
    return Events(
        times,
        rng.lognormal(3, 2, rows),
        rng.integers(30, size=rows).astype(np.uint64),
        tokens,
        np.full(rows, action, np.uint8),
        times,
        np.full(rows, np.nan),
        np.arange(1, 13, dtype=np.uint32),
    )


def test_a_record_starts_under_200_bytes_and_stays_under_4_kb():
    replay = Replay(6)
    replay.observe(widest(1))
    assert max(map(len, replay.records.values())) <= 200
    for action in (Action.ADD, Action.MARK_FRAUD):
        replay.observe(widest(4000, action), np.zeros(4000, bool))
    assert len(replay.records[77]) <= 3996
    spare = np.subtract(CAPACITY, unpack(replay.records[77])["used"])
    spare[USERS] = 0  # only a category value has those
    assert spare.tolist() == [section == TAGS for section in range(len(spare))]  # it is one tag


def test_runs_of_any_length_and_unwanted_facts_change_nothing():
    facts, records = replayed(ROWS)
    replay, wanted = Replay(2), np.arange(len(ROWS)) % 3 == 0
    pieces = [
        replay.observe(events(ROWS[at : at + 7]), wanted[at : at + 7]) for at in range(0, 900, 7)
    ]
    assert not differences(np.concatenate(pieces), facts[wanted])
    assert replay.records == records


@given(st.data())
def test_damaged_bytes_are_refused_or_read_without_harm(data):
    advance = Advance(events(ROWS[-1:], DAY), 2)
    stored = [recorded().get(key, b"") for key in advance.keys]
    damaged = bytearray(stored[SHOP])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert advance.apply([stored[0], bytes(damaged), *stored[2:]])[0][0, SHOP]["known"]
    except DamagedRecordError:
        assert damaged[9:27] != stored[SHOP][9:27]
    for read in (unpack, record_from_format_1):
        with pytest.raises(DamagedRecordError):
            read(stored[SHOP][: data.draw(st.integers(1, 20))])


def test_rereading_changes_nothing_and_counts_the_payment_once():
    expected = replayed(ROWS)[0][-1]
    advance = Advance(events([ROWS[-1]._replace(action=Action.REREAD)]), 2)
    facts, records = advance.apply([recorded()[key] for key in advance.keys])
    assert records == [None] * 3
    changed = differences(facts[0], expected)
    assert not {*changed} & {"counts", "spend", "usual", "compared", "gap", "lifetime", "distinct"}


def test_a_common_values_record_is_seldom_written():
    stored, writes = {}, 0
    for at in range(3000):
        advance = Advance(events([Paid(at * 2 * DAY / 1500, card=at % 500)]), 2)
        records = advance.apply([stored.get(key, b"") for key in advance.keys])[1]
        stored |= {key: new for key, new in zip(advance.keys, records, strict=True) if new}
        writes += records[2] is not None
    assert 0 < writes < 200


def test_a_seed_knows_which_payments_it_holds():
    seed = Seed.of(recorded())
    others = [ROWS[5]._replace(amount=99), ROWS[5]._replace(card=999), Paid(ROWS[-1].time + 1)]
    assert seed.holds(events(ROWS), 2).all()
    assert not seed.holds(events(others), 2).any()
    exactly = held(events(ROWS), 2, [*recorded()], [*recorded().values()], exactly=True)
    assert exactly.tolist() == [False] * 868 + [True] * 32


@pytest.mark.parametrize("cards", [5, 150])
@pytest.mark.parametrize("erased", [CARD, SHOP])
def test_an_erased_entity_is_exactly_a_stranger(erased, cards):
    rows = [row._replace(card=row.card % cards) for row in ROWS]
    again = rows[-1]._replace(time=rows[-1].time + 60)
    stranger = again._replace(**{("card", "shop")[erased]: 999})
    found = []
    for payment in (again, stranger):
        replay = Replay(2)
        replay.observe(events(rows))
        replay.records[token(erased, again[2 + erased])] = b""
        found.append(replay.observe(events([payment, payment._replace(time=payment.time + 5)])))
    assert not differences(*found)
