"""Days and hours in 16 bits, and the small tables that are keyed by day."""

from typing import Any

import numpy as np

from askance.history.record import CAPACITY, DAY, WRONG_CLOCK, used_of, wide
from askance.kernels.compiled import step


@step
def stamp(time: float, unit: float) -> int:
    return int(np.floor(time / unit)) & 0xFFFF


@step
def since(earlier: int, now: int) -> int:
    """The difference of two stamps, which is negative if `earlier` is not."""
    return ((wide(now) - wide(earlier) + 0x8000) & 0xFFFF) - 0x8000


@step
def find_day(record: Any, section: int, rows: Any, day: int) -> int:
    for at in range(used_of(record, section)):
        if rows[at].day == day:
            return at
    return -1


@step
def spare_day(record: Any, section: int, rows: Any, day: int) -> int:
    """A row for a day that has none, for the caller to fill. A full table keeps its latest days,
    so an earlier one gets -1."""
    place = used_of(record, section)
    if place < CAPACITY[section]:
        record.used[section] += 1
    else:
        place, oldest = -1, 0
        for at in range(CAPACITY[section]):
            age = since(rows[at].day, day)
            age = 0x10000 if -age * DAY > WRONG_CLOCK else age
            if age > oldest:
                place, oldest = at, age
    return place
