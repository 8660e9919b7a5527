"""One file or frame of a table, and the conventions that its cells follow."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from askance.errors import AskanceError
from askance.tables.cells import present
from askance.tables.dates import look_like_dates, split
from askance.tables.instants import could_be_serials
from askance.tables.numbers import decimal_votes, plainly_pointed
from askance.tables.options import DATE_ORDERS
from askance.tables.written_times import fitting_orders, likely_orders, readings

MAX_COLUMNS = 2_000
_SAMPLE = 2_000
_SMALLEST_SAMPLE = 100


class Cells(NamedTuple):
    cells: pl.DataFrame
    rows: NDArray[np.int64]  # as the user's editor or spreadsheet numbers them


@dataclass
class Part:
    name: str
    schema: pl.Schema
    height: int
    read: Callable[[Sequence[str]], Iterator[Cells]]
    usual_decimal: str | None = None  # what the format implies, where the cells do not tell
    notes: list[str] = field(default_factory=list)
    unread: dict[str, set[int]] = field(default_factory=dict)
    read_rows: Callable[[Sequence[str], range], Cells] | None = None  # where the format can seek
    _marks: dict[str, str | None] = field(default_factory=dict)
    _orders: dict[tuple[str, tuple[str, ...]], tuple[str, ...]] = field(default_factory=dict)
    _serials: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def samples(self) -> dict[str, pl.Series]:
        """Each column's first filled cells, however far down they are."""
        samples = {name: pl.Series(dtype=dtype) for name, dtype in self.schema.items()}
        wanted = list(samples)
        for batch in self.read(list(samples)):
            for name in wanted:
                cells = batch.cells[name].drop_nulls()
                if cells.dtype.is_numeric():
                    samples[name].append(cells.drop_nans().head(_SAMPLE))
                    continue
                if cells.dtype == pl.String and _are_finite(cells.head(_SAMPLE)):
                    samples[name].append(cells.head(_SAMPLE))  # none is blank, and that is quick
                    continue
                filled = present(cells.head(_SAMPLE)).is_not_null()
                if not filled.all():
                    filled = present(cells).is_not_null()
                samples[name].append(cells.gather(filled.arg_true().head(_SAMPLE)))
            wanted = [name for name in wanted if len(samples[name]) < _SMALLEST_SAMPLE]
            if not wanted:
                break
        return samples

    def decimal_mark(self, column: str, remembered: str | None = None) -> str | None:
        """By the column's cells, the other columns, the model's memory and then the format."""
        if column not in self._marks and plainly_pointed(self.samples[column]):
            self._marks[column] = "."
        if column not in self._marks:
            # The first cells that tell are enough: any that disagree are refused when read.
            tallies = (+Counter(decimal_votes(present(cells))) for cells in self._cells(column))
            tally = next(filter(None, tallies), None)
            self._marks[column] = tally.most_common(1)[0][0] if tally else self._common_mark
        return self._marks[column] or remembered or self.usual_decimal

    def mark_so_far(self, column: str) -> str | None:
        """The same without reading on, for a column that may hold no mark at all."""
        if column in self._marks:
            return self.decimal_mark(column)
        return self.usual_decimal or self._common_mark

    def date_orders(self, column: str, remembered: Sequence[str] = ()) -> tuple[str, ...]:
        """The orders that the column's cells, the other columns and the model's memory leave."""
        key = column, tuple(remembered)
        if key not in self._orders:
            days: set[str] = set()
            for cells in self._cells(column):
                days |= _days(cells)
                orders = fitting_orders(days)
                if not (kept := tuple(order for order in orders if order in remembered)):
                    orders = likely_orders(days, orders)
                if len(orders) == 1 and (len(days) > 1 or len(fitting_orders(days)) == 1):
                    break
            if len(orders) > 1:
                told = tuple(order for order in kept or orders if order in self._common_orders)
                orders = told or kept or orders
            self._orders[key] = orders
        return self._orders[key]

    def orders_so_far(self, column: str) -> tuple[str, ...] | None:
        return self._orders.get((column, ()))

    def note(self, rows: NDArray[np.int64], what: str) -> None:
        """Cells that were read as missing. Reading them again counts them once."""
        self.unread.setdefault(what, set()).update(rows.tolist())

    def holds_serial_dates(self, column: str) -> bool:
        if column not in self._serials:
            self._serials[column] = all(map(could_be_serials, self._cells(column)))
        return self._serials[column]

    def _cells(self, column: str) -> Iterator[pl.Series]:
        """The sample, which spares most callers a pass over the file, and then every cell."""
        yield self.samples[column]
        for batch in self.read([column]):
            yield batch.cells[column]

    @cached_property
    def _common_mark(self) -> str | None:
        marks: Counter[str] = Counter()
        for sample in self.samples.values():
            if sample.dtype == pl.String:
                tally = Counter(decimal_votes(present(sample)))
                if tally.total() * 20 > sample.n_unique():  # not a stray cell in free text
                    marks += tally
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _common_orders(self) -> set[str]:
        orders = set(DATE_ORDERS)
        for sample in self.samples.values():
            if sample.dtype == pl.String and look_like_dates(present(sample.head(50))).any():
                days = _days(sample)
                orders &= set(likely_orders(days, fitting_orders(days)))
        return orders


def _are_finite(text: pl.Series) -> bool:
    return bool(text.cast(pl.Float64, strict=False).is_finite().all(ignore_nulls=False))


def _days(cells: pl.Series) -> set[str]:
    return {day for day in split(present(cells))[0].drop_nulls().unique() if readings(day)}


def rows_note(rows: Collection[int], what: str) -> str:
    many = f"{len(rows):,} rows, from row {min(rows)}, have" if len(rows) > 1 else ""
    return f"{many or f'row {min(rows)} has'} {what}, which counts as missing"


def check_names(source: str, names: Sequence[str]) -> None:
    if not names:
        raise AskanceError(f"{source} is empty")
    if len(names) > MAX_COLUMNS:
        raise AskanceError(f"{source} has more than {MAX_COLUMNS:,} columns")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise AskanceError(f"{source} has {count} columns named '{name}'; rename all but one")


def in_memory(name: str, cells: pl.DataFrame, rows: NDArray[np.int64] | None = None) -> Part:
    check_names(name, cells.columns)
    numbered = np.arange(1, cells.height + 1) if rows is None else rows

    def read(columns: Sequence[str]) -> Iterator[Cells]:
        yield Cells(pl.DataFrame([cells[column] for column in columns]), numbered)

    return Part(name, cells.schema, cells.height, read)
