"""How well a model does on a table, with or without labels."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from askance import durations
from askance.atomic import replacing
from askance.engine.engine import Engine
from askance.engine.labels import read_labels
from askance.engine.model import Model, load
from askance.engine.period import Moment, Period
from askance.engine.row_labels import RowLabels, table_labels
from askance.engine.settling import declined_rows
from askance.engine.table_scoring import TableScoring
from askance.errors import AskanceError, require
from askance.evaluation.backtest import backtest
from askance.evaluation.breakdowns import agreement, distribution, promises, reliability
from askance.evaluation.cards import card_precisions
from askance.evaluation.comparison import compare
from askance.evaluation.coverage import Measurable
from askance.evaluation.figures import Figures
from askance.evaluation.money import Amounts, Costs
from askance.evaluation.period import days_covered
from askance.evaluation.scored_rows import Rows, score_table
from askance.evaluation.top_rows import TopRow, highest, top_rows
from askance.evaluation.truth import Truth
from askance.kernels.arrays import Ints
from askance.policy.rules import load_policy
from askance.tables.options import ReadOptions
from askance.tables.table import Source, open_table
from askance.training.roles.assign import find_columns
from askance.training.sketch import share_trained_on

_BUDGETS = (0.001, 0.005, 0.01, 0.02, 0.05)
_STRANGEST = 20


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
    model: Model,
    data: Source,
    *,
    label: str | None = None,
    labels: Source | None = None,
    label_delay: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    policy: str | os.PathLike[str] | None = None,
    against: Model | str | os.PathLike[str] | None = None,
    review_cost: float | None = None,
    fraud_fee: float | None = None,
    cards_per_day: int = 100,
    read: ReadOptions | None = None,
) -> Evaluation:
    """Score the data as `Model.score` does, and measure the result.

    `label` names a column of 1/0, true/false or yes/no, and `labels` a table of them by id.
    Every row is scored, but only those from `since` to `until` are measured.
    """
    schema, labelled = model.schema, label is not None or labels is not None
    period, costs = Period.of(schema, since, until), _costs(review_cost, fraud_fee, labelled)
    require(cards_per_day > 0, "--cards-per-day must be at least 1")
    require(labelled or label_delay is None, "--label-delay needs --label or --labels")
    delay = None if label_delay is None else durations.seconds(label_delay, "--label-delay")
    engine = Engine(model, None if policy is None else load_policy(policy, model))
    other = against if against is None or isinstance(against, Model) else load(against)
    table = open_table(data, read, model.provenance.read)
    require(table.rows, "the data has a header but no rows")
    notes: list[str] = []
    if label is not None:
        label, *more = find_columns(table, label, "label")
        require(not more, "--label takes one column")
    given = None if labels is None else read_labels(labels, schema, read)
    identifying = schema
    if schema.id_inferred and given is None:  # such an id may start again in each file
        parts = (column for field in schema.having("amount", "time") for column in field.columns)
        identifying = replace(schema, id_columns=(*schema.id_columns, *parts))

    @cache
    def labels_after(wait: float | None) -> RowLabels:
        return table_labels(table, identifying, model.key, label, given, wait)

    def scoring_by(one: Engine) -> TableScoring:
        wait = one.model.label_delay if delay is None else delay
        return TableScoring(one, table, labels_after(wait) if labelled else None)

    scoring = scoring_by(engine)
    known = labels_after(model.label_delay if delay is None else delay)
    scored = score_table(scoring, schema, table.rows)
    in_period = period.holds(scored.rows.times)
    measured = in_period & known.first
    require(measured.any(), "no payment lies between --since and --until")
    if repeats := int((in_period & ~known.first).sum()):
        notes.append(f"{repeats:,} rows repeat the id of another. Each payment counts once.")
    scored = scored.take(measured)
    rows = scored.rows
    measurable = Measurable.of(known, rows, declined_rows(table))
    if labelled:
        notes += [*known.reading_notes, *measurable.notes(label or "The label", schema, rows)]
    truth = Truth(measurable.labels, days_covered(rows.times, schema.dates_only), rows.entities)
    amounts = Amounts(schema, table, rows, truth)
    shares = sorted({*_BUDGETS, model.flag_rate})
    names = [detector.name for detector in model.scorer.detectors]

    def describe(chosen: Ints) -> list[TopRow]:
        return top_rows(schema, table, scored, truth.labels, chosen)

    def caveats(subject: str, one: Model, own: Rows) -> Iterator[str]:
        # Below this, a match may be chance, or a payment that recurs.
        if (share := share_trained_on(one.provenance.sketch, own.hashes)) >= 0.01:
            yield (
                f"{subject} was trained on about {share:.0%} of these rows, which can flatter it. "
                "Evaluate on later data to see how it will do."
            )
        if label is not None and label in map(table.find, one.schema.columns):
            yield f"{subject} reads {label} as an input, so these figures prove nothing."

    notes = [*caveats("The model", model, rows), *scoring.notes(), *table.notes, *notes]
    comparison = None
    if other is not None:
        rescoring = scoring_by(Engine(other))
        theirs = score_table(rescoring, other.schema, table.rows).take(measured)
        performance = truth.performance(theirs.rows.scores, theirs.rows.flagged, shares)
        comparison = compare(scored, theirs, other.version, performance, truth, amounts, describe)
        notes += caveats("The other model", other, theirs.rows)
        notes += [f"The other model: {text}" for text in rescoring.notes()]
    return Evaluation(
        **vars(truth.performance(rows.scores, rows.flagged, shares)),
        model=model.version,
        label=label,
        rows=len(truth.labels),
        frauds=truth.frauds if labelled else None,
        unlabelled=int(np.isnan(truth.labels).sum()),
        coverage=measurable.coverage(rows.flagged) if labelled else None,
        days=truth.days,
        timezone=schema.timezone,
        trained_on=share_trained_on(model.provenance.sketch, rows.hashes),
        flag_rate=model.flag_rate,
        threshold=model.scorer.calibration.threshold(model.flag_rate),
        detectors={
            name: truth.performance(rows.detector_scores[:, at], rows.detector_flags[:, at], shares)
            for at, name in enumerate(names)
        },
        flag_rates=promises(model, rows, truth),
        money=amounts.of(rows.flagged, everywhere=True),
        savings=amounts.savings(rows, costs) if costs and truth.both else None,
        card_precision=card_precisions(schema, rows, truth, cards_per_day),
        reliability=reliability(rows, truth),
        policy=backtest(engine.policy, rows, truth, amounts) if engine.policy else None,
        against=comparison,
        agreement=agreement(rows, names, truth),
        fields=truth.groups(rows.leading, rows.flagged, lambda field: [schema.names[field]]),
        distribution=distribution(rows, truth),
        top=describe(highest(rows.scores, _STRANGEST)),
        notes=notes,
    )


def _costs(review: float | None, fee: float | None, labelled: bool) -> Costs | None:
    if review is None:
        require(fee is None, "--fraud-fee needs --review-cost, or flagging everything saves most")
        return None
    costs = Costs(float(review), float(fee or 0))
    require(
        all(0 <= cost < 1e12 for cost in costs),
        "--review-cost and --fraud-fee must be amounts of money, 0 or more",
    )
    require(labelled, "--review-cost needs --label or --labels")
    return costs
