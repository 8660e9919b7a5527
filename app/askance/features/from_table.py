"""Decoding the rows of a file or frame into batches."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.features.batch import Batch, blurred
from askance.features.exported import hash_column, token_written
from askance.features.schema import Field, Schema
from askance.features.tokens import JOINER, NOBODY, Tokeniser, tokenisers
from askance.kernels.arrays import Array, Floats
from askance.tables.cells import blanked
from askance.tables.table import Chunk, Table

_COLUMNS_AT_ONCE = 32


class TableDecoder:
    """Binds a model's fields to a table's columns by name."""

    def __init__(self, schema: Schema, key: bytes, table: Table) -> None:
        self._schema, self._table = schema, table
        self._tokenisers = tokenisers(schema, key)
        self._found = {name: found for name in schema.columns if (found := table.find(name))}
        self._key_columns = [field.columns for field in schema.hashed]
        for at, field in enumerate(schema.entities):
            if column := hash_column(table, field.name):
                self._found[column], self._key_columns[at] = column, (column,)
                self._tokenisers[at] = token_written
        self.columns = list(self._found.values())
        self.absent = [
            field
            for field in schema.fields
            if not self._has(field.columns) and not hash_column(table, field.name)
        ]
        remembered = schema.fields[0].spelling
        self.currency = remembered.currency if remembered else None  # of amounts' signs so far
        self._whose = "the training data" if self.currency else "earlier rows"

    def batches(self, rows: int = 100_000) -> Iterator[tuple[Chunk, Batch]]:
        for chunk in self._table.chunks(self.columns, rows):
            yield chunk, self.decode(chunk)

    def decode(self, chunk: Chunk) -> Batch:
        schema = self._schema
        columns = (
            blurred(self._numbers(chunk, field))
            if self._has(field.columns)
            else np.full(len(chunk), np.nan)
            for field in schema.numeric
        )
        numbers = _side_by_side(columns, len(chunk), len(schema.numeric))
        tokens = np.zeros((len(chunk), len(schema.hashed)), np.uint64)
        for index, keys in enumerate(self.key_texts(chunk)):
            tokens[:, index] = _tokens(keys, self._tokenisers[index])
        return Batch(numbers, tokens, self.times(chunk))

    def times(self, chunk: Chunk) -> Array:
        time = self._schema.time
        if time is None or not self._has(time.columns):
            return np.full(len(chunk), np.nan)
        columns = [self._found[column] for column in time.columns]
        zones = self._found.get(time.qualifier or "")
        return np.array(chunk.instants(columns, self._schema.zone, time.spelling, zones))

    def ids(self, chunk: Chunk) -> Array:
        """A hash of each row's id that holds within this process, or 0 where it has none."""
        texts = self.id_texts(chunk)
        return np.where(texts.is_null().to_numpy(), np.uint64(0), texts.hash().to_numpy())

    def id_texts(self, chunk: Chunk) -> pl.Series:
        """Each row's id in the one spelling that retries are matched by, or null for none."""
        try:
            keys = self._keys(chunk, self._schema.id_columns)
        except AskanceError:
            if not self._schema.id_inferred:
                raise
            keys = self._keys(chunk, ())
        return blanked(keys, keys.str.contains(NOBODY))

    def key_texts(self, chunk: Chunk) -> list[pl.Series]:
        """The text behind the tokens of each hashed field, or null where it is missing."""
        return [self._keys(chunk, columns) for columns in self._key_columns]

    def require_columns(self) -> None:
        """Refuse a table that is not the kind this model scores."""
        usual = [field for field in self._schema.fields if field.always_seen]
        lacking = [field.name for field in self.absent if field.always_seen]
        needed = [
            field.name
            for field in self.absent
            if field.role == "amount" or (self._schema.entities and field.role == "time")
        ]
        sign = self._schema.fields[0].qualifier
        needed += [sign] if sign and sign not in self._found else []
        if needed or 2 * len(lacking) > len(usual) or not self.columns:
            names = needed or lacking or self._schema.names
            raise AskanceError(f"the data lacks columns that the model needs: {', '.join(names)}")

    def _numbers(self, chunk: Chunk, field: Field) -> Floats:
        columns, spelling = [self._found[column] for column in field.columns], field.spelling
        if field.role == "boolean":
            return chunk.booleans(columns[0])
        values, *others = (chunk.numbers(column, spelling) for column in columns)
        if field.role == "amount" and not self._schema.has_currency:
            for column in columns:
                self.currency = chunk.require_one_currency(column, self.currency, self._whose)
        if spelling and spelling.weights:
            pair = np.column_stack([values, *others]) * spelling.weights
            values = np.where(np.isnan(pair).all(axis=1), np.nan, np.nansum(pair, axis=1))
        if field.qualifier in self._found:
            values = values * chunk.signs(self._found[field.qualifier], spelling)
        return values

    def _has(self, columns: Sequence[str]) -> bool:
        return bool(columns) and all(column in self._found for column in columns)

    def _keys(self, chunk: Chunk, columns: Sequence[str]) -> pl.Series:
        if not self._has(columns):
            return pl.Series(dtype=pl.String).extend_constant(None, len(chunk))
        keys, *others = (chunk.keys(self._found[column]) for column in columns)
        for other in others:
            keys = keys + JOINER + other
        return keys


def _side_by_side(columns: Iterator[Floats], rows: int, count: int) -> Floats:
    """A few at a time: one would write a part of each cache line, and all would be held twice."""
    numbers = np.empty((rows, count))
    for at in range(0, count, _COLUMNS_AT_ONCE):
        numbers[:, at : at + _COLUMNS_AT_ONCE] = np.array([*islice(columns, _COLUMNS_AT_ONCE)]).T
    return numbers


def _tokens(keys: pl.Series, token: Tokeniser) -> Array:
    distinct = keys.unique()
    hashes = pl.Series(np.fromiter(map(token, distinct.to_list()), np.uint64, len(distinct)))
    return keys.replace_strict(distinct, hashes, return_dtype=pl.UInt64).to_numpy()
