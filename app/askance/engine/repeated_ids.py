"""Finding the ids that occur more than once in a table, without holding them all."""

from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

import numpy as np

from askance.kernels.arrays import Array

IDS_AT_ONCE = 1_000_000


def repeated(ids: Array) -> Array:
    """`ids` are hashes, with 0 for none."""
    ordered = np.sort(ids)
    return np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)])


def repeated_among(runs: Iterable[Array], rows: int) -> Array:
    """The same for `rows` ids in all. Sorted runs wait on disk, and meet a range at a time."""
    ranges = rows // IDS_AT_ONCE + 1
    lows = np.array([max(2**64 * at // ranges, 1) for at in range(ranges)], np.uint64)
    with SpooledTemporaryFile(8 * IDS_AT_ONCE) as file:
        offsets = []
        for ids in map(np.sort, runs):
            offsets.append(file.tell() + 8 * np.append(ids.searchsorted(lows), len(ids)))
            file.write(ids.data)

        def within(at: int) -> Array:
            found = bytearray()
            for run in offsets:
                file.seek(run[at])
                found += file.read(run[at + 1] - run[at])
            return np.frombuffer(found, np.uint64)

        return np.concatenate([repeated(within(at)) for at in range(ranges)])
