"""What a store is: bytes under keys, changed atomically. It knows nothing of what they mean."""

import struct
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from zlib_ng.zlib_ng import crc32

from askance.errors import AskanceError
from askance.history.record import DAY, RECORD_FORMAT
from askance.history.seed import IDLE_DAYS

# How long things are kept after their last write, by the store's own clock, so that no date in a
# payment can expire anything.
RECEIPT_SECONDS = 24 * 3600
RECORD_SECONDS = IDLE_DAYS * DAY
# Everything is looked at once in this time, and deleted if it has expired.
SWEEP_SECONDS, LEAST_SWEPT, MOST_SWEPT = 4 * 3600, 100, 100_000
KEY_BYTES, RECEIPT_KEY_BYTES = 8, 16

# Each value lies between its format and expiry, and a checksum of those and its key.
STAMP, CHECK_BYTES = struct.Struct("<BI"), 4
NEVER = 2**32 - 1
_CHECK = struct.Struct("<I").pack
_SOUND = 0x2144DF1C  # the CRC-32 of any bytes followed by their own

Part = TypeVar("Part")


class Tables(NamedTuple, Generic[Part]):
    records: Part  # one for each entity
    receipts: Part  # what has been entered, so that nothing is entered twice
    notes: Part  # a few values that never expire


class _Damaged(bytes):
    pass


# Found in place of a value that fails its checksum. Test for it with `is`.
DAMAGED = _Damaged()

Keys = Tables[list[bytes]]
Found = Tables[list[bytes | None]]
Writes = Tables[dict[bytes, bytes]]
# From the values found to those to write, under the same keys. It may be called more than once.
Change = Callable[[Found], Writes]
NOTHING: Writes = Tables({}, {}, {})


class StoreUnavailableError(Exception):
    """The store is unreachable, full, busy or damaged. The message is safe to log."""


class Store(Protocol):
    # Whether it is a server, where a change may have been made although `transact` failed.
    remote: bool
    # How much sooner than they should receipts are being dropped, for want of room.
    shortfall: float

    def examine(self) -> bool:
        """Whether all of it is as it was written. If not, the next repair sets it aside."""

    async def open(self, *, repair: bool) -> None:
        """Get ready, again if need be. With `repair`, also create, migrate or replace the store.

        Raises `AskanceError` if it belongs to others, or cannot work as it is configured.
        """

    async def transact(self, keys: Keys, change: Change, lifetime: float | None = None) -> None:
        """Read those keys and make the change, as if nobody else were writing.

        `lifetime` is that of the receipts written, if not the usual.
        """

    async def maintain(self, *, sweep: bool) -> None:
        """Called each second, by one process."""

    async def close(self) -> None: ...


async def read(store: Store, keys: Keys) -> Found:
    found: list[Found] = []

    def keep(values: Found) -> Writes:
        found.append(values)
        return NOTHING

    await store.transact(keys, keep)
    return found[-1]


def stamps(lifetime: float | None) -> Tables[bytes]:
    now = time.time()
    return Tables(
        STAMP.pack(RECORD_FORMAT, int(now + RECORD_SECONDS)),
        STAMP.pack(RECORD_FORMAT, int(now + (lifetime or RECEIPT_SECONDS))),
        STAMP.pack(RECORD_FORMAT, NEVER),
    )


def with_checksums(values: dict[bytes, bytes], stamp: bytes) -> list[tuple[bytes, bytes]]:
    """Each key, and its value as it is stored."""
    join = b"".join
    return [
        (key, join((stamp, value, _CHECK(crc32(value, crc32(key + stamp))))))
        for key, value in values.items()
    ]


def checked(keys: list[bytes], stored: list[bytes | None]) -> list[bytes | None]:
    start = STAMP.size
    return [
        value and (value[start:-CHECK_BYTES] if crc32(value, crc32(key)) == _SOUND else DAMAGED)
        for key, value in zip(keys, stored, strict=True)
    ]


def has_expired(key: bytes, stored: bytes, now: float) -> bool:
    """A damaged one has not, since its stamp may be what is damaged."""
    stamped = len(stored) >= STAMP.size and STAMP.unpack_from(stored)[1] < now
    return stamped and checked([key], [stored])[0] is not DAMAGED


def identity_of(key_id: str, entities: list[str]) -> bytes:
    """What a store must have been written for: lines of format, key id, then entity names."""
    return "\n".join([str(RECORD_FORMAT), key_id, *map(str.casefold, entities)]).encode()


def require_identity(where: str, stored: bytes | None, wanted: bytes) -> None:
    """An earlier format passes: it is about to be migrated."""
    if stored is None:
        return
    record_format, secret, *entities = [*stored.decode(errors="replace").split("\n"), ""]
    _, own_secret, *own_entities = [*wanted.decode().split("\n"), ""]
    if record_format not in map(str, range(1, RECORD_FORMAT + 1)):
        problem = "was written by a later release of Askance"
    elif entities != own_entities:
        problem = (
            f"is for the entities {', '.join(entities[:-1])}, "
            f"but this model has {', '.join(own_entities[:-1]) or 'none'}"
        )
    elif secret != own_secret:
        problem = "was written with another secret than this model's"
    else:
        return
    raise AskanceError(f"the history in {where} {problem}; give this model its own --state")


def claims(identity: bytes) -> bool:
    """A model without entities leaves a store free for one that has them."""
    return identity.count(b"\n") > 1
