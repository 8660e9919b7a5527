"""Taking a table's rows through history in time order, as the service would have met them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from askance.errors import AskanceError
from askance.features.batch import Batch, events_of
from askance.features.schema import Schema
from askance.history.record import FACTS
from askance.history.seed import Replay
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.tables.table import Table


class _First(NamedTuple):
    values: bytes
    position: int
    facts: Array


def in_time_order(times: Floats, rows: int) -> Iterator[Ints]:
    """Positions, some at a time. Rows of the same instant keep the order of the file."""
    order = np.argsort(times, kind="stable")
    for start in range(0, len(order), rows):
        yield order[start : start + rows]


class TableReplay:
    """A row that repeats an id is a retry: it is counted once and sees what the first saw."""

    def __init__(self, schema: Schema, table: Table, replay: Replay, repeated_ids: Array) -> None:
        self._schema, self._table, self._replay = schema, table, replay
        self._repeated = repeated_ids
        self._firsts: dict[int, _First] = {}

    def observe(
        self, batch: Batch, ids: Array, positions: Ints, wanted: Bools | None = None
    ) -> Array:
        """The facts that each row saw, or each wanted row."""
        suspect = np.isin(ids, self._repeated)
        suspects = np.flatnonzero(suspect).tolist()
        times, retries, firsts = batch.times.copy(), [], []
        for row in suspects:
            values = b"".join(array[row].tobytes() for array in batch)
            fresh = _First(values, positions[row], np.zeros(len(self._schema.entities), FACTS))
            first = self._firsts.setdefault(int(ids[row]), fresh)
            if first is fresh:
                firsts.append((row, first))
            elif first.values == values:
                times[row] = np.nan  # which keeps it out of history
                retries.append((row, first))
            else:
                raise AskanceError(
                    f"{self._table.where(positions[row])} has the same "
                    f"{'+'.join(self._schema.id_columns)} as {self._table.where(first.position)} "
                    "but other values. An id must name one transaction: correct the file, or "
                    "train with columns joined (--id A+B) or without --id"
                )
        kept = None if wanted is None else wanted | suspect
        facts = self._replay.observe(events_of(self._schema, batch, times), kept)
        place = np.arange(len(times)) if kept is None else kept.cumsum() - 1
        for row, first in firsts:
            first.facts[:] = facts[place[row]]
        for row, first in retries:
            facts[place[row]] = first.facts
        return facts if wanted is None else facts[place[wanted]]
