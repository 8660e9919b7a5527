"""Columns as seconds since 1970.

The common forms are read in bulk, and every other cell goes through `values.instant`.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from askance.tables import dates, values
from askance.tables.cells import CellError, Floats, blanked, by_rule, floats, present, refuse
from askance.tables.locales import zone_written
from askance.tables.written_times import NOT_WRITTEN, SERIAL_1970, SERIAL_2100, readings

UTC = ZoneInfo("UTC")
DAY = 86_400
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?"
_OFFSET = "(?:Z|[+-](?:[01][0-9]|2[0-3]):?[0-5][0-9])"

Orders = Callable[[], Sequence[str]]


def instants(cells: pl.Series, zone: tzinfo, home: tzinfo, orders: Orders = tuple) -> Floats:
    """`orders` settles the order of dates for the whole file, and is called only if it matters.

    `home` is the model's zone, which settles abbreviations.
    """
    if cells.dtype in (pl.Date, pl.Datetime):
        seconds = _from_datetimes(cells, zone)
    elif cells.dtype.is_integer() or cells.dtype.is_float():
        seconds = _or_by_rule(_from_epochs(cells), cells.fill_nan(None), zone)
    else:
        seconds = _from_text(cells, zone, home, orders)
    refuse((seconds < values.FIRST_SECOND) | (seconds >= values.END_SECOND), values.NOT_TIME)
    return seconds


def at_clocks(days: Floats, clocks: pl.Series, zone: tzinfo, home: tzinfo) -> Floats:
    """Join dates, read as if in UTC, to times of day. Without a time of day, it is midnight."""
    day = pl.Series(days // DAY, nan_to_null=True).cast(pl.Int32).cast(pl.Date).cast(pl.String)
    if clocks.dtype == pl.Time:
        clocks = clocks.dt.to_string("%H:%M:%S%.f")
    text = day + "T" + dates.iso_clocks(present(clocks), home).fill_null("00:00:00")
    return instants(text, zone, home)


def in_zones(read: Callable[[tzinfo], Floats], zones: pl.Series, home: tzinfo) -> Floats:
    """Times that have no offset of their own, each in the zone that is written beside it."""
    seconds = read(UTC)
    local = ~np.isnan(seconds) & (seconds != read(ZoneInfo("Etc/GMT+1")))
    names = present(zones).fill_null("")
    for name in names.filter(local).unique(maintain_order=True):
        rows = local & (names == name).to_numpy()
        try:
            zone = zone_written(name, home) if name else home
        except ValueError as error:
            raise CellError(int(rows.argmax()), str(error)) from None
        seconds[rows] -= _offsets(np.floor(seconds[rows]).astype(np.int64), zone)
    return seconds


def could_be_serials(cells: pl.Series) -> bool:
    """Whether every cell is a spreadsheet's day number between 1970 and 2100."""
    text = present(cells).drop_nulls().str.replace(",", ".")
    days = text.cast(pl.Float64, strict=False).fill_null(0)
    return days.is_between(SERIAL_1970, SERIAL_2100).all()


def from_serials(days: Floats) -> pl.Series:
    milliseconds = np.rint((days - SERIAL_1970) * DAY * 1000)  # all that a spreadsheet keeps
    return pl.Series(milliseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))


def _from_text(cells: pl.Series, zone: tzinfo, home: tzinfo, orders: Orders) -> Floats:
    text = present(cells)
    for numeric in (pl.Int64, pl.Float64):
        counts = text.cast(numeric, strict=False)
        # As floats, nanoseconds would lose digits.
        exact = numeric == pl.Int64 or (counts.abs() < values.EXACT_BELOW).all()
        if exact and counts.null_count() == text.null_count():
            return _or_by_rule(_from_epochs(counts), text, zone)
    seconds = _from_iso(text, zone)
    if np.isnan(seconds).sum() == text.null_count():
        return seconds
    iso = dates.iso_times(text, orders, home)
    try:
        return _or_by_rule(_from_iso(iso, zone), iso, zone)
    except CellError as error:
        day = dates.split(text.slice(error.index, 1))[0].item()
        if sum(map(str.isdigit, day)) > 2 and not readings(day) and not day.isdigit():
            raise CellError(error.index, NOT_WRITTEN) from None
        raise


def _or_by_rule(seconds: Floats, cells: pl.Series, zone: tzinfo) -> Floats:
    unread = np.isnan(seconds)
    if unread.sum() == cells.null_count():
        return seconds
    rest = blanked(cells, pl.Series(~unread))
    read = by_rule(rest, lambda cell: values.instant(cell, zone), pl.Float64)
    return np.where(unread, floats(read), seconds)


def _from_iso(text: pl.Series, zone: tzinfo) -> Floats:
    seconds = np.full(len(text), np.nan)
    for ending, offset in (("$", ""), (f"{_OFFSET}$", "%#z")):
        fits = text.str.contains(_ISO + ending)
        if fits.any():
            iso = blanked(text, ~fits).str.replace(" ", "T", literal=True)
            layout = f"%Y-%m-%dT%H:%M:%S%.f{offset}"
            moments = iso.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            seconds = np.fmax(seconds, _from_datetimes(moments, zone))
    return seconds


def _from_epochs(cells: pl.Series) -> Floats:
    """NaN for numbers that may be compact dates."""
    counts = floats(cells)
    size = np.abs(counts)
    unit = np.select(
        [size < limit for limit, _ in values.EPOCH_UNITS], [unit for _, unit in values.EPOCH_UNITS]
    )
    nanoseconds = floats(cells.cast(pl.Int64, strict=False) // 1000)
    microseconds = np.where(unit, np.rint(counts * np.maximum(unit, 1)), nanoseconds)
    for low, end in values.COMPACT_DATES:
        microseconds[(low <= counts) & (counts < end)] = np.nan
    return microseconds / 1e6


def _from_datetimes(moments: pl.Series, zone: tzinfo) -> Floats:
    microseconds = floats(moments.dt.epoch("us"))
    if getattr(moments.dtype, "time_zone", None) is None and zone is not UTC:
        known = np.nan_to_num(microseconds // 1e6)
        wall = known.clip(values.FIRST_SECOND - DAY, values.END_SECOND + DAY).astype(np.int64)
        microseconds -= _offsets(wall, zone) * 1e6
    return microseconds / 1e6


def _offsets(wall: NDArray[np.int64], zone: tzinfo) -> Floats:
    """Seconds ahead of UTC. Polars has a zone database of its own, which may differ from ours."""

    def look_up(seconds: NDArray[np.int64]) -> Floats:
        moments = (datetime(1970, 1, 1) + timedelta(seconds=second) for second in seconds.tolist())
        return np.array([(zone.utcoffset(at) or timedelta()).total_seconds() for at in moments])

    midnights, day = np.unique(wall // DAY * DAY, return_inverse=True)
    early, late = look_up(midnights), look_up(midnights + DAY - 1)
    offsets: Floats = early[day]
    changing = (early != late)[day]
    offsets[changing] = look_up(wall[changing])
    return offsets
