"""Decoding JSON objects and dicts into batches."""

import math
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat, starmap
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import SchemaValidator, ValidationError, core_schema, from_json, to_json

from askance.errors import AskanceError
from askance.features.batch import CARD_SIZED, Batch, blurred
from askance.features.json_time import JsonTime
from askance.features.schema import Field, Schema
from askance.features.tokens import JOINER, is_nobody, joined, tokenisers
from askance.history.record import ABSENT
from askance.kernels.arrays import Floats
from askance.tables import values, written_numbers


class InvalidTransactionError(AskanceError):
    """`problems` maps field names to what is wrong with them. It never holds a value."""

    def __init__(self, problems: dict[str, str], summary: str = "") -> None:
        self.problems = problems
        super().__init__(summary or "; ".join(f"{name} {why}" for name, why in problems.items()))


class Row(NamedTuple):
    numbers: bytes  # packed float64s, which NumPy takes far faster than a list
    tokens: list[int]
    keys: list[str | None]  # the text behind each token
    time: float
    id: str | None  # the one spelling that retries are matched by
    shown_id: object  # as the caller wrote it


_new_row: Callable[[tuple[Any, ...]], Row] = partial(tuple.__new__, Row)  # skips a Python call


class JsonDecoder:
    def __init__(self, schema: Schema, key: bytes) -> None:
        self._schema = schema
        # The parser's own cached strings, which match the keys it makes by identity, at once.
        self._number_names = from_json(to_json([field.name for field in schema.numeric]))
        self._hashed = list(zip(schema.hashed, tokenisers(schema, key), strict=True))
        self._nested = any("." in column for column in schema.columns)
        self._pack = struct.Struct(f"{len(schema.numeric)}d").pack
        # Pydantic takes plain numbers at compiled speed. All else goes the long way round.
        plain = core_schema.float_schema(strict=True, gt=-CARD_SIZED, lt=CARD_SIZED)
        truth = core_schema.bool_schema(strict=True)
        kinds: list[Any] = [truth if field.role == "boolean" else plain for field in schema.numeric]
        self._plain = SchemaValidator(core_schema.tuple_schema(kinds)).validate_python
        first = schema.fields[0]
        self._signed = schema.has_amount and (len(first.columns) > 1 or bool(first.qualifier))
        self._clock = JsonTime(schema.time, schema.zone) if schema.time else None

    def row(self, record: object) -> Row:
        if not isinstance(record, dict):
            raise InvalidTransactionError({}, "a transaction must be a JSON object")
        if self._nested:
            try:
                record = values.flatten(record)
            except ValueError as error:
                raise InvalidTransactionError({}, f"the transaction {error}") from None
        schema, given = self._schema, tuple(map(record.get, self._number_names))
        problems: dict[str, str] = {}
        if self._signed:
            given = (_signed_amount(record, schema.fields[0], problems), *given[1:])
        try:
            numbers, complete = self._pack(*self._plain(given)), True
        except ValidationError:
            numbers, complete = self._numbers(given, problems), False
        keys, tokens = [], []
        for field, token in self._hashed:
            keys.append(key := _key(record, field.columns, problems))
            tokens.append(token(key))
        moment = self._clock.read(record, problems) if self._clock else math.nan
        identity = _key(record, schema.id_columns, problems) if schema.id_columns else None
        if problems:
            raise InvalidTransactionError(problems)
        if not complete or ABSENT in tokens:
            self._require_enough(np.frombuffer(numbers).tolist(), tokens, moment)
        shown: object = None
        if identity is not None:
            names = schema.id_columns
            shown = "+".join([str(record[n]) for n in names]) if names[1:] else record[names[0]]
            identity = None if is_nobody(identity) else identity
        return _new_row((numbers, tokens, keys, moment, identity, shown))

    def rows(self, records: Sequence[Any]) -> list[Row]:
        """As `row` of each, but a column at a time where every record is plain and complete."""
        if len(records) > 4 and not (self._nested or self._signed):
            with suppress(ValueError, TypeError, KeyError):
                return self._plain_rows(records)
        return [self.row(record) for record in records]

    def _plain_rows(self, records: Sequence[dict[str, Any]]) -> list[Row]:
        def column(name: str) -> list[Any]:
            return [record[name] for record in records]

        def keys_of(names: Sequence[str]) -> list[str]:
            parts = [values.filled_keys(column(name)) for name in names]
            return list(map(JOINER.join, zip(*parts, strict=True))) if parts[1:] else parts[0]

        def by_row(columns: Sequence[Iterable[Any]]) -> Iterable[Any]:
            return zip(*columns, strict=True) if columns else repeat((), len(records))

        numbers = starmap(self._pack, map(self._plain, by_row([*map(column, self._number_names)])))
        keys = [keys_of(field.columns) for field, _ in self._hashed]
        tokens = [
            map({key: token(key) for key in set(own)}.__getitem__, own)
            for own, (_, token) in zip(keys, self._hashed, strict=True)
        ]
        times = self._clock.read_all(records) if self._clock else repeat(math.nan)
        ids: Iterable[Any] = repeat(None)
        shown: Iterable[Any] = ids
        if names := self._schema.id_columns:
            ids = [None if is_nobody(key) else key for key in keys_of(names)]
            shown = column(names[0])
            if names[1:]:
                shown = ("+".join(map(str, parts)) for parts in by_row([*map(column, names)]))
        lists = map(list, by_row(tokens)), map(list, by_row(keys))
        return list(map(_new_row, zip(numbers, *lists, times, ids, shown, strict=False)))

    def batch(self, rows: Sequence[Row]) -> Batch:
        numbers, tokens, _, times, _, _ = zip(*rows, strict=True)
        shape = len(rows), len(self._number_names)
        return Batch(
            np.ndarray(shape, np.float64, bytearray().join(numbers)),
            np.array(tokens, np.uint64),
            np.array(times),
        )

    def _numbers(self, given: Sequence[object], problems: dict[str, str]) -> bytes:
        numbers = []
        for field, value in zip(self._schema.numeric, given, strict=True):
            numbers.append(_number(value, field, field.name, problems))
        return blurred(np.array(numbers, np.float64)).tobytes()

    def _require_enough(self, numbers: list[float], tokens: list[int], moment: float) -> None:
        absent = [*map(math.isnan, numbers), *(not token for token in tokens), math.isnan(moment)]
        missing = [field for field, gone in zip(self._schema.fields, absent, strict=False) if gone]
        if required := [field.name for field in missing if field.required]:
            raise InvalidTransactionError(dict.fromkeys(required, "is required"))
        lacking = [field.name for field in missing if field.always_seen]
        usual = sum(field.always_seen for field in self._schema.fields)
        if 2 * len(lacking) > usual or len(missing) == len(self._schema.fields):
            raise InvalidTransactionError(
                dict.fromkeys(lacking, "is missing"),
                "more than half of the fields are missing: "
                + ", ".join(field.name for field in missing),
            )


def now_where_absent(batch: Batch, now: float | None = None) -> Floats:
    times = batch.times.tolist()
    if not math.isnan(sum(times)):
        return batch.times
    now = now or time.time()
    return np.array([now if math.isnan(given) else given for given in times])


def _number(value: object, field: Field, column: str, problems: dict[str, str]) -> float:
    try:
        if field.role != "boolean":
            return written_numbers.number(value, field.spelling)
        if field.spelling and field.spelling.as_text and isinstance(value, str):
            value = values.present(value)
        return values.boolean(value)
    except ValueError as error:
        problems[column] = str(error)
        return math.nan


def _signed_amount(record: dict[str, Any], field: Field, problems: dict[str, str]) -> float | None:
    """From a pair of columns for money out and in, or a sum and its sign."""
    assert field.spelling
    sums = [_number(record.get(column), field, column, problems) for column in field.columns]
    weighted = zip(sums, field.spelling.weights or (1.0,), strict=True)
    given = [value * weight for value, weight in weighted if not math.isnan(value)]
    sign = 1.0
    if field.qualifier:
        try:
            sign = written_numbers.sign(record.get(field.qualifier), field.spelling)
        except ValueError as error:
            problems[field.qualifier] = str(error)
    return sign * sum(given) if given else None


def _key(record: dict[str, Any], columns: Sequence[str], problems: dict[str, str]) -> str | None:
    if len(columns) > 1:
        return joined([_key(record, (column,), problems) for column in columns])
    try:
        return values.key(record.get(columns[0]))
    except ValueError as error:
        problems[columns[0]] = str(error)
        return None
