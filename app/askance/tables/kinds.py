"""What a column holds, judged from a sample of its cells."""

from typing import Literal

import polars as pl

from askance.tables.cells import present
from askance.tables.dates import look_like_clocks, look_like_dates
from askance.tables.numbers import look_like_numbers
from askance.tables.values import TRUTH
from askance.tables.written_numbers import FAILED_FORMULA

Kind = Literal["number", "boolean", "time", "clock", "text", "nested", "empty"]

_MOST = 2 / 3
_CODE = r"^(?:0[0-9]+|-?[0-9]{16,})$"
_JSON_LIST = r'^\[(?:\]$|["{\[0-9-].*\]$)'
# Refused later, and not text.
_AMOUNT_IN_OTHER_UNIT = (
    r"^-?(?:[0-9][0-9., ]*[.,][0-9]{2} ?\p{L}{1,4}\.?|\p{L}{1,4}\.? [0-9][0-9., ]*[.,][0-9]{2})$"
)


def kind_of(sample: pl.Series) -> Kind:
    if sample.dtype.is_float():
        return "number" if sample.is_not_nan().any() else "empty"
    if sample.dtype.is_integer() and sample.count():
        return "text" if sample.cast(pl.String).str.contains(_CODE).any() else "number"
    text = present(sample).drop_nulls()
    text = text.filter(~text.str.contains(FAILED_FORMULA))
    if text.is_empty():
        return "empty"
    if sample.dtype.is_nested() or _most(text.str.contains(_JSON_LIST)):
        return "nested"
    numeric = look_like_numbers(text) | text.str.contains(_AMOUNT_IN_OTHER_UNIT)
    words = text.str.to_lowercase()
    # A stray word among Y and N, or F and T, is another category and not a slip.
    if (words.is_in(list(TRUTH)).all() and not numeric.all()) or _most(
        words.is_in(["true", "false"])
    ):
        return "boolean"
    if _most(numeric):
        return "text" if text.str.contains(_CODE).any() else "number"
    if _most(look_like_dates(text)):
        return "time"
    return "clock" if _most(look_like_clocks(text)) else "text"


def _most(fits: pl.Series) -> bool:
    return fits.sum() >= _MOST * len(fits)
