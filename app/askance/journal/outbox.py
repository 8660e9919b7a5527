"""Local files that hold decisions from before their answers leave until they are safe elsewhere.

Each worker appends to a file of its own, and holds a lock on it for as long as it may add more.
A file is a series of frames: a header, then one round's entries, sealed.
"""

import fcntl
import logging
import os
import struct
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from askance.journal.entries import Entries, decoded, encoded, merged
from askance.journal.sealing import DamagedError, Seal

log = logging.getLogger("askance")

# On disk for all workers together; and in each worker's memory while the disk takes no more.
MOST_BYTES, MOST_HELD_BYTES = 4 * 2**30, 128 * 2**20
_FILE_BYTES, _FILE_SECONDS = 4 * 2**20, 1.0

_MARK = b"\xa5\x4b\x0b\xe1"
# The mark, the length of the rest and whether history missed its payments; then their checksum.
_FIELDS, _CHECK = struct.Struct("<4sI?"), struct.Struct("<I")
_HEADER = _FIELDS.size + _CHECK.size
# A file is renamed once history has all that it missed from it.
NEW, KEPT = ".out", ".kept"


class Outbox:
    """One worker's end. Whoever knows the folder's size sets `full` and `backed_up`."""

    def __init__(self, folder: Path, key: bytes) -> None:
        self.full = self.backed_up = False
        self.held_rows = self.dropped_rows = 0
        self._folder, self._seal = folder, Seal(key)
        self._held: deque[tuple[bytes, int]] = deque()
        self._held_bytes = self._size = 0
        self._file: int | None = None
        self._opened = 0.0
        self._trouble = ""

    def append(self, entries: Entries, *, missed: bool) -> None:
        """It never fails: what cannot be written waits in memory, and beyond that is counted."""
        sealed = self._seal.encrypt(encoded(*entries))
        fields = _FIELDS.pack(_MARK, len(sealed), missed)
        frame = fields + _CHECK.pack(crc32(fields)) + sealed
        if not self._held and self._write(frame):
            return
        if self._held_bytes > MOST_HELD_BYTES:
            self.dropped_rows += len(entries.rows)
        else:
            self._held.append((frame, len(entries.rows)))
            self._held_bytes += len(frame)
            self.held_rows += len(entries.rows)

    def tend(self) -> None:
        """Write what waits in memory, and let go of the file so that it can be deleted."""
        deadline = time.monotonic() + 0.02
        while self._held and time.monotonic() < deadline and self._write(self._held[0][0]):
            frame, rows = self._held.popleft()
            self._held_bytes, self.held_rows = self._held_bytes - len(frame), self.held_rows - rows
        # A long outage must not leave a file for each second of it.
        if time.monotonic() - self._opened > _FILE_SECONDS * (60 if self.backed_up else 1):
            self._release()

    def close(self) -> None:
        self.full, before = False, None
        while self._held and self.held_rows != before:
            before = self.held_rows
            self.tend()
        if self._file is not None:
            with suppress(OSError):
                os.fsync(self._file)
        self._release()

    def _write(self, frame: bytes) -> bool:
        if self.full:
            return self._refused("it has reached its limit")
        try:
            if self._file is None:
                self._file, self._size, self._opened = self._create(), 0, time.monotonic()
            if os.write(self._file, frame) < len(frame):
                os.ftruncate(self._file, self._size)
                return self._refused("No space left on device")
        except OSError as error:
            return self._refused(str(error.strerror))
        self._size, self._trouble = self._size + len(frame), ""
        if self._size > _FILE_BYTES:
            self._release()
        return True

    def _create(self) -> int:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            path = self._folder / f"{time.time_ns():020}-{os.getpid()}{NEW}"
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(file).st_nlink:  # else a reader took it for a dead worker's
                    return file
            os.close(file)

    def _release(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _refused(self, cause: str) -> bool:
        if cause != self._trouble:
            self._trouble = cause
            log.error(
                "The outbox cannot be written; decisions wait in memory", extra={"cause": cause}
            )
        return False


class Cursor:
    """How far one reader has come in each file. It forgets on a restart, so whatever it hands on
    must be safe to receive twice."""

    def __init__(self, folder: Path, key: bytes, *, missed_only: bool = False) -> None:
        self._folder, self._seal, self._missed_only = folder, Seal(key), missed_only
        self._offsets: dict[str, int] = {}
        self._damaged: set[str] = set()
        self._for_others: set[str] = set()  # files with frames that this reader passes over

    def runs(self) -> Iterator[list[Entries]]:
        """What is new, some megabytes at a time. A run is read once the next is asked for."""
        sizes = file_sizes(self._folder)
        self._offsets = {path.stem: self._offsets.get(path.stem, 0) for path in sizes}
        parts: list[Entries] = []
        reached, size = {}, 0
        for path in sizes:
            start = self._offsets[path.stem]
            if start < sizes[path] and not (self._missed_only and path.suffix == KEPT):
                with suppress(FileNotFoundError), path.open("rb") as file:
                    finished = _abandoned(file.fileno())
                    file.seek(start)
                    content = file.read()
                    whole = self._frames(path.stem, content, parts)
                    # A frame that its worker died in the middle of was never answered.
                    reached[path.stem] = start + (len(content) if finished else whole)
                    size += len(content)
            if size > _FILE_BYTES and parts:
                yield merged(parts)
                self._offsets |= reached
                parts, size = [], 0
        if parts:
            yield merged(parts)
        self._offsets |= reached

    def release(self, suffix: str, *, keep: bool) -> int:
        """Hand on, or else delete, the files of this kind that are finished and wholly read.

        Damaged ones are never deleted. Their number is returned.
        """
        damaged = 0
        for path, size in file_sizes(self._folder).items():
            reached = self._offsets.get(path.stem, 0)
            if path.suffix != suffix or reached < size:
                continue
            with suppress(FileNotFoundError), path.open("rb") as file:
                if not _abandoned(file.fileno()) or os.fstat(file.fileno()).st_size > reached:
                    continue
                if keep or path.stem in self._for_others:
                    self._for_others.discard(path.stem)
                    path.rename(path.with_suffix(KEPT))
                elif path.stem in self._damaged:
                    kept, damaged = path.rename(path.with_suffix(".damaged")), damaged + 1
                    log.error(
                        "Part of an outbox file is damaged, and lost", extra={"kept_as": kept}
                    )
                else:
                    path.unlink()
        return damaged

    def _frames(self, name: str, content: bytes, parts: list[Entries]) -> int:
        """Add the whole frames to `parts`, and return where they end."""
        at = 0
        while at + _HEADER <= len(content):
            _, length, missed = _FIELDS.unpack_from(content, at)
            start, fields = at + _HEADER, content[at : at + _FIELDS.size]
            try:
                if _CHECK.unpack_from(content, at + _FIELDS.size)[0] != crc32(fields):
                    raise DamagedError
                if start + length > len(content):
                    break
                if missed or not self._missed_only:
                    form, rows = decoded(self._seal.decrypt(content[start : start + length]))
                    parts.append(Entries(form, [*filter(None, rows)]))
                else:
                    self._for_others.add(name)
                at = start + length
            except DamagedError:
                self._damaged.add(name)
                following = content.find(_MARK, at + 1)
                at = len(content) if following < 0 else following
        return at


def file_sizes(folder: Path) -> dict[Path, int]:
    """Oldest first."""
    sizes = {}
    with suppress(FileNotFoundError):
        for found in sorted(os.scandir(folder), key=lambda found: found.name):
            if found.name.endswith((NEW, KEPT)):
                with suppress(FileNotFoundError):
                    sizes[folder / found.name] = found.stat().st_size
    return sizes


def age(paths: Iterable[Path]) -> float:
    """Of the first, whose name begins with when it was made."""
    return next((time.time() - int(path.name[:20]) / 1e9 for path in paths), 0.0)


def emptied_of(folder: Path, moment: float) -> bool:
    """Whether all that was decided before this time has left the outbox."""
    return age(file_sizes(folder)) < time.time() - moment


def sync(paths: list[Path]) -> None:
    for path in [*paths, *{path.parent for path in paths}]:
        with suppress(OSError):
            file = os.open(path, os.O_RDONLY)
            try:
                os.fsync(file)
            finally:
                os.close(file)


def _abandoned(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
