"""How many entities use a category value in a day.

Each day has a small HyperLogLog. It changes ever more seldom as the day fills, so the record of a
common value is read by every payment but written by very few.
"""

from typing import Any

import numpy as np

from askance.history.record import DAY, USERS, used_of
from askance.history.stamps import find_day, spare_day, stamp
from askance.kernels.compiled import step
from askance.kernels.simd import lowest_bit

_REGISTERS, _BIAS = 16, 0.673


@step
def daily_users(record: Any, time: float) -> float:
    """A number reached on two recent days other than this one."""
    today, first, second = stamp(time, DAY), 0.0, 0.0
    for at in range(used_of(record, USERS)):
        count = 0.0 if record.users[at].day == today else record.users[at].count
        second = max(second, min(first, count))
        first = max(first, count)
    return second


@step
def add_user(record: Any, time: float, user: int) -> bool:
    """True if the record changed."""
    day = stamp(time, DAY)
    at = find_day(record, USERS, record.users, day)
    if at < 0:
        at = spare_day(record, USERS, record.users, day)
        if at < 0:
            return False
        record.users[at].day = day
        for register in range(_REGISTERS):
            record.users[at].ranks[register] = 0
    row, rank = record.users[at], lowest_bit(user >> 4 | 1 << 40) + 1
    if rank <= row.ranks[user % _REGISTERS]:
        return False
    row.ranks[user % _REGISTERS] = rank
    total, empty = 0.0, 0
    for register in range(_REGISTERS):
        total += 0.5 ** row.ranks[register]
        empty += row.ranks[register] == 0
    row.count = _BIAS * _REGISTERS**2 / total
    if empty and row.count <= 2.5 * _REGISTERS:
        row.count = _REGISTERS * np.log(_REGISTERS / empty)
    return True
