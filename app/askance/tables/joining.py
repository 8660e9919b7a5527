"""Columns of text as they stand in a CSV file: joined, quoted, and unable to run as formulas."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from askance.kernels.arrays import Bools, Bytes, Ints
from askance.kernels.compiled import light_kernel, step
from askance.kernels.simd import VECTOR_BYTES, bits_equal, load, splat, store

_FORMULA = r"^(?:[\t\r]|[\s\x00]*[=+@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}-])"
_NEGATIVE_NUMBER = r"^ *-(?:\p{Sc}? ?[.,]?[0-9][0-9.,'\p{Zs}]*(?:[eE][+-]?[0-9]+|\p{Sc}|%)?)? *$"
_QUOTE, _APOSTROPHE, _MINUS, _NEWLINE, _RETURN = b"\"'-\n\r"
_NUMERALS = tuple(b"0123456789.")
_PRINTABLE = np.array([ord("!") <= byte <= ord("~") for byte in range(256)])
_SAFE_START = _PRINTABLE & ~np.isin(np.arange(256), list(b"=+@-"))
# What a cell needs.
_QUOTES, _DISARMING = 1, 2


def join_cells(columns: Sequence[pl.Series], separator: str) -> pl.Series:
    """Each row's cells as one text. An apostrophe goes before any that a spreadsheet would run."""
    import pyarrow as pa  # type: ignore[import-untyped]

    rows, count = len(columns[0]), len(columns[0]) * len(columns)
    cells = pl.concat([*columns, pl.Series([" " * VECTOR_BYTES])])  # for vectors to run into
    null = cells.is_null().to_numpy()
    cells = cells.fill_null("") if null.any() else cells  # a null may hide old text
    _, offsets, data = cells.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()
    starts, text = np.frombuffer(offsets, np.int64, count + 1), np.frombuffer(data, np.uint8)
    needs = np.empty(count, np.uint8)
    added = _inspect(starts, text, null, ord(separator), needs)
    suspects = np.flatnonzero(needs >= _DISARMING)
    doubted = cells.gather(suspects)
    runs = doubted.str.contains(_FORMULA) & ~doubted.str.contains(_NEGATIVE_NUMBER)
    needs[suspects[~runs.to_numpy()]] -= _DISARMING
    ends = np.zeros(rows + 1, np.int64)
    joined = np.empty(len(text) + count + added, np.uint8)
    _join(starts, text, needs.reshape(len(columns), rows), ord(separator), ends, joined)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(joined)]
    return pl.Series(pa.Array.from_buffers(pa.large_string(), rows, buffers))


@light_kernel
def _inspect(starts: Ints, text: Bytes, null: Bools, separator: int, needs: Bytes) -> int:
    """Fills in what each cell may need, and returns the most bytes that this adds."""
    added = 0
    for cell in range(len(needs)):
        start, end = starts[cell], starts[cell + 1]
        special = worded = 0
        for at in range(start, end, VECTOR_BYTES):
            own = -1 if end - at >= VECTOR_BYTES else (1 << end - at) - 1
            special |= own & _any_of(text, at, (_QUOTE, _NEWLINE, _RETURN, separator))
            worded |= own & ~_any_of(text, at, _NUMERALS) & (-2 if at == start else -1)
        # Words and plain numbers, negative ones included, are spared the slower patterns.
        safe = _SAFE_START[text[start]] | (text[start] == _MINUS) & (worded == 0) | (start == end)
        quoted = special != 0 or (start == end and not null[cell])
        needs[cell] = _QUOTES * quoted + _DISARMING * (not safe)
        added += (end - start + 2) * quoted + (not safe)
    return added


@step
def _any_of(text: Bytes, at: int, wanted: tuple[int, ...]) -> int:
    vector, bits = load(text, at), 0
    for byte in wanted:
        bits |= bits_equal(vector, splat(np.uint8(byte)))
    return bits


@light_kernel
def _join(starts: Ints, text: Bytes, needs: Bytes, separator: int, ends: Ints, out: Bytes) -> None:
    (columns, rows), size = needs.shape, 0
    for row in range(rows):
        for column in range(columns):
            start, end = starts[column * rows + row], starts[column * rows + row + 1]
            if needs[column, row]:
                size = _escape(text[start:end], needs[column, row], out, size)
            else:
                for at in range(0, end - start, VECTOR_BYTES):
                    store(out, size + at, load(text, start + at))
                size += end - start
            out[size], size = separator, size + 1
        size -= 1
        ends[row + 1] = size


@step
def _escape(cell: Bytes, need: int, out: Bytes, size: int) -> int:
    quoted = need & _QUOTES != 0
    out[size], size = _QUOTE, size + quoted
    out[size], size = _APOSTROPHE, size + (need & _DISARMING != 0)
    for byte in cell:
        out[size] = out[size + 1] = byte
        size += 1 + (byte == _QUOTE)
    out[size] = _QUOTE
    return size + quoted
