"""A record as bytes: its head, which says how much of each section is used, then those parts."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from askance.history.record import CAPACITY, CELL_SLOTS, CELLS, COLUMNS, RECORD, offset_of
from askance.kernels.arrays import Bytes
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import intrinsic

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
    _copy(stored, 0, whole, 0, _HEAD)
    at = _HEAD
    for part in range(len(_PARTS)):
        section = _PARTS[part, 0]
        used = stored[_USED + section]
        end = at + used * _PARTS[part, 2]
        if used > CAPACITY[section] or end > len(stored):
            return False
        _copy(stored, at, whole, _PARTS[part, 1], end - at)
        at = end
    return at == len(stored)


@step
def compress(whole: Bytes, stored: Bytes) -> int:
    """Returns the length, which is 0 for a record that holds nothing."""
    _copy(whole, 0, stored, 0, _HEAD)
    at = _HEAD
    for part in range(len(_PARTS)):
        start, size = _PARTS[part, 1], whole[_USED + _PARTS[part, 0]] * _PARTS[part, 2]
        _copy(whole, start, stored, at, size)
        at += size
    return at if at > _HEAD else 0


@intrinsic
def _copy(_: Any, source: Any, start: Any, target: Any, at: Any, size: Any) -> Any:
    """memcpy, which is quicker than a compiled loop over parts as short as these."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, values[place])
            return builder.gep(array.data, [values[place + 1]])

        cgutils.raw_memcpy(builder, address(2), address(0), values[4], 1)
        return context.get_dummy_value()

    return types.void(source, types.intp, target, types.intp, types.intp), build
