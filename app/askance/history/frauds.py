"""Confirmed frauds in a record, and the risk that a payment reads from them.

The last few to become known are kept one by one, each with its `known_at`. Earlier ones are folded
into counts by day, which a payment sees only if all of that day's were known before it.
"""

from typing import Any

import numpy as np

from askance.history.amounts import bin_of, find_bin, key_of
from askance.history.record import (
    CAPACITY,
    DAY,
    FOLDED,
    FRAUD_DAYS,
    FRAUDS,
    HOUR,
    RECENT,
    RISK_WINDOWS,
    used_of,
    wide,
)
from askance.history.stamps import find_day, since, spare_day, stamp
from askance.history.windows import count_between
from askance.kernels.compiled import step

_LAST_SETTLED = 8
_LONGEST_WAIT = 255


@step
def mark(record: Any, time: float, known_at: float, key: int) -> None:
    """The list is in order of `known_at`, then of time."""
    place = used_of(record, FRAUDS)
    if place < CAPACITY[FRAUDS]:
        record.used[FRAUDS] += 1
    else:
        oldest = record.frauds[0]
        if (known_at, time) < (oldest.known_at, oldest.time):
            _fold(record, time, known_at, key)
            return
        _fold(record, oldest.time, oldest.known_at, wide(oldest.key))
        place -= 1
        for at in range(place):
            record.frauds[at] = record.frauds[at + 1]
    while place:
        before = record.frauds[place - 1]
        if (before.known_at, before.time, int(before.key)) <= (known_at, time, key):
            break
        record.frauds[place] = before
        place -= 1
    fraud = record.frauds[place]
    fraud.time, fraud.known_at, fraud.key = time, known_at, key


@step
def unmark(record: Any, time: float, known_at: float, key: int) -> None:
    place, used = -1, used_of(record, FRAUDS)
    for at in range(used):
        fraud = record.frauds[at]
        if fraud.time == time and fraud.key == key and (place < 0 or fraud.known_at == known_at):
            place = at
    if place >= 0:
        for at in range(place, used - 1):
            record.frauds[at] = record.frauds[at + 1]
        record.used[FRAUDS] -= 1
    elif record.used[FOLDED] and record.folded[0].first <= time <= record.folded[0].last:
        _count_folded(record, time, key, -1, 0)
        if not record.folded[0].count:
            record.used[FOLDED] = record.used[FRAUD_DAYS] = 0
        elif not record.folded[0].undated:
            _narrow(record)


@step
def _narrow(record: Any) -> None:
    """Bring the first and last folded fraud within the days that still have one."""
    folded, first, last = record.folded[0], np.inf, -np.inf
    for at in range(used_of(record, FRAUD_DAYS)):
        if record.fraud_days[at].count:
            day = _start_of(record.fraud_days[at].day, folded.last)
            first, last = min(first, day), max(last, day + DAY - 1)
    if first < last:
        folded.first, folded.last = max(folded.first, first), min(folded.last, last)


@step
def _fold(record: Any, time: float, known_at: float, key: int) -> None:
    folded = record.folded[0]
    if not record.used[FOLDED]:
        folded.known_at, folded.first, folded.last, folded.count = known_at, time, time, 0
        folded.undated_known_at, folded.undated = -np.inf, 0
        record.used[FOLDED] = 1
    folded.known_at = max(folded.known_at, known_at)
    folded.first, folded.last = min(folded.first, time), max(folded.last, time)
    days = np.floor(max(known_at, time) / DAY) - np.floor(time / DAY) + 1
    _count_folded(record, time, key, 1, int(min(days, _LONGEST_WAIT)))


@step
def _count_folded(record: Any, time: float, key: int, change: int, wait: int) -> None:
    folded, day, rows = record.folded[0], stamp(time, DAY), record.fraud_days
    folded.count = wide(folded.count) + change
    at = find_day(record, FRAUD_DAYS, rows, day)
    if at < 0 < change:
        full = record.used[FRAUD_DAYS] == CAPACITY[FRAUD_DAYS]
        at = spare_day(record, FRAUD_DAYS, rows, day)
        if at >= 0:
            if full:
                start = _start_of(rows[at].day, time)
                _undate(record, rows[at].count, _known_by(record, start, rows[at].wait))
            rows[at].day, rows[at].count, rows[at].wait = day, 0, 0
    if at >= 0:
        rows[at].count = min(max(wide(rows[at].count) + change, 0), 0xFFFF)
        rows[at].wait = max(rows[at].wait, wait) if rows[at].count else 0
    else:
        _undate(record, change, _known_by(record, time, wait))
    at = find_bin(record, key)
    if at >= 0:
        record.bins[at].frauds = min(max(wide(record.bins[at].frauds) + change, 0), 0xFFFF)
    for at in range(used_of(record, RECENT)):
        if (record.waits[at] > 0) != (change > 0) and _is_payment(record, at, time, key):
            record.waits[at] = wait
            break


@step
def _undate(record: Any, count: int, known_at: float) -> None:
    folded = record.folded[0]
    folded.undated = max(wide(folded.undated) + count, 0)
    folded.undated_known_at = max(folded.undated_known_at, known_at)


@step
def _is_payment(record: Any, at: int, time: float, key: int) -> bool:
    if record.times[at] != time:
        return False
    return key_of(wide(record.paid_in[at]), bin_of(record.amounts[at])) == key


@step
def _start_of(day: int, near: float) -> float:
    return float((np.floor(near / DAY) - since(day, stamp(near, DAY))) * DAY)


@step
def _known_by(record: Any, time: float, wait: int) -> float:
    """When a folded fraud of this day and wait was known, at the latest."""
    by = (np.floor(time / DAY) + wait) * DAY if wait < _LONGEST_WAIT else np.inf
    return float(min(by, record.folded[0].known_at))


@step
def _folded_fraud(record: Any, at: int, now: float) -> bool:
    return bool(record.waits[at] and _known_by(record, record.times[at], record.waits[at]) <= now)


@step
def frauds_between(record: Any, start: float, end: float, now: float) -> float:
    """Those known by `now` and dated after `start`, up to `end`. A folded one is dated at noon."""
    count, folded = 0.0, record.folded[0]
    for at in range(used_of(record, FRAUDS)):
        fraud = record.frauds[at]
        count += (fraud.known_at <= now) & (start < fraud.time) & (fraud.time <= end)
    if not record.used[FOLDED] or folded.last <= start or folded.first > end:
        return count
    dated_from = np.inf
    for at in range(used_of(record, FRAUD_DAYS)):
        row = record.fraud_days[at]
        day = _start_of(row.day, now)
        dated_from = min(dated_from, day)
        if start < min(max(day + DAY / 2, folded.first), folded.last) <= end:
            count += row.count * (_known_by(record, day, row.wait) <= now)
    if folded.undated and folded.undated_known_at <= now:  # they are taken as evenly spread
        overlap = max(min(end, dated_from) - max(start, folded.first), 0.0)
        count += np.rint(folded.undated * overlap / max(dated_from - folded.first, 1e-3))
    return count


@step
def had_fraud_in(record: Any, hour: int, now: float) -> bool:
    """Whether a fraud known by `now` is dated in the hour with this stamp."""
    for at in range(used_of(record, FRAUDS)):
        if record.frauds[at].known_at <= now and stamp(record.frauds[at].time, HOUR) == hour:
            return True
    for at in range(used_of(record, RECENT) if record.used[FOLDED] else 0):
        if _folded_fraud(record, at, now) and stamp(record.times[at], HOUR) == hour:
            return True
    return False


@step
def last_heard(record: Any, now: float) -> float:
    """The end of the day on which a fraud last became known, by `now`; NaN if none has."""
    for at in range(used_of(record, FRAUDS) - 1, -1, -1):
        fraud = record.frauds[at]
        if fraud.known_at <= now:
            return float((np.floor(max(fraud.known_at, fraud.time) / DAY) + 1) * DAY)
    heard = -np.inf
    for at in range(used_of(record, FRAUD_DAYS)):
        row = record.fraud_days[at]
        day = _start_of(row.day, now)
        if row.count and _known_by(record, day, row.wait) <= now:
            heard = max(heard, day + row.wait * DAY)
    return heard if heard > -np.inf else np.nan


@step
def _first_and_last_folded(record: Any, now: float) -> tuple[float, float]:
    first, last, folded = np.inf, -np.inf, record.folded[0]
    if record.used[FOLDED] and folded.known_at <= now:
        return folded.first, folded.last
    for at in range(used_of(record, FRAUD_DAYS)):
        row = record.fraud_days[at]
        day = _start_of(row.day, now)
        if row.count and _known_by(record, day, row.wait) <= now:
            first, last = min(first, max(day, folded.first)), max(last, day + DAY / 2)
    if record.used[FOLDED] and folded.undated and folded.undated_known_at <= now:
        first = folded.first
    return first, max(first, last) if first < np.inf else last


@step
def read_risk(record: Any, facts: Any, now: float, horizon: float) -> None:
    """A payment is settled if it is dated up to `horizon`, or known to be fraud."""
    facts.fraud_run = facts.since_first_fraud = facts.since_last_fraud = np.nan
    if np.isnan(horizon):
        for window in range(len(RISK_WINDOWS)):
            facts.frauds[window] = facts.settled[window] = facts.fraud_rate[window] = np.nan
        return
    early = frauds_between(record, horizon, np.inf, now)
    for window in range(len(RISK_WINDOWS)):
        start = horizon - RISK_WINDOWS[window]
        if start > -np.inf:
            payments = count_between(record, start, horizon)
        else:
            payments = record.lifetime - count_between(record, horizon, np.inf)
        frauds = frauds_between(record, start, np.inf, now)
        settled = max(np.rint(payments) + early, frauds)
        facts.frauds[window], facts.settled[window] = frauds, settled
        facts.fraud_rate[window] = frauds / settled if settled else np.nan

    (first, last), marked = _first_and_last_folded(record, now), 0
    for fraud in range(used_of(record, FRAUDS)):
        known = record.frauds[fraud]
        if known.known_at <= now:
            first, last = min(first, known.time), max(last, known.time)
            for at in range(used_of(record, RECENT)):
                free = not (marked >> at & 1 or record.waits[at])
                if free and _is_payment(record, at, known.time, wide(known.key)):
                    marked |= 1 << at
                    break
    if first <= last:
        facts.since_first_fraud, facts.since_last_fraud = now - first, now - last
    settled = frauds = 0
    for at in range(used_of(record, RECENT) - 1, -1, -1):
        is_fraud = bool(marked >> at & 1 or _folded_fraud(record, at, now))
        if is_fraud or record.times[at] <= horizon:
            settled, frauds = settled + 1, frauds + is_fraud
            if frauds == settled or settled == 1:
                facts.fraud_run = frauds
            if settled <= _LAST_SETTLED:
                facts.last_settled, facts.last_frauds = settled, frauds
            elif frauds < settled:
                break
