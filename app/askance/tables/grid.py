"""Finding the table in a grid laid out for people: titles, empty rows, headers and totals."""

import re
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.tables.options import OptionNeededError
from askance.tables.part import Cells, check_names
from askance.tables.values import SPACE
from askance.tables.written_numbers import layout_of
from askance.tables.written_times import clock_span, readings

HEAD_ROWS = 200
_SUMMARY_ROWS, _ROWS_TO_TELL = 20, 20
_NO_DATE = re.compile(r"[^0-9]*[0-9]*[.,]?[0-9]*").fullmatch
_TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?total[es]?|sum|summe|gesamt|gesamtsumme|totaal) ?:?$"

Row = Sequence[str | None]


class Grid:
    """The layout that a file's first rows show. Rows left out, unless empty, go into `notes`."""

    def __init__(self, source: str, head: Sequence[Row], names: Sequence[str] = ()) -> None:
        self.source = source
        rows = [_trimmed(row) for row in head]
        if not any(map(any, rows)):
            raise AskanceError(f"{source} is empty")
        start = _header_index(rows)
        self._header, self.header_row, self._notes = rows[start], start + 1, []
        if _is_data(self._header):
            self._header, self.header_row = _named(source, start + 1, rows[start], names), start
        elif names:
            self._notes.append(f"{source}: has a header of its own, so --columns is not used")
        self.names: list[str] = []
        for at, name in enumerate(self._header):
            self.names.append(name if name and name not in self.names else f"column_{at + 1}")
            if name and name != self.names[-1]:
                self._notes.append(f"{source}: the second '{name}' is called {self.names[-1]}")
        check_names(source, self.names)
        self._unused = {self.names[at] for at, name in enumerate(self._header) if not name}
        body = [row for row in rows[self.header_row :] if any(row) and not _is_labelled_total(row)]
        body = body[:-1] or body  # the last row may be a footnote
        self._dated = _date_columns(body)
        body = [row for row in body if self._has_date(row)] or body
        self._usually_filled = [
            at
            for at in range(len(self.names))
            if sum(any(row[at : at + 1]) for row in body) >= 0.9 * len(body)
        ]
        lead, *others = self._usually_filled or [0]
        # Notes and balances leave most cells blank, so a few columns show them.
        few = others[:: max(len(self._usually_filled) // 4, 1)] if self._dated else []
        self.telling = [self.names[at] for at in (lead, *few)]
        self._total_is_a_value = sum(map(_is_labelled_total, rows)) > 1  # the fuel brand, say
        self._last: tuple[int, list[str]] | None = None
        self._left_out: dict[str, list[int]] = {}
        for number, row in enumerate(rows[:start], 1):
            if any(row):
                self._left_out.setdefault("above the header", []).append(number)

    def records(self, batch: Cells, survey: bool = False) -> Cells:
        """The rows that are records. One pass over the file, in order, must be a `survey`."""
        cells, rows = batch
        suspects = self._odd(cells).arg_true()
        keep = np.ones(len(rows), dtype=bool)
        for at, row in zip(suspects, cells[suspects].iter_rows(), strict=True):
            if reason := self._reason_to_skip(rows[at], _trimmed(row)):
                keep[at] = False
                if survey and reason != "empty":
                    self._left_out.setdefault(reason, []).append(rows[at])
        if not keep.all():
            cells, rows = cells.filter(keep), rows[keep]
        if survey and len(rows):
            self._last = rows[-1], _trimmed(cells.row(-1))
            self._unused = {
                name for name in self._unused if (cells[name].str.strip_chars(SPACE) == "").all()
            }
        return Cells(cells, rows)

    def surveyed_at_a_glance(self, telling: pl.DataFrame, number: int, last: Row) -> bool:
        """In place of `records`, if the `telling` columns of whole rows show all to be records."""
        if self._unused or self._odd(telling).any():
            return False
        self._last = number, _trimmed(last)
        return True

    def conclude(self) -> tuple[list[str], list[str]]:
        """After the survey: the columns that have a name or a value, and the notes."""
        if self._last:
            number, row = self._last
            lone = sum(map(bool, row)) == 1 and self._gaps(row) >= 3
            if lone or (_is_labelled_total(row) and not self._total_is_a_value):
                raise self._unsure(number)
        notes = [
            f"{self.source}: left out row {rows[0]}"
            + (f" and {len(rows) - 1:,} more" if len(rows) > 1 else "")
            + f" ({reason})"
            for reason, rows in self._left_out.items()
        ]
        return [name for name in self.names if name not in self._unused], notes + self._notes

    def _odd(self, cells: pl.DataFrame) -> pl.Series:
        lead = cells[self.telling[0]].fill_null("").str.strip_chars(SPACE)
        odd = lead.is_in(["", *self._header]) | lead.str.contains(_TOTAL)
        for name in self.telling[1:]:
            odd |= cells[name].str.len_bytes().fill_null(0) == 0
        return odd

    def _reason_to_skip(self, number: int, row: list[str]) -> str | None:
        if not any(row):
            return "empty"
        if row == self._header:
            return "repeated header"
        if sorted(row) == sorted(self._header):
            raise AskanceError(
                f"{self.source}, row {number}: the header is repeated in another order; "
                "give the parts as separate files"
            )
        if _is_labelled_total(row) and (gaps := self._gaps(row)):
            if gaps == 1:
                raise self._unsure(number)
            return "totals"
        if self._dated and 2 * self._gaps(row) >= max(len(self._usually_filled), 3):
            # A payment that lacks much still starts with its id, and a note with a few words.
            is_id = row[0] and 0 not in self._dated and " " not in row[0]
            has_words = not all(layout_of(cell).marks for cell in row if cell)
            apart = self._gaps(row) == len(self._usually_filled) > 2
            if (has_words or apart) and not is_id and not self._has_date(row):
                return "no date and little else: notes, balances or continuation lines"
        return None

    def _has_date(self, row: list[str]) -> bool:
        return any(_is_date(cell) for at in self._dated for cell in row[at : at + 1])

    def _gaps(self, row: list[str]) -> int:
        return sum(not row[at] for at in self._usually_filled)

    def _unsure(self, number: int) -> AskanceError:
        return AskanceError(
            f"{self.source}, row {number}: looks like a total or a footnote; "
            "remove it, or fill it in if it is a transaction"
        )


def _trimmed(row: Row) -> list[str]:
    return [(cell or "").strip(SPACE) for cell in row]


def _header_index(rows: list[list[str]]) -> int:
    """The first row about as full as the records, unless it heads only a summary above them."""
    rows = [row if "".join(row).strip("-=_*") else [] for row in rows]  # rules drawn across
    filled = [row for row in rows if any(row)] or [[]]
    filled = filled[len(filled) // 3 :]
    dated = _date_columns(filled)
    records = [row for row in filled if any(_is_date("".join(row[at : at + 1])) for at in dated)]
    typical = median_high(sum(map(bool, row)) for row in records or filled)
    # pandas leaves the first column, its index, without a name.
    first, *others = [
        at
        for at, row in enumerate(rows)
        if any(row) and 1 + sum(map(bool, row[1:])) > 0.75 * typical
    ] or [0]
    for above, at in enumerate(others[:_SUMMARY_ROWS] if dated else ()):
        row = rows[at]
        # Names stand wherever the records have dates, and the rows above have other shapes.
        if (
            2 * above < len(others)
            and all(any(row[column : column + 1]) for column in dated)
            and sorted(row) != sorted(rows[first])
            and not _is_data(row)
            and not any(layout_of(cell).marks for cell in row)
            and (not any(rows[at - 1][1:]) or _is_data(rows[first]) or len(row) != len(rows[first]))
        ):
            first = at
    return first


def _date_columns(rows: list[list[str]]) -> list[int]:
    """Those whose filled cells are mostly dates, in a fifth of the rows or more."""
    rows, found = rows[:: max(len(rows) // _ROWS_TO_TELL, 1) | 1], []
    for at in range(max(map(len, rows), default=0)):
        cells = [row[at] for row in rows if any(row[at : at + 1])]
        dates = sum(map(_is_date, cells))
        if 2 * dates > len(cells) and 5 * dates >= len(rows):
            found.append(at)
    return found


def _named(source: str, number: int, row: list[str], names: Sequence[str]) -> list[str]:
    """The header for a file whose first row is a record."""
    needed = max(at for at, cell in enumerate(row) if cell) + 1
    if not needed <= len(names) <= len(row):
        raise OptionNeededError(
            f"{source}, row {number}: expected a name for each column, found values; name its "
            f"{needed} columns in order, as in --columns date,shop,amount",
            "columns",
        )
    return [*names, *[""] * (len(row) - len(names))]


def _is_date(cell: str) -> bool:
    if _NO_DATE(cell):
        return False
    start, end = clock_span(cell)
    return bool(readings(f"{cell[:start]} {cell[end:]}"))


def _is_data(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    if cells == [str(at) for at in range(len(cells))]:  # pandas' default names
        return False
    numbers = [cell for cell in cells if layout_of(cell).marks]
    telling = any(re.search("[0-9][.,][0-9]|[0-9]{5}", cell) for cell in numbers)
    return telling or numbers == cells or any(map(_is_date, cells))


def _is_labelled_total(row: list[str]) -> bool:
    label, *rest = [cell for cell in row if cell] or [""]
    return bool(re.match(_TOTAL, label)) and all(layout_of(cell).marks for cell in rest)
