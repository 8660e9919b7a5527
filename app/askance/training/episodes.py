"""Episodes in the training data: many payments on one key, or in all, far beyond other days.

Every real file holds a few attacks that nobody labelled. Fitted row by row they would pass for
normal, and in calibration they would use up the review budget. So each counts as one row.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from askance.features.batch import Batch
from askance.features.schema import Schema
from askance.history.record import DAY, HOUR, PLACEHOLDER
from askance.kernels.arrays import Array, Bools, Floats, Ints

# An hour or a day is wild at this many times what the key reaches on this share of all days.
_WILD, _ROUTINE_DAYS = 5, 0.4
# Smaller episodes, in rows and as a share of the review budget, are a part of ordinary life.
_FEWEST_ROWS, _BUDGET_SHARE = 20, 0.1
# If there is more than this of them, so are the smallest of the rest.
_MOST_SHARE = 0.25
_NAMED = 3


def repeats_in_episodes(schema: Schema, batch: Batch, flag_rate: float, notes: list[str]) -> Bools:
    """Which rows to leave out of fitting and calibration: all but one of each episode's."""
    rows = len(batch.times)
    least = max(_FEWEST_ROWS, _BUDGET_SHARE * flag_rate * rows)
    whole = len(schema.entities)
    found = sorted(_episodes(schema, batch, least), key=lambda one: (one[0] == whole, -len(one[1])))
    inside, kept, told = np.zeros(rows, np.bool_), [], []
    for entity, members in found:
        added = members[~inside[members]]
        if not len(added) or inside.sum() + len(added) > _MOST_SHARE * rows:
            continue
        inside[added] = True
        if 2 * len(added) > len(members):  # else it is one already found, seen from another entity
            kept.append(added[len(added) // 2])
            day = datetime.fromtimestamp(batch.times[added].min(), UTC).date()
            names = [f" on one {field.name}" for field in schema.entities]
            told.append(f"{len(added):,}{[*names, ''][entity]} from {day}")
    if told:
        notes.append(
            f"{inside.sum():,} rows are in {len(told):,} episode{'s' * (len(told) > 1)} of unusual "
            f"activity ({', '.join(told[:_NAMED])}{', ...' * (len(told) > _NAMED)}). "
            "Each episode counts as one row in fitting and calibration."
        )
    inside[kept] = False
    return inside


def _episodes(schema: Schema, batch: Batch, least: float) -> Iterator[tuple[int, Ints]]:
    """Each one's entity and rows. One past the last entity is the traffic as a whole."""
    timed = np.flatnonzero(~np.isnan(batch.times))
    if not len(timed):
        return
    times, tokens = batch.times[timed], batch.tokens[timed, : len(schema.entities)]
    days = np.unique(times // DAY, return_inverse=True)[1]
    columns = [*tokens.T, np.full(len(times), PLACEHOLDER + 1, np.uint64)]
    one_off = [*(_on_one_day(keys, days) for keys in tokens.T), np.zeros(len(times), np.bool_)]
    for entity, keys in enumerate(columns):
        # At a busy venue, an attack may show only among payers who are never seen again.
        strangers = np.any([one_off[-1], *one_off[:entity], *one_off[entity + 1 :]], axis=0)
        for among in (strangers, True):
            for rows in _by_key(keys, np.flatnonzero((keys > PLACEHOLDER) & among), least):
                wild = rows[_wild(times[rows], days[rows], days.max() + 1)]
                wild = wild[np.argsort(times[wild], kind="stable")]
                for run in np.split(wild, np.flatnonzero(np.diff(times[wild]) > DAY) + 1):
                    if len(run) >= least:
                        yield entity, timed[run]


def _on_one_day(keys: Array, days: Ints) -> Bools:
    distinct, at = np.unique(keys, return_inverse=True)
    first, last = np.full(len(distinct), days.max()), np.zeros(len(distinct), np.int64)
    np.minimum.at(first, at, days)
    np.maximum.at(last, at, days)
    found: Bools = (last - first <= 1)[at] | (keys <= PLACEHOLDER)
    return found


def _by_key(keys: Array, rows: Ints, least: float) -> Iterator[Ints]:
    rows = rows[np.argsort(keys[rows], kind="stable")]
    _, starts, counts = np.unique(keys[rows], return_index=True, return_counts=True)
    for start, count in zip(starts[counts >= least], counts[counts >= least], strict=True):
        yield rows[start : start + count]


def _wild(times: Floats, days: Ints, all_days: int) -> Bools:
    wild = np.zeros(len(times), np.bool_)
    for span in (HOUR, DAY):
        _, at, counts = np.unique(times // span, return_inverse=True, return_counts=True)
        peaks = np.zeros(all_days, np.int64)
        np.maximum.at(peaks, days, counts[at])
        routine = np.quantile(peaks, 1 - _ROUTINE_DAYS, method="lower")
        wild |= counts[at] >= _WILD * max(routine, 1)
    return wild
