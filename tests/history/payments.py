"""Events made straight from numbers, for tests of the record."""

from typing import NamedTuple

import numpy as np

from askance.history.record import DAY, Action, Events
from askance.history.seed import Replay

START = 20_000 * DAY
CARD, SHOP = 0, 1


class Paid(NamedTuple):
    time: float  # seconds from START
    amount: float = 10.0
    card: int = 1
    shop: int = 1
    method: int = 1
    currency: int = 5
    action: Action = Action.ADD
    known_at: float = -np.inf

    def fraud(self, known_at=-np.inf):
        return self._replace(action=Action.MARK_FRAUD, known_at=known_at)

    def withdrawn(self, known_at=-np.inf):
        return self._replace(action=Action.UNMARK_FRAUD, known_at=known_at)


def token(field, value):
    mixed = (value * 16 + field + 1) * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9 % 2**64 ^ mixed >> 29


def events(rows, delay=np.nan):
    tokens = [[token(0, row.card), token(1, row.shop), token(2, row.method)] for row in rows]
    return Events(
        START + np.array([row.time for row in rows], float),
        np.array([row.amount for row in rows], float),
        np.array([row.currency for row in rows], np.uint64),
        np.array(tokens, np.uint64),
        np.array([row.action for row in rows], np.uint8),
        START + np.array([row.known_at for row in rows], float),
        np.full(len(rows), delay, float),
        np.array([11, 12, 13], np.uint32),
    )


def replayed(rows, delay=np.nan):
    """The facts that each row saw, and the records at the end."""
    replay = Replay(2)
    return replay.observe(events(rows, delay)), replay.records


def last_facts(rows, entity=CARD, delay=np.nan):
    return replayed(rows, delay)[0][-1, entity]


def differences(facts, others, tolerance=0.0):
    return [
        name
        for name in facts.dtype.names
        if not np.allclose(facts[name], others[name], tolerance, 0, equal_nan=True)
    ]
