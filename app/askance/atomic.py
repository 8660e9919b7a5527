"""Files that appear whole or not at all, and that only their owner can read."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_OWN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path`, and its mode, if the block succeeds.

    Where Linux allows, the file has no name until then, so that even a kill leaves nothing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    named, nameless = path.with_name(f".{secrets.token_hex(4)}.{path.name}"), None
    if _OWN_FILES.exists():
        with suppress(OSError):
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    file = nameless or os.open(named, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    try:
        yield _OWN_FILES / str(file) if nameless else named
        os.fsync(file)
        if path.exists():
            os.fchmod(file, path.stat().st_mode)
        if nameless:  # without a descriptor as well, Python would not follow the link
            os.link(_OWN_FILES / str(file), named, src_dir_fd=file)
        named.replace(path)
    finally:
        os.close(file)
        named.unlink(missing_ok=True)
