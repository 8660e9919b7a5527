"""History as of the end of training, which a model carries, and replays that build on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from askance.history.advance import Advance, held, unpack
from askance.history.record import DAY, FACTS, RECENT, Action, Events
from askance.kernels.arrays import Array, Bools, Bytes, Ints, freeze, require_shape

IDLE_DAYS = 180
# A run unpacks each of its records once, and this many take about 200 MB. Where there are more,
# most serve one payment whatever the run's length, and do so fastest if they stay in the cache.
_RECORDS_AT_ONCE, _RECORDS_IN_CACHE = 20_000, 400
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")

# Makes the dict in which a replay keeps something for each key.
NewDict = Callable[[], dict[int, bytes]]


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
        if all(stored) or not len(self.keys):
            return [record or b"" for record in stored]
        wanted = np.array(keys, np.uint64)
        starts, ends = (
            self.starts[self.keys.searchsorted(wanted, side)].tolist() for side in _SIDES
        )
        own = self.records.data
        return [
            record or own[start:end].tobytes()
            for record, start, end in zip(stored, starts, ends, strict=True)
        ]

    def holds(self, events: Events, entities: int) -> Bools:
        """Which of these payments are in it already."""
        holding = np.zeros(len(events.times), np.bool_)
        size = _RECORDS_AT_ONCE // max(entities, 1)
        for start in range(0, len(holding), size):
            part = events.take(slice(start, start + size))
            keys = list({*part.tokens[:, :entities].ravel().tolist()})
            records = self.beneath(keys, [None] * len(keys))
            holding[start : start + size] = held(part, entities, keys, records)
        return holding


def is_idle(stored: bytes, now: float) -> bool:
    """Whether this is an entity's record, with no payment for `IDLE_DAYS`."""
    record = unpack(stored)
    used = record["used"][RECENT]
    return bool(used and record["times"][used - 1] < now - IDLE_DAYS * DAY)


class Replay:
    """History in memory, for training and for scoring files."""

    def __init__(self, entities: int, seed: Seed | None = None, new_dict: NewDict = dict) -> None:
        self.records = new_dict()
        self._entities, self._seed = entities, seed or Seed.of({})

    def observe(self, events: Events, wanted: Bools | None = None) -> Array:
        """Apply these events in order, and return the facts that each (wanted) one saw."""
        advance, rows = Advance(events, self._entities), len(events.times)
        if len(advance.keys) <= _RECORDS_AT_ONCE:
            return self._apply(advance, wanted)
        facts = np.empty((rows if wanted is None else wanted.sum(), self._entities), FACTS)
        told, size = 0, _RECORDS_IN_CACHE // self._entities
        for start in range(0, rows, size):
            part = slice(start, start + size)
            advance = Advance(events.take(part), self._entities)
            seen = self._apply(advance, None if wanted is None else wanted[part])
            # As bytes, since NumPy copies a structure field by field.
            facts.view(np.uint8)[told : told + len(seen)] = seen.view(np.uint8)
            told += len(seen)
        return facts

    def _apply(self, advance: Advance, wanted: Bools | None) -> Array:
        stored = self._seed.beneath(advance.keys, list(map(self.records.get, advance.keys)))
        facts, records = advance.apply(stored, wanted)
        for key, record in zip(advance.keys, records, strict=True):
            if record is not None:
                self.records[key] = record
        return facts


class Sequel(Replay):
    """A replay that goes on from a seed, which ends at `until`.

    Payments that the seed holds would meet themselves there, so they get a history of their own.
    With dates only, a charge may well be repeated on the last day, so a match there counts only
    after one on an earlier day.
    """

    def __init__(
        self, entities: int, seed: Seed, until: float, dates_only: bool, new_dict: NewDict = dict
    ) -> None:
        super().__init__(entities, seed, new_dict)
        self._until, self._overlapping = until, not dates_only
        self._afresh = Replay(entities, None, new_dict)

    def observe(self, events: Events, wanted: Bools | None = None) -> Array:
        old = (events.times <= self._until) & (events.actions == Action.ADD)
        old[old] = self._seed.holds(events.take(old), self._entities)
        self._overlapping |= bool((events.times[old] < self._until).any())
        old &= self._overlapping
        times = np.where(old, np.nan, events.times)  # which keeps them out
        facts = super().observe(events._replace(times=times), wanted)
        if wanted is None:
            facts[old] = self._afresh.observe(events.take(old))
        else:
            facts[old[wanted]] = self._afresh.observe(events.take(old), wanted[old])
        return facts
