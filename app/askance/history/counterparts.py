"""The values that an entity has met, of the other entities and of categories.

A busy merchant cannot remember its cards, but each card remembers the merchant. So the merchant
keeps only a daily count of those it has forgotten, and a card that comes back says when it was last
there.
"""

from typing import Any

import numpy as np

from askance.history.frauds import had_fraud_in
from askance.history.record import (
    CAPACITY,
    MOST_ENTITIES,
    MOST_TAGS,
    TAGS,
    TURNOVER,
    VALUES,
    used_of,
    wide,
)
from askance.history.stamps import find_day, since, spare_day
from askance.kernels.compiled import step

# The low bits of a value say which entity it is of, or else this.
KIND_BITS = CATEGORY = 7
_WEEK = 7 * 24
# A category outlives a counterpart that was last met as long ago, by this factor.
_CATEGORY_LIFE = 8

# What is known of one of a payment's values, in one entity's record.
MEETING = np.dtype([("place", "<i8"), ("met", "?"), ("first", "<u2"), ("last", "<u2")], align=True)


@step
def look_up(record: Any, token: int, meeting: Any) -> None:
    wanted, place = np.uint32(token) | np.uint32(KIND_BITS), -1
    for at in range(used_of(record, VALUES)):
        place = max(place, at if record.values[at] | np.uint32(KIND_BITS) == wanted else -1)
    meeting.place, meeting.met = place, place >= 0
    if place >= 0:
        meeting.first, meeting.last = record.first_hours[place], record.last_hours[place]


@step
def agree(record: Any, mine: Any, other: Any, theirs: Any) -> None:
    """Two entities have met if one says so, and the other does too or may have forgotten.

    So an entity whose record was erased is a stranger to all.
    """
    met = (mine.met or theirs.met) and (mine.met or _full(record)) and (theirs.met or _full(other))
    if met and not mine.met:
        mine.first, mine.last = theirs.first, theirs.last
    elif met and not theirs.met:
        theirs.first, theirs.last = mine.first, mine.last
    mine.met = theirs.met = met


@step
def read_meeting(record: Any, facts: Any, tag: int, field: int, meeting: Any, time: float) -> None:
    place = _find_tag(record, field)
    if place >= 0:
        facts.seen[tag], facts.novel[tag] = record.tags[place].seen, record.tags[place].novel
    met = meeting.met and not (
        had_fraud_in(record, meeting.first, time) and had_fraud_in(record, meeting.last, time)
    )
    facts.new[tag], facts.forgetful = not met or meeting.place < 0, _full(record)
    facts.known_for[tag] = 3600 * max(since(meeting.first, int(time // 3600)), 0) if met else 0


@step
def count_counterparts(
    record: Any, facts: Any, entity: int, other: int, meeting: Any, hour: int, given: bool
) -> None:
    """`hour` counts from 1970, and `given` is whether this payment has such a counterpart."""
    distinct = fresh = 0
    for at in range(used_of(record, VALUES)):
        counted = record.values[at] & KIND_BITS == other
        distinct += counted & (abs(since(record.last_hours[at], hour)) < _WEEK)
        fresh += counted & (abs(since(record.first_hours[at], hour)) < _WEEK)
    lately = newly = 0.0
    for at in range(used_of(record, TURNOVER)):
        row = record.turnover[at]
        # The week takes in only a part of its first day.
        share = min(max(8 - abs(since(row.day, hour // 24)) - (hour % 24 + 1) / 24, 0.0), 1.0)
        lately += share * row.last[other - (other > entity)]
        newly += share * row.first[other - (other > entity)]
    if given:
        distinct += not (meeting.met and abs(since(meeting.last, hour)) < _WEEK)
        fresh += not meeting.met
    facts.distinct[other] = max(distinct + np.rint(lately), given)
    facts.fresh[other] = min(fresh + np.rint(newly), facts.distinct[other])


@step
def note_tag(record: Any, fields: Any, tag: int, new: bool) -> None:
    """A field that a retrained model adds takes the place of one that is no longer in use."""
    place = _find_tag(record, fields[tag])
    if place < 0:
        place = used_of(record, TAGS)
        if place < MOST_TAGS:
            record.used[TAGS] += 1
        else:
            for at in range(MOST_TAGS):
                used = False
                for field in fields:
                    used |= record.tags[at].field == np.uint16(field)
                place = place if used else at
            place %= MOST_TAGS
        blank = record.tags[place]
        blank.field, blank.seen, blank.novel = np.uint16(fields[tag]), 0, 0
    counts = record.tags[place]
    if counts.seen == 255:
        counts.seen, counts.novel = 128, (counts.novel + 1) // 2
    counts.seen += 1
    counts.novel += new


@step
def refresh(record: Any, kind: int, meeting: Any, hour: int) -> None:
    """For a value that the record holds. Call it for all of those before `remember`."""
    place = meeting.place
    if not meeting.met:  # it was erased: it still counts, but as somebody else
        record.values[place] &= KIND_BITS
        return
    record.values[place] = record.values[place] >> 3 << 3 | kind
    _widen(record, place, hour)


@step
def remember(record: Any, entity: int, kind: int, token: int, meeting: Any, hour: int) -> None:
    first = last = hour
    if meeting.met:
        first, last = meeting.first, meeting.last
        _turn_over(record, entity, kind, first, last, hour, -1)
    place = used_of(record, VALUES)
    if place < CAPACITY[VALUES]:
        record.used[VALUES] += 1
    else:
        stalest = -1
        for at in range(CAPACITY[VALUES]):
            idle = abs(since(record.last_hours[at], hour))
            idle = idle if record.values[at] & KIND_BITS == CATEGORY else _CATEGORY_LIFE * idle + 1
            stalest = max(stalest, idle << 8 | at)
        place = stalest & 0xFF
        old = record.values[place] & KIND_BITS
        _turn_over(
            record, entity, old, record.first_hours[place], record.last_hours[place], hour, 1
        )
    record.values[place] = np.uint32(token) >> 3 << 3 | kind
    record.first_hours[place], record.last_hours[place] = first, last
    _widen(record, place, hour)


@step
def _widen(record: Any, place: int, hour: int) -> None:
    if since(record.first_hours[place], hour) < 0:
        record.first_hours[place] = hour
    if not -366 * 24 < since(record.last_hours[place], hour) <= 0:
        record.last_hours[place] = hour


@step
def _turn_over(
    record: Any, entity: int, kind: int, first: int, last: int, hour: int, change: int
) -> None:
    if kind >= MOST_ENTITIES or kind == entity:
        return
    for is_last in (False, True):
        ago = since(last if is_last else first, hour)
        if abs(ago) > _WEEK:
            continue
        day = (hour - ago) // 24 & 0xFFFF
        at = find_day(record, TURNOVER, record.turnover, day)
        if at < 0 < change:
            at = spare_day(record, TURNOVER, record.turnover, day)
            if at < 0:
                continue
            record.turnover[at].day = day
            for other in range(MOST_ENTITIES - 1):
                record.turnover[at].last[other] = record.turnover[at].first[other] = 0
        if at >= 0:
            counts = record.turnover[at].last if is_last else record.turnover[at].first
            column = kind - (kind > entity)
            counts[column] = max(wide(counts[column]) + change, 0)


@step
def _find_tag(record: Any, field: int) -> int:
    for place in range(used_of(record, TAGS)):
        if record.tags[place].field == np.uint16(field):
            return place
    return -1


@step
def _full(record: Any) -> bool:
    return bool(record.used[VALUES] == CAPACITY[VALUES])
