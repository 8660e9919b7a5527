"""Writing a stream of frames to one file."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from askance.atomic import replacing
from askance.errors import AskanceError
from askance.tables.cells import as_text

_FORMULA = r"^(?:[\t\r]|[\s\x00]*[=+@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}-])"
# One quick pass clears a column of words or of plain numbers, negative ones included.
_MAY_RUN = r"^(?:[^!-<>?A-~]|\+|-[0-9.]*[^0-9.])"
_NEGATIVE_NUMBER = r"^ *-(?:\p{Sc}? ?[.,]?[0-9][0-9.,'\p{Zs}]*(?:[eE][+-]?[0-9]+|\p{Sc}|%)?)? *$"


def check_output(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise AskanceError(
            f"{path.name} has an unknown extension; use .csv, .tsv, .parquet or .jsonl"
        )
    if path.is_dir():
        raise AskanceError(f"{path} is a folder")


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write frames of one schema, in the format of the extension. A failure leaves no file."""
    check_output(path)
    try:
        with replacing(path) as scratch:
            _WRITERS[path.suffix.lower()](frames, scratch)
    except OSError as error:
        raise AskanceError(f"cannot write {path}: {error.strerror or error}") from None


def _write_delimited(frames: Iterable[pl.DataFrame], path: Path, separator: str) -> None:
    def write(frame: pl.DataFrame) -> None:
        texts = pl.DataFrame([_written(column) for column in frame])
        suspects = texts.select(pl.col(pl.String).str.contains(_MAY_RUN).any())
        cells = pl.DataFrame(
            [_inert(c) if c.name in suspects and suspects[c.name].item() else c for c in texts]
        )
        cells.write_csv(file, separator=separator, include_header=False)

    # Each frame is written while the next is made.
    with path.open("wb") as file, ThreadPoolExecutor(1) as writer:
        written = None
        for frame in frames:
            if written is None:
                write(pl.DataFrame([frame.columns], orient="row"))
            else:
                written.result()
            written = writer.submit(write, frame)
        if written:
            written.result()


def _written(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime) and not cells.dtype.time_zone:
        return cells.dt.to_string("%F %T%.f")  # as spreadsheets read it
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return cells
    return as_text(cells)


def _inert(text: pl.Series) -> pl.Series:
    """With an apostrophe before any text that a spreadsheet would run."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return text.zip_with(~runs, "'" + text)


def _write_json_lines(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            columns = [as_text(cells) if cells.dtype == pl.Binary else cells for cells in frame]
            pl.DataFrame(columns).write_ndjson(file)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    folder = path.resolve().parent  # beside the output, because /tmp may be memory
    # Polars cannot append to Parquet, and would run `frames` on a thread of its own if it pulled
    # them. So they wait in files with no name, which a kill cannot leave behind.
    with ExitStack() as stack, path.open("wb") as file:
        pieces: list[IO[bytes]] = []
        for group in _grouped(frames):
            pieces.append(stack.enter_context(TemporaryFile(dir=folder)))
            pl.concat(group).write_ipc(pieces[-1], compression="uncompressed")
            pieces[-1].seek(0)
        whole = pl.scan_ipc(pieces) if pieces else pl.LazyFrame()
        whole.sink_parquet(file, compression="snappy")


def _grouped(frames: Iterable[pl.DataFrame]) -> Iterator[list[pl.DataFrame]]:
    """Ever larger, up to a limit, since each piece holds a descriptor."""
    group, size, most = [], 0.0, 2**20
    for frame in frames:
        group.append(frame)
        if (size := size + frame.estimated_size()) > most:
            yield group
            group, size, most = [], 0, min(most + 2**20, 2**28)
    if group:
        yield group


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
