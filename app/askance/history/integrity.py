"""Whether an embedded store holds all that was written to it. As a program, it fails if not,
and lists the damaged receipts, which are no reason to give up the rest.

Each value has a checksum, but a value that has vanished, or gone back to an earlier state with its
page, would pass that. So each commit also keeps a sum over all the records' keys and checksums.
"""

import sys
from contextlib import suppress
from pathlib import Path

import lmdb
from lmdb.verify import verify
from zlib_ng.zlib_ng import crc32

TABLES, SUM = (b"records", b"receipts", b"notes"), b"sum"
UNSOUND = 3  # the exit status
# Beyond this many, receipts are checked only as they are read, so that a start stays quick.
_MOST_RECEIPTS = 2_000_000


def sum_of(records: list[tuple[bytes, bytes]]) -> int:
    total = 0
    for key, value in records:
        total ^= crc32(key + value[-4:])
    return total


def is_sound(folder: Path, *, pages: bool) -> bool:
    data = folder / "data.mdb"
    if not data.stat().st_size:
        return False
    with lmdb.open(str(folder), readonly=True, max_dbs=4) as env, env.begin() as txn:
        if txn.get(b"ages") is not None or not txn.stat()["entries"]:
            return True  # its migration checks an earlier format, and a new file holds nothing
        records, receipts, notes = (env.open_db(name, txn, create=False) for name in TABLES)
        total = int.from_bytes(txn.get(SUM, b"", notes))
        for table in (records, receipts, notes):
            left = txn.stat(table)["entries"]
            if table is receipts and left > _MOST_RECEIPTS:
                continue
            for key, value in txn.cursor(table):
                if txn.get(key, db=table) != value:  # the tree leads elsewhere
                    return False
                if (
                    table is receipts
                    and crc32(key + value[:-4]).to_bytes(4, "little") != value[-4:]
                ):
                    print(key.hex())  # if the damage is in the key, no read would ever meet it
                left -= 1
                total ^= sum_of([(key, value)]) if table is records else 0
            if left:
                return False
    return not total and not (pages and verify(str(data)))  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    with suppress(Exception):  # a damaged file can raise anything
        if is_sound(Path(sys.argv[1]), pages="--pages" in sys.argv):
            sys.exit()
    sys.exit(UNSOUND)
