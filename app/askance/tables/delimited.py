"""CSV and TSV, a block of lines at a time."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.kernels.arrays import Bytes
from askance.kernels.compiled import light_kernel
from askance.kernels.simd import VECTOR_BYTES, bits_equal, count_bits, load, load_some, splat
from askance.tables.grid import HEAD_ROWS, Grid
from askance.tables.options import ReadOptions
from askance.tables.part import Cells, Part
from askance.tables.text import Blocks, open_text

BLOCK_CHARACTERS = 1 << 23
_NEWLINE = ord("\n")


def read_delimited(path: Path, options: ReadOptions) -> Part:
    file = _File(path, options)
    height = sum(len(batch.rows) for batch in file.read([], survey=True))
    columns, notes = file.grid.conclude()
    schema = pl.Schema(dict.fromkeys(columns, pl.String))
    # Where the comma is the decimal mark, programs choose another separator.
    return Part(path.name, schema, height, file.read, "." if file.separator == "," else None, notes)


class _File:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding
        heads = {separator: self._head(separator) for separator in ",;\t|"}
        self.separator = max(heads, key=lambda separator: _regularity(heads[separator]))
        self.grid = Grid(path.name, heads[self.separator], options.columns)
        # The first rows of the blocks that hold only records, one to a line.
        self._plain: set[int] = set()
        self._glancing = len(self.grid.names) > 2 * len(self.grid.telling)

    def read(self, columns: Sequence[str], survey: bool = False) -> Iterator[Cells]:
        with open_text(self.path, self.encoding) as stream:
            blocks = Blocks(stream, BLOCK_CHARACTERS)
            for _ in islice(self._reader(blocks.lines(), self.separator), self.grid.header_row):
                pass
            first = self.grid.header_row + 1
            while block := blocks.block():
                if survey and self._glancing and (rows := self._glance(block, first)):
                    self._plain.add(first)
                    yield Cells(pl.DataFrame(), np.arange(first, first + rows))
                    first += rows
                    continue
                plain = first in self._plain
                wanted = (columns or self.grid.names[:1]) if plain else self.grid.names
                quick = self._parse_regular(block, wanted, checked=plain)
                cells = self._parse_irregular(block, blocks, first) if quick is None else quick
                batch = Cells(cells, np.arange(first, first + cells.height))
                if not plain:
                    cells = self._unwrapped(cells)
                    batch = self.grid.records(Cells(cells, batch.rows), survey)
                    if quick is cells and len(batch.rows) == cells.height:
                        self._plain.add(first)
                first += cells.height
                yield Cells(pl.DataFrame([batch.cells[name] for name in columns]), batch.rows)

    def _glance(self, block: bytes, first: int) -> int:
        """How many rows it has, if a few columns show that each is a record; else 0."""
        text, width = np.frombuffer(block, np.uint8), len(self.grid.names)
        if b'"' in block or not (rows := _even_lines(text, ord(self.separator), width)):
            return 0
        telling = self._parse_regular(block, self.grid.telling, checked=True)
        last = block[block.rfind(b"\n", 0, -1) + 1 : -1].decode().split(self.separator)
        # A file with one doubtful row tends to have them throughout.
        self._glancing = telling is not None and self.grid.surveyed_at_a_glance(
            telling, first + rows - 1, last
        )
        return rows * self._glancing

    def _reader(
        self, lines: Iterable[str], separator: str, strict: bool = False
    ) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def _head(self, separator: str) -> list[list[str]]:
        rows: list[list[str]] = []
        # A stray quote is reported with its row when the file is read.
        with open_text(self.path, self.encoding) as stream, suppress(csv.Error):
            rows.extend(islice(self._reader(stream, separator), HEAD_ROWS))
        split = [_unwrap(row, separator) for row in rows]
        widths = {len(row) for row in (*split[:1], *rows) if any(row[1:])}
        return [new if len(new) in widths else old for old, new in zip(rows, split, strict=True)]

    def _unwrapped(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A spreadsheet that took a whole line for one cell saves it in quotes."""
        if cells.width < 2 or not cells.to_series(1).has_nulls():
            return cells
        lines = cells.to_series(0)
        lone = cells.to_series(1).is_null() & lines.str.contains(self.separator, literal=True)
        found = {
            at: [cell or None for cell in split]
            for at, row in zip(lone.arg_true(), cells.filter(lone).iter_rows(), strict=True)
            if len(split := _unwrap(list(row), self.separator)) == cells.width and not any(row[1:])
        }
        if not found:
            return cells
        mended = pl.DataFrame(list(found.values()), cells.schema, orient="row")
        return pl.DataFrame([cells[new.name].clone().scatter(list(found), new) for new in mended])

    def _parse_regular(
        self, data: bytes, columns: Sequence[str], checked: bool
    ) -> pl.DataFrame | None:
        """The fast way, or None for ragged rows, odd quotes and line breaks within cells."""
        if (
            not checked
            and b'"' in data
            and (data.count(b'"') % 2 or f'{self.separator} "'.encode() in data)
        ):
            return None
        names = self.grid.names
        wanted = set(columns)
        positions = [at for at, name in enumerate(names) if name in wanted]
        # A header of our own, so that neither a short first row nor a name can mislead Polars.
        header = self.separator.join(f"c{at}" for at in range(len(names))).encode() + b"\n"
        try:
            cells = pl.read_csv(
                header + data,
                separator=self.separator,
                infer_schema=False,
                columns=positions if checked else None,
            )
        except pl.exceptions.PolarsError:
            return None
        cells.columns = [names[at] for at in positions]
        if checked:
            return cells
        lines = np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
        return cells if cells.height == lines else None

    def _parse_irregular(self, data: bytes, rest: Blocks, first: int) -> pl.DataFrame:
        """Reads on from `rest` if the block ends inside a quoted cell."""
        block = data.decode()
        lines = io.StringIO(block)
        width = len(self.grid.names)
        rows: list[list[str | None]] = []
        try:
            for row in self._reader(chain(lines, rest.lines()), self.separator, strict=True):
                if "".join(row[width:]).strip():
                    raise AskanceError(
                        f"{self.path.name}, row {first + len(rows)}: has {len(row)} cells but the "
                        f"header has {width}; a cell that holds {self.separator!r} needs quotes"
                    )
                rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
                if lines.tell() == len(block):
                    break
        except csv.Error:
            raise AskanceError(
                f"{self.path.name}, row {first + len(rows)}: a quoted cell is not closed properly, "
                f"or a cell is longer than {csv.field_size_limit():,} characters"
            ) from None
        return pl.DataFrame(rows, dict.fromkeys(self.grid.names, pl.String), orient="row")


@light_kernel
def _even_lines(text: Bytes, separator: int, width: int) -> int:
    """How many lines there are, or 0 unless each has `width` cells and an end."""
    lines = separators = 0
    for at in range(0, len(text), VECTOR_BYTES):
        left = len(text) - at  # few processors can load only some bytes at speed
        vector = load(text, at) if left >= VECTOR_BYTES else load_some(text, at, left)
        found = bits_equal(vector, splat(np.uint8(separator)))
        ends = bits_equal(vector, splat(np.uint8(_NEWLINE)))
        while ends:
            lines += 1
            if separators + count_bits(found & (ends ^ ends - 1)) != lines * (width - 1):
                return 0
            ends &= ends - 1
        separators += count_bits(found)
    return lines if text[-1] == _NEWLINE else 0


def _unwrap(row: list[str], separator: str) -> list[str]:
    if row and row[0] and not any(row[1:]):
        with suppress(csv.Error):
            return next(csv.reader([row[0]], delimiter=separator, skipinitialspace=True))
    return row


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows a separator splits into the same number of cells, and that number."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count, width) if width > 1 else (0, int(max(widths, default=0) > 1))
