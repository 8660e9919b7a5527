"""Deciding every row of a table, in bounded memory where its rows are in time order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from askance.engine.engine import Engine
from askance.engine.repeated_ids import RepeatedRows, repeated_among
from askance.engine.row_labels import RowLabels, Verdicts
from askance.engine.table_replay import LabelledReplay, TableReplay, in_time_order
from askance.features.batch import Batch, history_times
from askance.features.from_table import TableDecoder
from askance.history.seed import Replay, Sequel
from askance.kernels.arrays import Array, Ints
from askance.model.decision import Decision
from askance.tables.table import Table

Result = TypeVar("Result")
_Run = tuple[Ints, Batch, Array]  # positions, fields and ids

# Keeps a piece's features within the processor's cache, however many fields there are.
_CELLS_AT_ONCE = 200_000
# Each run hashes and unpacks every entity in it, so runs are longer where there are many.
_SHORTEST_RUN, _LONGEST_RUN, _ROWS_PER_ENTITY = 100_000, 400_000, 4


class Piece(NamedTuple):
    positions: Ints  # of its rows in the table
    batch: Batch
    facts: Array | None

    def take(self, rows: Array | slice) -> "Piece":
        facts = None if self.facts is None else self.facts[rows]
        return Piece(self.positions[rows], self.batch.take(rows), facts)


class TableScoring:
    """`ordered` tells whether pieces will come in the table's own order."""

    def __init__(self, engine: Engine, table: Table, labels: RowLabels | None = None) -> None:
        model = engine.model
        self._labels = labels.timed if labels else Verdicts.join()
        self._engine, self._model, self._table = engine, model, table
        self._decoder = TableDecoder(model.schema, model.key, table)
        self._decoder.require_columns()
        self.ordered, self._warm, self._repeated = True, True, np.empty(0, np.uint64)
        if model.history:
            self._repeated = repeated_among(self._survey(), table.rows)

    def notes(self) -> Iterator[str]:
        if absent := ", ".join(field.name for field in self._decoder.absent):
            yield f"Scored as missing, since the data has no such column: {absent}"
        if not self._warm:
            yield "These rows lie mostly in the training period, so history starts empty."

    def map(self, work: Callable[[Piece, Decision], Result]) -> Iterator[Result]:
        """`work` on each piece and its decisions in turn, on all cores: kernels release the GIL."""

        def decide(piece: Piece) -> Result:
            batch = piece.batch
            return work(piece, self._engine.decide(batch, batch.times, piece.facts, explain=False))

        size = max(_CELLS_AT_ONCE // len(self._model.catalogue), 1)
        threads = min(os.cpu_count() or 1, 8)
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[Result]] = deque()
            for piece in self._pieces():
                for start in range(0, len(piece.positions), size):
                    waiting.append(pool.submit(decide, piece.take(slice(start, start + size))))
                    if len(waiting) > 12 * threads:
                        yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def _survey(self) -> Iterator[Array]:
        """A first pass, over times and ids alone. It yields the ids."""
        schema, table = self._model.schema, self._table
        assert schema.time
        names = [table.find(column) for column in (*schema.time.read_from, *schema.id_columns)]
        latest, timed, inside = -np.inf, 0, 0
        for chunk in table.chunks([name for name in dict.fromkeys(names) if name]):
            if schema.id_columns:
                yield self._decoder.ids(chunk)
            times = self._decoder.times(chunk)
            times = times[~np.isnan(times)]
            self.ordered &= bool((np.diff(times, prepend=latest) >= 0).all())
            latest = times.max(initial=latest)
            timed += len(times)
            inside += int((times <= (self._model.provenance.last_time or 0)).sum())
        # The model's history already holds the training period, and would count such rows twice.
        self._warm = 2 * inside <= timed

    def _pieces(self) -> Iterator[Piece]:
        history, decoder = self._model.history, self._decoder
        if history is None:
            for chunk, batch in decoder.batches(_SHORTEST_RUN):
                yield Piece(chunk.start + np.arange(len(chunk)), batch, None)
            return
        rows = min(max(_ROWS_PER_ENTITY * len(history.seed.keys), _SHORTEST_RUN), _LONGEST_RUN)
        schema = self._model.schema
        records = Replay(len(schema.entities))
        if self._warm:
            (until,) = history_times(schema, np.array([self._model.provenance.last_time or 0.0]))
            records = Sequel(len(schema.entities), history.seed, until, schema.dates_only)
        replay = TableReplay(
            LabelledReplay(schema, records, self._labels),
            RepeatedRows(schema, self._repeated, self._table.where),
        )
        need_ids = len(self._repeated) > 0
        runs = (
            (
                chunk.start + np.arange(len(chunk)),
                batch,
                decoder.ids(chunk) if need_ids else np.zeros(len(chunk), np.uint64),
            )
            for chunk, batch in decoder.batches(rows)
        )
        arranged = _merged(runs, rows // 2) if self.ordered else _sorted(runs, rows)
        for positions, batch, ids in arranged:
            yield Piece(positions, batch, replay.observe(batch, ids, positions))


def _merged(runs: Iterator[_Run], least: int) -> Iterator[_Run]:
    for first in runs:
        waiting, rows = [first], len(first[0])
        while rows < least and (run := next(runs, None)):
            waiting.append(run)
            rows += len(run[0])
        yield _joined(waiting)


def _sorted(runs: Iterator[_Run], rows: int) -> Iterator[_Run]:
    _, whole, ids = _joined(list(runs))
    for positions in in_time_order(whole.times, rows):
        yield positions, whole.take(positions), ids[positions]


def _joined(runs: list[_Run]) -> _Run:
    positions, batches, ids = zip(*runs, strict=True)
    return np.concatenate(positions), Batch.join(batches), np.concatenate(ids)
