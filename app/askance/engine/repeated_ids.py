"""Finding the ids that occur more than once in a table, and the rows that repeat them."""

from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile

import numpy as np

from askance.engine.retries import FIELDS_BYTES, sort_out
from askance.errors import AskanceError
from askance.features.batch import Batch
from askance.features.schema import Schema
from askance.history.seed import NewDict
from askance.kernels.arrays import Array, Ints, is_among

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


class RepeatedRows:
    """Tells the first row of each repeated id from the others, which must have its values.

    Under an id that was only inferred, a row with other values is another payment.
    """

    def __init__(
        self, schema: Schema, ids: Array, where: Callable[[int], str], new_dict: NewDict = dict
    ) -> None:
        self.ids, self._name, self._where = ids, "+".join(schema.id_columns), where
        self._inferred = schema.id_inferred
        self._known, self._firsts = new_dict(), new_dict()

    def sort_out(self, batch: Batch, ids: Array, positions: Ints) -> tuple[Ints, Ints]:
        """The rows that are first of a repeated id, and those that are retries."""
        rows = np.flatnonzero(is_among(ids, self.ids))
        keys = ids[rows].tolist()
        values = [bytes(FIELDS_BYTES) + b"".join(a[row].tobytes() for a in batch) for row in rows]
        found = sort_out([[key] for key in keys], values, self._known)
        self._firsts.update((keys[at], b"%d" % positions[rows[at]]) for at in found.fresh)
        for at in found.conflicts[: not self._inferred]:
            raise AskanceError(
                f"{self._where(positions[rows[at]])} has the same {self._name} as "
                f"{self._where(int(self._firsts[keys[at]]))} but other values. An id must name one "
                "transaction: correct the file, or train with columns joined (--id A+B) or "
                "without --id"
            )
        return rows[found.fresh], rows[list(found.repeats)]
