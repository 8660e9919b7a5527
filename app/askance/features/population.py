"""Features of a transaction alone, judged against everyone in training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.features.batch import Batch, local_times
from askance.features.catalogue import Kind, own_features
from askance.features.schema import Schema
from askance.history.record import ABSENT, DAY
from askance.kernels.arrays import Array, Bools, Floats, Ints, freeze, require_shape
from askance.kernels.compiled import light_kernel, step
from askance.kernels.search import count_below

# Evidence for each factor of e by which something is rarer than usual.
PER_NAT = 0.25
# One unit of a dollar-like currency is worth up to about this many of another.
_WIDEST_RATE = 30_000


@dataclass(frozen=True, eq=False)
class Population:
    """Categories of all fields share one sorted table, since a token includes its field's name."""

    schema: Schema
    rows: int
    tokens: Array
    counts: Ints
    units: Floats  # per token: for a currency, how large its amounts run; else 1
    priced: Bools  # per numeric field: whether it is in the payment's currency
    commonest: Ints  # per field
    usual_amount: float  # the median size of amounts, each in its currency's unit
    hours: Floats  # share of payments in each local hour; even if training was too short to tell
    weekdays: Floats  # likewise, Monday first

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.tokens, len(self.tokens), dtype=np.uint64)
        require_shape(self.counts, len(self.tokens), dtype=np.int64)
        require_shape(self.units, len(self.tokens))
        require_shape(self.priced, len(self.schema.numeric), dtype=np.bool_)
        require_shape(self.commonest, len(self.schema.fields), dtype=np.int64)
        require_shape(self.hours, 24)
        require_shape(self.weekdays, 7)
        positive = (self.counts, self.units, self.hours, self.weekdays, self.usual_amount)
        require(
            all(np.min(values, initial=1) > 0 for values in positive), "a share is not positive"
        )

    def fill(self, batch: Batch, times: Floats, features: Floats, *, seen: bool = False) -> Bools:
        """Fill the first columns of `features`, and say which fields are missing in each row.

        `seen` rows were counted in training. Each is left out of its own counts, so that it looks
        as a new row would.
        """
        missing = np.empty((len(times), len(self.commonest)), np.bool_)
        local = local_times(self.schema, times)
        numbers, tokens, given = batch
        _fill(numbers, tokens, given, local, features, missing, int(seen), *self._tables)
        return missing

    def worth(self, batch: Batch, row: int) -> float:
        """The size of a row's amount in the main currency; in an unknown one, at face value."""
        size = abs(batch.numbers.item(row, 0)) if self.schema.has_amount else 0.0
        if self.schema.has_currency:
            at = self._place(batch.tokens.item(row, len(self.schema.entities)))
            size /= 1.0 if at is None else self.units.item(at)
        return size if size > 0 else 0.0

    def count(self, token: int) -> int:
        return 0 if (at := self._place(token)) is None else int(self.counts[at])

    def unseen_rarity(self, field: int) -> float:
        """A rarity that only a category never seen in training reaches."""
        return PER_NAT * float(np.log(self.commonest[field] + 0.5))

    def _place(self, token: int) -> int | None:
        at = int(self.tokens.searchsorted(np.uint64(token)))
        return at if at < len(self.tokens) and self.tokens[at] == token else None

    @cached_property
    def _tables(self) -> tuple[Ints, Array, Floats, Floats, int, float]:
        features = own_features(self.schema)
        # A quantity's detail is whether it is priced; a category's, its commonest value's count.
        details = [*self.priced, *self.commonest[len(self.priced) :]]
        layout = np.array([(kind, field, details[field]) for kind, field, *_ in features])
        clock = np.concatenate([self.hours / self.hours.max(), self.weekdays / self.weekdays.max()])
        return (
            layout,
            self.tokens.copy(),
            np.column_stack([self.counts, self.units]),
            -PER_NAT * np.log(clock),
            len(self.schema.entities) if self.schema.has_currency and self.priced.any() else -1,
            self.usual_amount,
        )


@light_kernel
def _fill(
    numbers: Floats,
    tokens: Array,
    given_times: Floats,
    local: Floats,
    features: Floats,
    missing: Bools,
    own: int,
    layout: Ints,
    known: Array,
    counts_and_units: Floats,
    clock: Floats,
    currency: int,
    usual_amount: float,
) -> None:
    numeric, hashed = numbers.shape[1], tokens.shape[1]
    for row in range(len(features)):
        for field in range(numeric):
            features[row, field] = numbers[row, field]
            missing[row, field] = np.isnan(numbers[row, field])
        for field in range(hashed):
            missing[row, numeric + field] = tokens[row, field] == ABSENT
        if missing.shape[1] > numeric + hashed:
            missing[row, numeric + hashed] = np.isnan(given_times[row])

        for index in range(numeric, len(layout)):
            kind, field, evidence = layout[index, 0], layout[index, 1], np.nan
            if kind == Kind.RARITY:
                if not missing[row, field]:
                    at = find_token(known, tokens[row, field - numeric])
                    count = counts_and_units[at, 0] - own if at >= 0 else 0.0
                    evidence = PER_NAT * np.log((layout[index, 2] + 0.5) / (count + 0.5))
            elif not np.isnan(local[row]):
                slot = hour_of(local[row]) if kind == Kind.HOUR else 24 + weekday_of(local[row])
                evidence = clock[slot]
            features[row, index] = evidence

        if currency >= 0 and tokens[row, currency] != ABSENT:
            at, unit = find_token(known, tokens[row, currency]), 1.0
            if at >= 0:
                unit = counts_and_units[at, 1]
            elif abs(features[row, 0]) > usual_amount:
                # An unknown currency gets the benefit of the doubt, up to any real exchange rate.
                unit = min(abs(features[row, 0]) / usual_amount, _WIDEST_RATE)
            for field in range(numeric):
                features[row, field] /= unit if layout[field, 2] else 1.0


@step
def hour_of(local: float) -> int:
    return int(np.floor(local / 3600)) % 24


@step
def weekday_of(local: float) -> int:
    return (int(np.floor(local / DAY)) + 3) % 7


@step
def find_token(known: Array, token: int) -> int:
    at = count_below(known, token)
    return at if at < len(known) and known[at] == token else -1
