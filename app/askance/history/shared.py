"""History in Redis or Valkey, shared between machines, by compare-and-swap.

Everything is in one hash with no expiry. So a server that evicts, or loses data, loses all of it
or none, and that is noticed.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from askance.addresses import escaped, without_credentials
from askance.errors import AskanceError, require
from askance.history import store
from askance.history.store import CHECK_BYTES, Change, Keys, StoreUnavailableError, Tables
from askance.history.store_migrations import migrate_shared

log = logging.getLogger("askance")

HASH, PREFIXES = b"askance:history", Tables(b"e", b"r", b"n")
_IDENTITY = b"askance:identity"
_PATIENCE = 2.0
# With memory this full, receipts go early: a short retry window is better than no history.
_NEARLY_FULL, _SHORTEST_WINDOW = 0.9, 600

# ARGV: how many fields were read, their checksums as read, those fields, then the fields and
# values to write. If a checksum has changed, nothing is. Redis checks its memory limit only at a
# script's first write, so a full server refuses all of the change or none.
_SWAP = f"""
local count = tonumber(ARGV[1])
for first = 1, count, 1000 do
  local last = math.min(first + 999, count)
  local found = redis.call('HMGET', KEYS[1], unpack(ARGV, first + 2, last + 2))
  for i = 1, #found do found[i] = found[i] and string.sub(found[i], -{CHECK_BYTES}) or 'none' end
  local read = string.sub(ARGV[2], {CHECK_BYTES} * (first - 1) + 1, {CHECK_BYTES} * last)
  if table.concat(found) ~= read then return 0 end
end
for first = count + 3, #ARGV, 1000 do
  redis.call('HSET', KEYS[1], unpack(ARGV, first, math.min(first + 999, #ARGV)))
end
return 1
"""
# ARGV: the cursor, how many to look at, the time, and the time as far as receipts are concerned.
_SWEEP = """
local reply = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', ARGV[2])
for i = 1, #reply[2], 2 do
  local field, value = reply[2][i], reply[2][i + 1]
  local now = tonumber(string.sub(field, 1, 1) == 'r' and ARGV[4] or ARGV[3])
  local expired = #value >= 5 and struct.unpack('<I4', value, 2) < now
  if expired then redis.call('HDEL', KEYS[1], field) end
end
return reply[1]
"""


class SharedStore:
    """One connection and no retries: callers hold the deadline, and the outbox what was missed."""

    remote = True

    def __init__(self, url: str, identity: bytes) -> None:
        self.shortfall = 0.0
        self._identity, self._turn = identity, asyncio.Lock()
        self._where, self._swept_to, self._named = without_credentials(url), b"0", False
        try:
            pool: Any = ConnectionPool.from_url(
                escaped(url), retry=Retry(NoBackoff(), 0), protocol=2, socket_timeout=None
            )
            self._connection: Any = pool.make_connection()
        except (ValueError, TypeError):
            raise AskanceError(
                "--state is not a valid redis://, rediss:// or unix:// URL"
            ) from None

    def examine(self) -> bool:
        return True  # the server checks its own files

    async def open(self, *, repair: bool) -> None:
        await self.close()
        with self._failing():
            try:
                stored = await self._soon("GET", _IDENTITY)
            except (exceptions.AuthenticationError, exceptions.ResponseError) as error:
                raise self._misconfigured(error) from None
            store.require_identity(self._where, stored, self._identity)
            if repair:
                await self._check_settings()
                await migrate_shared(self._soon, self._where, HASH, PREFIXES)
                if store.claims(self._identity):
                    await self._soon("SET", _IDENTITY, self._identity, "NX")
                    stored = await self._soon("GET", _IDENTITY)
                    store.require_identity(self._where, stored, self._identity)

    async def transact(self, keys: Keys, change: Change, lifetime: float | None = None) -> None:
        fields = [prefix + key for prefix, own in zip(PREFIXES, keys, strict=True) for key in own]
        first, second = len(keys.records), len(keys.records) + len(keys.receipts)
        with self._failing():
            while True:
                stored = await self._call("HMGET", HASH, *fields) if fields else []
                found = stored[:first], stored[first:second], stored[second:]
                writes = change(Tables(*map(store.checked, keys, found)))
                if not any(writes):
                    return
                checks = [value[-CHECK_BYTES:] if value else b"none" for value in stored]
                pairs = [
                    part
                    for prefix, stamp, values in zip(
                        PREFIXES, store.stamps(lifetime), writes, strict=True
                    )
                    for key, value in store.with_checksums(values, stamp)
                    for part in (prefix + key, value)
                ]
                if await self._call(
                    "EVAL", _SWAP, 1, HASH, len(fields), b"".join(checks), *fields, *pairs
                ):
                    return

    async def maintain(self, *, sweep: bool) -> None:
        with self._failing():
            if await self._soon("GET", _IDENTITY) != self._identity and store.claims(
                self._identity
            ):
                raise StoreUnavailableError("the server has lost its data")
            if not sweep:
                return
            memory = await self._information("memory")
            full = (
                0
                < _NEARLY_FULL * int(memory.get("maxmemory", 0))
                < int(memory.get("used_memory", 0))
            )
            most = store.RECEIPT_SECONDS - _SHORTEST_WINDOW
            self.shortfall = max(min(self.shortfall + (300 if full else -1), most), 0)
            left = await self._soon("HLEN", HASH) // (60 if full else store.SWEEP_SECONDS) + 1
            for _ in range(0, min(left, store.MOST_SWEPT), store.LEAST_SWEPT):
                times = int(time.time()), int(time.time() + self.shortfall * full)
                self._swept_to = await self._soon(
                    "EVAL", _SWEEP, 1, HASH, self._swept_to, store.LEAST_SWEPT, *times
                )

    async def close(self) -> None:
        async with self._turn:
            await self._connection.disconnect(nowait=True)

    async def _check_settings(self) -> None:
        cluster = (await self._information("cluster")).get("cluster_enabled") == "1"
        require(not cluster, f"{self._where} is in cluster mode; --state needs a single server")
        policy = (await self._information("memory")).get("maxmemory_policy", "")
        if policy.startswith("allkeys") and not self._named:
            self._named = True
            log.warning(
                "The history store may evict history; set maxmemory-policy to noeviction",
                extra={"policy": policy},
            )

    async def _information(self, section: str) -> dict[str, str]:
        try:
            lines = (await self._soon("INFO", section)).decode().splitlines()
        except exceptions.NoPermissionError:
            return {}
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def _misconfigured(self, error: exceptions.RedisError) -> Exception:
        if isinstance(error, exceptions.AuthenticationError):
            return AskanceError(f"{self._where} refused the password in --state")
        if isinstance(error, exceptions.ClusterDownError | exceptions.AskError) or "cluster" in str(
            error
        ):
            return AskanceError(f"{self._where} is in cluster mode; --state needs a single server")
        if isinstance(error, exceptions.NoPermissionError):
            return AskanceError(
                f"{self._where} does not let the user in --state read askance:* keys"
            )
        if "DB index" in str(error):
            return AskanceError(f"{self._where} has no database of the number in --state")
        return error

    async def _soon(self, *command: Any) -> Any:
        async with asyncio.timeout(_PATIENCE):
            return await self._call(*command)

    async def _call(self, *command: Any) -> Any:
        # redis-py drops the connection when a call is cancelled, so no reply is ever mismatched.
        async with self._turn:
            await self._connection.send_packed_command(pack_command(command))
            return await self._connection.read_response()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.RedisError, OSError) as error:
            raise StoreUnavailableError(f"{self._where}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """A reply may quote the command, so only a connection's own troubles are told in full."""
    if isinstance(error, exceptions.OutOfMemoryError):
        return "it is out of memory"
    if isinstance(error, exceptions.ReadOnlyError):
        return "it is a read-only replica"
    if type(error) is exceptions.ConnectionError:
        return str(error)
    return "no answer in time" if isinstance(error, TimeoutError) else type(error).__name__
