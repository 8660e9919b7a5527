"""Tasks that score a slice, and that put a span's results beside its own columns."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from askance.cluster.job import Job
from askance.cluster.rows import batch_of
from askance.engine.scored_frames import POSITION, beside_inputs, counts_of, results_of
from askance.engine.table_scoring import Piece
from askance.history.record import FACTS

FACTS_FILE, RESULTS = "facts", "results"

_ROW_GROUP = 4096  # small, since a span may want only a few of a slice's results


def score(job: Job, kind: str, number: int) -> None:
    engine, scratch = job.open().engine, job.scratch
    if scratch.path(RESULTS, number).exists():
        return
    rows, facts = scratch.load(kind, number), None
    if engine.model.history:
        shape = len(rows), len(engine.model.schema.entities)
        facts = np.asarray(np.memmap(scratch.path(FACTS_FILE, number), FACTS, "c", shape=shape))
    pieces = Piece(rows["position"].copy(), batch_of(rows), facts).split(engine.model)
    results = pl.concat(results_of(piece, piece.decide(engine)) for piece in pieces)
    with scratch.writing(scratch.path(RESULTS, number)) as file:
        results.sort(POSITION).write_parquet(file, compression="lz4", row_group_size=_ROW_GROUP)


def write_part(job: Job, number: int, span: range, slices: Sequence[int]) -> Counter[str]:
    """`slices` are those that hold the span's rows."""
    (engine, table), scratch = job.open(), job.scratch
    results = []
    if span:
        files = [scratch.path(RESULTS, one) for one in slices]
        own = pl.col(POSITION).is_between(span.start, span.stop, "left")
        found = pl.scan_parquet(files, glob=False, hive_partitioning=False).filter(own)
        results.append(found.sort(POSITION).collect())
    ((_, frame),) = beside_inputs(engine, [table.chunk(span)], iter(results))
    with scratch.writing(scratch.part(number)) as file:
        frame.write_parquet(file, compression="snappy")
        file.flush()
        os.fsync(file.fileno())
    return counts_of(engine, frame)
