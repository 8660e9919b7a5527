"""History in LMDB, shared by the processes of one machine.

Commits are not synced. They are in the page cache, so they survive any crash of a process. But
LMDB then promises nothing after a power cut, so a store is examined before it is trusted again.
"""

import asyncio
import faulthandler
import fcntl
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import lmdb

from askance.errors import AskanceError
from askance.history import integrity, store
from askance.history.data_file import DamagedFileError, DataFile
from askance.history.integrity import SUM, TABLES, sum_of
from askance.history.store import (
    Change,
    Keys,
    StoreUnavailableError,
    Tables,
    checked,
    with_checksums,
)
from askance.history.store_migrations import migrate_embedded

log = logging.getLogger("askance")

# A worker that is frozen in the middle of a write holds the others up for no longer than this.
WAIT_SECONDS, _RENEWALS = 0.05, 10
_IDENTITY, _REPORTED = b"identity", b"damaged\n"


_DAMAGE = (
    DamagedFileError,
    lmdb.BadTxnError,
    lmdb.BadValsizeError,
    lmdb.CorruptedError,
    lmdb.CursorFullError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.PanicError,
    lmdb.VersionMismatchError,
)
_FAILURES = DamagedFileError, lmdb.Error, OSError


class EmbeddedStore:
    remote, shortfall = False, 0.0

    def __init__(
        self, folder: Path, identity: bytes, wait: float | None, *, journaled: bool
    ) -> None:
        self._journaled, self._commit, self._synced = journaled, 0, 0
        self._folder, self._identity, self._wait = folder.absolute(), identity, wait or WAIT_SECONDS
        self._data = self._folder / "data.mdb"
        # Whoever writes holds this first, since LMDB's own lock cannot be waited for briefly.
        # It holds the inode that `lock.mdb` belongs to.
        self._turn_path = self._folder / "open.lock"
        # Processes that crash, or meet damage, say so here.
        self._crashes_path = self._folder / "crashes.log"
        self._env: Any = None
        self._held = ExitStack()
        self._turn = self._crashes = self._inode = 0
        self._swept_to = [b"", b""]
        self._syncing = asyncio.Lock()

    async def open(self, *, repair: bool) -> None:
        await self.close()
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._turn = self._hold(self._turn_path, os.O_RDWR | os.O_CREAT)
            self._crashes = self._hold(self._crashes_path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        except OSError as error:
            raise AskanceError(
                f"cannot keep history in {self._folder}: {error.strerror}; choose another --state"
            ) from None
        faulthandler.enable(self._crashes)
        self._held.callback(faulthandler.disable)
        with self._alone():
            if repair:
                self._repair()
            elif not self._data.exists() or os.fstat(self._crashes).st_size:
                raise StoreUnavailableError("it is about to be repaired")
            self._open()

    def examine(self) -> bool:
        if sound := not self._data.exists() or self._sound():
            return sound
        with suppress(OSError), self._crashes_path.open("ab") as file:
            file.write(_REPORTED)
        return False

    async def transact(self, keys: Keys, change: Change, lifetime: float | None = None) -> None:
        with self._writing() as txn:
            cursors = [*map(txn.cursor, self._tables)]
            stored = [[*map(cursor.get, own)] for cursor, own in zip(cursors, keys, strict=True)]
            writes = change(Tables._make(map(checked, keys, stored)))
            if not any(writes):
                return
            self._file.make_room(sum(map(len, writes)))
            written = [*map(with_checksums, writes, store.stamps(lifetime))]
            for cursor, items in zip(cursors, written, strict=True):
                cursor.putmulti(items)
            pairs = zip(keys.records, stored[0], strict=True)
            replaced = [pair for pair in pairs if pair[1] and pair[0] in writes.records]
            self._add_to_sum(txn, replaced + written[0])

    async def maintain(self, *, sweep: bool) -> None:
        try:
            if not self._data.exists() or self._data.stat().st_ino != self._inode:
                raise StoreUnavailableError("its file was replaced")
            if os.fstat(self._crashes).st_size:
                raise StoreUnavailableError("a process crashed or met damage")
            if sweep:
                # A backup that was killed would otherwise keep every later page from being reused.
                self._env.reader_check()
                await self._sweep(0)
                await self._sweep(1)
            self._file.require_spare_room()
            # A sync holds up writers, and the next commit undoes its promise. So a store that the
            # journal can rebuild is synced only once it has fallen quiet.
            before, self._commit = self._commit, self._env.info()["last_txnid"]
            if self._commit != self._synced and (self._commit == before or not self._journaled):
                async with self._syncing:
                    self._synced = self._commit
                    await asyncio.to_thread(self._env.sync, True)
        except _FAILURES as error:
            raise self._unavailable(error) from None

    async def close(self) -> None:
        async with self._syncing:
            env, self._env = self._env, None
            with self._held, suppress(lmdb.Error):
                if env and self._commit and env.info()["last_txnid"] != self._synced:
                    env.sync(True)  # only the process that maintains it

    def _repair(self) -> None:
        traces = os.pread(self._crashes, 2**16, 0)
        if trace := traces.replace(_REPORTED, b""):
            log.error("A process crashed", extra={"trace": trace.decode(errors="replace")})
        if self._data.exists() and traces and (_REPORTED in traces or not self._sound("--pages")):
            stamp = f"{time.strftime('%Y%m%dT%H%M%S')}-{self._data.stat().st_ino}"
            kept = self._data.rename(self._folder / f"damaged-{stamp}.mdb")
            log.error("The history store is damaged, and was set aside", extra={"kept_as": kept})
        os.ftruncate(self._crashes, 0)
        if self._data.exists():
            if not self._data.stat().st_size:
                raise DamagedFileError
            migrate_embedded(self._data, self._identity)

    def _sound(self, *options: str) -> bool:
        """In a process of its own, since LMDB aborts on some damage instead of reporting it."""
        self._retire_stale_lock()
        command = [sys.executable, "-P", integrity.__file__, str(self._folder), *options]
        done = subprocess.run(command, capture_output=True)
        if damaged := len(done.stdout.splitlines()):
            log.error("Retry keys in the history store are damaged", extra={"count": damaged})
        crashes = signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV
        return done.returncode != integrity.UNSOUND and -done.returncode not in crashes

    def _open(self) -> None:
        self._retire_stale_lock()
        self._file = DataFile(self._data)
        self._held.callback(self._file.close)
        self._env, self._inode = self._file.env, self._file.inode
        self._file.require_whole()
        self._file.make_room(len(TABLES))
        with self._env.begin(write=True) as txn:
            self._tables = Tables(*(self._env.open_db(name, txn) for name in TABLES))
            (stored,) = checked([_IDENTITY], [txn.get(_IDENTITY, db=self._tables.notes)])
            if stored is store.DAMAGED:
                raise DamagedFileError
            store.require_identity(str(self._folder), stored, self._identity)
            if stored is None and store.claims(self._identity):
                (item,) = with_checksums({_IDENTITY: self._identity}, store.stamps(None).notes)
                txn.put(*item, db=self._tables.notes)
        # Never needlessly: a full disk would leave it empty, and the lock in use would be retired.
        if self._turn_path.read_text(errors="replace") != str(self._inode):
            self._turn_path.write_text(str(self._inode))

    def _retire_stale_lock(self) -> None:
        """LMDB's lock file says which commit is current, so it must not outlive its data file:
        other workers may still be using both."""
        owner = self._turn_path.read_bytes() if self._turn_path.exists() else b""
        if not self._data.exists() or owner != b"%d" % self._data.stat().st_ino:
            (self._folder / "lock.mdb").unlink(missing_ok=True)

    def _hold(self, path: Path, flags: int) -> int:
        descriptor = os.open(path, flags, 0o600)
        self._held.callback(os.close, descriptor)
        return descriptor

    async def _sweep(self, which: int) -> None:
        table = self._tables[which]
        with self._writing() as txn:
            left = txn.stat(table)["entries"] // store.SWEEP_SECONDS + 1
        # A damaged count may be any number, and must not keep this process from repairing it.
        for _ in range(0, min(left, store.MOST_SWEPT), store.LEAST_SWEPT):
            with self._writing() as txn:
                cursor, start, now = txn.cursor(table), self._swept_to[which], time.time()
                found = cursor.set_range(start) if start else cursor.first()
                swept = list(islice(cursor, store.LEAST_SWEPT)) if found else []
                self._swept_to[which] = swept[-1][0] if len(swept) == store.LEAST_SWEPT else b""
                expired = [
                    (key, value) for key, value in swept if store.has_expired(key, value, now)
                ]
                self._file.make_room(len(expired))
                for key, _ in expired:
                    txn.delete(key, db=table)
                self._add_to_sum(txn, [] if which else expired)
            if not self._swept_to[which]:
                break
            await asyncio.sleep(0.001)

    def _add_to_sum(self, txn: Any, records: list[tuple[bytes, bytes]]) -> None:
        """Each that comes, and each that goes."""
        if part := sum_of(records):
            before = int.from_bytes(txn.get(SUM, b"", self._tables.notes))
            txn.put(SUM, (before ^ part).to_bytes(8), db=self._tables.notes)

    @contextmanager
    def _writing(self) -> Iterator[Any]:
        if self._env is None:
            raise StoreUnavailableError("it is not open")
        with self._alone():
            self._file.require_whole()
            with self._env.begin(write=True) as txn:
                yield txn

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            self._take_turn()
            yield
        except _FAILURES as error:
            raise self._unavailable(error) from None
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    def _take_turn(self) -> None:
        deadline, commit, renewals = 0.0, None, _RENEWALS
        while True:
            try:
                return fcntl.flock(self._turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    # Losing the race to others that do commit is no outage.
                    before, commit = commit, self._env.info()["last_txnid"] if self._env else 0
                    if commit == before or not renewals:
                        raise StoreUnavailableError("another process is stuck in a write") from None
                    deadline, renewals = time.monotonic() + self._wait, renewals - 1
                time.sleep(5e-5)

    def _unavailable(self, error: Exception) -> StoreUnavailableError:
        if not isinstance(error, _DAMAGE):
            return StoreUnavailableError(str(error))
        if self._data.exists() and self._inode in (0, self._data.stat().st_ino):
            with suppress(OSError):
                os.write(self._crashes, _REPORTED)
        return StoreUnavailableError("its file is damaged")
