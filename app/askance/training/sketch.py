"""Recognising training rows later on, from hashes too short to give a row away."""

import numpy as np

from askance.features.batch import Batch
from askance.kernels.arrays import Array

_KEPT = 8192
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(batch: Batch) -> Array:
    """32 bits per row. Numbers are rounded, so that Parquet and its CSV export agree."""
    hashes = np.zeros(len(batch.times), np.uint64)
    with np.errstate(over="ignore"):
        rounded = [column.astype(np.float32).view(np.uint32) for column in batch.numbers.T]
    for column in (*rounded, *batch.tokens.T, np.nan_to_num(batch.times).astype(np.int64)):
        hashes = (hashes ^ column.astype(np.uint64)) * _MIXER
        hashes ^= hashes >> np.uint64(29)
    return (hashes * _MIXER >> np.uint64(32)).astype(np.uint32)


def sketch_of(batch: Batch) -> Array:
    """The smallest hashes of rows that occur once: a sample that any overlap will show up in."""
    hashes, counts = np.unique(row_hashes(batch), return_counts=True)
    sketch: Array = hashes[counts == 1][:_KEPT]
    return sketch


def share_trained_on(sketch: Array, hashes: Array) -> float:
    """An estimate of the share of these rows that training saw."""
    if not len(sketch):
        return 0.0
    comparable = hashes[hashes <= sketch[-1]] if len(sketch) == _KEPT else hashes
    return float(np.isin(comparable, sketch).mean()) if len(comparable) else 0.0
