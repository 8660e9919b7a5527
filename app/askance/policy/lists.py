"""Entities that are allowed or blocked, in a hash table that a kernel can read."""

import math
import time
from typing import Literal, NamedTuple

import numpy as np

from askance.errors import require
from askance.history.record import ABSENT, PLACEHOLDER
from askance.kernels.arrays import Array, Bytes, Floats
from askance.kernels.compiled import light_kernel, step

ListName = Literal["allow", "block"]
UNLISTED, ALLOWED, BLOCKED = range(3)
_CODES: dict[ListName | None, int] = {None: UNLISTED, "allow": ALLOWED, "block": BLOCKED}
_SLOTS_PER_ENTRY = 2  # at least, which keeps probes short
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Slots(NamedTuple):
    """Open addressing. A removed entry keeps its slot until the table is next rebuilt."""

    tokens: Array
    codes: Bytes
    ends: Floats


class Lists:
    """One thread may change the lists while others decide."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.slots, self._taken = _empty(8), 0

    def set(self, token: int, list: ListName | None, until: float | None = None) -> None:
        """Put an entity's token on a list, until a time by the wall clock, or take it off."""
        require(list in _CODES, 'the list must be "allow", "block" or null')
        require(token > PLACEHOLDER, "this key stands for nobody in particular, so has no list")
        key = np.uint64(token)
        at = _find(self.slots.tokens, key)
        if self.slots.tokens[at] == ABSENT:
            if list is None:
                return
            if _SLOTS_PER_ENTRY * self._taken >= len(self.slots.tokens):
                self._rebuild()
                at = _find(self.slots.tokens, key)
            self._taken += 1
        tokens, codes, ends = self.slots
        # The token comes last, so that no reader finds an entry half written.
        ends[at], codes[at], tokens[at] = math.inf if until is None else until, _CODES[list], key

    def _rebuild(self) -> None:
        kept = np.flatnonzero((self.slots.codes != UNLISTED) & (self.slots.ends > time.time()))
        # Half as much room again, so that rebuilds grow rarer.
        slots = _empty(max(8, 1 << (3 * _SLOTS_PER_ENTRY * len(kept) // 2).bit_length()))
        _move(self.slots, kept, slots)
        self.slots, self._taken = slots, len(kept)


def _empty(size: int) -> Slots:
    return Slots(np.zeros(size, np.uint64), np.zeros(size, np.uint8), np.zeros(size))


@step
def listed(slots: Slots, token: np.uint64, now: float) -> int:
    at = _slot(slots.tokens, token)
    if slots.tokens[at] == token and slots.ends[at] > now:
        return int(slots.codes[at])
    return UNLISTED


@step
def _slot(tokens: Array, token: np.uint64) -> int:
    """Where the token is, or would go."""
    last = len(tokens) - 1
    at = np.int64((token * _GOLDEN) >> np.uint64(32)) & last
    while tokens[at] != token and tokens[at] != ABSENT:
        at = (at + 1) & last
    return int(at)


@light_kernel
def _find(tokens: Array, token: np.uint64) -> int:
    return _slot(tokens, token)


@light_kernel
def _move(old: Slots, kept: Array, new: Slots) -> None:
    for source in kept:
        at = _slot(new.tokens, old.tokens[source])
        new.tokens[at] = old.tokens[source]
        new.codes[at] = old.codes[source]
        new.ends[at] = old.ends[source]
