"""Two models on the same payments."""

from collections.abc import Callable

import numpy as np

from askance.evaluation.figures import Comparison, Difference, Disagreement, Performance
from askance.evaluation.metrics import Estimate, Ranking, paired_interval
from askance.evaluation.money import Amounts
from askance.evaluation.scored_rows import ScoredTable
from askance.evaluation.top_rows import TopRow, highest
from askance.evaluation.truth import Truth
from askance.kernels.arrays import Floats, Ints

_SHOWN = 10


def compare(
    ours: ScoredTable,
    theirs: ScoredTable,
    version: str,
    performance: Performance,
    truth: Truth,
    amounts: Amounts,
    describe: Callable[[Ints], list[TopRow]],
) -> Comparison:
    """`version` and `performance` are the other model's."""
    own, other = ours.rows, theirs.rows
    only_ours, only_theirs = own.flagged & ~other.flagged, other.flagged & ~own.flagged
    shown = np.append(
        highest(own.scores, _SHOWN, only_ours), highest(other.scores, _SHOWN, only_theirs)
    )
    disagreements = []
    for at, row in zip(shown.tolist(), describe(shown), strict=True):
        row.reasons.extend(one["text"] for one in theirs.reasons.get(row.row - 1, ()))
        disagreements.append(Disagreement(**vars(row), other_score=float(other.scores[at])))
    rankings = [(Ranking.of(rows.scores, truth.labels), rows.scores) for rows in (own, other)]

    def difference(metric: Callable[[Ranking], Estimate]) -> Difference | None:
        if not truth.both:
            return None
        values: list[float] = []
        influences: list[Floats] = []
        for ranking, scores in rankings:
            estimate = metric(ranking)
            values.append(estimate.value)
            influences.append(ranking.by_row(estimate.influence, scores, truth.labels))
        gap = values[0] - values[1]
        return Difference(gap, paired_interval(gap, influences[0] - influences[1], truth.groupings))

    return Comparison(
        **vars(performance),
        model=version,
        money=amounts.of(other.flagged, everywhere=True),
        roc_auc_difference=difference(Ranking.roc_auc),
        average_precision_difference=difference(Ranking.average_precision),
        flagged_by_both=truth.review(own.flagged & other.flagged),
        flagged_by_this=truth.review(only_ours),
        flagged_by_other=truth.review(only_theirs),
        disagreements=disagreements,
    )
