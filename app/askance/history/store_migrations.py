"""Stores of format 1. A copy is migrated, and takes the original's place only once it is whole."""

import os
import secrets
import struct
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import lmdb
from zlib_ng.zlib_ng import crc32

from askance.atomic import replacing
from askance.errors import AskanceError
from askance.history import store
from askance.history.advance import DamagedRecordError
from askance.history.data_file import MOST_BYTES, used_bytes
from askance.history.integrity import SUM, TABLES, sum_of
from askance.history.migrations import record_from_format_1
from askance.history.receipts import Receipt, encoded

Call = Callable[..., Awaitable[Any]]

_AT_ONCE = 1000
_REPLACE = """
if redis.call('EXISTS', KEYS[2]) == 1 then return redis.call('UNLINK', KEYS[1]) end
redis.call('RENAME', KEYS[1], KEYS[2])
"""


def receipt_from_format_1(stored: bytes) -> bytes:
    """It held no answer, so a retry is recognised, and scored again."""
    if len(stored) < 24:  # it only marked that a payment without a key had got through
        return encoded(Receipt(b"", 0.0))
    return encoded(Receipt(*struct.unpack_from("<16sd", stored)))


_CONVERSIONS = record_from_format_1, receipt_from_format_1


def migrate_embedded(data: Path, identity: bytes) -> None:
    options: dict[str, Any] = {"subdir": False, "lock": False, "max_dbs": 4}
    with lmdb.open(str(data), readonly=True, **options) as old, old.begin() as reading:
        if reading.get(b"ages") is None:
            return
        with (
            _leaving_the_original(str(data.parent)),
            replacing(data) as scratch,
            lmdb.open(str(scratch), MOST_BYTES, sync=False, mode=0o700, **options) as new,
        ):
            about = reading.get(b"identity", db=old.open_db(b"about", reading, create=False))
            store.require_identity(str(data.parent), about and _content(about), identity)
            total, tables = 0, [new.open_db(name) for name in TABLES]
            for name, table, convert, stamp in zip(
                TABLES, tables, _CONVERSIONS, store.stamps(None), strict=False
            ):
                items = iter(reading.cursor(old.open_db(name, reading, create=False)))
                while some := list(islice(items, _AT_ONCE)):
                    converted = {key: convert(_content(value)) for key, value in some}
                    written = store.with_checksums(converted, stamp)
                    with new.begin(table, write=True) as writing:
                        writing.cursor().putmulti(written)
                    total ^= sum_of(written) if table is tables[0] else 0
            with new.begin(tables[-1], write=True) as writing:
                writing.put(SUM, total.to_bytes(8))
            os.truncate(scratch, used_bytes(new))  # LMDB may leave free pages at the end unwritten


async def migrate_shared(
    call: Call, where: str, target: bytes, prefixes: store.Tables[bytes]
) -> None:
    """It goes on from wherever an earlier attempt stopped."""
    if not await call("EXISTS", b"askance:ages") and not (
        await call("GET", b"askance:identity") or b""
    ).startswith(b"1\n"):
        return
    old_prefixes = b"askance:record:", b"askance:receipt:"
    if not await call("EXISTS", target):
        scratch = b"askance:migrating:" + secrets.token_hex(4).encode()
        await call("HSET", scratch, b"", b"")  # so that it exists, however little there is
        with _leaving_the_original(where):
            for old, new, convert, stamp in zip(
                old_prefixes, prefixes, _CONVERSIONS, store.stamps(None), strict=False
            ):
                async for names in _scan(call, old):
                    await call("EXPIRE", scratch, 600)  # in case this attempt goes no further
                    found = zip(names, await call("MGET", *names), strict=True)
                    converted = {name.removeprefix(old): convert(v) for name, v in found if v}
                    written = store.with_checksums(converted, stamp)
                    pairs = [part for key, value in written for part in (new + key, value)]
                    if pairs:
                        await call("HSET", scratch, *pairs)
        await call("HDEL", scratch, b"")
        if await call("PERSIST", scratch):
            await call("EVAL", _REPLACE, 2, scratch, target)
    for old in old_prefixes:
        async for names in _scan(call, old):
            await call("UNLINK", *names)
    await call("UNLINK", b"askance:ages", b"askance:identity")


async def _scan(call: Call, prefix: bytes) -> Any:
    cursor = None
    while cursor != b"0":
        cursor, names = await call("SCAN", cursor or 0, "MATCH", prefix + b"*", "COUNT", _AT_ONCE)
        if names:
            yield names


def _content(value: bytes) -> bytes:
    if value[4:8] != crc32(value[8:]).to_bytes(4, "little"):
        raise DamagedRecordError
    return value[8:]


@contextmanager
def _leaving_the_original(where: str) -> Iterator[None]:
    try:
        yield
    except (DamagedRecordError, lmdb.Error, OSError) as error:
        raise AskanceError(
            f"the history in {where} could not be migrated from format 1, and is as it was: "
            f"{str(error) or 'a record is damaged'}"
        ) from None
