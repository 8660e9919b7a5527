"""Sources whose columns have types already: Parquet, Polars and pandas frames, and arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.tables.options import ReadOptions
from askance.tables.part import Cells, Part, check_names, in_memory
from askance.tables.records import frame_of, series_of
from askance.tables.values import MAX_NESTING, flatten

PARQUET_CELLS = 1 << 22  # handed on at a time
# Reading a piece of a row group costs nearly as much as all of it, so up to this many are whole.
_BATCHES_IN_GROUP = 8

_Leaves = dict[str, tuple[pl.Expr, pl.DataType]]


def read_parquet(path: Path, options: ReadOptions) -> Part:
    with _parquet_errors(path):
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        leaves = _leaves(path.name, scan.collect_schema())
        height = scan.select(pl.len()).collect().item()
    group_ends = _group_ends(path)

    def read_rows(columns: Sequence[str], rows: range) -> Cells:
        query = scan.select(leaves[name][0] for name in columns)
        with _parquet_errors(path):
            cells = query.slice(rows.start, len(rows)).collect()
        cells.columns = list(columns)
        return Cells(cells, np.arange(rows.start, rows.stop) + 1)

    def read(columns: Sequence[str]) -> Iterator[Cells]:
        step = PARQUET_CELLS // max(len(columns), 4)
        most, start = _BATCHES_IN_GROUP * step, 0
        while start < height:
            end = next((end for end in group_ends if end >= start + step // 2), height)
            cells, rows = read_rows(columns, range(start, end)[:most])
            for at in range(0, len(rows), step):
                yield Cells(cells.slice(at, step), rows[at : at + step])
            start += len(rows)

    schema = pl.Schema({name: dtype for name, (_, dtype) in leaves.items()})
    return Part(path.name, schema, height, read, usual_decimal=".", read_rows=read_rows)


def _group_ends(path: Path) -> list[int]:
    from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]

    try:
        about = parquet.read_metadata(path)
    except (ArrowException, OSError):  # Polars reads types that Arrow lacks
        return []
    return [*accumulate(about.row_group(at).num_rows for at in range(about.num_row_groups))]


@contextmanager
def _parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise AskanceError(f"{path.name} is damaged, cut short or not Parquet") from None


def read_frame(source: Any, options: ReadOptions) -> Part:
    name = "the data"
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        frame = source
    elif hasattr(source, "iloc") and source.ndim == 2:
        frame = _from_pandas(name, source, options.decimal)
    else:
        frame = _from_array(source, options.decimal)
    leaves = _leaves(name, frame.schema)
    cells = frame.select(cell for cell, _ in leaves.values())
    cells.columns = list(leaves)
    objects = [column for column in cells if column.dtype == pl.Object]
    cells = cells.with_columns(
        series_of(column.to_list(), options.decimal).alias(column.name) for column in objects
    )
    part = in_memory(name, cells)
    part.usual_decimal = "."
    return part


def _leaves(source: str, schema: pl.Schema) -> _Leaves:
    """The columns, and the fields of structs, by dotted name."""
    found: list[tuple[str, pl.Expr, pl.DataType]] = []

    def visit(name: str, cell: pl.Expr, dtype: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            raise AskanceError(f"{source} is nested more than {MAX_NESTING} levels deep")
        if isinstance(dtype, pl.Struct):
            for at, field in enumerate(dtype.fields):
                visit(f"{name}.{field.name}", cell.struct[at], field.dtype, depth + 1)
        else:
            # By position throughout: Polars takes names such as "*" for patterns.
            found.append((name, cell.alias(str(len(found))), dtype))

    for at, (name, dtype) in enumerate(schema.items()):
        visit(name, pl.nth(at), dtype, 1)
    check_names(source, [name for name, _, _ in found])
    return {name: (cell, dtype) for name, cell, dtype in found}


def _from_pandas(source: str, frame: Any, mark: str | None) -> pl.DataFrame:
    """Column by column, because `pl.from_pandas` needs pyarrow and refuses mixed types."""
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    columns: list[pl.Series] = []
    for label, column in frame.items():
        name = str(label)
        if column.dtype.kind == "M":
            zone = column.dt.tz
            moments = column if zone is None else column.dt.tz_convert(None)
            series = pl.Series(name, moments.to_numpy().astype("datetime64[us]"))
            columns.append(series if zone is None else series.dt.replace_time_zone("UTC"))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            columns.append(pl.Series(name, column.to_numpy(), nan_to_null=True))
        else:
            cells = column.astype(object).where(column.notna(), None).tolist()
            if dict in set(map(type, cells)):
                records = [{} if cell is None else flatten({name: cell}) for cell in cells]
                columns.extend(frame_of(source, records, mark))
            else:
                columns.append(series_of(cells, mark).alias(name))
    check_names(source, [column.name for column in columns])
    return pl.DataFrame(columns)


def _from_array(source: Any, mark: str | None) -> pl.DataFrame:
    array = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if array.ndim != 2:
        raise AskanceError("the data must be a path, a list of paths, a data frame or a 2-D array")
    numeric = array.dtype.kind in "biuf"
    return pl.DataFrame(
        {
            f"x{at}": column if numeric else series_of(column.tolist(), mark)
            for at, column in enumerate(np.asarray(array).T)
        }
    )
