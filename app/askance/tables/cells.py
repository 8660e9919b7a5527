"""Columns of cells as text, booleans and keys, and what all column readers share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from askance.tables import values

Floats = NDArray[np.float64]

_DIGITS = dict.fromkeys("023456789", "1")


class CellError(Exception):
    """A cell that cannot be read. The chunk that holds it adds the file, row and column."""

    def __init__(self, index: int, problem: str) -> None:
        self.index = index
        self.problem = problem


def refuse(bad: pl.Series | NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        raise CellError(pl.Series(bad).arg_true()[0], problem)


def by_rule(cells: pl.Series, rule: Callable[[Any], object], dtype: type[pl.DataType]) -> pl.Series:
    """Apply a rule for single values, once to each distinct cell. Nulls stay null."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    results = []
    for index, value in enumerate(distinct):
        try:
            results.append(rule(value))
        except ValueError as error:
            refuse(cells == distinct.slice(index, 1), str(error))
    if not results:
        return pl.Series(dtype=dtype).extend_constant(None, len(cells))
    return cells.replace_strict(distinct, pl.Series(results, dtype=dtype), default=None)


def by_shape(
    text: pl.Series, rule: Callable[[str], tuple[Any, ...]], schema: pl.Schema
) -> pl.DataFrame:
    """Apply a rule that cares only where digits are, and whether the first is 0, once a shape."""
    shapes = text.str.replace_many(_DIGITS)
    if (zero := text.str.contains("^[^0-9]*0").fill_null(False)).any():
        shapes = shapes.zip_with(~zero, shapes.str.replace("1", "0", literal=True))
    distinct = shapes.drop_nulls().unique()
    results = pl.DataFrame([tuple(rule(shape)) for shape in distinct], schema, orient="row")
    at = shapes.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    return results.select(pl.all().gather(at))


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as strings: lists as JSON, bytes as hexadecimal."""
    if cells.dtype.is_nested():
        wrapped = cells.rename("").to_frame().to_struct(cells.name).struct.json_encode()
        return wrapped.str.strip_prefix('{"":').str.strip_suffix("}").replace("null", None)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    return cells.cast(pl.String)


def blanked(cells: pl.Series, blank: pl.Series) -> pl.Series:
    return cells.set(blank.fill_null(False), None) if blank.any() else cells


def present(cells: pl.Series) -> pl.Series:
    """Trimmed text, null where a cell is blank or a marker such as N/A."""
    text = as_text(cells).str.strip_chars(values.SPACE)
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.normalize("NFKC")  # full-width digits, no-break spaces
    return blanked(text, text.str.head(5).str.to_lowercase().is_in(values.MISSING))


def floats(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64).to_numpy(writable=True)


def are_whole(cells: pl.Series) -> bool:
    return ((cells == cells.floor()) & (cells.abs() < values.EXACT_BELOW)).all()


def booleans(cells: pl.Series) -> Floats:
    if cells.dtype == pl.Boolean:
        return floats(cells)
    if cells.dtype.is_numeric():
        truths = floats(cells)
        refuse(~(np.isin(truths, (0, 1)) | np.isnan(truths)), values.NOT_BOOLEAN)
        return truths
    return floats(by_rule(present(cells), values.boolean, pl.Float64))


def labels(cells: pl.Series, fraud: str | None, usual_fraud: str | None) -> Floats:
    if not (fraud or usual_fraud) and (cells.dtype == pl.Boolean or cells.dtype.is_numeric()):
        return booleans(cells)
    words = present(cells)
    return floats(by_rule(words, lambda word: values.label(word, fraud, usual_fraud), pl.Float64))


def keys(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_nested():
        refuse(cells.is_not_null(), "is not text or a number")
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None).cast(pl.Float64)
        if are_whole(cells):
            return cells.cast(pl.Int64).cast(pl.String)
        return by_rule(cells, values.key, pl.String)
    elif cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return by_rule(cells, values.key, pl.String)
    text = as_text(cells).str.strip_chars(values.SPACE)
    size = text.str.len_bytes()
    # Only these can differ from their key, so the rest need not pass through Python.
    special = (size == 0) | (size > values.MAX_TEXT) | (text != text.str.normalize("NFC"))
    special |= text.str.contains(f"{values.WHOLE_WITH_POINT}|{values.ROUNDED_ID}")
    if not special.any():
        return text
    return text.zip_with(~special, by_rule(blanked(text, ~special), values.key, pl.String))
