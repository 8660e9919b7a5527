"""Tasks that decode the table a span at a time, and sort its rows into slices of time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from askance.cluster.job import Job
from askance.engine.repeated_ids import repeated_among
from askance.engine.table_scoring import TimeSurvey
from askance.features.batch import Batch
from askance.features.from_table import TableDecoder
from askance.kernels.arrays import Array, Ints

# Kinds of scratch file.
DECODED, SORTED, SLICE, LABELLED, REPEATED = "decoded", "sorted", "slice", "labelled", "repeated"

# The order of a replay: by time, with none last, and then by position.
_PLACE = np.dtype([("time", "f8"), ("position", "i8")])
_SAMPLES_PER_SPAN = 50


class Decoded(NamedTuple):
    survey: TimeSurvey
    currency: str | None
    unread: dict[str, set[int]]


def batch_of(rows: Array) -> Batch:
    return Batch(*(rows[name].copy() for name in Batch._fields))


def decode(job: Job, number: int, span: range) -> Decoded:
    engine, table = job.open()
    decoder = TableDecoder(engine.model.schema, engine.model.key, table)
    chunk = table.chunk(span, decoder.columns)
    batch, survey = decoder.decode(chunk), TimeSurvey()
    columns = {**batch._asdict(), "id": decoder.ids(chunk), "position": np.array(span, np.int64)}
    rows = np.empty(len(span), [(name, a.dtype, a.shape[1:]) for name, a in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    job.scratch.save(rows, DECODED, number)
    if engine.model.history:
        survey = TimeSurvey.of(engine.model, batch.times)
    return Decoded(survey, decoder.currency, chunk.unread())


def labelled_rows(job: Job, number: int) -> Array:
    """Those whose id has a label."""
    rows, ids = job.scratch.load(DECODED, number), job.scratch.load(LABELLED)
    at = ids.searchsorted(rows["id"]).clip(max=len(ids) - 1)
    found = rows[ids[at] == rows["id"]] if len(ids) else rows[:0]
    return np.asarray(repack_fields(found[["id", "times", "position"]]))


def find_repeated(job: Job, spans: int) -> None:
    ids = (job.scratch.load(DECODED, number)["id"] for number in range(spans))
    job.scratch.save(repeated_among(ids, job.open().table.rows), REPEATED)


def sort(job: Job, number: int) -> Array:
    """Returns evenly spaced places."""
    rows = job.scratch.load(DECODED, number)
    rows = rows[np.argsort(rows["times"], kind="stable")]
    job.scratch.save(rows, SORTED, number)
    sample = rows[:: len(rows) // _SAMPLES_PER_SPAN + 1]
    return np.array(list(zip(sample["times"], sample["position"], strict=True)), _PLACE)


def bounds(samples: Sequence[Array]) -> Array:
    """The places between slices of about a span's rows, however many rows share an instant."""
    places = np.concatenate(samples)
    places = places[np.lexsort((places["position"], places["time"]))]
    ends = np.array([(-np.inf, 0), (np.nan, np.iinfo(np.int64).max)], _PLACE)
    return np.insert(ends, 1, places[_SAMPLES_PER_SPAN::_SAMPLES_PER_SPAN])


def gather(job: Job, number: int, ends: Array, spans: int) -> Ints:
    """Writes the slice between two places. Returns the spans that its rows are from."""
    runs = []
    for span in range(spans):
        rows = job.scratch.load(SORTED, span)
        runs.append(rows[_before(rows, ends[0]) : _before(rows, ends[1])].copy())
    rows = np.concatenate(runs)
    job.scratch.save(rows[np.argsort(rows["times"], kind="stable")], SLICE, number)
    return np.flatnonzero([len(run) for run in runs])


def _before(rows: Array, place: Array) -> int:
    first = rows["times"].searchsorted(place["time"], "left")
    last = rows["times"].searchsorted(place["time"], "right")
    return int(first + rows["position"][first:last].searchsorted(place["position"]))
