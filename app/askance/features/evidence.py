"""Evidence from what a transaction saw of its entities' past: a rule for each kind of feature."""

import math
from typing import Any

import numpy as np

from askance.features.catalogue import Kind
from askance.features.population import PER_NAT, hour_of
from askance.history.record import COUNTERPARTS, CROWD, DAY, HOUR, MEASURES, MOST_TAGS, RING
from askance.kernels.arrays import Array, Floats, Ints
from askance.kernels.compiled import light_kernel, step
from askance.kernels.simd import stack_array

# An entity's own habits replace the population's over this many active days. Fraud that runs for
# a week must not have taught them by its end. After this many payments, a model may ask for fewer.
TRUSTED_DAYS, _BUSY = 28, 100
# The population weighs as this many of an entity's own amounts, and of its own times of day.
_PRIOR_AMOUNTS, _PRIOR_HOURS = 3, 5
# A sum of amounts runs above their count times their median.
_MEAN_OVER_MEDIAN = 1.25
_AMOUNT_KNEE = 3.0
# Where large amounts run to more than this many times the usual one, they set the standard.
WIDE = 5.0
# Three times the habit within a minute or an hour is a burst; from there, evidence climbs faster.
_SHORT_WINDOWS, _BURST, _STEEPER = 2, math.log(3), 3
# Spend largely repeats what counts and amounts have said.
_SPEND_WEIGHT = 0.5
# Spend counts for more through what is new, fully so if only one payment in ten brings such news.
_CLEARLY_NEW = PER_NAT * math.log(10)
# A large usual amount is an established one after this many active days.
_ESTABLISHED_DAYS = 7
# An amount starts to be odd at this factor from the usual one, or among this share of the smallest.
_ODD_SIZE, _SMALLEST_SHARE = math.log(4), 0.05
# Whatever draws more regulars than usual to a venue may draw this many strangers for each.
_DRAWN = 0.5
# A category value spreads only among this many entities. Counts of them overstate a small share.
_FEWEST_USERS, _USERS_MARGIN = 5, 0.15

# What training found usual for one kind of entity.
ENTITY = np.dtype(
    [
        ("measures", "f8", MEASURES),
        ("overspend", "f8"),
        ("telling", "f8"),
        ("trusted_days", "f8"),
        ("venue", "f8"),
    ]
)


@light_kernel
def fill_evidence(
    numbers: Floats,
    local: Floats,
    facts: Array,
    features: Floats,
    layout: Ints,
    kinds: Array,
    tags: Floats,
    population: Floats,
) -> None:
    near_hours, lavish = population[:24], population[24:26]
    usual_amount, sign = population[26], population[27]
    first, spread = features.shape[1] - len(layout), stack_array(0.0, MOST_TAGS)[: len(tags)]
    for row in range(len(features)):
        pasts, size = facts[row], abs(numbers[row, 0]) if usual_amount else 0.0
        # The population's feature is the amount in its currency's unit.
        everyone = usual_amount * abs(size / features[row, 0]) if size > 0 else np.nan
        _revise_rarities(pasts[0], tags, features[row], spread)
        if size > 0:
            lift = 1.0
            for past in pasts:
                lift = max(lift, _lift(past, everyone, lavish))
            features[row, 0] /= lift
        for index in range(len(layout)):
            kind, entity, detail = layout[index, 0], layout[index, 2], layout[index, 3]
            past, usual, ring_only = pasts[entity], kinds[entity], layout[index, 4] != 0
            evidence = 0.0
            if kind == Kind.NOVELTY:
                for other in range(len(pasts)):
                    if not kinds[other].venue:
                        evidence = max(evidence, _novelty(pasts[other], detail, ring_only))
                evidence -= spread[detail]
            elif not past.known:
                pass
            elif kind == Kind.COUNT:
                evidence = _excess(past.counts[detail] - 1.0, past, detail, usual, ring_only)
                if detail < _SHORT_WINDOWS:
                    evidence += max(evidence - _BURST, 0.0) * (1 if ring_only else _STEEPER)
            elif kind == Kind.COUNTERPARTS:
                others = past.distinct[detail] - 1.0 * pasts[detail].known
                evidence = _excess(others, past, COUNTERPARTS + detail, usual, ring_only)
            elif kind == Kind.GAP:
                if past.gap < HOUR:
                    evidence = PER_NAT / 4 * np.log(HOUR / max(past.gap, 1.0))
                    evidence -= 0.0 if ring_only else PER_NAT * _habit(past, 1, usual)
            elif kind == Kind.HOUR_FOR_ENTITY:
                share = near_hours[hour_of(local[row])]
                own = (past.near_hour + _PRIOR_HOURS * share) / (past.timed + _PRIOR_HOURS)
                evidence = PER_NAT * np.log(share / own)
            elif kind == Kind.CROWD:
                evidence = _crowd(past, usual)
            elif not size > 0:
                pass
            elif kind == Kind.SPEND:
                own = max(numbers[row, 0] * sign, 0.0)
                newness = 0.0 if ring_only else _newness(past, kinds, spread)
                standard = everyone * _lift(past, everyone, lavish)
                evidence = _spend(past, detail, own, standard, usual, ring_only, newness)
            else:
                standard = everyone * _lift(past, everyone, lavish)
                excuse = _excuse(pasts, kinds, everyone, lavish) if usual.venue else 1.0
                evidence = _overspend(past, size / excuse, standard, usual, ring_only)
            features[row, first + index] = max(evidence, 0.0)


@step
def _habit(past: Any, measure: int, usual: Any) -> float:
    needed = usual.trusted_days if past.lifetime > _BUSY else TRUSTED_DAYS
    trust = min(past.days / needed, 1.0) ** 2  # slowly at first: a few days of fraud are no habit
    return float(trust * past.habit[measure] + (1 - trust) * usual.measures[measure])


@step
def _excess(value: float, past: Any, measure: int, usual: Any, ring_only: bool) -> float:
    if value <= 0:
        return 0.0
    if not ring_only:
        return float(np.log(1.0 + value) - _habit(past, measure, usual))
    trust = min(past.days / TRUSTED_DAYS, 1.0)
    habit = trust * min(past.habit[measure], math.log(1 + RING))
    return float(np.log(1.0 + min(value, RING)) - habit - (1 - trust) * usual.measures[measure])


@step
def _crowd(past: Any, usual: Any) -> float:
    """Strangers who pay alike, and the more so if they pay less than the venue's customers do."""
    if not past.stranger:
        return 0.0
    regulars = past.counts[1] - 1.0 - past.strangers - np.expm1(_habit(past, 1, usual))
    crowd = past.crowd - _DRAWN * max(regulars, 0.0)
    crowd = crowd if crowd > 1 else 0.0  # two are company
    evidence = max(_excess(crowd, past, CROWD, usual, False), 0.0)
    evidence += _STEEPER * max(evidence - _BURST, 0.0)
    if past.compared and past.ratio < np.exp(-_ODD_SIZE):
        smaller = past.rank + 1 / (past.compared + 1)
        evidence += PER_NAT * max(np.log(_SMALLEST_SHARE / smaller), 0.0)
    return evidence


@step
def _own_usual(past: Any, everyone: float, ring_only: bool) -> tuple[float, float]:
    """The entity's usual amount, shrunk toward the population's, and its own weight in that."""
    compared = 1.0 * past.recent_compared if ring_only else 1.0 * past.compared
    if not compared:
        return everyone, 0.0
    weight = compared / (compared + _PRIOR_AMOUNTS)
    own = past.recent_usual if ring_only else past.usual
    return everyone * (own / everyone) ** weight, weight


@step
def _overspend(past: Any, size: float, everyone: float, usual: Any, ring_only: bool) -> float:
    own, weight = _own_usual(past, everyone, ring_only)
    if not weight:
        return 0.0
    large = past.recent_large if ring_only else past.large
    over = max(size / max(own, large / WIDE) - 1, 0.0) / usual.overspend
    return float(usual.telling * weight * _AMOUNT_KNEE * np.arcsinh(over / _AMOUNT_KNEE))


@step
def _spend(
    past: Any,
    shortest: int,
    this: float,
    everyone: float,
    usual: Any,
    ring_only: bool,
    newness: float,
) -> float:
    own, weight = _own_usual(past, everyone, ring_only)
    unit, evidence = own * _MEAN_OVER_MEDIAN, 0.0
    if own < everyone:
        unit *= (everyone / own) ** (1 - newness)
    for window in range(shortest, COUNTERPARTS if weight else 0):
        earlier = (past.spend[window] - this) / unit
        if ring_only and past.counts[window] > RING + 1:
            earlier *= RING / (past.counts[window] - 1)
        excess = _excess(earlier, past, window, usual, ring_only)
        excess += np.log((1 + earlier) / (1 + RING)) if ring_only and earlier > RING else 0.0
        evidence = max(evidence, (_SPEND_WEIGHT + newness) * excess)
    return evidence


@step
def _lift(past: Any, everyone: float, lavish: Floats) -> float:
    """The factor by which an established habit of large amounts raises the standard."""
    if not (past.compared and past.usual > everyone):
        return 1.0
    above = np.log(past.usual / everyone)
    rare = min(max((above - lavish[0]) / (lavish[1] - lavish[0]), 0.0), 1.0)
    return float(np.exp(above * rare * _established(past)))


@step
def _excuse(pasts: Array, kinds: Array, everyone: float, lavish: Floats) -> float:
    """A payer's habit of large amounts outranks a venue's habit too."""
    excuse = 1.0
    for entity in range(len(pasts)):
        if not kinds[entity].venue:
            excuse = max(excuse, _lift(pasts[entity], everyone, lavish))
    return excuse


@step
def _established(past: Any) -> float:
    return float(min(min(1.0 * past.days, past.compared) / _ESTABLISHED_DAYS, 1.0) ** 2)


@step
def _newness(past: Any, kinds: Array, spread: Floats) -> float:
    """From 0 to 1: whether it comes with something that this entity seldom changes, such as a
    device, and did not have yesterday."""
    novelty = 0.0
    for tag in range(len(spread)):
        if tag >= len(kinds) or not kinds[tag].venue:
            novelty = max(novelty, _novelty(past, tag, False) - spread[tag])
    return min(novelty / _CLEARLY_NEW, 1.0)


@step
def _revise_rarities(facts: Any, tags: Floats, features: Floats, spread: Floats) -> None:
    """`spread` gets how much less rare each value has become since training."""
    for tag in range(len(tags)):
        spread[tag], column, users = 0.0, int(tags[tag, 0]), facts.value_users[tag]
        if tags[tag, 1] and column >= 0 and users >= _FEWEST_USERS:
            rarity = PER_NAT * max(np.log(tags[tag, 1] / users), 0.0)
            spread[tag] = max(features[column] - rarity - min(rarity, _USERS_MARGIN), 0.0)
            features[column] -= spread[tag]


@step
def _novelty(past: Any, tag: int, ring_only: bool) -> float:
    """By how seldom this entity meets a new value. One stays new for a day."""
    if past.new[tag] or (past.known and not ring_only and past.known_for[tag] < DAY):
        return float(PER_NAT * np.log((past.seen[tag] + 1.0) / (past.novel[tag] + 1.0)))
    return 0.0
