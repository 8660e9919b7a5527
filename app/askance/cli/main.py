"""The command line. Commands import their work when they run, so that `--help` is instant."""

import gc
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from askance.durations import seconds
from askance.errors import AskanceError, require
from askance.tables.options import ReadOptions

app = typer.Typer(
    help="Real-time anomaly scoring for payments.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def _column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose, show_default=False)


def _serving(name: str, purpose: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, envvar=f"ASKANCE_{name}", show_envvar=True, help=purpose, **more)


ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
_DATA_HELP = "CSV, TSV, Parquet, JSON Lines or Excel files."
Data = Annotated[list[Path], Argument(metavar="DATA...", help=_DATA_HELP)]
LabelsFile = Annotated[
    Path | None, Option(metavar="FILE", help="Columns id, label and known_at; or frauds alone.")
]
LabelDelay = Annotated[
    str | None, Option(metavar="7d", help="How long after a payment its label is known.")
]
FlagRate = Annotated[float | None, Option(help="The share to flag, instead of the model's own.")]
PolicyFile = Annotated[Path | None, Option(metavar="FILE.toml", help="Rules that decide outcomes.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Sheet = Annotated[str | None, Option(help="The sheet to read, if a workbook has several.")]
Dates = Annotated[DateOrder | None, Option(help="How to read 01/02/2026, if the file cannot tell.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, likewise.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files, if not UTF-8.")]
TimeFormat = Annotated[
    str | None, Option(metavar="%d%m%Y", help="How times are written, as for Python's strptime.")
]
Columns = Annotated[str | None, Option(metavar="A,B", help="Names, if a file has no header.")]
FraudValue = Annotated[str | None, Option(metavar="WORD", help="The label that means fraud.")]
Host = Annotated[str, _serving("HOST", "Any but loopback needs ASKANCE_API_KEYS or --no-auth.")]
Port = Annotated[int, _serving("PORT", "0 picks a free one.", min=0, max=65535)]
Workers = Annotated[int, _serving("WORKERS", "Processes; one per core is best.", min=1, max=256)]
State = Annotated[str, _serving("STATE", "A folder for live history, or redis://...")]
JournalPlace = Annotated[
    str | None,
    _serving(
        "JOURNAL",
        "A file, postgresql://... or off.  [default: in a --state folder]",
        metavar="WHERE",
    ),
]
NoAuth = Annotated[bool, _serving("NO_AUTH", "Serve other machines without keys.", "--no-auth")]


def _reading(given: dict[str, Any]) -> ReadOptions:
    """From a command's arguments."""
    return ReadOptions(**{name: given[name] for name in vars(ReadOptions()) if name in given})


def _places(state: str, journal: str | None) -> Any:
    from askance.engine.live.places import Places

    return Places(state, journal)


@app.command()
def demo(
    port: Port = 8000,
    console_port: Annotated[
        int | None, _serving("CONSOLE_PORT", "[default: 8001, or a free one]", min=0, max=65535)
    ] = None,
    host: Host = "127.0.0.1",
    workers: Workers = 1,
    state: Annotated[str | None, _serving("STATE", "Where to keep history; else nowhere.")] = None,
    journal: JournalPlace = None,
    no_auth: NoAuth = False,
) -> None:
    """Train on simulated payments, serve them with the console, and print requests to try."""
    from askance.cli.demo import run

    run(state, journal, console_port, host=host, port=port, workers=workers, no_auth=no_auth)


@app.command()
def train(
    context: typer.Context,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    data: Annotated[list[Path] | None, Argument(metavar="[DATA]...", help=_DATA_HELP)] = None,
    id: Annotated[str | None, _column("Names a transaction, so that retries count once.")] = None,
    time: Annotated[str | None, _column("When it happened.")] = None,
    amount: Annotated[str | None, _column("The amount; requests must then have it.")] = None,
    currency: Annotated[str | None, _column("The amount's currency.")] = None,
    entity: Annotated[list[str] | None, _column("Keep history for each of these.")] = None,
    label: Annotated[str | None, _column("Known frauds: 0/1, true/false, words or blank.")] = None,
    labels: LabelsFile = None,
    label_delay: LabelDelay = None,
    journal: Annotated[
        str | None, Option(metavar="WHERE", help="Learn from a service's journal, or its --state.")
    ] = None,
    categorical: Annotated[list[str] | None, _column("Score by rarity.")] = None,
    numeric: Annotated[list[str] | None, _column("Score as a quantity.")] = None,
    ignore: Annotated[list[str] | None, _column("Leave out.")] = None,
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
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl to write.")],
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
    """Add score, p_value, flagged and reasons to each row of some files."""
    from askance.cli.scoring import run

    read = _reading(locals())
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
    label: Annotated[str | None, _column("Which rows are fraud.")] = None,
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
        read=_reading(locals()),
    )


@app.command()
def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show a model's columns, detectors and threshold."""
    from askance.cli.inspection import run

    run(model, as_json)


@app.command()
def serve(
    model: Annotated[
        Path, Argument(metavar="MODEL", envvar="ASKANCE_MODEL", help="Reloaded when it changes.")
    ],
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
    flag_rate: Annotated[float | None, _serving("FLAG_RATE", "Instead of the model's own.")] = None,
    state: State = "askance-state",
    journal: JournalPlace = None,
    keep: Annotated[str, _serving("KEEP", "How long the journal keeps a decision.")] = "180d",
    policy: Annotated[
        Path | None, _serving("POLICY", "Rules, reloaded when they change.", metavar="FILE.toml")
    ] = None,
    shadow: Annotated[Path | None, _serving("SHADOW", "A model to try on live traffic.")] = None,
    name: Annotated[str | None, _serving("NAME", "Its name under /v2; else the file's.")] = None,
    no_auth: NoAuth = False,
    ssl_certfile: Annotated[Path | None, _serving("SSL_CERTFILE", "For TLS.")] = None,
    ssl_keyfile: Annotated[Path | None, _serving("SSL_KEYFILE", "For TLS.")] = None,
) -> None:
    """Answer transactions over HTTP."""
    options = dict(locals())
    from askance.service.settings import Settings
    from askance.service.workers.supervisor import serve

    places = _places(options.pop("state"), options.pop("journal"))
    options.update(keep=seconds(keep, "--keep"), places=places)
    serve(Settings(**options))


@app.command()
def review(
    model: Annotated[Path, Argument(metavar="MODEL", envvar="ASKANCE_MODEL", help="A model file.")],
    host: Annotated[
        str, _serving("HOST", "Any but loopback needs ASKANCE_ADMIN_KEYS.")
    ] = "127.0.0.1",
    port: Annotated[int, _serving("CONSOLE_PORT", "0 picks a free one.", min=0, max=65535)] = 8001,
    state: State = "askance-state",
    journal: JournalPlace = None,
    flag_rate: Annotated[float | None, _serving("FLAG_RATE", "If serve was given one.")] = None,
    ssl_certfile: Annotated[Path | None, _serving("SSL_CERTFILE", "For TLS.")] = None,
    ssl_keyfile: Annotated[Path | None, _serving("SSL_KEYFILE", "For TLS.")] = None,
) -> None:
    """Serve the console, where people judge flags, and block or allow entities."""
    from askance.engine.model import load
    from askance.review.server import ConsoleSettings, serve_console

    settings = ConsoleSettings(
        host=host,
        port=port,
        places=_places(state, journal),
        ssl_certfile=ssl_certfile,
        ssl_keyfile=ssl_keyfile,
    )
    with settings.listen() as listener:
        serve_console(load(model).with_flag_rate(flag_rate), settings, listener)


@app.command()
def backfill(
    model: ModelPath,
    data: Data,
    state: State = "askance-state",
    journal: JournalPlace = None,
    sheet: Sheet = None,
    date_order: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    columns: Columns = None,
) -> None:
    """Feed past payments into live history. Each counts once, however often it is given."""
    from askance.cli import live

    live.backfill(model, data, _places(state, journal), _reading(locals()))


@app.command()
def label(
    model: ModelPath,
    file: Annotated[
        Path, Argument(metavar="FILE", help="Columns id, label and known_at; or frauds alone.")
    ],
    state: State = "askance-state",
    journal: JournalPlace = None,
    date_order: Dates = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    fraud_value: FraudValue = None,
) -> None:
    """Put labels into the journal and live history."""
    from askance.cli import live

    live.label(model, file, _places(state, journal), _reading(locals()))


@app.command()
def export(
    model: ModelPath,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl to write.")],
    since: Annotated[
        str | None, Option(metavar="DATE", help="Only what was decided from then.")
    ] = None,
    state: State = "askance-state",
    journal: JournalPlace = None,
) -> None:
    """Write the journal's decisions and labels as a table."""
    from askance.cli import live

    live.export(model, out, since, _places(state, journal))


@app.command(context_settings={"allow_extra_args": True})
def forget(
    context: typer.Context,
    model: ModelPath,
    entity: Annotated[str, Option(metavar="NAME", help="What the keys are of, such as card.")],
    state: State = "askance-state",
    journal: JournalPlace = None,
) -> None:
    """Erase entities from history, the journal and the lists. Keys come on standard input."""
    # The usual message would repeat them.
    require(not context.args, "keys come on standard input, never as arguments")
    from askance.cli import live

    live.forget(model, entity, _places(state, journal))


def main() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads spin on cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # or a tenth of start-up goes on searching imports for garbage
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="askance")
    except AskanceError as error:
        sys.exit(f"Error: {error}")
