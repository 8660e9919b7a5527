"""What a route is given, and what it gives back."""

from typing import NamedTuple

import msgspec

_JSON = [(b"content-type", b"application/json")]
_REPLAYED = [*_JSON, (b"idempotent-replayed", b"true")]

to_json = msgspec.json.Encoder().encode


class Call(NamedTuple):
    body: bytes
    retry_key: str | None = None
    dry_run: bool = False
    query: bytes = b""
    parts: tuple[str, ...] = ()  # of the path
    caller: str = ""  # who, as the journal records it


class Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


def answered(body: bytes, replayed: bool = False) -> Reply:
    return Reply(200, _REPLAYED if replayed else _JSON, body)
