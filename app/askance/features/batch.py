"""Transactions as typed arrays: the one form that files and requests are both decoded into."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from askance.features.schema import Schema
from askance.history.record import DAY, Events
from askance.kernels.arrays import Array, Floats

# Whole numbers of this size are more likely card numbers than quantities.
CARD_SIZED = 1e12


class Batch(NamedTuple):
    numbers: Floats  # (rows, numeric fields); NaN is missing
    tokens: Array  # (rows, hashed fields), uint64
    times: Floats  # (rows,), seconds since 1970; NaN is missing

    def take(self, rows: Array | slice | list[int]) -> "Batch":
        return Batch(self.numbers[rows], self.tokens[rows], self.times[rows])

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        return Batch(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))


def blurred(numbers: Floats) -> Floats:
    """Card-sized numbers lose all but their first seven digits, so none is ever stored."""
    large = np.abs(numbers) >= CARD_SIZED
    if not large.any():
        return numbers
    mantissa, exponent = np.frexp(numbers)
    return np.where(large, np.ldexp(np.trunc(mantissa * 2**24), exponent - 24), numbers)


def local_times(schema: Schema, times: Floats) -> Floats:
    """What the clock in the model's time zone showed, as seconds since 1970."""
    if schema.timezone == "UTC":
        return times
    # Clocks change on the quarter hour.
    quarters, at = np.unique(np.nan_to_num(times) // 900, return_inverse=True)
    offsets: Floats = np.array([_offset(schema.zone, quarter) for quarter in quarters.tolist()])
    return times + offsets[at]


def history_times(schema: Schema, times: Floats) -> Floats:
    """Where training had dates only, history keeps local days."""
    return local_times(schema, times) // DAY * DAY if schema.dates_only else times


def events_of(
    schema: Schema,
    batch: Batch,
    times: Floats,
    actions: Array | None = None,
    known_at: Floats | None = None,
) -> Events:
    """The batch as history sees it, happening at `times`. By default each row is a new payment,
    and a label is known at once."""
    rows, times = len(times), history_times(schema, times)
    amounts = batch.numbers[:, 0] * schema.spending_sign if schema.has_amount else np.zeros(rows)
    currencies = np.zeros(rows, np.uint64)
    if schema.has_currency:
        currencies[:] = batch.tokens[:, len(schema.entities)]
    # Zeros are Action.ADD.
    actions = np.zeros(rows, np.uint8) if actions is None else np.asarray(actions, np.uint8)
    unset = np.empty(rows)
    unset.fill(np.nan)
    delays = unset if schema.risk_delay is None else np.full(rows, schema.risk_delay)
    known_at = unset if known_at is None else known_at
    return Events(
        times, amounts, currencies, batch.tokens, actions, known_at, delays, schema.tag_hashes
    )


@lru_cache(maxsize=4096)
def _offset(zone: ZoneInfo, quarter: float) -> float:
    offset = datetime.fromtimestamp(quarter * 900, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def payment_keys(events: Events, entities: int) -> Array:
    """A hash of each payment's time, amount and entities, which is all that history knows it by."""
    keys: Array = np.bitwise_xor.reduce(events.tokens[:, :entities], axis=1)
    for column in (events.times, np.nan_to_num(events.amounts)):
        keys = (keys ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys
