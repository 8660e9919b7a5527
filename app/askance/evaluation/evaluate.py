"""How well a model does on a table, with or without labels."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from askance.atomic import replacing
from askance.engine.engine import Engine
from askance.engine.model import Model
from askance.engine.table_scoring import TableScoring
from askance.errors import AskanceError, require
from askance.evaluation.figures import Distribution, Figures, Group, Performance, Promise, Review
from askance.evaluation.metrics import Ranking
from askance.evaluation.scored_rows import Rows, score_table
from askance.evaluation.top_rows import top_rows
from askance.history.record import DAY
from askance.kernels.arrays import Bools, Floats, Ints
from askance.tables.options import ReadOptions
from askance.tables.table import Source, Table, open_table
from askance.training.roles.assign import find_columns
from askance.training.sketch import share_trained_on

_BUDGETS = (0.001, 0.005, 0.01, 0.02, 0.05)
_FLAG_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
_BINS = 50
_FEW_FRAUDS = 30
# A longer silence is a wrong clock, or the gap between two files.
_LONGEST_GAP = 30 * DAY


class Evaluation(Figures):
    """Made by `askance.evaluate`."""

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML page that needs no network and no script."""
        from askance.evaluation.report import render

        page = render(self)
        try:
            with replacing(Path(path).absolute()) as scratch:
                scratch.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise AskanceError(f"{path} cannot be written: {error.strerror}") from None


def evaluate(
    model: Model, data: Source, *, label: str | None = None, read: ReadOptions | None = None
) -> Evaluation:
    """Score the data as `Model.score` does, and measure the result.

    `label` names a column of 1/0, true/false or yes/no, where blank is unknown.
    """
    table = open_table(data, read or ReadOptions())
    require(table.rows, "the data has a header but no rows")
    labels, notes = np.full(table.rows, np.nan), list(table.notes)
    if label is not None:
        label, *others = find_columns(table, label, "label")
        require(not others, "--label takes one column")
        labels = _read_labels(table, label, notes.append)
        if label in map(table.find, model.schema.columns):
            notes.append(f"The model reads {label} as an input, so these figures prove nothing.")
    scoring = TableScoring(Engine(model), table)
    outcomes = score_table(scoring, table.rows)
    rows, fields = outcomes.rows, model.schema.names
    trained_on = share_trained_on(model.provenance.sketch, rows.hashes)
    truth = _Truth(labels, _days(rows.times, model.schema.dates_only))
    shares = sorted({*_BUDGETS, model.flag_rate})
    names = [detector.name for detector in model.scorer.detectors]
    return Evaluation(
        **vars(truth.performance(rows.scores, rows.flagged, shares)),
        model=model.version,
        label=label,
        rows=table.rows,
        frauds=None if label is None else int((labels == 1).sum()),
        unlabelled=int(np.isnan(labels).sum()),
        days=truth.days,
        timezone=model.schema.timezone,
        trained_on=trained_on,
        flag_rate=model.flag_rate,
        threshold=model.scorer.calibration.threshold(model.flag_rate),
        detectors={
            name: truth.performance(rows.detector_scores[:, at], rows.detector_flags[:, at], shares)
            for at, name in enumerate(names)
        },
        flag_rates=_promises(model, rows.p_values, labels),
        agreement=_agreement(rows, names, truth),
        fields=truth.groups(rows.leading, rows.flagged, lambda field: [fields[field]]),
        distribution=Distribution(_binned(rows.scores), _binned(rows.scores[labels == 1])),
        top=top_rows(model, table, outcomes.strangest, labels),
        notes=[*_caveats(trained_on), *scoring.notes(), *notes],
    )


@dataclass(frozen=True)
class _Truth:
    """What results are measured against."""

    labels: Floats
    days: float | None

    def performance(self, scores: Floats, flags: Bools, shares: list[float]) -> Performance:
        ranking, flagged = Ranking.of(scores, self.labels), self.labels[flags]
        frauds, both = ranking.frauds.sum(), ranking.frauds.any() and ranking.ordinary.any()

        def review(share: float, alerts: int, caught: float, wrong: float) -> Review:
            return Review(
                share,
                alerts,
                _ratio(alerts, self.days),
                _ratio(caught, caught + wrong) if both else None,
                _ratio(caught, frauds),
            )

        counts = {share: round(share * len(scores)) for share in shares}
        found = Performance(
            flagged=review(
                float(flags.mean()), len(flagged), (flagged == 1).sum(), (flagged == 0).sum()
            ),
            budgets=[review(share, count, *ranking.top(count)) for share, count in counts.items()],
        )
        if not both:
            return found
        area, precision = ranking.roc_auc(), ranking.average_precision()
        return replace(
            found,
            roc_auc=area.value,
            roc_auc_interval=area.interval,
            average_precision=precision.value,
            average_precision_interval=precision.interval,
            curves=ranking.curves(),
        )

    def groups(self, codes: Ints, among: Bools, names: Callable[[int], list[str]]) -> list[Group]:
        """Rows by their code, the largest group first."""
        codes, labels = codes[among], self.labels[among]
        rows, frauds, labelled = (
            np.bincount(codes, weights) for weights in (None, labels == 1, ~np.isnan(labels))
        )
        both = (self.labels == 1).any() and (self.labels == 0).any()
        return [
            Group(names(code), int(rows[code]), _ratio(frauds[code], both * labelled[code]))
            for code in np.argsort(-rows, kind="stable").tolist()
            if rows[code]
        ]


def _read_labels(table: Table, label: str, note: Callable[[str], None]) -> Floats:
    labels = np.concatenate([chunk.booleans(label) for chunk in table.chunks([label])])
    frauds, blank = int((labels == 1).sum()), int(np.isnan(labels).sum())
    if blank == len(labels):
        note(f"{label} is blank in every row, so nothing is measured against it.")
        return labels
    if frauds and blank and frauds + blank == len(labels):
        note(f"{label} marks only frauds, so its blanks ({blank:,}) count as ordinary.")
        labels = np.nan_to_num(labels)
    elif blank:
        note(
            f"{label} is blank in {blank:,} of {len(labels):,} rows. They count as alerts, but are "
            "left out of precision, recall and ROC AUC."
        )
    if frauds in (0, len(labels)):
        note(
            f"{label} marks {'every' if frauds else 'no'} row as fraud. Precision and ROC AUC need "
            "both frauds and ordinary rows."
        )
    elif frauds < _FEW_FRAUDS:
        note(f"With so few frauds ({frauds}), even the intervals are rough.")
    return labels


def _caveats(trained_on: float) -> Iterator[str]:
    # Below this, a match may be chance, or a payment that recurs.
    if trained_on >= 0.01:
        yield (
            f"The model was trained on about {trained_on:.0%} of these rows, which can flatter "
            "it. Evaluate on later data to see how it will do."
        )


def _days(times: Floats, dates_only: bool) -> float | None:
    """The time that the rows cover, unless it is too short to stand for a day."""
    times = np.sort(times[~np.isnan(times)])
    if not len(times):
        return None
    # A month's file often holds a few late bookings from the months before.
    low, high = times[len(times) // 100], times[-1 - len(times) // 100]
    slack = (high - low) / 20
    gaps = np.diff(times[(times >= low - slack) & (times <= high + slack)])
    days = float(gaps[gaps <= _LONGEST_GAP].sum() / DAY) + dates_only
    return days if days >= 0.5 else None


def _promises(model: Model, p_values: Floats, labels: Floats) -> list[Promise]:
    least = max(model.scorer.calibration.smallest_rate, 1 / len(p_values))
    ordinary = p_values[labels == 0]
    return [
        Promise(
            rate, float((p_values <= rate).mean()), _ratio((ordinary <= rate).sum(), len(ordinary))
        )
        for rate in sorted({model.flag_rate, *(rate for rate in _FLAG_RATES if rate >= least)})
    ]


def _agreement(rows: Rows, names: list[str], truth: _Truth) -> list[Group]:
    codes = np.zeros(len(rows.scores), np.int64)
    for bit, flags in enumerate(rows.detector_flags.T):
        codes[flags] |= 1 << bit
    return truth.groups(
        codes, codes > 0, lambda code: [name for bit, name in enumerate(names) if code >> bit & 1]
    )


def _binned(scores: Floats) -> list[int]:
    return [int(count) for count in np.histogram(scores, _BINS, (0, 1))[0]]


def _ratio(part: float, whole: float | None) -> float | None:
    return float(part / whole) if whole else None
