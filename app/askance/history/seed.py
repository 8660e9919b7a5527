"""History as of the end of training, which a model carries, and replays that build on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from askance.history.advance import Advance, unpack
from askance.history.record import PLACEHOLDER, RECORD, Events
from askance.kernels.arrays import Array, Bools, Bytes, Ints, freeze, require_shape

IDLE_DAYS = 180
_CHECKED_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Seed:
    """Stores fall back on it for entities that they have not met, so seeding costs no time."""

    keys: Array
    starts: Ints
    records: Bytes

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.keys, len(self.keys), dtype=np.uint64)
        require_shape(self.starts, len(self.keys) + 1, dtype=np.int64)
        require_shape(self.records, self.starts[-1], dtype=np.uint8)

    @classmethod
    def of(cls, records: dict[int, bytes]) -> Self:
        keys = sorted(records)
        stored = [records[key] for key in keys]
        starts = np.cumsum([0, *map(len, stored)])
        return cls(np.array(keys, np.uint64), starts, np.frombuffer(b"".join(stored), np.uint8))

    def get(self, key: int) -> bytes:
        at = self.keys.searchsorted(np.uint64(key))
        if at == len(self.keys) or self.keys[at] != key:
            return b""
        return self.records[self.starts[at] : self.starts[at + 1]].tobytes()

    def beneath(self, keys: Sequence[int], stored: Sequence[bytes | None]) -> list[bytes]:
        """The stored records, or this seed's where there are none."""
        if not len(self.keys):
            return [record or b"" for record in stored]
        return [record or self.get(key) for key, record in zip(keys, stored, strict=True)]

    def holds(self, events: Events, entities: int) -> Bools:
        """Which of these payments are in it already, or are older than any that it remembers."""
        held = np.ones(len(events.times), np.bool_)
        times, amounts = events.times[:, None], np.nan_to_num(events.amounts)[:, None]
        for tokens in events.tokens.T[:entities]:
            keys, at = np.unique(tokens, return_inverse=True)
            records = np.fromiter((unpack(self.get(key)) for key in keys.tolist()), RECORD)
            same = (records["times"][at] == times) & (records["amounts"][at] == amounts)
            older = events.times <= records["forgotten"][at]
            held &= same.any(axis=1) | older | (tokens <= PLACEHOLDER)
        return held


class Replay:
    """History in memory, for training and for scoring files."""

    def __init__(self, entities: int, seed: Seed | None = None) -> None:
        self.records: dict[int, bytes] = {}
        self._entities, self._seed = entities, seed or Seed.of({})

    def observe(self, events: Events, wanted: Bools | None = None) -> Array:
        """Add these payments in order, and return the facts that each (wanted) one saw."""
        advance = Advance(events, self._entities)
        stored = self._seed.beneath(advance.keys, list(map(self.records.get, advance.keys)))
        facts, records = advance.apply(stored, wanted)
        self.records.update(zip(advance.keys, records, strict=True))
        return facts


class Sequel(Replay):
    """A replay that goes on from a seed, which ends at `until`.

    Payments that the seed holds would meet themselves there, so they get a history of their own.
    With dates only, a charge may well be repeated on the last day, so a match there counts only
    after one on an earlier day.
    """

    def __init__(self, entities: int, seed: Seed, until: float, dates_only: bool) -> None:
        super().__init__(entities, seed)
        self._until, self._afresh, self._overlapping = until, Replay(entities), not dates_only

    def observe(self, events: Events, wanted: Bools | None = None) -> Array:
        held = events.times <= self._until
        for rows in np.array_split(np.flatnonzero(held), held.sum() // _CHECKED_AT_ONCE + 1):
            held[rows] = self._seed.holds(events.take(rows), self._entities)
        self._overlapping |= bool((events.times[held] < self._until).any())
        held &= self._overlapping
        times = np.where(held, np.nan, events.times)  # which keeps them out
        facts = super().observe(events._replace(times=times))
        facts[held] = self._afresh.observe(events.take(held))
        return facts if wanted is None else facts[wanted]
