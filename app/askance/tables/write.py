"""Writing a stream of frames to one file."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from queue import Full, Queue
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from askance.atomic import replacing
from askance.errors import AskanceError
from askance.tables.cells import as_text
from askance.tables.joining import join_cells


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


def _send_to_disk(file: IO[bytes]) -> None:
    """Start writing out what is there, and free the pages that are done. Else a large file fills
    the system's cache, which costs more than the writing, and all of it waits for the last sync."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _write_delimited(frames: Iterable[pl.DataFrame], path: Path, separator: str) -> None:
    def write(frame: pl.DataFrame) -> None:
        parts: list[pl.Series] = []
        for are_text, run in groupby(map(_written, frame), lambda cells: cells.dtype == pl.String):
            columns = list(run)
            parts += [join_cells(columns, separator)] if are_text else columns
        pl.DataFrame({str(at): part for at, part in enumerate(parts)}).write_csv(
            file, separator=separator, include_header=False, quote_style="never"
        )
        _send_to_disk(file)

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


def _write_json_lines(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            columns = [as_text(cells) if cells.dtype == pl.Binary else cells for cells in frame]
            pl.DataFrame(columns).write_ndjson(file)
            _send_to_disk(file)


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
        _send_to_disk(file)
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
