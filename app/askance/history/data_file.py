"""The embedded store's file, which LMDB writes through memory.

That spares a system call for every page. But a process dies if it writes a mapped page that the
disk has no room for, so room is taken beforehand.
"""

import errno
import os
import resource
import sys
from pathlib import Path
from typing import Any

import lmdb

from askance.history.store import StoreUnavailableError

MOST_BYTES = 2**40
# A write copies the pages on the way to its key, and may split each. The rest is for free lists.
_PAGES_FOR_EACH, _MORE_PAGES = 12, 64
_STEP_BYTES = 2**20


class DamagedFileError(Exception):
    pass


class DataFile:
    """For whoever holds the store's lock."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.env: Any = None
        self._commit = 0
        try:
            status = os.fstat(self._file)
            self.inode, self._size = status.st_ino, status.st_size
            allowed = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
            most = allowed if 0 <= allowed < MOST_BYTES else MOST_BYTES
            self.env = lmdb.open(
                str(path.parent),
                most,
                max_dbs=4,
                sync=False,
                writemap=sys.platform == "linux",  # where room can be taken
                readahead=False,
                mode=0o700,
            )
            self._page: int = self.env.stat()["psize"]
            # LMDB has stretched it to the size of the map, as did any process that died here.
            if self._size in (0, most):
                self._size = used_bytes(self.env)
            os.ftruncate(self._file, self._size)
            if 512 * status.st_blocks < self._size:  # as a copy may be
                self._take(0, self._size)
        except BaseException:
            self.close()
            raise

    def require_whole(self) -> None:
        """LMDB would die reading what was cut off, and be misled by a backup copied over it."""
        status = os.fstat(self._file)
        if not status.st_nlink:
            raise StoreUnavailableError("its file was deleted")
        self._size = status.st_size
        if self._size < 2 * self._page:  # the two that say how many are used
            raise DamagedFileError
        before, latest = self._commit, self.env.info()
        self._used, self._commit = (latest["last_pgno"] + 1) * self._page, latest["last_txnid"]
        if self._size < self._used or self._commit < before:
            raise DamagedFileError

    def make_room(self, writes: int) -> None:
        """After `require_whole`, for all that one transaction will write or delete."""
        end = self._used + (writes * _PAGES_FOR_EACH + _MORE_PAGES) * self._page
        if end > self._size:
            self._take(self._size, end + _STEP_BYTES)

    def require_spare_room(self) -> None:
        """On a copy-on-write file system, even a page that has its place needs a new one."""
        disk = os.fstatvfs(self._file)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < _STEP_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def close(self) -> None:
        if self.env:
            self.env.close()
        os.close(self._file)

    def _take(self, start: int, end: int) -> None:
        if sys.platform == "linux":
            os.posix_fallocate(self._file, start, end - start)
        else:
            os.ftruncate(self._file, end)


def used_bytes(env: Any) -> int:
    return int((env.info()["last_pgno"] + 1) * env.stat()["psize"])
