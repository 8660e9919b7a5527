"""Consecutive rows of one file, and their cells as typed values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

import polars as pl

from askance.errors import AskanceError
from askance.tables import cells, instants
from askance.tables.cells import CellError, Floats
from askance.tables.locales import zone_written
from askance.tables.numbers import numbers, require_one_currency
from askance.tables.options import ReadOptions, Spelling
from askance.tables.part import Cells, Part
from askance.tables.schemas import conform
from askance.tables.values import iso_date
from askance.tables.written_numbers import FAILED_FORMULA, sign
from askance.tables.written_times import UNDATED, iso_formatted

_UNKNOWN = Spelling()


@dataclass(frozen=True)
class Chunk:
    """Readers give NaN or null for a missing cell, and raise `AskanceError` for a malformed one."""

    start: int
    _batch: Cells
    _part: Part
    _names: Mapping[str, str]  # the part's own name for each of the table's columns that it has
    _schema: pl.Schema
    _options: ReadOptions
    _usual: ReadOptions  # those that the model was trained with
    _texts: dict[str, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._batch.rows)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The cells as the file had them, in the same types for every chunk of the table."""
        if self._batch.cells.schema == self._schema:
            return self._batch.cells
        own = {column: self._cells(column) for column in self._schema if column in self._names}
        return conform(pl.DataFrame(own), self._schema, len(self))

    def unread(self) -> dict[str, set[int]]:
        """Its rows in which a cell was read as missing, by cause."""
        causes = list(self._part.unread.items())
        return {what: rows & {*self._batch.rows.tolist()} for what, rows in causes}

    def numbers(self, column: str, spelling: Spelling | None = None) -> Floats:
        spelling = spelling or _UNKNOWN

        def mark() -> str | None:
            name = self._names[column]
            return self._options.decimal or self._part.decimal_mark(name, spelling.decimal)

        with self._reading(column) as raw:
            try:
                return numbers(raw, mark, spelling.debit_sign)
            except CellError:
                rest = self._without(raw, FAILED_FORMULA, f"a failed formula in '{column}'")
                return numbers(rest, mark, spelling.debit_sign)

    def signs(self, column: str, spelling: Spelling | None) -> Floats:
        """1 or -1, from a column that says which rows are debits and which credits."""
        with self._reading(column) as raw:
            signs = cells.by_rule(
                cells.keys(raw), lambda key: sign(key, spelling or _UNKNOWN), pl.Float64
            )
            return cells.floats(signs.fill_null(1))

    def require_one_currency(self, column: str, earlier: str | None, whose: str) -> str | None:
        with self._reading(column) as raw:
            return require_one_currency(raw, earlier, whose)

    def labels(self, column: str) -> Floats:
        """1 for fraud and 0 for none, from booleans or words."""
        with self._reading(column) as raw:
            return cells.labels(raw, self._options.fraud_value, self._usual.fraud_value)

    def text(self, column: str) -> pl.Series:
        """Trimmed, and null for a blank or a marker such as N/A."""
        if column not in self._texts:
            self._texts[column] = cells.present(self._cells(column))
        return self._texts[column]

    def booleans(self, column: str) -> Floats:
        with self._reading(column) as raw:
            return cells.booleans(raw)

    def keys(self, column: str) -> pl.Series:
        with self._reading(column) as raw:
            return cells.keys(raw).alias(column)

    def instants(
        self,
        columns: Sequence[str],
        home: tzinfo,
        spelling: Spelling | None = _UNKNOWN,
        zones: str | None = None,
    ) -> Floats:
        """Seconds since 1970. A date is one column or three, and a time of day may follow.

        Times without an offset are in the column `zones`, the spelling's zone, or else `home`.
        """
        if not 1 <= len(columns) <= 4:
            raise AskanceError("a time is one column, Date+Time, or Year+Month+Day+Time")

        def read(zone: tzinfo) -> Floats:
            has_clock = len(columns) % 2 == 0
            day_zone = instants.UTC if has_clock else zone
            if len(columns) > 2:
                days = self._midnights(columns[:3], day_zone)
            else:
                days = self._instants(columns[0], day_zone, home, spelling, has_clock)
            if not has_clock:
                return days
            with self._reading(columns[-1]) as raw:
                return instants.at_clocks(days, raw, zone, home)

        if zones is None:
            return read(zone_written(spelling.zone, home) if spelling and spelling.zone else home)
        with self._reading(zones) as raw:
            return instants.in_zones(read, raw, home)

    def _midnights(self, columns: Sequence[str], zone: tzinfo) -> Floats:
        year, month, day = map(self.keys, columns)
        with self._reading(columns[2]):
            dates = cells.by_rule(
                year + "\0" + month + "\0" + day,
                lambda parts: iso_date(*parts.split("\0", 2)),
                pl.String,
            )
            return instants.instants(dates + "T00:00:00", zone, zone)

    def _instants(
        self, column: str, zone: tzinfo, home: tzinfo, spelling: Spelling | None, local_day: bool
    ) -> Floats:
        name = self._names.get(column)

        def orders() -> Sequence[str]:
            if self._options.date_order:
                return [self._options.date_order]
            assert name is not None
            if spelling is None and "-" not in str(raw.drop_nulls().first())[:3]:
                return self._part.date_orders(name, ("dmy", "mdy"))  # as its model was trained
            return self._part.date_orders(name, spelling.date_orders if spelling else ())

        with self._reading(column) as raw:
            layout = self._options.time_format or (spelling and spelling.time_format)
            if local_day and raw.dtype == pl.Datetime:
                raw = raw.dt.date()
            elif layout and not raw.dtype.is_temporal():
                raw = _formatted(cells.present(raw), layout)
            elif name is not None and self._part.holds_serial_dates(name):
                raw = instants.from_serials(self.numbers(column))
            try:
                return instants.instants(raw, zone, home, orders)
            except CellError:
                # Words among dates, as against a column of words.
                sample = cells.present(self._part.samples[self._names[column]])
                if sample.str.contains(UNDATED).all() and not (spelling and spelling.undated):
                    raise
                rest = self._without(raw, UNDATED, undated_note(column))
                return instants.instants(rest, zone, home, orders)

    def _without(self, raw: pl.Series, pattern: str, what: str) -> pl.Series:
        text = cells.present(raw)
        if not (found := text.str.contains(pattern).fill_null(False)).any():
            return raw
        self._part.note(self._batch.rows[found.to_numpy()], what)
        return cells.blanked(text, found)

    def _cells(self, column: str) -> pl.Series:
        if column in self._schema and column not in self._names:
            return pl.Series(dtype=pl.String).extend_constant(None, len(self))
        return self._batch.cells[self._names[column]]

    @contextmanager
    def _reading(self, column: str) -> Iterator[pl.Series]:
        try:
            yield self._cells(column)
        except CellError as error:
            raise AskanceError(
                f"{self._part.name}, row {self._batch.rows[error.index]}: "
                f"the value in column '{self._names.get(column, column)}' {error.problem}"
            ) from None


def undated_note(column: str) -> str:
    return f"a word in place of a date in '{column}'"


def _formatted(text: pl.Series, layout: str) -> pl.Series:
    """As ISO 8601. Other cells may be that already, but digits are not taken for an epoch."""
    iso = cells.by_rule(text, lambda cell: iso_formatted(cell, layout), pl.String)
    stray = iso.is_null() & ~text.str.contains(rf"^\d{{4}}-\d\d-\d\d|{UNDATED}")
    cells.refuse(stray, f"does not fit the time format {layout}; correct it, or set --time-format")
    return iso.fill_null(text)
