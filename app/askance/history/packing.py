"""A record as bytes: its head, which says how much of each section is used, then those parts."""

import numpy as np

from askance.history.record import CAPACITY, CELL_SLOTS, CELLS, COLUMNS, RECORD, offset_of
from askance.kernels.arrays import Bytes
from askance.kernels.compiled import kernel, step

_CELL_BYTES = RECORD["cells"].base.itemsize
# For each column: its section, where it starts in a record, and the size of one item.
_PARTS = np.array(
    [
        (section, offset_of(RECORD, name), RECORD[name].base.itemsize)
        for name, (section, _) in COLUMNS.items()
    ]
    + [
        (
            CELLS + window,
            offset_of(RECORD, "cells") + window * max(CELL_SLOTS) * _CELL_BYTES,
            _CELL_BYTES,
        )
        for window in range(len(CELL_SLOTS))
    ]
)
_USED = offset_of(RECORD, "used")
_HEAD = _USED + len(CAPACITY)


class DamagedRecordError(Exception):
    """Stored bytes are not a record."""


def unpack(stored: bytes) -> np.void:
    """One stored record, with its fields by name."""
    whole = np.zeros(RECORD.itemsize, np.uint8)
    if not _expand_one(np.frombuffer(stored, np.uint8), whole):
        raise DamagedRecordError
    record: np.void = whole.view(RECORD)[0]
    return record


@kernel
def _expand_one(stored: Bytes, whole: Bytes) -> bool:
    return expand(stored, whole)


@step
def expand(stored: Bytes, whole: Bytes) -> bool:
    """False if the bytes are no record. The unused part of each section is left as it was."""
    if len(stored) < _HEAD:
        for at in range(_HEAD):
            whole[at] = 0
        return len(stored) == 0
    _copy(stored[:_HEAD], whole)
    at = _HEAD
    for part in range(len(_PARTS)):
        section = _PARTS[part, 0]
        used = stored[_USED + section]
        end = at + used * _PARTS[part, 2]
        if used > CAPACITY[section] or end > len(stored):
            return False
        if used:
            _copy(stored[at:end], whole[_PARTS[part, 1] :])
        at = end
    return at == len(stored)


@step
def compress(whole: Bytes, stored: Bytes) -> int:
    """Returns the length, which is 0 for a record that holds nothing."""
    _copy(whole[:_HEAD], stored)
    at = _HEAD
    for part in range(len(_PARTS)):
        start, size = _PARTS[part, 1], whole[_USED + _PARTS[part, 0]] * _PARTS[part, 2]
        if size:
            _copy(whole[start : start + size], stored[at:])
        at += size
    return at if at > _HEAD else 0


@step
def _copy(source: Bytes, target: Bytes) -> None:
    for at in range(len(source)):
        target[at] = source[at]
