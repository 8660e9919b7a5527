"""The command line. Commands import their work when they run, so that `--help` is instant."""

import gc
import os
import sys
from typing import Annotated

import typer

from askance.cli import file_commands, live_commands
from askance.errors import AskanceError

app = typer.Typer(
    help="Real-time fraud scoring for payments.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(file_commands.app)
app.add_typer(live_commands.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"askance {version('askance')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads spin on cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # or a tenth of start-up goes on searching imports for garbage
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="askance")
    except AskanceError as error:
        sys.exit(f"Error: {error}")
