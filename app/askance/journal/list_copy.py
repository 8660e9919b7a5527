"""A local copy of the lists' changes, which workers follow. So they need no database for it, and
blocked stays blocked through an outage of the journal and a restart within one."""

import fcntl
import logging
import math
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from askance.atomic import replacing
from askance.journal import labels, lists
from askance.journal.database import Journal
from askance.journal.lists import Change, Listing, NewListing

log = logging.getLogger("askance")

# The file starts with its journal's name. Each change is followed by its checksum.
_NAME_BYTES, _FIELDS, _CHECK = 16, struct.Struct("<qQBdd"), struct.Struct("<I")
_SIZE = _FIELDS.size + _CHECK.size


class News(NamedTuple):
    afresh: bool  # forget what was read before
    changes: list[Change]


class ListCopy:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "lists"
        self._inode = self._offset = self._number = 0
        self._name, self._sound = b"", True

    def news(self, most: int = 0) -> News:
        """The changes since the last call, or the first `most` of them."""
        with suppress(OSError), self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            afresh = status.st_ino != self._inode or status.st_size < self._offset
            if afresh:
                self._inode, self._offset, self._number = status.st_ino, _NAME_BYTES, 0
                self._name, self._sound = file.read(_NAME_BYTES), True
            file.seek(self._offset)
            return News(
                afresh, list(self._parse(file.read(-1 if afresh or not most else most * _SIZE)))
            )
        return News(False, [])

    def refresh(self, journal: Journal) -> None:
        """Bring the copy up to date with the journal."""
        self.news()
        name = journal.name.encode()
        if self._name and self._name != name:
            self._carry_over(journal)
        with journal.reading() as connection:
            # A journal restored from a backup has fewer changes than its copy.
            own = self._name == name and self._number <= labels.last_change(connection)
            whole = own and self._sound and self._path.exists()
            changes = lists.changed_after(connection, self._number if whole else 0)
        content = b"".join(map(_packed, changes))
        if not whole:
            with replacing(self._path) as scratch:
                scratch.write_bytes(name + content)
            self._inode = 0
        elif content:
            with self._path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(self._offset)  # over any part of a change that a full disk cut short
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def _carry_over(self, journal: Journal) -> None:
        """Losing the journal must not lift every block, or bring the erased back."""
        log.error("The journal is not the one that was in use; earlier decisions are not in it")
        changes = ListCopy(self._path.parent).news().changes
        latest = {(one.token, one.listing == Listing.ERASED): one for one in changes}
        kept = [NewListing(*one[1:4]) for one in sorted(latest.values())]
        with journal.writing() as connection:
            if not lists.changed_after(connection, 0):
                lists.add(journal, connection, kept, "an earlier journal")

    def _parse(self, content: bytes) -> Iterator[Change]:
        for start in range(0, len(content) - _SIZE + 1, _SIZE):
            fields, self._offset = content[start : start + _FIELDS.size], self._offset + _SIZE
            if _CHECK.unpack_from(content, start + _FIELDS.size)[0] != crc32(fields):
                self._sound = False
                continue
            self._number, token, kind, until, changed_at = _FIELDS.unpack(fields)
            ends = None if math.isinf(until) else until
            yield Change(self._number, token, Listing(kind), ends, changed_at, b"")


def _packed(change: Change) -> bytes:
    until = math.inf if change.until is None else change.until
    fields = _FIELDS.pack(change.number, change.token, change.listing, until, change.changed_at)
    return fields + _CHECK.pack(crc32(fields))
