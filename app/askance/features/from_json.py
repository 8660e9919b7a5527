"""Decoding JSON objects and dicts into batches."""

import math
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import SchemaValidator, ValidationError, core_schema, from_json, to_json

from askance.errors import AskanceError
from askance.features.batch import CARD_SIZED, Batch, blurred
from askance.features.schema import Field, Schema
from askance.features.tokens import JOINER, is_nobody, joined, tokenisers
from askance.history.record import ABSENT
from askance.kernels.arrays import Floats
from askance.tables import values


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


class JsonDecoder:
    def __init__(self, schema: Schema, key: bytes) -> None:
        self._schema = schema
        # The parser's own cached strings, which match the keys it makes by identity, at once.
        self._number_names = from_json(to_json([field.name for field in schema.numeric]))
        self._hashed = list(
            zip([field.columns for field in schema.hashed], tokenisers(schema, key), strict=True)
        )
        self._nested = any("." in column for column in schema.columns)
        self._pack = struct.Struct(f"{len(schema.numeric)}d").pack
        # Pydantic takes plain numbers at compiled speed. All else goes the long way round.
        plain = core_schema.float_schema(strict=True, gt=-CARD_SIZED, lt=CARD_SIZED)
        truth = core_schema.bool_schema(strict=True)
        kinds: list[Any] = [truth if field.role == "boolean" else plain for field in schema.numeric]
        self._plain = SchemaValidator(core_schema.tuple_schema(kinds)).validate_python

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
        try:
            numbers, complete = self._pack(*self._plain(given)), True
        except ValidationError:
            numbers, complete = self._numbers(given, problems), False
        keys, tokens = [], []
        for columns, token in self._hashed:
            keys.append(key := _key(record, columns, problems))
            tokens.append(token(key))
        moment = self._time(record, schema.time, problems) if schema.time else math.nan
        identity = _key(record, schema.id_columns, problems) if schema.id_columns else None
        if problems:
            raise InvalidTransactionError(problems)
        if not complete or ABSENT in tokens:
            self._require_enough(np.frombuffer(numbers).tolist(), tokens, moment)
        shown: object = None
        if identity is not None:
            parts = [record[column] for column in schema.id_columns]
            shown = parts[0] if len(parts) == 1 else "+".join(map(str, parts))
            identity = None if is_nobody(identity) else identity
        return Row(numbers, tokens, keys, moment, identity, shown)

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
            rule = values.boolean if field.role == "boolean" else values.number
            numbers.append(_read(rule, value, field.name, problems))
        return blurred(np.array(numbers, np.float64)).tobytes()

    def _time(self, record: dict[str, Any], field: Field, problems: dict[str, str]) -> float:
        given, *more = map(record.get, field.columns)
        if len(more) > 1:
            date = _key(record, field.columns[:3], problems)
            given, more = date and values.iso_date(*date.split(JOINER, 2)), more[2:]
        if more and given:
            hour, colon, rest = str(more[0] or "0:00").strip().partition(":")
            given = f"{str(given).strip()[:10]}T{hour:0>2}{colon}{rest}"
        try:
            return values.instant(given, self._schema.zone)
        except ValueError as error:
            problems[field.name] = str(error)
            return math.nan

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


def now_where_absent(batch: Batch) -> Floats:
    now = time.time()
    return np.array([now if math.isnan(given) else given for given in batch.times.tolist()])


def _key(record: dict[str, Any], columns: Sequence[str], problems: dict[str, str]) -> str | None:
    if len(columns) == 1:
        key: str | None = _read(values.key, record.get(columns[0]), columns[0], problems)
        return key
    return joined([_read(values.key, record.get(column), column, problems) for column in columns])


def _read(rule: Callable[[object], Any], value: object, name: str, problems: dict[str, str]) -> Any:
    try:
        return rule(value)
    except ValueError as error:
        problems[name] = str(error)
        return None
