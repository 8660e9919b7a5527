"""The keyed hashes that a payment is known by in the store and the journal. A stored format."""

import struct
from hashlib import blake2b

from askance.engine.retries import FIELDS_BYTES
from askance.features.schema import Schema
from askance.features.tokens import JOINER
from askance.history.store import RECEIPT_KEY_BYTES
from askance.tables import values

_VALUES_BYTES = 12


def split_key(given: object, count: int) -> list[object]:
    """The parts of a joined id or key, from `a+b` or, if a part holds a + itself, from a list."""
    if count > 1 and isinstance(given, str | list):
        return [*(given.split("+", count - 1) if isinstance(given, str) else given)]
    return [given]


class RetryKeys:
    def __init__(self, schema: Schema, key: bytes) -> None:
        self._id_parts = len(schema.id_columns)
        self._key_hash = blake2b(key=key, person=b"retry key", digest_size=RECEIPT_KEY_BYTES).copy
        self._values_hash = blake2b(key=key, person=b"values", digest_size=_VALUES_BYTES).copy
        roles = [field.role for field in schema.fields]
        reading = (schema.names, roles, schema.timezone, schema.placeholders), schema.id_columns
        self._fields = blake2b(repr(reading).encode(), digest_size=FIELDS_BYTES).digest()
        self._pack = struct.Struct(f"<d{len(schema.hashed)}Q").pack

    def of_id(self, text: str) -> bytes:
        """`text` is as `Row.id` has it."""
        digest = self._key_hash()
        digest.update(b"i" + text.encode(errors="surrogatepass"))
        return digest.digest()

    def of_header(self, text: str) -> bytes:
        digest = self._key_hash()
        digest.update(b"h" + text.encode())
        return digest.digest()

    def of_decision_id(self, given: object) -> bytes:
        """From an id as a caller writes it.

        Raises `ValueError`, as a field's rules do.
        """
        parts = split_key(given, self._id_parts)
        if not all(texts := [values.key(part) or "" for part in parts]):
            raise ValueError("is missing")
        return self.of_id(JOINER.join(texts))

    def fingerprint(self, numbers: bytes, time: float, tokens: list[int], id_key: bytes) -> bytes:
        digest = self._values_hash()
        digest.update(numbers + self._pack(time, *tokens) + id_key)
        return self._fields + digest.digest()
