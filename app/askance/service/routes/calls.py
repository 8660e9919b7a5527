"""What a route is given, and what it gives back."""

from collections.abc import Callable

import msgspec

_JSON = [(b"content-type", b"application/json")]
_REPLAYED = [*_JSON, (b"idempotent-replayed", b"true")]

to_json = msgspec.json.Encoder().encode


class Call(msgspec.Struct, gc=False):
    body: bytes
    retry_key: str | None = None
    dry_run: bool = False
    query: bytes = b""
    parts: tuple[str, ...] = ()  # of the path
    caller: str = ""  # who, as the journal records it


class Reply(msgspec.Struct, gc=False):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


# Given a request's reply, or why it has none.
Respond = Callable[[Reply | Exception], None]


def answered(body: bytes, replayed: bool = False) -> Reply:
    return Reply(200, _REPLAYED if replayed else _JSON, body)
