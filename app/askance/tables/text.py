"""Opening a text file, which may be packed."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from askance.errors import AskanceError
from askance.tables.options import OptionNeededError

MOST_EXPANSION, ANY_EXPANSION_BYTES = 100, 32 << 20
_LONGEST_HEADER = 1 << 16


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
def open_text(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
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


class Blocks:
    """A text file from its start, a line at a time or in blocks of whole lines as UTF-8."""

    def __init__(self, stream: io.TextIOWrapper, size: int) -> None:
        self._blocks, self._begun = _blocks(stream, size), io.BytesIO()

    def block(self) -> bytes:
        """Empty at the end."""
        return self._begun.read() or next(self._blocks, b"")

    def lines(self) -> Iterator[str]:
        while True:
            while line := self._begun.readline():
                yield line.decode()
            if not (block := self.block()):
                return
            self._begun = io.BytesIO(block)


def _blocks(stream: io.TextIOWrapper, size: int) -> Iterator[bytes]:
    raw, codec = cast(BinaryIO, stream.buffer), codecs.lookup(stream.encoding).name
    ends_lines = b"\n" in raw.read(_LONGEST_HEADER)
    raw.seek(0)
    if codec not in ("utf-8", "utf-8-sig") or not ends_lines:
        while text := stream.read(size) + stream.readline():
            yield text.encode()
        return
    # The same, at a fifth of the cost.
    if codec == "utf-8" or raw.read(3) != codecs.BOM_UTF8:
        raw.seek(0)
    while block := raw.read(size) + raw.readline():
        if not block.isascii():
            block.decode()  # to refuse another encoding
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
