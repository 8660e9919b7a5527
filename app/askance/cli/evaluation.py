"""What `askance evaluate` prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from askance.cli.terminal import err, note, out, say
from askance.engine.model import load
from askance.errors import require
from askance.evaluation.evaluate import Evaluation, evaluate
from askance.evaluation.figures import Disagreement
from askance.evaluation.sections import sections
from askance.evaluation.wording import decimal, interval, money, percent, quantity


def run(
    model_path: Path,
    data: list[Path],
    *,
    as_json: bool,
    report: Path | None,
    flag_rate: float | None,
    against: Path | None = None,
    **options: Any,
) -> None:
    """The `options` are those of `askance.evaluate`."""
    # Also what keeps a slip of the arguments from replacing the data or the model.
    require(
        report is None or report.suffix.lower() in (".html", ".htm"),
        "--report takes the name of a page to write, such as report.html",
    )
    with err.status("Evaluating"):
        model = load(model_path).with_flag_rate(flag_rate)
        other = load(against).with_flag_rate(flag_rate) if against else None
        found = evaluate(model, data, against=other, **options)
    try:
        if as_json:
            print(json.dumps(found.to_dict(), indent=2, allow_nan=False))
        else:
            _show(found)
    finally:  # or a pipe into `head` would lose the notes and the page
        for text in found.notes:
            note(text)
        if report:
            found.write_report(report)
            say(f"Wrote {report}", err)


def _show(found: Evaluation) -> None:
    say(_summary(found))
    for table in _tables(found):
        out.print("", table)
    for section in sections(found):
        say(f"\n{section.title}", style="bold")
        say(section.caption)
        table = _table(*section.rows[0])
        for row in section.rows[1:]:
            table.add_row(*row)
        out.print(table)
    if found.against and found.against.disagreements:
        out.print("", _disagreements(found.against.disagreements))


def _summary(found: Evaluation) -> str:
    period = f" over {quantity(found.days)} days" if found.days else ""
    frauds = "no labels" if found.frauds is None else f"{found.frauds:,} marked as fraud"
    share = percent(found.flagged_of_ordinary)
    ordinary = f", and {share} of ordinary ones" if found.frauds else ""
    return (
        f"Model {found.model}: {found.rows:,} rows{period}, {frauds}.\n"
        f"Flagged {percent(found.flagged.share)} of rows{ordinary}; "
        f"{percent(found.flag_rate)} was promised."
    )


def _tables(found: Evaluation) -> Iterator[Table]:
    everyone = {"model": found, **found.detectors}
    measured = found.roc_auc is not None
    if measured:
        ranking = _table("Ranking", "ROC AUC", "95% interval", "Average precision", "95% interval")
        for name, one in everyone.items():
            area = decimal(one.roc_auc), interval(one.roc_auc_interval)
            precision = decimal(one.average_precision), interval(one.average_precision_interval)
            ranking.add_row(name, *area, *precision)
        yield ranking

    shown = {"Share": ("share", percent), "Alerts": ("alerts", quantity)}
    if found.days:
        shown["Per day"] = ("alerts_per_day", quantity)
    if measured:
        shown["Precision"] = ("precision", percent)
    if found.frauds:
        shown["Recall"] = ("recall", percent)
    flags, budgets = _table("Flags", *shown), _table("Budgets", *shown)
    for name, one in everyone.items():
        flags.add_row(name, *(show(getattr(one.flagged, key)) for key, show in shown.values()))
    for name, one in {
        "model": found,
        **({"other": found.against} if found.against else {}),
    }.items():
        for index, budget in enumerate(one.budgets):
            cells = (show(getattr(budget, key)) for key, show in shown.values())
            budgets.add_row("" if index else name, *cells)
    yield from (flags, budgets)

    if found.fields:
        fields = _table("Leading field", "Flags", *["Precision"] * measured)
        for group in found.fields[:5]:
            fields.add_row(*group.names, f"{group.rows:,}", *[percent(group.precision)] * measured)
        yield fields


def _disagreements(rows: list[Disagreement]) -> Table:
    table = _table("Flagged by", "Row", "Amount", "This score", "Other score", "Label")
    for one in rows:
        label = {True: "fraud", False: "ordinary", None: "unknown"}[one.fraud]
        scores = decimal(one.score), decimal(one.other_score)
        by = "this model" if one.flagged else "the other"
        table.add_row(by, f"{one.row:,}", money(one.amount), *scores, label)
    return table


def _table(subject: str, *figures: str) -> Table:
    table = Table(subject, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in figures:
        table.add_column(title, justify="right", overflow="fold")
    return table
