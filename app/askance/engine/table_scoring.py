"""Deciding every row of a table, in bounded memory where its rows are in time order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from askance.engine.engine import Engine
from askance.engine.overlap import ahead, on_all_cores, twice
from askance.engine.repeated_ids import repeated_among
from askance.engine.row_labels import LabelEntries, RowLabels
from askance.engine.table_replay import TableReplay, in_time_order
from askance.features.batch import Batch
from askance.features.from_table import TableDecoder
from askance.kernels.arrays import Array, Floats, Ints
from askance.model.decision import Decision
from askance.model.pipeline import Pipeline
from askance.tables.table import Chunk, Table

Result = TypeVar("Result")
_Run = tuple[Ints, Batch, Array]  # positions, fields and ids

# A piece's features stay within the processor's last cache, and outweigh its millisecond of Python.
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 600_000, 20_000
# Each run hashes and unpacks every entity in it, but its facts take 500 bytes a row for each.
_RUN_ROWS = 100_000


class Piece(NamedTuple):
    positions: Ints  # of its rows in the table
    batch: Batch
    facts: Array | None

    def take(self, rows: Array | slice) -> "Piece":
        facts = None if self.facts is None else self.facts[rows]
        return Piece(self.positions[rows], self.batch.take(rows), facts)

    def split(self, model: Pipeline) -> Iterator["Piece"]:
        size = min(max(_CELLS_AT_ONCE // len(model.catalogue), 1), _ROWS_AT_ONCE)
        return (self.take(slice(at, at + size)) for at in range(0, len(self.positions), size))

    def decide(self, engine: Engine) -> Decision:
        return engine.decide(self.batch, self.batch.times, self.facts, explain=False)


@dataclass(frozen=True)
class TimeSurvey:
    """What a replay must know of some rows' times. Those of consecutive rows add up."""

    ordered: bool = True
    earliest: float = np.inf
    latest: float = -np.inf
    timed: int = 0
    in_training: int = 0

    @staticmethod
    def of(model: Pipeline, times: Floats) -> "TimeSurvey":
        times = times[~np.isnan(times)]
        return TimeSurvey(
            bool((np.diff(times) >= 0).all()),
            times.min(initial=np.inf),
            times.max(initial=-np.inf),
            len(times),
            int((times <= (model.provenance.last_time or 0)).sum()),
        )

    def __add__(self, later: "TimeSurvey") -> "TimeSurvey":
        return TimeSurvey(
            self.ordered and later.ordered and bool(self.latest <= later.earliest),
            min(self.earliest, later.earliest),
            max(self.latest, later.latest),
            self.timed + later.timed,
            self.in_training + later.in_training,
        )

    @property
    def warm(self) -> bool:
        """The model's history already holds the training period, and would count it twice."""
        return 2 * self.in_training <= self.timed


def scoring_notes(decoder: TableDecoder, times: TimeSurvey) -> Iterator[str]:
    if absent := ", ".join(field.name for field in decoder.absent):
        yield f"Scored as missing, since the data has no such column: {absent}"
    if not times.warm:
        yield "These rows lie mostly in the training period, so history starts empty."


class TableScoring:
    """`ordered` tells whether pieces will come in the table's own order."""

    def __init__(self, engine: Engine, table: Table, labels: RowLabels | None = None) -> None:
        model = engine.model
        self._labels = labels.timed if labels else LabelEntries.join()
        self._engine, self._model, self._table = engine, model, table
        self._decoder = TableDecoder(model.schema, model.key, table)
        self._decoder.require_columns()
        self._times, self._repeated = TimeSurvey(), np.empty(0, np.uint64)
        if model.history:
            self._repeated = repeated_among(self._survey(), table.rows)
        self.ordered = self._times.ordered

    def notes(self) -> Iterator[str]:
        return scoring_notes(self._decoder, self._times)

    def map_beside_table(
        self, work: Callable[[Piece, Decision], Result]
    ) -> tuple[Iterator[Result], Iterator[Chunk]]:
        """Also the table's chunks, with all columns. Where it can, it reads them once for both."""
        table = self._table
        # Chunks wait for their results, so they must not be much larger than what is decoded.
        if not self.ordered or 2 * len(self._decoder.columns) < len(table.columns):
            return self.map(work), table.chunks()
        scored, shown = twice(table.chunks(None, _RUN_ROWS))
        return self.map(work, scored), shown

    def map(
        self, work: Callable[[Piece, Decision], Result], chunks: Iterator[Chunk] | None = None
    ) -> Iterator[Result]:
        """`work` on each piece and its decisions in turn, on all cores: kernels release the GIL."""
        chunks = chunks or self._table.chunks(self._decoder.columns, _RUN_ROWS)

        def decide(piece: Piece) -> Result:
            return work(piece, piece.decide(self._engine))

        pieces = ahead(self._pieces(chunks))
        parts = (part for piece in pieces for part in piece.split(self._model))
        return on_all_cores(decide, parts)

    def _survey(self) -> Iterator[Array]:
        """A first pass, over times and ids alone. It yields the ids."""
        schema, table = self._model.schema, self._table
        assert schema.time
        names = [table.find(column) for column in (*schema.time.read_from, *schema.id_columns)]
        for chunk in table.chunks([name for name in dict.fromkeys(names) if name]):
            if schema.id_columns:
                yield self._decoder.ids(chunk)
            self._times += TimeSurvey.of(self._model, self._decoder.times(chunk))

    def _pieces(self, chunks: Iterator[Chunk]) -> Iterator[Piece]:
        decoder, rows = self._decoder, _RUN_ROWS
        if self._model.history is None:
            for chunk in chunks:
                yield Piece(chunk.start + np.arange(len(chunk)), decoder.decode(chunk), None)
            return
        replay = TableReplay(
            self._model, self._table, self._times.warm, self._labels, self._repeated
        )
        need_ids = len(self._repeated) > 0
        runs = (
            (
                chunk.start + np.arange(len(chunk)),
                decoder.decode(chunk),
                decoder.ids(chunk) if need_ids else np.zeros(len(chunk), np.uint64),
            )
            for chunk in chunks
        )
        arranged = _merged(runs, rows // 2) if self.ordered else _sorted(runs, rows)
        for positions, batch, ids in ahead(arranged):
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
