"""Users' files and frames as one table, with columns bound by name."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import polars as pl

from askance.errors import AskanceError
from askance.tables.cells import as_text
from askance.tables.chunk import Chunk, undated_note
from askance.tables.delimited import read_delimited
from askance.tables.excel import read_excel
from askance.tables.frames import read_frame, read_parquet
from askance.tables.json_lines import read_json_lines
from askance.tables.kinds import Kind, kind_of
from askance.tables.options import OptionNeededError, ReadOptions, Spelling
from askance.tables.part import Cells, Part, check_names, rows_note
from askance.tables.schemas import common_type
from askance.tables.text import require_modest_expansion
from askance.tables.values import SPACE

__all__ = ["Chunk", "Kind", "Source", "Table", "open_table"]


class _ArrayLike(Protocol):
    def __array__(self) -> Any: ...


_Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = _Path | Sequence[_Path] | pl.DataFrame | pl.LazyFrame | _ArrayLike

_TEXT_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
}
_READERS = {
    **_TEXT_READERS,
    **{f"{extension}.gz": reader for extension, reader in _TEXT_READERS.items()},
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), read_excel),
}


class Table:
    def __init__(self, parts: Sequence[Part], options: ReadOptions, usual: ReadOptions) -> None:
        self.columns: list[str] = []
        self.rows = sum(part.height for part in parts)
        self._options, self._usual = options, usual
        self._parts = [(part, self._bind(part)) for part in parts]
        check_names("the data", self.columns)
        self._types = {
            column: common_type(part.schema[name] for part, name in self._holders(column))
            for column in self.columns
        }

    @property
    def notes(self) -> list[str]:
        """Of rows that were left out, and of cells read as missing so far. Show them last."""
        return [
            note
            for part, _ in self._parts
            for note in part.notes
            + [f"{part.name}: {rows_note(rows, what)}" for what, rows in part.unread.items()]
        ]

    def forget_unread(self) -> None:
        """After trying columns out, so that notes tell only of those that are then used."""
        for part, _ in self._parts:
            part.unread.clear()

    def spelling(self, columns: Sequence[str], is_time: bool, given: Spelling) -> Spelling:
        """`given`, with the conventions that reading these columns has shown all files to share."""
        holders = [holder for column in columns for holder in self._holders(column)]
        texts = [(part, name) for part, name in holders if part.schema[name] == pl.String]
        options = self._options
        if not is_time:
            marks = {options.decimal or part.mark_so_far(name) for part, name in texts} - {None}
            decimal = marks.pop() if len(marks) == 1 else None
            return replace(given, as_text=bool(texts), decimal=decimal)
        found = {order for part, name in texts for order in part.orders_so_far(name) or ()}
        days = self._holders(columns[0]) if len(columns) < 3 and not options.time_format else []
        return replace(
            given,
            date_orders=tuple(sorted({options.date_order} if options.date_order else found)),
            time_format=options.time_format,
            day_numbers=any(part.holds_serial_dates(name) for part, name in days),
            undated=any(undated_note(columns[0]) in part.unread for part, _ in texts),
        )

    def find(self, name: str) -> str | None:
        """The column of this name: exactly, or else ignoring letter case and surrounding space."""
        return name if name in self._types else _alike(name, self.columns)

    def absent(self, column: str) -> list[str]:
        """The names of the files that lack a column."""
        return [part.name for part, names in self._parts if column not in names]

    def kind(self, column: str) -> Kind:
        samples = [part.samples[name] for part, name in self._holders(column)]
        if len({sample.dtype for sample in samples}) > 1:
            samples = [as_text(sample) for sample in samples]
        return kind_of(pl.concat(samples))

    def chunks(self, columns: Sequence[str] | None = None, rows: int = 100_000) -> Iterator[Chunk]:
        """Every row in file order, at most `rows` at a time. No rows make one empty chunk."""
        schema, start = self._schema(columns), 0
        for part, names in self._parts:
            for cells, numbers in part.read([names[name] for name in schema if name in names]):
                for at in range(0, len(numbers), rows):
                    batch = Cells(cells.slice(at, rows), numbers[at : at + rows])
                    yield Chunk(start, batch, part, names, schema, self._options, self._usual)
                    start += len(batch.rows)
        if not start:
            nothing = Cells(pl.DataFrame(), pl.Series(dtype=pl.Int64).to_numpy())
            yield Chunk(0, nothing, self._parts[0][0], {}, schema, self._options, self._usual)

    def spans(self, rows: int) -> list[range]:
        """All positions, at most `rows` at a time and each within a file. No rows make one span."""
        spans, start = [], 0
        for part, _ in self._parts:
            whole, start = range(start, start + part.height), start + part.height
            spans += [whole[at : at + rows] for at in range(0, part.height, rows)]
        return spans or [range(0)]

    def chunk(self, span: range, columns: Sequence[str] | None = None) -> Chunk:
        """One of `spans`, of Parquet files."""
        if not span:
            return next(self.chunks(columns))
        schema, (part, names, at) = self._schema(columns), self._locate(span.start)
        assert part.read_rows
        own = [names[name] for name in schema if name in names]
        batch = part.read_rows(own, range(at, at + len(span)))
        return Chunk(span.start, batch, part, names, schema, self._options, self._usual)

    def add_unread(self, span: range, unread: dict[str, set[int]]) -> None:
        """What another process found in the chunk of this span."""
        for what, rows in unread.items():
            if rows:
                self._locate(span.start)[0].unread.setdefault(what, set()).update(rows)

    def where(self, position: int) -> str:
        """The file and row at a position, counted from 0. This may read the file: for messages."""
        part, _, position = self._locate(position)
        for _, numbers in part.read([]):
            if position < len(numbers):
                break
            position -= len(numbers)
        return f"{part.name}, row {numbers[position]}"

    def _locate(self, position: int) -> tuple[Part, dict[str, str], int]:
        """The part that has a position, its names, and the position within it."""
        for part, names in self._parts:
            if position < part.height:
                return part, names, position
            position -= part.height
        raise IndexError("the table has no such row")

    def _schema(self, columns: Sequence[str] | None) -> pl.Schema:
        wanted = self.columns if columns is None else columns
        return pl.Schema({column: self._types[column] for column in wanted})

    def _bind(self, part: Part) -> dict[str, str]:
        """The part's name for each column that it has. Its new columns join the table."""
        unclaimed = [column for column in self.columns if column not in part.schema]
        names = {}
        for name in part.schema:
            column = name
            if name not in self.columns:
                if (alike := _alike(name, unclaimed)) is None:
                    self.columns.append(name)
                else:
                    unclaimed.remove(column := alike)
            names[column] = name
        return names

    def _holders(self, column: str) -> list[tuple[Part, str]]:
        return [(part, names[column]) for part, names in self._parts if column in names]


def open_table(
    source: Source, options: ReadOptions | None = None, usual: ReadOptions | None = None
) -> Table:
    """`usual` are the options that a model was trained with. Each applies where a file needs it."""
    options, usual = options or ReadOptions(), usual or ReadOptions()
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, Sequence) and all(isinstance(path, str | os.PathLike) for path in paths):
        if not paths:
            raise AskanceError("no files were given")
        return Table([_read_file(Path(path), options, usual) for path in paths], options, usual)
    return Table([read_frame(source, options)], options, usual)


def _read_file(path: Path, options: ReadOptions, usual: ReadOptions) -> Part:
    try:
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise AskanceError(f"{path} {problem}")
        with path.open("rb") as file:
            if not file.read(1):
                raise AskanceError(f"{path.name} is empty")
        for extension, reader in _READERS.items():
            if path.name.lower().endswith(extension):
                require_modest_expansion(path)
                return reader(path, options)
    except OptionNeededError as error:
        if getattr(options, error.option) or not (known := getattr(usual, error.option)):
            raise
        return _read_file(path, replace(options, **{error.option: known}), usual)
    except OSError as error:
        raise AskanceError(f"{path} cannot be read: {error.strerror}") from None
    raise AskanceError(
        f"{path.name} has an unknown extension; use .csv, .tsv, .jsonl (or their .gz), "
        ".parquet, .xlsx or .xls"
    )


def _alike(name: str, columns: Iterable[str]) -> str | None:
    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text.strip(SPACE)).casefold()

    wanted = folded(name)
    return next((column for column in columns if folded(column) == wanted), None)
