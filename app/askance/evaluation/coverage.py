"""Which payments' labels can be measured against, and what to know about the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from askance.engine.row_labels import RowLabels
from askance.evaluation.figures import Coverage
from askance.evaluation.period import time_text
from askance.evaluation.scored_rows import Rows
from askance.evaluation.truth import ratio
from askance.evaluation.wording import percent
from askance.features.schema import Schema
from askance.kernels.arrays import Bools, Floats

_FEW_FRAUDS = 30
# Labels that are this many times as common among flags come from reviewing them.
_LOPSIDED = 2


@dataclass(frozen=True)
class Measurable:
    labels: Floats  # 1 for fraud, 0 for ordinary and NaN for unknown
    given: Bools  # whether it has a label of its own
    recent: Bools  # whether it is in a last stretch whose labels have mostly not come
    declined: Bools  # without a label, which it could never have earned
    frauds_left_out: int
    settling_notes: tuple[str, ...]

    @classmethod
    def of(cls, known: RowLabels, rows: Rows, declined: Bools) -> Self:
        values, labels = known.values[rows.positions], known.truth[rows.positions]
        given, waiting = ~np.isnan(values), np.isnan(labels)
        # Beside labels of both kinds, only a delay that has passed makes silence mean genuine.
        if not (known.values == 1).any() or (known.delay is None and (known.values == 0).any()):
            labels, waiting = values, waiting & given
        declined = declined[rows.positions] & ~given
        labels = np.where(declined, np.nan, labels)
        # Counting that stretch's first frauds, without its genuine payments, would flatter.
        recent = _mostly_waiting(rows.times, waiting)
        why = known.settling_notes if (waiting & (recent | np.isnan(labels))).any() else ()
        if not (labels[~recent] == 1).any():  # then these frauds are all there is for recall
            recent = recent & (labels != 1)
        left_out = int((labels[recent] == 1).sum())
        return cls(np.where(recent, np.nan, labels), given, recent, declined, left_out, why)

    def coverage(self, flagged: Bools) -> Coverage:
        unknown = np.isnan(self.labels)
        return Coverage(
            labelled=int((self.given & ~unknown).sum()),
            assumed_genuine=int((~self.given & ~unknown).sum()),
            unknown=int(unknown.sum()),
            of_flagged=ratio(self.given[flagged].sum(), flagged.sum()),
            of_unflagged=ratio(self.given[~flagged].sum(), (~flagged).sum()),
        )

    def notes(self, source: str, schema: Schema, rows: Rows) -> Iterator[str]:
        """`source` names the column or file."""
        found, count = self.coverage(rows.flagged), len(self.labels)
        frauds, any_genuine = int((self.labels == 1).sum()), (self.labels[self.given] == 0).any()
        if not self.given.any() and found.unknown == count:
            yield f"{source} is blank in every row, so nothing is measured against it."
            return
        yield from self.settling_notes
        if self.recent.any():
            also = f", with its {self.frauds_left_out:,} known frauds" * bool(self.frauds_left_out)
            start = time_text(schema, rows.times[self.recent].min())
            yield (
                f"The stretch from {start} is left out of precision and ranking{also}. "
                f"--until '{start}' leaves it out of every figure."
            )
        if blanks := found.assumed_genuine:
            why = "has had time to arrive" if any_genuine else "marks only frauds"
            yield (
                f"{source} {why}, so its blanks ({blanks:,}) count as ordinary. A fraud that was "
                "declined, or that nobody reported, lowers precision."
            )
        if self.declined.any():
            yield (
                f"{self.declined.sum():,} payments were declined and have no label. They could get "
                "no chargeback, so they do not count as ordinary."
            )
        if blanks := int((np.isnan(self.labels) & ~self.recent & ~self.declined).sum()):
            yield (
                f"{source} is blank in {blanks:,} of {count:,} rows. They count as alerts, but are "
                "left out of precision, recall and ROC AUC."
            )
        flagged, others = found.of_flagged or 0, found.of_unflagged or 0
        if flagged > _LOPSIDED * others and (any_genuine or not others):
            yield (
                f"The labels cover {percent(flagged)} of flagged payments and {percent(others)} of "
                "the others. If only flags were reviewed, missed frauds are unknown, and recall "
                "and ranking mean little."
            )
        if frauds in (0, count):
            yield (
                f"{source} marks {'every' if frauds else 'no'} row as fraud. Precision and ROC AUC "
                "need both frauds and ordinary rows."
            )
        elif frauds < _FEW_FRAUDS:
            yield f"With so few frauds ({frauds}), even the intervals are rough."


def _mostly_waiting(times: Floats, waiting: Bools) -> Bools:
    """The payments since the first that awaits its label, if most of them do."""
    since: Bools = times >= np.nanmin(times[waiting], initial=np.inf)
    return since if 2 * waiting[since].sum() > since.sum() else np.zeros_like(since)
