"""Counts and spend by event time: a ring of the latest payments, and cells for all the others.

Each window has cells of its own width, on a fixed grid. Cells only add, so the order of arrival
does not matter, and only a cell that a window's edge cuts is estimated.
"""

from typing import Any

import numpy as np

from askance.history.record import (
    CELL_SLOTS,
    CELLS,
    DAY,
    EARLIEST,
    HOUR,
    RECENT,
    RING,
    WINDOWS,
    WRONG_CLOCK,
    used_of,
    wide,
)
from askance.kernels.compiled import step

CELL_WIDTHS = (10.0, 600.0, 4 * HOUR, DAY, 5 * DAY)
# This many of the latest cells are always kept. The other slots serve whatever is arriving late.
_LATEST = (7, 7, 7, 8, 13)
_STRIDE, _LONGEST = max(CELL_SLOTS), len(WINDOWS) - 1
_TICKS = 65535
_SPENDING_CURRENCIES = 2
_NEAR_HOUR = 1.5 * HOUR
_ALIKE = 4
_BURST = 3


@step
def find_payment(record: Any, time: float, amount: float) -> int:
    """Its place in the ring, or -1."""
    for at in range(used_of(record, RECENT) - 1, -1, -1):
        if record.times[at] == time and record.amounts[at] == amount:
            return at
    return -1


@step
def may_have_left_ring(record: Any, time: float) -> bool:
    """Whether the record holds a payment of this time outside its ring, as far as it can tell."""
    if not record.used[EARLIEST] or not record.earliest[0] <= time <= record.times[0]:
        return False
    tick, before_all = CELL_WIDTHS[_LONGEST] / _TICKS, True
    for at in range(used_of(record, CELLS + _LONGEST)):
        first, last = _span(record.cells[_LONGEST * _STRIDE + at], _LONGEST)
        if first - tick <= time <= last + tick:
            return True
        before_all &= time < first
    return before_all


@step
def first_time(record: Any) -> float:
    first = record.times[0] if record.used[RECENT] else np.inf
    return float(min(first, record.earliest[0]) if record.used[EARLIEST] else first)


@step
def vouches_for(record: Any, time: float, amount: float) -> bool:
    """Whether the entity was here before today, with an amount of about this size."""
    earlier = alike = False
    for at in range(used_of(record, RECENT)):
        size, before = abs(record.amounts[at]), record.times[at] <= time - DAY
        earlier |= before
        alike |= before & (size <= _ALIKE * abs(amount)) & (abs(amount) <= _ALIKE * size)
    return alike if earlier and amount else first_time(record) <= time - DAY


@step
def read_windows(
    record: Any, facts: Any, time: float, amount: float, currency: int, held: bool, sides: Any
) -> None:
    """`sides` gets each window's count on whichever side of this payment has more."""
    own = find_payment(record, time, amount) if held else -1
    used = used_of(record, RECENT)
    low = used
    while low and record.times[low - 1] > time:
        low -= 1
    high, before, after, spend, gap = low, 0, 0, 0.0, np.inf
    for at in range(max(low - 2, 0), min(low + 1, used)):
        gap = gap if at == own else min(gap, abs(time - record.times[at]))
    facts.all_spend = currency < _SPENDING_CURRENCIES or not record.used[EARLIEST]
    count = total = 0.0
    for window in range(len(WINDOWS)):
        span = WINDOWS[window]
        while low and record.times[low - 1] > time - span:
            low -= 1
            before += low != own
            spend += _spent(record, low, currency) if low != own else 0.0
        while high < used and record.times[high] < time + span:
            after += 1
            spend += _spent(record, high, currency)
            high += 1
        behind = ahead = in_cells = 0.0
        for at in range(used_of(record, CELLS + window)):
            cell = record.cells[window * _STRIDE + at]
            first, last = _span(cell, window)
            if last > time - span and first < time + span:
                inside = _between(cell.count, first, last, time - span, time + span)
                later = _between(cell.count, first, last, time, time + span) if last > time else 0.0
                behind, ahead = behind + inside - later, ahead + later
                if currency < _SPENDING_CURRENCIES:
                    in_cells += cell.spend[currency] * (inside / cell.count)
                if time < record.times[0] and not held:
                    gap = min(gap, abs(time - first), abs(time - last))
        if held and own < 0 and behind + ahead >= 1:
            behind, in_cells = behind - 1, max(in_cells - max(amount, 0.0), 0.0)
        count = max(count, before + after + np.rint(behind + ahead))
        total = max(total, spend + in_cells)
        facts.counts[window], facts.spend[window] = count + 1, total + max(amount, 0.0)
        facts.late |= (after + ahead >= 0.5) << window
        sides[window] = max(before + behind, after + ahead)
    facts.gap = gap if gap < np.inf else np.nan
    facts.age = max(time - first_time(record), 0.0)
    facts.lifetime = max(wide(record.lifetime) + 1 - held, 1)


@step
def read_hours(record: Any, facts: Any, time: float) -> None:
    # Today's payments are left out, or a burst at an odd hour would vouch for itself.
    timed = near = 0
    for at in range(used_of(record, RECENT)):
        days = (time - record.times[at]) * (1 / DAY)
        away = abs(days) >= 0.5
        timed += away
        near += away & (abs(days - np.rint(days)) <= _NEAR_HOUR / DAY)
    facts.timed, facts.near_hour = timed, near


@step
def count_between(record: Any, start: float, end: float) -> float:
    """Payments after `start`, up to and at `end`, at the coarsest resolution."""
    count = 0.0
    for at in range(used_of(record, RECENT)):
        count += start < record.times[at] <= end
    for at in range(used_of(record, CELLS + _LONGEST)):
        cell = record.cells[_LONGEST * _STRIDE + at]
        first, last = _span(cell, _LONGEST)
        count += _between(cell.count, first, last, start, end + 1e-3)
    return count


@step
def add_payment(record: Any, time: float, amount: float, currency: int) -> None:
    record.lifetime += np.uint64(1)
    place = used_of(record, RECENT)
    if place < RING:
        record.used[RECENT] += 1
    else:
        place = RING - 1
        if record.times[place] <= time + WRONG_CLOCK:
            if _follows(record, 0, time, amount):
                add_to_cells(record, time, amount, currency, time)
                return
            add_to_cells(record, record.times[0], record.amounts[0], wide(record.paid_in[0]), time)
            for at in range(place):
                _move(record, at + 1, at)
    while place and _follows(record, place - 1, time, amount):
        _move(record, place - 1, place)
        place -= 1
    record.times[place], record.amounts[place] = time, amount
    record.paid_in[place], record.waits[place] = currency, 0


@step
def add_to_cells(record: Any, time: float, amount: float, currency: int, now: float) -> None:
    record.earliest[0] = min(record.earliest[0], time) if record.used[EARLIEST] else time
    record.used[EARLIEST] = 1
    # A quiet entity needs no fine cells. The ring's middle is a present that no stray can move.
    age = min(abs(now - time), record.times[RING // 2] - time)
    for window in range(len(WINDOWS)):
        position = min(max(time / CELL_WIDTHS[window], -2e9), 2e9)
        index = int(np.floor(position))
        if age < WINDOWS[window] or window == _LONGEST or _in_burst(record, window, index):
            cell, tick = _cell_for(record, window, index), int((position - index) * _TICKS + 0.5)
            cell.first, cell.last = min(cell.first, tick), max(cell.last, tick)
            cell.count += 1
            if currency < _SPENDING_CURRENCIES:
                cell.spend[currency] += min(max(amount, 0.0), 1e25)


@step
def _in_burst(record: Any, window: int, index: int) -> bool:
    """Whether the cell is in use, or will be. Payments from another clock may be hiding a burst."""
    found = np.floor(record.times[_BURST] / CELL_WIDTHS[window]) == index
    for at in range(used_of(record, CELLS + window)):
        found |= record.cells[window * _STRIDE + at].index == index
    return bool(found)


@step
def _cell_for(record: Any, window: int, index: int) -> Any:
    """Cells are kept in order of their last use."""
    cells, used = record.cells[window * _STRIDE :], used_of(record, CELLS + window)
    place = used - 1
    while place >= 0 and cells[place].index != index:
        place -= 1
    first, last, count, one, other = _TICKS, 0, 0, 0.0, 0.0
    if place >= 0:
        cell = cells[place]
        first, last, count = cell.first, cell.last, cell.count
        one, other = cell.spend[0], cell.spend[1]
    elif used < CELL_SLOTS[window]:
        place, used = used, used + 1
        record.used[CELLS + window] = used
    else:
        place = _spare(cells, window, index)
    for at in range(place, used - 1):
        cells[at] = cells[at + 1]
    cell = cells[used - 1]
    cell.index, cell.first, cell.last, cell.count = index, first, last, count
    cell.spend[0], cell.spend[1] = one, other
    return cell


@step
def _spare(cells: Any, window: int, index: int) -> int:
    """The longest unused cell that is not among the latest."""
    horizon = index + WRONG_CLOCK / CELL_WIDTHS[window]
    for place in range(CELL_SLOTS[window]):
        later = 0
        for other in range(CELL_SLOTS[window]):
            later += cells[other].index > cells[place].index
        if later >= _LATEST[window] or cells[place].index > horizon:
            return place
    return 0


@step
def _span(cell: Any, window: int) -> tuple[float, float]:
    width = CELL_WIDTHS[window]
    start = cell.index * width
    return start + cell.first * width / _TICKS, start + cell.last * width / _TICKS


@step
def _between(count: int, first: float, last: float, start: float, end: float) -> float:
    """A cell's first and last payments are where they were, and the rest spread evenly between."""
    ends = int(start < first < end) + int(start < last < end)
    if ends == 2 or first == last:
        return count * ends / 2
    return ends + (count - 2.0) * max(min(last, end) - max(first, start), 0.0) / (last - first)


@step
def _spent(record: Any, at: int, currency: int) -> float:
    return float(max(record.amounts[at], 0.0)) if record.paid_in[at] == currency else 0.0


@step
def _follows(record: Any, at: int, time: float, amount: float) -> bool:
    held = record.times[at]
    return bool(held > time or (held == time and record.amounts[at] > amount))


@step
def _move(record: Any, source: int, target: int) -> None:
    record.times[target], record.amounts[target] = record.times[source], record.amounts[source]
    record.paid_in[target] = record.paid_in[source]
    record.waits[target] = record.waits[source]
