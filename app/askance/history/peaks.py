"""Habits of pace: each recent active day's peak of each measure.

A habit is their mean on a log scale, today's left out. So neither a gap in the data nor a burst in
progress moves it, and one wild day counts as one day.
"""

from typing import Any

import numpy as np

from askance.history.amounts import PER_DOUBLING
from askance.history.frauds import frauds_between
from askance.history.record import (
    CAPACITY,
    COUNTERPARTS,
    CROWD,
    CROWD_SIZES,
    CROWDS,
    DAY,
    DAYS,
    FOLDED,
    FRAUDS,
    HOUR,
    MEASURES,
    used_of,
)
from askance.history.stamps import find_day, since, spare_day, stamp
from askance.kernels.arrays import Floats
from askance.kernels.compiled import step

# A peak is stored as this many times its log1p. With no day's peak known, nothing is an excess.
PEAK_SCALE, UNKNOWN_PEAK = 16, 255
# A crowd is strangers' payments in this clock hour and those beside it, within a doubling in size.
CROWD_HOURS = 2
# A day teaches nothing if known frauds make up this share of its own payments, or of its week's.
_TAINTED = 0.25
_UNSCALED = np.expm1(np.arange(256) / PEAK_SCALE)


@step
def read_habits(record: Any, facts: Any, time: float, size: int, unknown: Floats) -> None:
    today, days, crowd = stamp(time, DAY), 0, CROWD + _crowd_class(size)
    labelled = record.used[FRAUDS] or record.used[FOLDED]
    for measure in range(MEASURES):
        unknown[measure] = 0
    for at in range(used_of(record, DAYS)):
        row = record.days[at]
        if row.day == today or (labelled and _tainted(record, row, time)):
            continue
        days += 1
        for measure in range(CROWD):
            facts.habit[measure] += row.peaks[measure]
        facts.habit[CROWD] += row.peaks[crowd]
        if row.peaks[crowd] == UNKNOWN_PEAK:  # as it is whenever another is
            for measure in range(CROWD):
                unknown[measure] += row.peaks[measure] == UNKNOWN_PEAK
            unknown[CROWD] += 1
    facts.days = days
    for measure in range(MEASURES if days else 0):
        if unknown[measure] < days:
            facts.habit[measure] -= UNKNOWN_PEAK * unknown[measure]
            facts.habit[measure] /= PEAK_SCALE * (days - unknown[measure])
        else:
            facts.habit[measure] = UNKNOWN_PEAK / PEAK_SCALE


@step
def _tainted(record: Any, row: Any, time: float) -> bool:
    end = (np.floor(time / DAY) - since(row.day, stamp(time, DAY)) + 1) * DAY - 1e-3
    in_week = frauds_between(record, end - 8 * DAY, end, time)
    return bool(
        in_week > 0
        and (
            in_week >= _TAINTED * (_UNSCALED[row.peaks[3]] + 1)
            or frauds_between(record, end - DAY, end, time)
            >= _TAINTED * (_UNSCALED[row.peaks[2]] + 1)
        )
    )


@step
def day_row(record: Any, time: float) -> int:
    day = stamp(time, DAY)
    at = find_day(record, DAYS, record.days, day)
    if at < 0:
        at = spare_day(record, DAYS, record.days, day)
        if at < 0:
            return at
        record.days[at].day = day
        for measure in range(CROWD + CROWD_SIZES):
            record.days[at].peaks[measure] = 0
    return at


@step
def raise_peaks(
    record: Any, time: float, size: int, sides: Floats, others: Floats, crowd: float
) -> None:
    if not record.lifetime:
        return  # most entities pay once, and are kept small
    if record.lifetime == 1:
        day_row(record, record.times[0])
    at = day_row(record, time)
    if at >= 0:
        peaks = record.days[at].peaks
        for window in range(COUNTERPARTS):
            _raise(peaks, window, sides[window])
        for other in range(len(others)):
            _raise(peaks, COUNTERPARTS + other, others[other])
        _raise(peaks, CROWD + _crowd_class(size), crowd)


@step
def _raise(peaks: Any, measure: int, value: float) -> None:
    if value > _UNSCALED[peaks[measure]]:
        peaks[measure] = min(int(PEAK_SCALE * np.log1p(value) + 0.5), UNKNOWN_PEAK - 1)


@step
def _crowd_class(size: int) -> int:
    return size // (2 * PER_DOUBLING) % CROWD_SIZES


@step
def read_crowd(record: Any, time: float, size: int) -> tuple[int, int]:
    """Strangers' payments of about this size, and of any."""
    hour, doubling, crowd, strangers = stamp(time, HOUR), size // PER_DOUBLING + 1, 0, 0
    for at in range(used_of(record, CROWDS)):
        group = record.crowds[at]
        if abs(since(group.hour, hour)) <= CROWD_HOURS:
            strangers += group.count
            crowd += group.count * (abs(group.size - doubling) <= 1)
    return crowd, strangers


@step
def join_crowd(record: Any, time: float, size: int) -> None:
    """Groups are kept in order of their last use."""
    hour, doubling, used = stamp(time, HOUR), size // PER_DOUBLING + 1, used_of(record, CROWDS)
    place, count = used - 1, 0
    while place >= 0 and (
        record.crowds[place].hour != hour or record.crowds[place].size != doubling
    ):
        place -= 1
    if place >= 0:
        count = record.crowds[place].count
    elif used < CAPACITY[CROWDS]:
        place, used = used, used + 1
        record.used[CROWDS] = used
    for at in range(max(place, 0), used - 1):
        record.crowds[at] = record.crowds[at + 1]
    group = record.crowds[used - 1]
    group.hour, group.size, group.count = hour, doubling, min(count + 1, 0xFFFF)
