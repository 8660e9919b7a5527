"""What is kept about one entity, and the one rule that reads and updates it.

A record holds raw facts and knows no model, so it outlives retraining. Its layout is a stored
format: a change needs a new `RECORD_FORMAT` and a migration.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from askance.kernels.arrays import Array, Floats
from askance.kernels.compiled import step
from askance.kernels.simd import bits_equal, bits_not_above, count_bits, load, lowest_bit, splat

RECORD_FORMAT = 1

DAY = 86400.0
WINDOWS = (60.0, 3600.0, DAY, 7 * DAY)
RING = 32
MOST_ENTITIES = 6
# A tag is a field whose values an entity remembers: the other entities, and some categories.
MOST_TAGS = 12
# Earlier payments in each window, then other counterparts within a week, for each entity.
MEASURES = len(WINDOWS) + MOST_ENTITIES
NEAR_HOUR = 1.5 * 3600
# Tokens for an empty field, and for a key such as "guest" that stands for nobody in particular.
ABSENT, PLACEHOLDER = 0, 1
_REMEMBERED = 128
_HABIT_DAYS = 30
_SMALLEST = 1e-300
# Adding and subtracting this rounds to a whole number.
_ROUNDER = 1.5 * 2**52

_TAG = np.dtype([("field", "<u4"), ("seen", "u1"), ("novel", "u1"), ("new", "u1")], align=True)

RECORD = np.dtype(
    [
        ("lifetime", "<u8"),
        ("forgotten", "<f8"),  # the latest time among payments that have left the ring
        ("day", "<f8"),
        ("days", "<u4"),  # active days before `day`
        ("remembered", "<u4"),
        ("habit", "<f4", MEASURES),  # mean over active days of log1p(that day's peak)
        ("peak", "u1", MEASURES),
        ("tags", _TAG, MOST_TAGS),
        # The ring: the last payments to arrive, whatever their times.
        ("times", "<f8", RING),
        ("amounts", "<f8", RING),
        ("currencies", "<u4", RING),
        ("counterparts", "<u4", (MOST_ENTITIES, RING)),
        ("values", "<u4", _REMEMBERED),  # of tags, most recently used first
    ],
    align=True,
)

# What a payment saw of one entity's past. All zero where it has no such entity.
FACTS = np.dtype(
    [
        ("known", "u1"),
        ("forgetful", "u1"),  # some tag values have been forgotten
        ("compared", "u1"),  # earlier amounts in this currency
        ("timed", "u1"),  # payments at least half a day earlier
        ("near_hour", "u1"),  # those of them near this time of day
        ("measures", "u1", MEASURES),
        ("lifetime", "<u8"),
        ("usual", "<f8"),  # the median size of the compared amounts
        ("large", "<f8"),  # a size that about one in ten of them is above
        ("spend", "<f8", len(WINDOWS)),  # earlier, in this currency, refunds aside
        ("gap", "<f8"),  # seconds since the previous payment in any window, or infinity
        ("complete", "<f8"),  # counts are exact for windows no longer than this
        ("days", "<u4"),
        ("habit", "<f4", MEASURES),
        ("tags", _TAG, MOST_TAGS),
    ],
    align=True,
)


class Action(IntEnum):
    """What an event does to the records of its payment's entities."""

    ADD = 0
    REREAD = 1  # they hold the payment already: read them without it, and change nothing
    MARK_FRAUD = 2
    UNMARK_FRAUD = 3  # undoes the MARK_FRAUD that had the same values


class Events(NamedTuple):
    """Payments, and their labels, as history sees them. A token is the keyed hash of a value."""

    times: Floats
    amounts: Floats
    currencies: Array
    tokens: Array  # (rows, at least the tags); entities come first, in order of name
    actions: Array  # uint8
    known_at: Floats  # of a label: no payment dated earlier sees it
    tags: Array  # a hash of each tag's field name

    def take(self, rows: Array) -> "Events":
        return Events._make([*(column[rows] for column in self[:-1]), self.tags])


@step
def observe(
    record: Any, facts: Any, events: Events, row: int, entity: int, entities: int, read: bool
) -> None:
    """Fill `facts` from the payments no later than this one, then add it to the record.

    Unless the facts will be `read`, those that the record does not depend on are skipped.
    """
    time = events.times[row]
    facts.known, facts.lifetime = 1, record.lifetime
    facts.complete = time - record.forgotten if record.lifetime > RING else np.inf
    # Sets of the ring's slots are bit masks.
    past = _at_most(record.times, time) & ((1 << int(min(record.lifetime, RING))) - 1)
    priced = ~_at_most(record.amounts, 0.0) | _at_most(record.amounts, -_SMALLEST)
    comparable = past & priced & _equal(record.currencies, np.uint32(events.currencies[row]))
    recent = _read_windows(record, facts, time, past, comparable)
    if read:
        facts.compared = count_bits(comparable)
        if comparable:
            facts.usual = _median_size(record.amounts, comparable)
            facts.large = _ranked_size(record.amounts, comparable, 9 * (facts.compared - 1) // 10)
        _read_hours(record, facts, time, past)
    for other in range(entities):
        if other != entity:
            seen, token = record.counterparts[other], np.uint32(events.tokens[row, other])
            facts.measures[len(WINDOWS) + other] = _other_counterparts(seen, recent, token)
    _update_habit(record, facts, np.floor(time / DAY))
    _update_tags(record, facts, events.tokens[row], events.tags, entity)

    slot = record.lifetime % np.uint64(RING)
    record.forgotten = max(record.forgotten, record.times[slot])
    record.times[slot] = time
    if record.forgotten > time:  # a wrong clock must not outlast its place in the ring
        latest = time
        for kept in record.times:
            latest = max(latest, kept)
        record.forgotten = min(record.forgotten, latest)
    record.amounts[slot] = 0.0 if np.isnan(events.amounts[row]) else events.amounts[row]
    record.currencies[slot] = events.currencies[row]
    for other in range(entities):
        if other != entity:
            record.counterparts[other, slot] = events.tokens[row, other]
    record.lifetime += np.uint64(1)


@step
def _read_windows(record: Any, facts: Any, time: float, past: int, comparable: int) -> int:
    """Counts, spend and the gap. Returns the slots within the longest window."""
    facts.gap = np.inf
    within, count, spend = 0, 0, 0.0
    for window in range(len(WINDOWS)):
        added = past & ~_at_most(record.times, time - WINDOWS[window]) & ~within
        within |= added
        while added:
            slot = lowest_bit(added)
            count += 1
            facts.gap = min(facts.gap, time - record.times[slot])
            if comparable >> slot & 1:
                spend += max(record.amounts[slot], 0.0)
            added &= added - 1
        facts.measures[window], facts.spend[window] = count, spend
    return within


@step
def _read_hours(record: Any, facts: Any, time: float, past: int) -> None:
    # Today's payments are left out, or a burst at an odd hour would vouch for itself.
    timed, near = past & _at_most(record.times, time - DAY / 2), 0
    for at in range(0, RING, 8):
        days = (splat(time) - load(record.times, at)) * splat(1 / DAY)
        apart = days - (days + splat(_ROUNDER) - splat(_ROUNDER))
        near |= bits_not_above(apart * apart, splat((NEAR_HOUR / DAY) ** 2)) << at
    facts.timed, facts.near_hour = count_bits(timed), count_bits(timed & near)


@step
def _median_size(amounts: Floats, slots: int) -> float:
    count = count_bits(slots)
    middle = _ranked_size(amounts, slots, count // 2)
    return middle if count % 2 else (middle + _ranked_size(amounts, slots, count // 2 - 1)) / 2


@step
def _ranked_size(amounts: Floats, slots: int, rank: int) -> float:
    """Quickselect on a mask, which moves no data."""
    while True:
        pivot = abs(amounts[lowest_bit(slots)])
        slots &= slots - 1
        smaller = slots & _at_most(amounts, pivot) & ~_at_most(amounts, -pivot)
        count = count_bits(smaller)
        if count == rank:
            return float(pivot)
        rank, slots = (rank, smaller) if count > rank else (rank - count - 1, slots & ~smaller)


@step
def _other_counterparts(seen: Array, slots: int, token: np.uint32) -> int:
    """How many distinct values those slots hold, besides this payment's."""
    slots &= ~_equal(seen, token) & ~_equal(seen, np.uint32(ABSENT))
    slots &= ~_equal(seen, np.uint32(PLACEHOLDER))
    distinct = 0
    while slots:
        slots &= ~_equal(seen, seen[lowest_bit(slots)])
        distinct += 1
    return distinct


@step
def _at_most(ring: Floats, limit: float) -> int:
    slots = 0
    for at in range(0, RING, 8):
        slots |= bits_not_above(load(ring, at), splat(limit)) << at
    return slots


@step
def _equal(ring: Array, value: Any) -> int:
    slots = 0
    for at in range(0, RING, 16):
        slots |= bits_equal(load(ring, at), splat(value)) << at
    return slots


@step
def _update_habit(record: Any, facts: Any, day: float) -> None:
    """A habit is the usual daily peak. It is counted in active days and leaves today out, so
    neither a gap in the data nor a burst in progress moves it."""
    if record.lifetime == 0:
        record.day = day
    elif not record.day - 1 <= day <= record.day:
        record.days += 1
        weight = 1 / min(record.days, _HABIT_DAYS)
        for measure in range(MEASURES):
            if record.peak[measure] or record.habit[measure]:
                peak = np.log1p(np.float64(record.peak[measure]))
                record.habit[measure] += weight * (peak - record.habit[measure])
                record.peak[measure] = 0
        record.day = day
    facts.days = record.days
    for measure in range(MEASURES):
        facts.habit[measure] = record.habit[measure]
        record.peak[measure] = max(record.peak[measure], facts.measures[measure])


@step
def _update_tags(record: Any, facts: Any, tokens: Array, fields: Array, entity: int) -> None:
    facts.forgetful = record.remembered >= _REMEMBERED
    for index in range(len(fields)):
        if index == entity or tokens[index] <= PLACEHOLDER:
            continue
        tag, told = record.tags[_tag_slot(record, fields, index)], facts.tags[index]
        told.field, told.seen, told.novel = tag.field, tag.seen, tag.novel
        told.new = _bring_forward(record, np.uint32(tokens[index]))
        if tag.seen == 255:
            tag.seen, tag.novel = 128, (tag.novel + 1) // 2
        tag.seen += 1
        tag.novel += told.new


@step
def _tag_slot(record: Any, fields: Array, index: int) -> int:
    """The field's slot. One that a retrained model adds takes a slot that is no longer in use."""
    for slot in range(MOST_TAGS):
        if record.tags[slot].field == fields[index]:
            return slot
    spare = 0
    for slot in range(MOST_TAGS):
        if record.tags[slot].field == 0:
            spare = slot
            break
        used = False
        for field in fields:
            used |= record.tags[slot].field == field
        spare = spare if used else slot
    tag = record.tags[spare]
    tag.field, tag.seen, tag.novel = fields[index], 0, 0
    return spare


@step
def _bring_forward(record: Any, value: np.uint32) -> bool:
    """Put a value first among those remembered. True if it was not among them."""
    moving, held = value, min(record.remembered, _REMEMBERED)
    for place in range(held):
        moving, record.values[place] = record.values[place], moving
        if moving == value:
            return False
    if held < _REMEMBERED:
        record.values[held] = moving
        record.remembered += 1
    return True
