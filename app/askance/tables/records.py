"""Columns from Python values of any mix of types."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Any

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.tables.part import check_names
from askance.tables.values import EXACT_BELOW
from askance.tables.written_numbers import EITHER_MARK


def frame_of(source: str, records: Sequence[dict[str, Any]], mark: str | None) -> pl.DataFrame:
    names = list(dict.fromkeys(name for record in records for name in record))
    if names:
        check_names(source, names)
    try:
        return pl.DataFrame(
            {name: series_of([record.get(name) for record in records], mark) for name in names}
        )
    except UnicodeError:
        raise AskanceError(f"{source} holds half of a Unicode surrogate pair") from None


def series_of(cells: list[Any], mark: str | None) -> pl.Series:
    """A column of the cells' one type, or of text where no type holds them all exactly."""
    types = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, np.generic) for kind in types):
        return series_of([c.item() if isinstance(c, np.generic) else c for c in cells], mark)
    if not types or types in ({str}, {bool}, {float}, {date}, {time}):
        return pl.Series(cells)
    if types <= {int, float}:
        largest = max(abs(cell) for cell in cells if type(cell) is int)
        if largest < (EXACT_BELOW if float in types else 2**63):
            return pl.Series(cells, dtype=pl.Float64 if float in types else pl.Int64)
    return text_of(cells, mark)


def text_of(cells: Iterable[object], mark: str | None) -> pl.Series:
    return pl.Series([_text(cell, mark) for cell in cells], dtype=pl.String)


def _text(cell: object, mark: str | None) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        if cell != cell:
            return None
        # True numbers among text are spelled so that 1.234 cannot pass for thousands.
        text = str(int(cell)) if cell.is_integer() and abs(cell) < EXACT_BELOW else repr(cell)
        return (text + "0" if re.match(EITHER_MARK, text) else text).replace(".", mark or ".")
    if isinstance(cell, bool | list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)
