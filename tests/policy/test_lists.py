import time

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance import AskanceError
from askance.engine.engine import Engine
from askance.policy.lists import ALLOWED, BLOCKED, UNLISTED, Lists, listed

PAST, FUTURE = 1e9, 1e10
CHANGES = st.tuples(
    st.integers(2, 30) | st.integers(2**64 - 30, 2**64 - 1),
    st.sampled_from(["allow", "block", None]),
    st.sampled_from([None, PAST, FUTURE]),
)


@numba.njit
def code_of(slots, token, now):
    """Only compiled code may call a step."""
    return listed(slots, token, now)


@given(st.lists(CHANGES, min_size=30))
def test_lists_act_as_a_dict(changes):
    lists, expected = Lists(), {}
    for token, name, until in changes:
        lists.set(token, name, until)
        expected[token] = {"allow": ALLOWED, "block": BLOCKED}.get(until != PAST and name, UNLISTED)
    found = {token: code_of(lists.slots, np.uint64(token), 2 * PAST) for token in expected}
    assert found == expected


def test_entries_that_come_and_go_leave_the_table_small():
    lists = Lists()
    for token in range(2, 5000):
        lists.set(token, "block", None)
        lists.set(token, None, None)
    assert len(lists.slots.tokens) <= 16


def test_block_comes_before_allow_before_rules(model, later, policy, monkeypatch):
    batch = model.decoder.batch([model.decoder.row(row) for row in later.to_dicts()])
    lists = Lists()
    engine = Engine(model, policy({"when": "true", "outcome": "review"}), lists)

    def decided():
        answers = engine.decide(batch, batch.times, None).answers(later["id"])
        return [(answer["outcome"], answer["rule"]) for answer in answers]

    card, till = batch.tokens[0, :2].tolist()
    lists.set(card, "allow", None)
    lists.set(till, "block", FUTURE)
    for token in np.random.default_rng(0).integers(2, 2**64, 3000, np.uint64).tolist():
        lists.set(token, "block", None)
    first = later.row(0, named=True)
    unblocked = [
        ("approve", "allow list") if card == first["card"] else ("review", "r0")
        for card in later["card"]
    ]
    blocked = (later["shop"] == first["shop"]) & (later["till"] == first["till"])
    assert decided() == [
        ("decline", "block list") if yes else other
        for yes, other in zip(blocked, unblocked, strict=True)
    ]
    monkeypatch.setattr(time, "time", lambda: FUTURE)
    assert decided() == unblocked


@pytest.mark.parametrize("key", ["guest", None])
def test_a_key_that_stands_for_nobody_cannot_be_listed(model, later, key):
    row = model.decoder.row(later.row(0, named=True) | {"card": key})
    with pytest.raises(AskanceError, match="nobody"):
        Lists().set(row.tokens[0], "block", None)
