"""Writing a stream of frames to one file."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Full, Queue

import polars as pl
from polars.io.plugins import register_io_source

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
    # Polars cannot append to Parquet: it pulls frames, on a thread of its own. They are made on
    # this one, so that errors and interrupts come out as themselves.
    frames = iter(frames)
    first, waiting = next(frames, pl.DataFrame()), Queue[pl.DataFrame | None](1)

    def pulled(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        while (frame := waiting.get()) is not None:
            yield frame

    def offer(frame: pl.DataFrame | None) -> bool:
        while not written.done():
            with suppress(Full):
                waiting.put(frame, timeout=0.05)
                return True
        return False

    with path.open("wb") as file, ThreadPoolExecutor(1) as writer:
        source = register_io_source(pulled, schema=first.schema)
        written = writer.submit(source.sink_parquet, file, compression="snappy")
        try:
            all(map(offer, frames))
        finally:
            offer(None)
        written.result()


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
