"""Taking a table's rows and labels through history in time order, as the service would."""

from collections.abc import Iterator

import numpy as np

from askance.engine.repeated_ids import RepeatedRows
from askance.engine.row_labels import LabelEntries
from askance.features.batch import Batch, events_of, history_times
from askance.features.schema import Schema
from askance.history.record import FACTS, Action, Events
from askance.history.seed import NewDict, Replay, Sequel
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.pipeline import Pipeline
from askance.tables.table import Table


def in_time_order(times: Floats, rows: int) -> Iterator[Ints]:
    """Positions, some at a time. Rows of the same instant keep the order of the file."""
    order = np.argsort(times, kind="stable")
    for start in range(0, len(order), rows):
        yield order[start : start + rows]


class LabelledReplay:
    """Payments in time order, with each label arriving after those of its own instant."""

    def __init__(self, schema: Schema, replay: Replay, labels: LabelEntries) -> None:
        """`labels` are by row, and then in order of time."""
        self._schema, self._replay = schema, replay
        marks = np.flatnonzero(labels.values == 1)
        undone = np.flatnonzero((labels.values[:-1] == 1) & (np.diff(labels.rows) == 0))
        changes = np.concatenate([undone, marks])
        self._rows, self._known_at = labels.rows[changes], labels.known_at[changes]
        self._arrivals = labels.known_at[np.concatenate([undone + 1, marks])]
        self._actions = np.full(len(changes), Action.MARK_FRAUD, np.uint8)
        self._actions[: len(undone)] = Action.UNMARK_FRAUD
        # Labels of payments already met, in order of arrival.
        self._waiting: list[Events] = []
        self._due, self._changes = np.empty(0), np.empty(0, np.int64)

    def observe(
        self, batch: Batch, times: Floats, positions: Ints, wanted: Bools | None = None
    ) -> Array:
        """The facts that each row saw, or each wanted row. A time of NaN keeps a row out."""
        payments = events_of(self._schema, batch, times)
        if not len(self._rows):
            return self._replay.observe(payments, wanted)
        self._expect(payments, positions)
        clock = np.maximum.accumulate(np.nan_to_num(times, nan=-np.inf))
        count = self._due.searchsorted(clock.max(initial=-np.inf))
        places = clock.searchsorted(self._due[:count], side="right")
        order = np.insert(np.arange(len(times)), places, len(times) + np.arange(count))
        read = np.append(np.ones(len(times), bool) if wanted is None else wanted, [False] * count)
        events = _joined([payments, self._arrived(count)]).take(order)
        return self._replay.observe(events, read.astype(bool)[order])

    def finish(self) -> None:
        """Record the labels that are still to come. No payment sees one before its time."""
        if count := len(self._due):
            self._replay.observe(self._arrived(count), np.zeros(count, bool))

    def _expect(self, payments: Events, positions: Ints) -> None:
        own = np.flatnonzero(np.isin(self._rows, positions))
        by_position = np.argsort(positions)
        rows = by_position[positions.searchsorted(self._rows[own], sorter=by_position)]
        labels = payments.take(rows)
        labels = labels._replace(actions=self._actions[own], known_at=self._known_at[own])
        due = np.concatenate([self._due, self._arrivals[own]])
        changes = np.concatenate([self._changes, own])
        order = np.lexsort((changes, due))  # so that ties do not depend on how rows are batched
        self._waiting = [_joined([*self._waiting, labels]).take(order)]
        self._due, self._changes = due[order], changes[order]

    def _arrived(self, count: int) -> Events:
        (waiting,), rows = self._waiting, np.arange(len(self._due))
        self._waiting, self._due = [waiting.take(rows[count:])], self._due[count:]
        self._changes = self._changes[count:]
        return waiting.take(rows[:count])


class TableReplay:
    """A row that repeats an id is a retry: it is counted once and sees what the first saw."""

    def __init__(
        self,
        model: Pipeline,
        table: Table,
        warm: bool,
        labels: LabelEntries,
        repeated: Array,
        new_dict: NewDict = dict,
    ) -> None:
        """If `warm`, it goes on from the model's history. `repeated` are ids that recur."""
        schema, entities = model.schema, len(model.schema.entities)
        if warm and model.history:
            (until,) = history_times(schema, np.array([model.provenance.last_time or 0.0]))
            seed = model.history.seed
            records: Replay = Sequel(entities, seed, until, schema.dates_only, new_dict)
        else:
            records = Replay(entities, None, new_dict)
        self._replay = LabelledReplay(schema, records, labels)
        self._repeated = RepeatedRows(schema, repeated, table.where, new_dict)
        self._first_facts = new_dict()

    def observe(self, batch: Batch, ids: Array, positions: Ints) -> Array:
        firsts, retries = self._repeated.sort_out(batch, ids, positions)
        times = batch.times.copy()
        times[retries] = np.nan
        facts = self._replay.observe(batch, times, positions)
        for row in firsts:
            self._first_facts[int(ids[row])] = facts[row].tobytes()
        for row in retries:
            facts[row] = np.frombuffer(self._first_facts[int(ids[row])], FACTS)
        return facts


def _joined(parts: list[Events]) -> Events:
    *columns, tags = zip(*parts, strict=True)
    return Events._make([*map(np.concatenate, columns), tags[0]])
