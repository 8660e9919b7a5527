"""Columns of numbers as people write them. Each layout is worked out once, for all its cells."""

from collections.abc import Callable

import numpy as np
import polars as pl

from askance.tables.cells import Floats, by_shape, floats, present, refuse
from askance.tables.values import NOT_NUMBER
from askance.tables.written_numbers import AMBIGUOUS_MARK, Layout, layout_of

_LAYOUT = pl.Schema(
    zip(
        Layout._fields,
        (pl.Int32, pl.Int32, pl.String, pl.Boolean, pl.Int8, pl.Int8, pl.String),
        strict=True,
    )
)


def layouts(text: pl.Series) -> pl.DataFrame:
    """The fields of each cell's `Layout`."""
    return by_shape(text, layout_of, _LAYOUT)


def look_like_numbers(text: pl.Series) -> pl.Series:
    return layouts(text)["marks"] != ""


def require_one_currency(cells: pl.Series, earlier: str | None, whose: str) -> str | None:
    """The currency whose sign these cells share with `earlier` ones, if any has one."""
    if cells.dtype != pl.String or _plainly(cells) is not None:
        return earlier
    signs = layouts(present(cells))["currency"]
    sign = earlier or next(iter(signs.drop_nulls()), None)
    if sign:
        refuse(
            signs != sign,
            f"has another currency sign than {whose} ({sign}); put each row's currency in a "
            "column of its own, and train with --currency",
        )
    return sign


def decimal_votes(text: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells can be read only with it."""
    marks = layouts(text)["marks"]
    return {mark: int((marks == mark).sum()) for mark in ".,"}


def plainly_pointed(cells: pl.Series) -> bool:
    """A quick yes to whether all votes would be for a point, as in files that programs write."""
    if cells.dtype != pl.String or _plainly(cells) is None:
        return False
    return any(layout_of(cell).marks == "." for cell in cells.drop_nulls().head(20))


def numbers(
    cells: pl.Series, decimal_mark: Callable[[], str | None], debit_sign: float = 1
) -> Floats:
    """`decimal_mark` settles the mark for the whole file, and is called only if it matters."""
    plain = _plainly(cells) if cells.dtype == pl.String else None
    if plain is not None and (not _has_point(cells) or decimal_mark() == "."):
        cells = plain
    if not cells.dtype.is_numeric():
        cells = _parse(present(cells), decimal_mark, debit_sign)
    result = floats(cells)
    refuse(np.isinf(result), NOT_NUMBER)
    return result


def _has_point(text: pl.Series) -> bool:
    return "." in str(text.first()) or text.str.contains(".", literal=True).any()


def _plainly(text: pl.Series) -> pl.Series | None:
    """The numbers, if every cell is one as programs write them."""
    plain = text.cast(pl.Float64, strict=False)
    return plain if plain.null_count() == text.null_count() else None


def _parse(text: pl.Series, decimal_mark: Callable[[], str | None], debit_sign: float) -> pl.Series:
    mark = decimal_mark() if text.str.contains("[.,]").any() else "."
    if mark == "." and (plain := _plainly(text)) is not None:
        return plain
    found = layouts(text)
    refuse(found["marks"] == "", NOT_NUMBER)
    if mark is None:
        refuse(found["has_mark"], f"{AMBIGUOUS_MARK}; give --decimal . or --decimal ,")
        mark = "."
    refuse(
        ~found["marks"].str.contains(mark, literal=True),
        f"does not fit the decimal mark '{mark}'; correct it, or set --decimal",
    )
    digits = text.str.slice(found["start"], found["length"])
    size = digits.str.replace_all(f"[^0-9eE{mark}+-]", "").str.replace(",", ".").cast(pl.Float64)
    return size * found["sign"] * (found["side"] * float(debit_sign)).replace(0, 1)
