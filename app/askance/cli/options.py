"""The arguments and options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askance.tables.options import ReadOptions

if TYPE_CHECKING:
    from askance.engine.live.places import Places


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose, show_default=False)


def serving(name: str, purpose: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, envvar=f"ASKANCE_{name}", show_envvar=True, help=purpose, **more)


ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
DATA_HELP = "CSV, TSV, Parquet, JSON Lines or Excel files."
Data = Annotated[list[Path], Argument(metavar="DATA...", help=DATA_HELP)]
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
Host = Annotated[str, serving("HOST", "Any but loopback needs ASKANCE_API_KEYS or --no-auth.")]
Port = Annotated[int, serving("PORT", "0 picks a free one.", min=0, max=65535)]
Workers = Annotated[int, serving("WORKERS", "Processes; one per core is best.", min=1, max=256)]
State = Annotated[str, serving("STATE", "A folder for live history, or redis://...")]
JournalPlace = Annotated[
    str | None,
    serving(
        "JOURNAL",
        "A file, postgresql://... or off.  [default: in a --state folder]",
        metavar="WHERE",
    ),
]
OutFile = Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl to write.")]
CertFile = Annotated[Path | None, serving("SSL_CERTFILE", "For TLS.")]
KeyFile = Annotated[Path | None, serving("SSL_KEYFILE", "For TLS.")]
NoAuth = Annotated[bool, serving("NO_AUTH", "Serve other machines without keys.", "--no-auth")]


def reading(given: dict[str, Any]) -> ReadOptions:
    """From a command's arguments."""
    return ReadOptions(**{name: given[name] for name in vars(ReadOptions()) if name in given})


def places_of(state: str, journal: str | None) -> "Places":
    from askance.engine.live.places import Places

    return Places(state, journal)
