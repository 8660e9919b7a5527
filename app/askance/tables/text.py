"""Opening a text file, which may be packed."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from askance.errors import AskanceError
from askance.tables.options import OptionNeededError

MOST_EXPANSION, ANY_EXPANSION_BYTES = 100, 32 << 20


def require_modest_expansion(path: Path) -> None:
    """Refuse a small gzip or workbook that would fill the memory. Damage is reported on reading."""
    limit, size = max(MOST_EXPANSION * path.stat().st_size, ANY_EXPANSION_BYTES), 0
    with suppress(gzip.BadGzipFile, EOFError, zlib.error, zipfile.BadZipFile):
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                size = packed.seek(limit + 1)
        elif path.suffix.lower().startswith(".xls"):
            with zipfile.ZipFile(path) as book:
                size = sum(member.file_size for member in book.infolist())
    if size > limit:
        raise AskanceError(
            f"{path.name} unpacks to over {MOST_EXPANSION} times its size, which is the limit "
            f"beyond {ANY_EXPANSION_BYTES >> 20} MB; if that is right, give it as plain text"
        )


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        try:
            stream = opener(path, "rt", encoding=encoding or "utf-8-sig")
        except LookupError:
            raise AskanceError(f"--encoding {encoding} is not a known text encoding") from None
        with stream:
            yield stream
    except UnicodeError:
        raise OptionNeededError(
            f"{path.name} is not {encoding or 'UTF-8'} text; "
            "name its encoding with --encoding, such as cp1252 or utf-16",
            "encoding",
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise AskanceError(f"{path.name} is damaged, cut short or not gzipped") from None
