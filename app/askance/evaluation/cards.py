"""Card precision at k, after Dal Pozzolo et al. (2018): a team checks k cards a day."""

from itertools import pairwise

import numpy as np

from askance.evaluation.figures import CardPrecision
from askance.evaluation.scored_rows import Rows
from askance.evaluation.truth import Truth
from askance.features.batch import local_times
from askance.features.schema import Schema
from askance.history.record import DAY, PLACEHOLDER
from askance.kernels.arrays import Array, Floats


def card_precisions(schema: Schema, rows: Rows, truth: Truth, k: int) -> list[CardPrecision]:
    """One for each entity, since any may be what a team checks."""
    found = []
    for field, tokens in zip(schema.entities, rows.entities.T, strict=True):
        usable = (tokens > PLACEHOLDER) & ~np.isnan(rows.times) & ~np.isnan(truth.labels)
        if truth.both and usable.any():
            days = local_times(schema, rows.times[usable]) // DAY
            caught, checked = _daily(
                days, tokens[usable], rows.scores[usable], truth.labels[usable], k
            )
            precision = (caught[checked > 0] / checked[checked > 0]).mean()
            found.append(CardPrecision(field.name, k, float(precision), float(caught.mean())))
    return found


def _daily(days: Floats, tokens: Array, scores: Floats, labels: Floats, k: int) -> Floats:
    """Each day's cards caught, and cards checked. A card once caught is not checked again."""
    distinct, cards = np.unique(tokens, return_inverse=True)
    blocked = np.zeros(len(distinct), bool)
    order = np.argsort(days, kind="stable")
    edges = np.flatnonzero(np.diff(days[order], prepend=np.nan, append=np.nan))
    counts = []
    for start, end in pairwise(edges):
        today = order[start:end]
        today = today[~blocked[cards[today]]]
        ranked = cards[today[np.lexsort((cards[today], -scores[today]))]]
        checked = ranked[np.sort(np.unique(ranked, return_index=True)[1])[:k]]
        caught = np.intersect1d(checked, cards[today[labels[today] == 1]])
        blocked[caught] = True
        counts.append((len(caught), len(checked)))
    return np.array(counts, float).T
