"""Records of earlier formats, as pure functions from one format's bytes to the next's."""

from typing import Any

import numpy as np

from askance.history.amounts import add_amount, bin_of, currency_place, key_of
from askance.history.counterparts import CATEGORY
from askance.history.packing import DamagedRecordError, compress
from askance.history.peaks import PEAK_SCALE, UNKNOWN_PEAK, day_row
from askance.history.record import (
    CAPACITY,
    CROWD,
    DAY,
    DAYS,
    EARLIEST,
    HOUR,
    PLACEHOLDER,
    RECORD,
    TAGS,
    VALUES,
)
from askance.history.windows import add_payment
from askance.kernels.arrays import Array, Bytes
from askance.kernels.compiled import kernel, step

_TAG = np.dtype([("field", "<u4"), ("seen", "u1"), ("novel", "u1"), ("new", "u1")], align=True)
_FORMAT_1 = np.dtype(
    [
        ("lifetime", "<u8"),
        ("forgotten", "<f8"),
        ("day", "<f8"),
        ("days", "<u4"),
        ("remembered", "<u4"),
        ("habit", "<f4", 10),
        ("peak", "u1", 10),
        ("tags", _TAG, 12),
        ("times", "<f8", 32),
        ("amounts", "<f8", 32),
        ("currencies", "<u4", 32),
        ("counterparts", "<u4", (6, 32)),
        ("values", "<u4", 128),
    ],
    align=True,
)
# It was stored as a bitmap of its non-zero 8-byte words, then those words.
_WORDS = _FORMAT_1.itemsize // 8
_BITMAP_BYTES = -(-_WORDS // 64) * 8
_SIZE = RECORD.itemsize
_SATURATED = np.log1p(30)


def record_from_format_1(stored: bytes) -> bytes:
    """Format 1 kept only the last 32 payments, so windows and amounts start from those."""
    if not stored:
        return b""
    given = np.frombuffer(stored, np.uint8)
    present = np.unpackbits(given[:_BITMAP_BYTES], count=_WORDS, bitorder="little").view(np.bool_)
    if len(stored) != _BITMAP_BYTES + 8 * np.count_nonzero(present):
        raise DamagedRecordError
    words = np.zeros(_WORDS, np.uint64)
    words[present] = given[_BITMAP_BYTES:].view("<u8")
    return _converted(words.view(_FORMAT_1)).tobytes()


@kernel
def _converted(given: Array) -> Bytes:
    old, records, packed = given[0], np.zeros(1, RECORD), np.empty(_SIZE, np.uint8)
    record, kept = records[0], int(min(old.lifetime, 32))
    for at in range(kept):
        currency = currency_place(record, old.currencies[at], True)
        add_payment(record, old.times[at], old.amounts[at], currency)
        add_amount(record, key_of(currency, bin_of(old.amounts[at])))
    record.lifetime = old.lifetime
    if old.lifetime > kept:  # its first payment is unknown, but no later than this
        record.earliest[0] = min(old.forgotten, (old.day - old.days) * DAY)
        record.used[EARLIEST] = 1
    for tag in old.tags:
        if tag.field:
            new = record.tags[record.used[TAGS]]
            new.field, new.seen, new.novel = np.uint16(tag.field), tag.seen, tag.novel
            record.used[TAGS] += 1
    _carry_values(old, record, kept)
    # Each earlier day gets the habit as its peak, unless the ring was too short to tell.
    for ago in range(min(old.days + 1, CAPACITY[DAYS])):
        peaks = record.days[day_row(record, (old.day - ago) * DAY)].peaks
        for measure in range(len(old.habit)):
            peak = old.habit[measure] if ago else np.log1p(np.float64(old.peak[measure]))
            peaks[measure] = int(PEAK_SCALE * peak + 0.5) if peak < _SATURATED else UNKNOWN_PEAK
        if old.lifetime >= 30:
            peaks[CROWD:] = UNKNOWN_PEAK
    return packed[: compress(records.view(np.uint8), packed)]


@step
def _carry_values(old: Any, record: Any, kept: int) -> None:
    """Only counterparts in the ring have times. Other values were met over a week ago, or as good
    as: nothing counts them."""
    record.used[VALUES] = min(old.remembered, CAPACITY[VALUES])
    long_ago = record.times[0] - 8 * DAY
    for place in range(record.used[VALUES]):
        value, kind, first, last = old.values[place], CATEGORY, np.inf, long_ago
        for entity in range(len(old.counterparts)):
            for at in range(kept):
                if old.counterparts[entity, at] == value > PLACEHOLDER:
                    kind, first, last = entity, min(first, old.times[at]), max(last, old.times[at])
        first = long_ago if old.lifetime > kept or kind == CATEGORY else first
        record.values[place] = value >> 3 << 3 | kind
        record.first_hours[place] = int(np.floor(first / HOUR))
        record.last_hours[place] = int(np.floor(last / HOUR))
