"""Entering a run of payments into stored history, each exactly once.

Under each of a payment's retry keys lies a receipt: a fingerprint of its values, the time it was
given, and the facts that it saw. A retry is scored again from those.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from askance.history.advance import Advance
from askance.history.record import FACTS, Events
from askance.history.seed import Seed
from askance.history.store import KEY_BYTES, Found, Writes
from askance.kernels.arrays import Array, Floats

# A fingerprint is a hash of the field names and then one of the values.
NAMES_BYTES, VALUES_BYTES = 4, 12
_HEAD = struct.Struct(f"<{NAMES_BYTES + VALUES_BYTES}sd")
_MARK = b"entered"


@dataclass(eq=False)
class Draft:
    """What one dry run would have written so far. Only its own later rows see it."""

    writes: Writes = field(default_factory=dict)

    def over(self, keys: list[bytes], found: Found) -> Found:
        return [self.writes.get(key, value) for key, value in zip(keys, found, strict=True)]


@dataclass(slots=True)
class Entries:
    """Payments in order of arrival. `change` fills in what became of them."""

    seed: Seed | None
    entities: int
    events: Events
    times: Floats  # as given, or the time of arrival
    keys: list[tuple[bytes, ...]]
    # A row without one is not a caller's to retry; its key only tells if this attempt got through.
    fingerprints: list[bytes | None]
    dry_run: Draft | None = None

    facts: Array = field(init=False)
    retries: list[int] = field(init=False, default_factory=list)
    conflicts: list[int] = field(init=False, default_factory=list)
    _advance: Advance = field(init=False)
    _records: list[bytes] = field(init=False)
    _receipts: list[bytes] = field(init=False)

    def wanted(self) -> tuple[list[bytes], list[bytes]]:
        """The keys of the records and receipts that `change` needs."""
        self._advance = Advance(self.events, self.entities)
        self._records = [key.to_bytes(KEY_BYTES) for key in self._advance.keys]
        self._receipts = list({key: None for keys in self.keys for key in keys})
        return self._records, self._receipts

    def change(self, records: Found, receipts: Found) -> tuple[Writes, Writes]:
        if self.dry_run:
            records = self.dry_run.over(self._records, records)
            receipts = self.dry_run.over(self._receipts, receipts)
        stored = {
            key: found
            for key, found in zip(self._receipts, receipts, strict=True)
            if found and (len(found) >= _HEAD.size or found == _MARK)  # else it is damaged
        }
        fresh, repeats = self._sort_out(stored)
        advance, keys = self._advance, self._records
        if len(fresh) < len(self.keys):
            times = np.full(len(self.keys), np.nan)  # which keeps the others out of history
            times[fresh] = self.events.times[fresh]
            advance = Advance(self.events._replace(times=times), self.entities)
            found = dict(zip(keys, records, strict=True))
            keys = [key.to_bytes(KEY_BYTES) for key in advance.keys]
            records = [found[key] for key in keys]
        self.facts, updated = advance.apply(
            self.seed.beneath(advance.keys, records) if self.seed else []
        )

        written: Writes = {}
        size, facts, moments = (
            self.entities * FACTS.itemsize,
            self.facts.tobytes(),
            self.times.tolist(),
        )
        for row in fresh:
            receipt = _MARK
            if fingerprint := self.fingerprints[row]:
                receipt = (
                    _HEAD.pack(fingerprint, moments[row]) + facts[row * size : (row + 1) * size]
                )
            for key in self.keys[row]:
                written[key] = receipt
        for row, key in repeats.items():
            receipt = stored.get(key) or written[key]
            self.times[row] = _HEAD.unpack_from(receipt)[1]
            if len(receipt) == _HEAD.size + size:  # else a model without entities wrote it
                self.facts[row] = np.frombuffer(receipt, FACTS, offset=_HEAD.size)
            written |= {other: receipt for other in self.keys[row] if other not in stored}
        advanced = {key: new for key, new in zip(keys, updated, strict=True) if new is not None}
        if self.dry_run:
            self.dry_run.writes |= advanced | written
            return {}, {}
        return advanced, written

    def _sort_out(self, stored: Writes) -> tuple[list[int], dict[int, bytes]]:
        """The new rows, and for each retry the key of its receipt."""
        fresh, repeats, self.conflicts = [], {}, []
        known = dict(stored)
        for row, (keys, fingerprint) in enumerate(zip(self.keys, self.fingerprints, strict=True)):
            earlier = [key for key in keys if key in known]
            if not earlier:
                fresh.append(row)
                if fingerprint:
                    known.update(dict.fromkeys(keys, fingerprint))
            elif fingerprint and all(_same(known[key], fingerprint) for key in earlier):
                repeats[row] = earlier[0]
                known.update(dict.fromkeys(keys, known[earlier[0]]))
            elif fingerprint:
                self.conflicts.append(row)
        self.retries = list(repeats)
        return fresh, repeats


def _same(receipt: bytes, fingerprint: bytes) -> bool:
    """After a change of model the fields differ, and the values cannot be compared."""
    return receipt.startswith(fingerprint) or not receipt.startswith(fingerprint[:NAMES_BYTES])


def merged(runs: Sequence[Entries]) -> Entries:
    """Runs of one model as one run."""
    first = runs[0]
    columns = zip(*(run.events[:-1] for run in runs), strict=True)
    return Entries(
        first.seed,
        first.entities,
        Events._make([*map(np.concatenate, columns), first.events.tags]),
        np.concatenate([run.times for run in runs]),
        [keys for run in runs for keys in run.keys],
        [fingerprint for run in runs for fingerprint in run.fingerprints],
    )
