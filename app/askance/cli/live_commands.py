"""The arguments of the commands that serve, or touch live data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from askance.cli.options import (
    CertFile,
    Columns,
    Data,
    Dates,
    Decimal,
    Encoding,
    FraudValue,
    Host,
    JournalPlace,
    KeyFile,
    ModelPath,
    NoAuth,
    OutFile,
    Port,
    Sheet,
    State,
    TimeFormat,
    Workers,
    places_of,
    reading,
    serving,
)
from askance.durations import seconds
from askance.errors import require

app = typer.Typer()


@app.command()
def demo(
    port: Port = 8000,
    console_port: Annotated[
        int | None, serving("CONSOLE_PORT", "[default: 8001, or a free one]", min=0, max=65535)
    ] = None,
    host: Host = "127.0.0.1",
    workers: Workers = 1,
    state: Annotated[str | None, serving("STATE", "Where to keep history; else nowhere.")] = None,
    journal: JournalPlace = None,
    no_auth: NoAuth = False,
) -> None:
    """Serve simulated payments, with the console and requests to try."""
    from askance.cli.demo import run

    run(state, journal, console_port, host=host, port=port, workers=workers, no_auth=no_auth)


@app.command()
def serve(
    model: Annotated[
        Path, Argument(metavar="MODEL", envvar="ASKANCE_MODEL", help="Reloaded when it changes.")
    ],
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
    flag_rate: Annotated[float | None, serving("FLAG_RATE", "Instead of the model's own.")] = None,
    state: State = "askance-state",
    journal: JournalPlace = None,
    keep: Annotated[str, serving("KEEP", "How long the journal keeps a decision.")] = "180d",
    policy: Annotated[
        Path | None, serving("POLICY", "Rules, reloaded when they change.", metavar="FILE.toml")
    ] = None,
    shadow: Annotated[Path | None, serving("SHADOW", "A model to try on live traffic.")] = None,
    name: Annotated[str | None, serving("NAME", "Its name under /v2; else the file's.")] = None,
    no_auth: NoAuth = False,
    ssl_certfile: CertFile = None,
    ssl_keyfile: KeyFile = None,
) -> None:
    """Answer transactions over HTTP."""
    options = dict(locals())
    from askance.service.settings import Settings
    from askance.service.workers.supervisor import serve

    places = places_of(options.pop("state"), options.pop("journal"))
    options.update(keep=seconds(keep, "--keep"), places=places)
    serve(Settings(**options))


@app.command()
def review(
    model: Annotated[Path, Argument(metavar="MODEL", envvar="ASKANCE_MODEL", help="A model file.")],
    host: Annotated[
        str, serving("HOST", "Any but loopback needs ASKANCE_ADMIN_KEYS.")
    ] = "127.0.0.1",
    port: Annotated[int, serving("CONSOLE_PORT", "0 picks a free one.", min=0, max=65535)] = 8001,
    state: State = "askance-state",
    journal: JournalPlace = None,
    flag_rate: Annotated[float | None, serving("FLAG_RATE", "If serve was given one.")] = None,
    ssl_certfile: CertFile = None,
    ssl_keyfile: KeyFile = None,
) -> None:
    """Serve the console, where people judge flags and block entities."""
    from askance.engine.model import load
    from askance.review.server import ConsoleSettings, serve_console

    settings = ConsoleSettings(
        host=host,
        port=port,
        places=places_of(state, journal),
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

    live.backfill(model, data, places_of(state, journal), reading(locals()))


@app.command()
def label(
    model: ModelPath,
    file: Annotated[
        Path, Argument(metavar="FILE", help="Columns id, label and known_at; or frauds alone.")
    ],
    state: State = "askance-state",
    journal: JournalPlace = None,
    sheet: Sheet = None,
    date_order: Dates = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
    columns: Columns = None,
    fraud_value: FraudValue = None,
) -> None:
    """Put labels into the journal and live history."""
    from askance.cli import live

    live.label(model, file, places_of(state, journal), reading(locals()))


@app.command()
def export(
    model: ModelPath,
    out: OutFile,
    since: Annotated[
        str | None, Option(metavar="DATE", help="Only what was decided from then.")
    ] = None,
    state: State = "askance-state",
    journal: JournalPlace = None,
) -> None:
    """Write the journal's decisions and labels as a table."""
    from askance.cli import live

    live.export(model, out, since, places_of(state, journal))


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

    live.forget(model, entity, places_of(state, journal))
