"""What is kept about one entity, what a payment sees of it, and the events that change it.

A record knows no model, so it outlives retraining. Its layout is a stored format: a change needs a
new `RECORD_FORMAT` and a migration. A category value has a record too, which uses a few sections.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from askance.kernels.arrays import Array, Floats
from askance.kernels.compiled import step

RECORD_FORMAT = 2

HOUR, DAY = 3600.0, 86400.0
WINDOWS = (60.0, HOUR, DAY, 7 * DAY, 30 * DAY)
# Known frauds are counted over these spans of settled payments.
RISK_WINDOWS = (DAY, 7 * DAY, 30 * DAY, np.inf)
RING = 32
MOST_ENTITIES = 6
# A tag is a field whose values an entity remembers: the other entities, and some categories.
MOST_TAGS = 12
# Tokens for an empty field, and for a key such as "guest" that stands for nobody in particular.
ABSENT, PLACEHOLDER = 0, 1
# The key of the record that every label marks, whoever's payment it is about.
ALL_LABELS = 2
# What is dated this far after a payment came from a wrong clock, and gives way to it.
WRONG_CLOCK = 366 * DAY

# What has a habit: the count in each window up to a week, each kind of counterpart, and the crowd.
COUNTERPARTS = 4
CROWD = COUNTERPARTS + MOST_ENTITIES
MEASURES = CROWD + 1
CROWD_SIZES = 8  # the crowd has a habit for each size of amount

# The sections of a record. Only the used part of each is stored.
(
    RECENT,
    CURRENCIES,
    BINS,
    TAGS,
    VALUES,
    TURNOVER,
    DAYS,
    CROWDS,
    FRAUDS,
    FRAUD_DAYS,
    FOLDED,
    EARLIEST,
    USERS,
    CELLS,  # the first of one section for each window
) = range(14)
CELL_SLOTS = (9, 9, 9, 9, 14)
CAPACITY = (RING, 11, 36, MOST_TAGS, 80, 8, 29, 16, 8, 36, 1, 1, 8, *CELL_SLOTS)

# `first` and `last` are fractions of the cell's width; `spend` is in the first two currencies.
_CELL = [("index", "<i4"), ("first", "<u2"), ("last", "<u2"), ("count", "<u4"), ("spend", "<f4", 2)]
# Of all folded frauds, and of the `undated` among them, whose days have been dropped.
_FOLDED = [
    *((name, "<f8") for name in ("known_at", "first", "last", "undated_known_at")),
    ("count", "<u4"),
    ("undated", "<u4"),
]
_OTHERS = MOST_ENTITIES - 1
# Each column's section and type. Days and hours are numbered from 1970, modulo 2^16.
COLUMNS = {
    # The latest payments, in order of time.
    "times": (RECENT, "<f8"),
    "amounts": (RECENT, "<f8"),
    "paid_in": (RECENT, "i1"),  # a place among the currencies
    "waits": (RECENT, "u1"),  # of a folded fraud: known within this many days of its own; else 0
    "currencies": (CURRENCIES, "<u2"),
    "bins": (BINS, [("key", "<u2"), ("frauds", "<u2"), ("count", "<u4")]),
    "tags": (TAGS, [("field", "<u2"), ("seen", "u1"), ("novel", "u1")]),
    "values": (VALUES, "<u4"),
    "first_hours": (VALUES, "<u2"),
    "last_hours": (VALUES, "<u2"),
    # Counterparts that have left `values`, by the day on which they were last, and first, met.
    "turnover": (TURNOVER, [("day", "<u2"), ("last", "<u4", _OTHERS), ("first", "<u4", _OTHERS)]),
    "days": (DAYS, [("day", "<u2"), ("peaks", "u1", CROWD + CROWD_SIZES)]),
    "crowds": (CROWDS, [("hour", "<u2"), ("size", "<u2"), ("count", "<u2")]),
    # The frauds that became known last. Earlier ones are folded into counts.
    "frauds": (FRAUDS, [("time", "<f8"), ("known_at", "<f8"), ("key", "<u2")]),
    "fraud_days": (FRAUD_DAYS, [("day", "<u2"), ("count", "<u2"), ("wait", "u1")]),
    "folded": (FOLDED, _FOLDED),
    "earliest": (EARLIEST, "<f8"),  # among payments that have left the ring
    "users": (USERS, [("day", "<u2"), ("count", "<f4"), ("ranks", "u1", 16)]),
}

RECORD = np.dtype(
    [
        ("lifetime", "<u8"),
        ("coarseness", "i1"),  # how often neighbouring bins have been joined
        ("used", "i1", len(CAPACITY)),
        *((name, kind, (CAPACITY[section],)) for name, (section, kind) in COLUMNS.items()),
        ("cells", _CELL, (len(WINDOWS) * max(CELL_SLOTS),)),
    ],
)

_RISK = len(RISK_WINDOWS)
# What a payment saw of one entity's past. All zero where it has no such entity.
FACTS = np.dtype(
    [
        ("spend", "<f8", len(WINDOWS)),  # with this payment's, in its currency, refunds aside
        ("usual", "<f8"),  # the median size of all earlier amounts in this currency, frauds aside
        ("large", "<f8"),  # a size that about one in ten of them is above
        ("recent_usual", "<f8"),  # the same two, of the ring alone
        ("recent_large", "<f8"),
        ("gap", "<f8"),  # seconds to the nearest other payment
        ("age", "<f8"),  # seconds since the first
        ("counts", "<f4", len(WINDOWS)),  # with this payment
        ("lifetime", "<f4"),  # likewise
        ("compared", "<f4"),  # how many amounts `usual` is of
        ("ratio", "<f4"),  # this amount's size over `usual`
        ("rank", "<f4"),  # the share of those amounts that were smaller
        ("crowd", "<f4"),  # other strangers' payments of about this size; 0 for a regular's
        ("strangers", "<f4"),  # those of any size
        ("distinct", "<f4", MOST_ENTITIES),  # counterparts within a week, with this payment's
        ("fresh", "<f4", MOST_ENTITIES),  # those of them first met in that week
        ("habit", "<f4", MEASURES),  # mean over other active days of log1p(that day's peak)
        ("known_for", "<f4", MOST_TAGS),  # seconds, in whole hours, since each value was first met
        ("frauds", "<f4", _RISK),
        ("settled", "<f4", _RISK),
        ("fraud_rate", "<f4", _RISK),
        ("fraud_run", "<f4"),
        ("since_first_fraud", "<f4"),
        ("since_last_fraud", "<f4"),
        # These are of the payment as a whole, and kept with its first entity.
        ("silence", "<f4"),  # seconds, in whole days, in which no fraud has become known
        ("all_frauds", "<f4"),  # in the 30-day risk window
        ("value_frauds", "<f4", MOST_TAGS),  # those of them with each of its category values
        ("value_users", "<f4", MOST_TAGS),  # how many entities use that value in a day
        ("dated", "u1"),  # else it took no part in history
        ("known", "u1"),
        (
            "stranger",
            "u1",
        ),  # another of its entities does not vouch for the payment, or it has none
        ("forgetful", "u1"),  # some tag values have been forgotten
        ("all_spend", "u1"),  # else `spend` is that of the ring alone
        ("late", "u1"),  # a bit for each window that holds a payment dated after this one
        ("days", "u1"),  # how many `habit` is of
        ("recent_compared", "u1"),
        ("timed", "u1"),  # payments in the ring that are at least half a day away
        ("near_hour", "u1"),  # those of them near this time of day
        ("last_settled", "u1"),  # the latest few settled payments, and the frauds among them
        ("last_frauds", "u1"),
        ("seen", "u1", MOST_TAGS),  # recent payments with each tag, and those with a new value
        ("novel", "u1", MOST_TAGS),
        ("new", "u1", MOST_TAGS),
    ],
    align=True,
)


def offset_of(layout: np.dtype[Any], name: str) -> int:
    assert layout.fields
    return int(layout.fields[name][1])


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
    delays: Floats  # seconds until a payment with no label is settled; NaN if risk is not wanted
    tags: Array  # a hash of each tag's field name

    def take(self, rows: Array | slice) -> "Events":
        return Events._make([*(column[rows] for column in self[:-1]), self.tags])


@step
def wide(value: Any) -> int:
    """As 64 signed bits: numba compiles a step anew for each kind of integer that it is given."""
    return np.int64(value)  # type: ignore[return-value]


@step
def used_of(record: Any, section: int) -> int:
    return wide(record.used[section])
