"""An entity's whole past of amounts, as counts in bins of equal ratio for each currency.

A bin starts a quarter of a doubling wide. When there are too many, neighbours are joined in pairs.
"""

from typing import Any

import numpy as np

from askance.history.record import (
    BINS,
    CAPACITY,
    CURRENCIES,
    FOLDED,
    FRAUDS,
    RECENT,
    RING,
    used_of,
    wide,
)
from askance.kernels.arrays import Floats
from askance.kernels.compiled import step
from askance.kernels.simd import bits_not_above, count_bits, load, lowest_bit, splat

# A key is a currency's place, then a bin. An amount that cannot be compared has none.
NO_KEY = 0xFFFF
PER_DOUBLING, _BIN_BITS = 4, 12
_MIDDLE = 1 << (_BIN_BITS - 1)
_COARSEST = 3


@step
def currency_place(record: Any, token: int, add: bool) -> int:
    short, used = np.uint16(token), used_of(record, CURRENCIES)
    for place in range(used):
        if record.currencies[place] == short:
            return place
    if add and used < CAPACITY[CURRENCIES]:
        record.currencies[used] = short
        record.used[CURRENCIES] += 1
    return used


@step
def bin_of(amount: float) -> int:
    """-1 for nothing at all."""
    if amount == 0:
        return -1
    return min(
        max(int(np.floor(PER_DOUBLING * np.log2(abs(amount)))) + _MIDDLE, 0), 2 * _MIDDLE - 1
    )


@step
def key_of(currency: int, size: int) -> int:
    return NO_KEY if size < 0 or currency >= CAPACITY[CURRENCIES] else currency << _BIN_BITS | size


@step
def find_bin(record: Any, key: int) -> int:
    for at in range(used_of(record, BINS)):
        if record.bins[at].key == key >> record.coarseness:
            return at
    return -1


@step
def add_amount(record: Any, key: int) -> None:
    if key == NO_KEY:
        return
    while record.used[BINS] == CAPACITY[BINS] and find_bin(record, key) < 0:
        if record.coarseness >= _COARSEST:
            return
        _join_neighbours(record)
    place = find_bin(record, key)
    if place < 0:
        place, coarse = used_of(record, BINS), key >> record.coarseness
        while place and record.bins[place - 1].key > coarse:
            record.bins[place] = record.bins[place - 1]
            place -= 1
        found = record.bins[place]
        found.key, found.count, found.frauds = coarse, 0, 0
        record.used[BINS] += 1
    record.bins[place].count += 1


@step
def _join_neighbours(record: Any) -> None:
    kept = 0
    for at in range(used_of(record, BINS)):
        found = record.bins[at]
        found.key >>= 1
        if kept and record.bins[kept - 1].key == found.key:
            joined = record.bins[kept - 1]
            joined.count += found.count
            joined.frauds = min(joined.frauds + found.frauds, 0xFFFF)
        else:
            record.bins[kept] = found
            kept += 1
    record.used[BINS] = kept
    record.coarseness += 1


@step
def read_amounts(
    record: Any, facts: Any, time: float, amount: float, key: int, own: int, counts: Floats
) -> None:
    """`own` is this payment's place in the ring; RING if it is held elsewhere, -1 if not held."""
    facts.usual = facts.large = facts.recent_usual = facts.recent_large = np.nan
    facts.ratio = facts.rank = np.nan
    if key == NO_KEY:
        return
    currency, slots = key >> _BIN_BITS, 0
    for at in range(used_of(record, RECENT)):
        slots |= (
            int((record.paid_in[at] == currency) & (record.amounts[at] != 0) & (at != own)) << at
        )
    facts.recent_compared = recent = count_bits(slots)
    if recent:
        facts.recent_usual = _median_size(record.amounts, slots)
        facts.recent_large = _ranked_size(record.amounts, slots, 9 * (recent - 1) // 10)

    total, below, everything = _genuine_counts(record, time, key, own >= 0, counts)
    facts.compared = total
    if not total:
        return
    if total == recent == everything:
        facts.usual, facts.large = facts.recent_usual, facts.recent_large
    else:
        facts.usual = _quantile(record, counts, total / 2, slots)
        facts.large = _quantile(record, counts, 0.9 * total, slots)
    facts.ratio, facts.rank = min(abs(amount) / facts.usual, 1e30), below / total


@step
def _genuine_counts(
    record: Any, time: float, key: int, held: bool, counts: Floats
) -> tuple[float, float, float]:
    """Fills in each bin's count. Returns their sum, its part below `key`, and it with frauds."""
    shift, everything = int(record.coarseness), -1.0 * held
    folded = record.used[FOLDED] and record.folded[0].known_at <= time
    for at in range(used_of(record, BINS)):
        found, counts[at] = record.bins[at], 0.0
        if found.key << shift >> _BIN_BITS == key >> _BIN_BITS:
            everything += found.count
            counts[at] = float(found.count) - (found.frauds if folded else 0)
            counts[at] -= held and found.key == key >> shift
    for fraud in range(used_of(record, FRAUDS)):
        known = record.frauds[fraud]
        at = find_bin(record, wide(known.key))
        if known.known_at <= time and at >= 0:
            counts[at] -= 1
    total = below = 0.0
    for at in range(used_of(record, BINS)):
        counts[at] = max(counts[at], 0.0)
        total += counts[at]
        if record.bins[at].key <= key >> shift:
            below += counts[at] / 2 if record.bins[at].key == key >> shift else counts[at]
    return total, below, everything


@step
def _quantile(record: Any, counts: Floats, rank: float, slots: int) -> float:
    """Within its bin it is moved to the nearest amount in the ring, so a fixed price is exact."""
    at = 0
    while at < record.used[BINS] - 1 and counts[at] < rank:
        rank -= counts[at]
        at += 1
    shift = min(int(record.coarseness), _COARSEST)
    start = ((record.bins[at].key << shift) % (2 * _MIDDLE) - _MIDDLE) / PER_DOUBLING
    width = (1 << shift) / PER_DOUBLING
    guess = np.exp2(start + width * rank / counts[at])
    slots &= _no_larger(record.amounts, np.exp2(start + width))
    slots &= ~_no_larger(record.amounts, np.exp2(start) * (1 - 1e-12))
    nearest, distance = guess, np.inf
    while slots:
        size = abs(record.amounts[lowest_bit(slots)])
        if abs(size - guess) < distance:
            nearest, distance = size, abs(size - guess)
        slots &= slots - 1
    return float(nearest)


@step
def _median_size(amounts: Floats, slots: int) -> float:
    count = count_bits(slots)
    middle = _ranked_size(amounts, slots, count // 2)
    return middle if count % 2 else (middle + _ranked_size(amounts, slots, count // 2 - 1)) / 2


@step
def _ranked_size(amounts: Floats, slots: int, rank: int) -> float:
    """Quickselect on a mask of the ring's slots, which moves no data."""
    while True:
        pivot = abs(amounts[lowest_bit(slots)])
        slots &= slots - 1
        smaller = slots & _no_larger(amounts, pivot)
        count = count_bits(smaller)
        if count == rank:
            return float(pivot)
        rank, slots = (rank, smaller) if count > rank else (rank - count - 1, slots & ~smaller)


@step
def _no_larger(amounts: Floats, size: float) -> int:
    slots = 0
    for at in range(0, RING, 8):
        lanes = load(amounts, at)
        slots |= (bits_not_above(lanes, splat(size)) & bits_not_above(splat(-size), lanes)) << at
    return slots
