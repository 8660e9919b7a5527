"""What is usual in the training data: for the population, and for each kind of entity."""

import numpy as np

from askance.features.batch import Batch, local_times
from askance.features.catalogue import history_features, own_features
from askance.features.evidence import TRUSTED_DAYS
from askance.features.habits import Habits
from askance.features.population import Population
from askance.features.schema import Schema
from askance.history.record import ABSENT, COUNTERPARTS, CROWD, DAY, MEASURES
from askance.kernels.arrays import Array, Floats, Ints

# Shorter data says nothing about a cycle: every day that it lacks would look rare.
_DAYS_FOR_HOURS, _DAYS_FOR_WEEKDAYS = 2, 14
# Slots of a cycle differ if their chi-square is this many deviations above that of chance.
_UNEVEN = 4
_SAMPLED_ROWS = 50_000
_FEWEST_COMPARED, _LEAST_OVERSPEND = 30, 0.25
# The correlation of amounts with an entity's usual one that earns its evidence full weight.
_FULLY_TELLING, _LEAST_TELLING = 0.7, 0.25


def fit_population(schema: Schema, batch: Batch) -> Population:
    tokens, counts = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
    commonest = np.zeros(len(schema.fields), np.int64)
    for index in range(len(schema.entities), len(schema.hashed) - len(schema.having("code"))):
        column = batch.tokens[:, index]
        values, occurrences = np.unique(column[column != ABSENT], return_counts=True)
        tokens.append(values)
        counts.append(occurrences)
        commonest[len(schema.numeric) + index] = occurrences.max(initial=1)
    order = np.argsort(np.concatenate(tokens))
    known = np.concatenate(tokens)[order]

    units, usual = np.ones(len(known)), 1.0
    priced = np.zeros(len(schema.numeric), bool)
    paid = np.abs(batch.numbers[:, 0]) > 0 if schema.has_amount else np.zeros(0, bool)
    if paid.any():
        sizes = np.log(np.abs(batch.numbers[paid, 0]))
        usual = np.median(sizes)
        if schema.has_currency:
            usual, offsets = _currency_offsets(sizes, batch.tokens[paid, len(schema.entities)])
            for token, offset in offsets.items():
                units[known.searchsorted(token)] = np.exp(offset)
            priced[:] = True, *_in_currency(batch, len(schema.entities), offsets)
        usual = float(np.exp(usual))

    local = local_times(schema, batch.times[~np.isnan(batch.times)])
    days = float(np.ptp(np.quantile(local, [0.01, 0.99]))) / DAY / 0.98 if len(local) else 0
    hours = _shares(local // 3600 % 24, 24, days >= _DAYS_FOR_HOURS and not schema.dates_only)
    # A month has five of some weekdays and four of the others.
    calendar = (
        np.arange(*np.quantile(local, [0.001, 0.999]) // DAY + [0, 1]) if len(local) else local
    )
    occurring = np.bincount((calendar.astype(np.int64) + 3) % 7, minlength=7).clip(1)
    weekdays = _shares((local // DAY + 3) % 7, 7, days >= _DAYS_FOR_WEEKDAYS, occurring)
    counted = np.concatenate(counts)[order]
    return Population(
        schema,
        len(batch.times),
        known,
        counted,
        units,
        priced,
        commonest,
        usual,
        hours,
        weekdays,
    )


def fit_habits(population: Population, batch: Batch, facts: Array) -> Habits:
    schema, entities = population.schema, len(population.schema.entities)
    measures, (overspend, telling) = np.zeros((entities, MEASURES)), np.ones((2, entities))
    for entity, past in enumerate(facts.T):
        if (known := past["known"] > 0).any():
            others = past["distinct"][known]
            others[:, :entities] -= facts["known"][known]
            counts = past["counts"][known, :COUNTERPARTS] - 1
            measures[entity, :CROWD] = np.median(np.hstack([counts, others.clip(0)]), axis=0)
        sizes = np.abs(batch.numbers[:, 0]) if schema.has_amount else np.zeros(len(past))
        if (compared := (past["compared"] > 0) & (sizes > 0)).sum() >= _FEWEST_COMPARED:
            logs = np.log([sizes[compared], past["usual"][compared]])
            spread = np.expm1(min(np.quantile(logs[0] - logs[1], 0.9), 5))
            overspend[entity] = max(spread, _LEAST_OVERSPEND)
            if np.ptp(logs, axis=1).all():
                telling[entity] = np.clip(
                    np.corrcoef(logs)[0, 1] / _FULLY_TELLING, _LEAST_TELLING, 1
                )
    # Calibration is on the later half of the file, where a busy key must be as trusted as it will
    # be live. Else it would use up the review budget.
    trusted = float(np.clip(facts["days"].max() / 2, 1, TRUSTED_DAYS))
    features = np.array(history_features(schema), np.int64)
    lavish, users = _lavish(population, batch), _users(population, facts)
    return Habits(features, np.log1p(measures), overspend, telling, trusted, lavish, users)


def _lavish(population: Population, batch: Batch) -> Floats:
    """Usual amounts that the population would begin to find large, and would find strange."""
    own = np.empty((len(batch.times), len(own_features(population.schema))))
    population.fill(batch, batch.times, own)
    sizes = np.abs(own[np.abs(own[:, 0]) > 0, 0]) if population.schema.has_amount else np.empty(0)
    large = np.log(np.quantile(sizes, 0.9) / population.usual_amount) if len(sizes) else 0.0
    return np.array([large, large + np.log(2)]).clip([0, np.log(2)], [5, 6])


def _users(population: Population, facts: Array) -> Floats:
    users = np.nan_to_num(facts["value_users"][:, 0, : len(population.schema.tags)])
    commonest: Floats = np.quantile(users, 0.9, axis=0).astype(np.float64)
    return commonest


def _currency_offsets(sizes: Floats, currencies: Array) -> tuple[float, dict[np.uint64, float]]:
    """The main currency's median log amount, and each other's distance from it.

    A distance within about four standard errors counts as none.
    """
    order = np.argsort(currencies, kind="stable")
    tokens, starts = np.unique(currencies[order], return_index=True)
    groups = np.split(sizes[order], starts[1:])
    medians = np.array([np.median(group) for group in groups])
    rows = np.array([len(group) for group in groups])
    noise = np.mean(np.abs(sizes[order] - np.repeat(medians, rows))) * 6 / np.sqrt(rows)
    usual = float(
        np.median(np.repeat(medians, rows)) if rows.max() < 100 else medians[rows.argmax()]
    )
    distances = medians - usual
    offsets = np.where(np.abs(distances) > noise, distances, 0.0)
    return usual, {
        token: offset for token, offset in zip(tokens, offsets, strict=True) if token != ABSENT
    }


def _in_currency(batch: Batch, currency: int, offsets: dict[np.uint64, float]) -> list[bool]:
    """For each number after the amount, whether its size goes with the currency, like a fee's."""
    numbers, tokens, _ = batch.take(slice(None, None, len(batch.times) // _SAMPLED_ROWS + 1))
    shifts = np.array([offsets.get(token, 0.0) for token in tokens[:, currency]])

    def goes_with_it(column: Floats) -> bool:
        given = np.abs(column) > 0
        sizes, shift = np.log(np.abs(column[given])), shifts[given]
        if not shift.any():
            return False
        plain, converted = (np.abs(logs - np.median(logs)).sum() for logs in (sizes, sizes - shift))
        return bool(converted < plain)

    return [goes_with_it(column) for column in numbers.T[1:]]


def _shares(slots: Floats, size: int, long_enough: bool, occurring: Ints | int = 1) -> Floats:
    """Even, unless they differ by more than chance would make them."""
    counts = np.bincount(slots.astype(np.int64), minlength=size) * np.mean(occurring) / occurring
    even = counts.mean()
    chance = size - 1 + _UNEVEN * np.sqrt(2 * (size - 1))
    if not long_enough or ((counts - even) ** 2).sum() <= chance * even:
        return np.full(size, 1 / size)
    shares: Floats = np.maximum(counts, 0.5) / counts.sum()
    return shares
