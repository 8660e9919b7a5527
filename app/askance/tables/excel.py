"""One sheet of an Excel workbook."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import fastexcel
import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.tables.cells import are_whole
from askance.tables.grid import HEAD_ROWS, Grid
from askance.tables.options import OptionNeededError, ReadOptions
from askance.tables.part import Cells, Part, in_memory, rows_note
from askance.tables.records import text_of

_DAY_ZERO = "^(?:1899-12-31|1904-01-01) "  # the dates that Excel gives to a time of day

_Text = tuple[pl.DataFrame, list[tuple[int, int]]]  # with the row and column of each failed formula


def read_excel(path: Path, options: ReadOptions) -> Part:
    try:
        return _read(fastexcel.read_excel(path), path.name, options)
    except fastexcel.FastExcelError:
        raise AskanceError(
            f"{path.name} is damaged, protected by a password or not an Excel workbook"
        ) from None


def _read(book: fastexcel.ExcelReader, name: str, options: ReadOptions) -> Part:
    sheet, (text, failed) = _choose_sheet(book, name, options.sheet)
    grid = Grid(name, text.head(HEAD_ROWS).rows(), options.columns)
    text.columns = grid.names
    body = Cells(text.slice(grid.header_row), np.arange(grid.header_row, text.height) + 1)
    text, rows = grid.records(body, survey=True)
    columns, notes = grid.conclude()

    def reload(dtype: Literal["float", "boolean"]) -> pl.DataFrame:
        cells = _load(book, sheet, dtype).to_polars()[rows - 1]
        cells.columns = grid.names
        return cells

    # Text that spells a number loads as a float too, but only a true number loads as a boolean.
    numbers, truths = reload("float"), reload("boolean")
    cells = [
        _typed(text[column], numbers[column], truths[column].is_not_null(), options.decimal)
        for column in columns
    ]
    part = in_memory(name, pl.DataFrame(cells), rows)
    records, failures = set(rows.tolist()), defaultdict(list)
    for row, at in failed:
        if row + 1 in records:
            failures[f"a failed formula in '{grid.names[at]}'"].append(row + 1)
    part.notes = notes + [f"{name}: {rows_note(own, what)}" for what, own in failures.items()]
    return part


def _load(
    book: fastexcel.ExcelReader, sheet: str, dtype: Literal["string", "float", "boolean"]
) -> fastexcel.ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _text(book: fastexcel.ExcelReader, sheet: str) -> _Text:
    cells, failed = _load(book, sheet, "string").to_arrow_with_errors()
    return pl.DataFrame(cells), [error.offset_position for error in failed.errors] if failed else []


def _choose_sheet(book: fastexcel.ExcelReader, name: str, wanted: str | None) -> tuple[str, _Text]:
    sheets = book.sheet_names
    if wanted is not None:
        sheets = [sheet for sheet in sheets if sheet.strip().lower() == wanted.strip().lower()]
        if not sheets:
            raise AskanceError(
                f"{name} has no sheet '{wanted}'; give --sheet one of {', '.join(book.sheet_names)}"
            )
    loaded = ((sheet, _text(book, sheet)) for sheet in sheets)
    filled = {
        sheet: text
        for sheet, text in loaded
        if any((column.str.strip_chars() != "").any() for column in text[0])
    }
    if len(filled) > 1:
        raise OptionNeededError(
            f"{name} has several filled sheets; give --sheet one of {', '.join(filled)}", "sheet"
        )
    if not filled:
        raise AskanceError(f"{name} is empty" + (f" on sheet '{wanted}'" if wanted else ""))
    return filled.popitem()


def _typed(text: pl.Series, numbers: pl.Series, native: pl.Series, mark: str | None) -> pl.Series:
    """The column in the type that all its cells share, or else as text."""
    if text.null_count() == len(text):
        return text
    truths = text.is_in(["true", "false"])
    if (native & truths).sum() == text.count():
        return text == "true"
    native = native & ~truths.fill_null(False)
    if native.sum() == text.count():
        return numbers.cast(pl.Int64) if are_whole(numbers) else numbers
    text = text.str.replace(_DAY_ZERO, "")
    moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if moments.count() == text.count():
        return moments
    return text.scatter(native.arg_true(), text_of(numbers.filter(native), mark))
