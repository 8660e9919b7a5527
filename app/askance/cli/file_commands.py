"""The arguments of the commands that work on files."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from askance.cli.options import (
    DATA_HELP,
    AsJson,
    Columns,
    Data,
    Dates,
    Decimal,
    Encoding,
    FlagRate,
    FraudValue,
    LabelDelay,
    LabelsFile,
    ModelPath,
    OutFile,
    PolicyFile,
    Sheet,
    TimeFormat,
    column,
    reading,
)

app = typer.Typer()


@app.command()
def train(
    context: typer.Context,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    data: Annotated[list[Path] | None, Argument(metavar="[DATA]...", help=DATA_HELP)] = None,
    id: Annotated[str | None, column("Names a transaction, so that retries count once.")] = None,
    time: Annotated[str | None, column("When it happened.")] = None,
    amount: Annotated[str | None, column("The amount; requests must then have it.")] = None,
    currency: Annotated[str | None, column("The amount's currency.")] = None,
    entity: Annotated[list[str] | None, column("Keep history for each of these.")] = None,
    label: Annotated[str | None, column("Known frauds: 0/1, true/false, words or blank.")] = None,
    labels: LabelsFile = None,
    label_delay: LabelDelay = None,
    journal: Annotated[
        str | None, Option(metavar="WHERE", help="Learn from a service's journal, or its --state.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="Leave out later payments, to evaluate on them.")
    ] = None,
    categorical: Annotated[list[str] | None, column("Score by rarity.")] = None,
    numeric: Annotated[list[str] | None, column("Score as a quantity.")] = None,
    ignore: Annotated[list[str] | None, column("Leave out.")] = None,
    no_history: Annotated[bool, Option("--no-history", help="Infer no id or entity.")] = False,
    timezone: Annotated[
        str | None, Option(help="The zone of times that have no offset; else the data's, or UTC.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Any of these options.")
    ] = None,
    write_config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Write what was given and inferred.")
    ] = None,
    detectors: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Of iforest, eif, mahalanobis, lof, knn, gmm, kde, ocsvm, autoencoder and "
            "univariate.  [default: iforest,mahalanobis,lof,gmm,knn]",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="lof.k=30", help="A detector's setting.")
    ] = None,
    vote: Annotated[int, Option(help="Flag only where this many detectors agree.")] = 1,
    flag_rate: Annotated[float, Option(help="The share of ordinary traffic to flag.")] = 0.01,
    seed: Annotated[int, Option(help="The same data and seed give the same model.")] = 0,
    sheet: Sheet = None,
    date_order: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    columns: Columns = None,
    fraud_value: FraudValue = None,
) -> None:
    """Learn from past transactions.

    Columns that no option names get a role by their name and values. A+B joins two columns, as in
    --entity User+Card or --time Date+Time. --entity, --categorical, --numeric, --ignore and --set
    may be repeated.
    """
    arguments = dict(locals())
    from askance.cli.training import run

    # Only what is on the command line overrules --config.
    given = {
        name: value
        for name, value in arguments.items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    if given.pop("no_history", False):
        given["history"] = False
    run(**given)


@app.command()
def score(
    model: ModelPath,
    data: Data,
    out: OutFile,
    top: Annotated[int | None, Option(metavar="N", help="Keep the N strangest, in order.")] = None,
    labels: LabelsFile = None,
    label_delay: LabelDelay = None,
    policy: PolicyFile = None,
    cluster: Annotated[
        str | None,
        Option(metavar="local|ADDRESS", help="Use Dask; DATA and --out are folders of Parquet."),
    ] = None,
    flag_rate: FlagRate = None,
    sheet: Sheet = None,
    date_order: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    columns: Columns = None,
    fraud_value: FraudValue = None,
) -> None:
    """Add score, p_value, flagged and reasons to the rows of files."""
    from askance.cli.scoring import run

    read = reading(locals())
    run(
        model,
        data,
        out,
        top=top,
        labels=labels,
        label_delay=label_delay,
        flag_rate=flag_rate,
        policy=policy,
        cluster=cluster,
        read=read,
    )
    gc.freeze()  # or leaving takes a quarter of a second, to collect what numba has loaded


@app.command()
def evaluate(
    model: ModelPath,
    data: Data,
    label: Annotated[str | None, column("Which rows are fraud.")] = None,
    labels: LabelsFile = None,
    label_delay: LabelDelay = None,
    since: Annotated[str | None, Option(metavar="DATE", help="Measure only from then.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Measure only until then.")] = None,
    policy: PolicyFile = None,
    against: Annotated[Path | None, Option(metavar="MODEL", help="Compare with this one.")] = None,
    review_cost: Annotated[float | None, Option(help="The cost of reviewing one flag.")] = None,
    fraud_fee: Annotated[float | None, Option(help="A fraud's cost beyond its amount.")] = None,
    cards_per_day: Annotated[int, Option(metavar="K", help="For card precision at k.")] = 100,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page too.")] = None,
    flag_rate: FlagRate = None,
    sheet: Sheet = None,
    date_order: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    columns: Columns = None,
    fraud_value: FraudValue = None,
) -> None:
    """Measure how well a model does on some files."""
    from askance.cli.evaluation import run

    run(
        model,
        data,
        as_json=as_json,
        report=report,
        flag_rate=flag_rate,
        against=against,
        label=label,
        labels=labels,
        label_delay=label_delay,
        since=since,
        until=until,
        policy=policy,
        review_cost=review_cost,
        fraud_fee=fraud_fee,
        cards_per_day=cards_per_day,
        read=reading(locals()),
    )


@app.command()
def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show a model's columns, detectors and threshold."""
    from askance.cli.inspection import run

    run(model, as_json)
