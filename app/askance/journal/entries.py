"""Payments with their decisions, as the outbox and the journal hold them.

`Form` and `Entry` are a stored format. A field may be added at the end, with a default.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
import zstandard

from askance.answer import Answer, Reason
from askance.features.batch import Batch
from askance.features.schema import Field, Schema
from askance.kernels.arrays import Floats
from askance.model.decision import Decision, Heading

# How an entry came about.
ANSWERED: Final = 0
MISSED: Final = 1  # answered while history was unavailable
REPEATED: Final = 2  # a retry: its first answer may have gone unrecorded
BACKFILLED: Final = 3  # a past payment, which has no decision
REREAD: Final = 4  # history held it already, from training or a backfill


class Entry(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    key: bytes  # a keyed hash of the decision's id
    header_key: bytes  # likewise of its Idempotency-Key, or empty
    batch_rows: int  # in the request that the header came with
    fingerprint: bytes
    origin: int
    decided_at: float
    decision_id: str
    id_json: bytes  # the id as it was sent; empty if that is `decision_id`
    numbers: bytes  # float64s
    tokens: list[int]
    texts: list[str | None]  # behind the tokens, masked
    time: float  # as given, or NaN
    decision: bytes = b""  # a row of `Decision.packed`
    reasons: Sequence[Reason] = ()
    worth: float = 0.0  # the amount in the main currency, unless the payment was approved
    suspects: Sequence[int] = ()  # likewise: the places of its case's entity and its payer


@dataclass(frozen=True)
class Form:
    """What the values in some entries stand for."""

    schema: Schema
    heading: Heading | None

    @cached_property
    def encoded(self) -> bytes:
        return zstandard.compress(msgspec.json.encode(asdict(self)))


class Entries(NamedTuple):
    form: Form
    rows: list[Entry]

    def batch(self, schema: Schema) -> Batch:
        """The fields as a model with `schema` reads them. Those not recorded are missing."""
        own, count = self.form.schema, len(self.rows)
        numbers = np.ndarray(
            (count, len(own.numeric)), np.float64, bytearray().join([e.numbers for e in self.rows])
        )
        tokens = np.array([e.tokens for e in self.rows], np.uint64).reshape(count, len(own.hashed))
        return Batch(
            _columns(numbers, own.numeric, schema.numeric, np.nan),
            _columns(tokens, own.hashed, schema.hashed, 0),
            np.array([entry.time for entry in self.rows]),
        )

    def times(self) -> Floats:
        """When each payment happened: if it did not say, when it was decided."""
        return np.array([e.decided_at if math.isnan(e.time) else e.time for e in self.rows])

    def decision(self) -> Decision:
        assert self.form.heading
        return decision_of(self.form.heading, self.rows)

    def answers(self) -> list[Answer]:
        ids = [msgspec.json.decode(e.id_json) if e.id_json else e.decision_id for e in self.rows]
        return self.decision().answers(ids, [entry.decision_id for entry in self.rows])

    def transactions(self) -> list[dict[str, Any]]:
        schema, found = self.form.schema, []
        for entry in self.rows:
            numbers = zip(schema.numeric, np.frombuffer(entry.numbers).tolist(), strict=True)
            values = [_plain(field, number) for field, number in numbers]
            time = None if math.isnan(entry.time) else iso_time(entry.time)
            found.append(dict(zip(schema.names, [*values, *entry.texts, time], strict=False)))
        return found


def decision_of(heading: Heading, rows: Sequence[Entry]) -> Decision:
    packed = np.frombuffer(b"".join([entry.decision for entry in rows]), np.uint8)
    reasons = {row: list(entry.reasons) for row, entry in enumerate(rows) if entry.reasons}
    return Decision.unpacked(heading, packed.reshape(len(rows), -1), reasons)


def encoded(form: Form, rows: Sequence[Entry | None]) -> bytes:
    """None keeps the place of an entry that was erased."""
    return _encode((form.encoded, rows))


def decoded(content: bytes, places: list[int] | None = None) -> tuple[Form, list[Entry | None]]:
    """If only a few `places` are wanted, the others are skipped, which is several times quicker."""
    if places is None or len(places) > _FEW:
        form, rows = _decode(content)
    else:
        form, raw = _split(content)
        rows = [None] * len(raw)
        for place in places:
            rows[place] = _decode_one(raw[place])
    return form_of(form), rows


def form_part(content: bytes) -> bytes:
    return msgspec.msgpack.decode(content, type=tuple[bytes, msgspec.Raw])[0]


def merged(parts: Iterable[Entries]) -> list[Entries]:
    """Neighbours of one form as one."""
    runs: list[Entries] = []
    for form, rows in parts:
        if runs and runs[-1].form is form:
            runs[-1].rows.extend(rows)
        elif rows:
            runs.append(Entries(form, list(rows)))
    return runs


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Entry | None]]).decode
_split = msgspec.msgpack.Decoder(tuple[bytes, list[msgspec.Raw]]).decode
_decode_one = msgspec.msgpack.Decoder(Entry | None).decode
_FEW = 32


@lru_cache(maxsize=64)
def form_of(stored: bytes) -> Form:
    return msgspec.json.decode(zstandard.decompress(stored), type=Form)


def _plain(field: Field, number: float) -> float | bool | None:
    return None if math.isnan(number) else bool(number) if field.role == "boolean" else number


def _columns(matrix: Any, own: Sequence[Field], wanted: Sequence[Field], blank: float) -> Any:
    if own == wanted:
        return matrix
    places = {field.name.casefold(): at for at, field in enumerate(own)}
    amount = next((at for at, field in enumerate(own) if field.role == "amount"), -1)
    order = [places.get(f.name.casefold(), amount if f.role == "amount" else -1) for f in wanted]
    blanks = np.full((len(matrix), 1), blank, matrix.dtype)
    return np.ascontiguousarray(np.hstack([matrix, blanks])[:, order])
