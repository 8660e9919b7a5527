"""Columns of dates and times of day as people write them, respelled as ISO 8601."""

from collections.abc import Callable, Sequence
from datetime import tzinfo

import polars as pl

from askance.tables.cells import blanked, by_rule, by_shape
from askance.tables.written_times import clock_span, iso_clock, iso_day, readings

_ISO_CLOCK = r"^\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?$"
_SPAN = pl.Schema({"start": pl.Int32, "end": pl.Int32})


def split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's day, and its time of day or null."""
    start, end = by_shape(text, clock_span, _SPAN)
    days = text.str.head(start) + " " + text.str.slice(end)
    clocks = text.str.slice(start, end - start)
    return days.str.strip_chars(), blanked(clocks, start == end)


def look_like_dates(text: pl.Series) -> pl.Series:
    """By their shape alone, so that 31 November is a malformed date and not text."""
    days, _ = split(blanked(text, text.str.contains(r"^(?:[^0-9]*|-?[0-9]*[.,]?[0-9]*)$")))
    return by_rule(days, lambda day: bool(readings(day)), pl.Boolean).fill_null(False)


def look_like_clocks(text: pl.Series) -> pl.Series:
    return split(text)[0] == ""


def iso_times(text: pl.Series, orders: Callable[[], Sequence[str]], home: tzinfo) -> pl.Series:
    """Dates, with or without a time of day. Days in no known spelling are left as they are."""
    days, clocks = split(text)
    days = by_rule(days, lambda day: iso_day(day, orders), pl.String)
    return (days + "T" + iso_clocks(clocks, home)).fill_null(days)


def iso_clocks(text: pl.Series, home: tzinfo) -> pl.Series:
    rest = blanked(text, text.str.contains(_ISO_CLOCK))
    return by_rule(rest, lambda clock: iso_clock(clock, home), pl.String).fill_null(text)
