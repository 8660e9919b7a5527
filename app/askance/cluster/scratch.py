"""The folder through which tasks hand each other rows, so that a dead worker takes none with it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np

from askance.errors import AskanceError, require
from askance.kernels.arrays import Array

PARTS = "parts"


@dataclass(frozen=True)
class Scratch:
    folder: Path

    def path(self, kind: str, number: int = 0) -> Path:
        return self.folder / f"{kind}-{number}"

    def part(self, number: int) -> Path:
        return self.folder / PARTS / f"part-{number:06}.parquet"

    @contextmanager
    def writing(self, path: Path) -> Iterator[IO[bytes]]:
        """The file appears whole, so a task may be killed, or run twice at once."""
        with NamedTemporaryFile(dir=self.folder, delete=False) as file:
            yield file
        Path(file.name).replace(path)

    def save(self, array: Array, kind: str, number: int = 0) -> None:
        with self.writing(self.path(kind, number)) as file:
            np.save(file, array)

    def load(self, kind: str, number: int = 0) -> Array:
        """Only what is then used is read."""
        return np.asarray(np.load(self.path(kind, number), mmap_mode="r"))


@contextmanager
def scratch_for(out: Path) -> Iterator[Scratch]:
    """A hidden folder beside `out`. Its parts become `out` if the block succeeds."""
    out = out.resolve()
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir()) and not os.path.ismount(out)),
        f"--out {out} exists; with --cluster, name a new folder",
    )
    folder = out.with_name(f".{out.name}.unfinished-{secrets.token_hex(4)}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for made in (folder, folder / PARTS):
            made.mkdir(0o700)
        yield Scratch(folder)
        (folder / PARTS).rename(out)
    except OSError as error:
        raise AskanceError(f"cannot write {out}: {error.strerror or error}") from None
    finally:
        if folder.exists():  # under another name, tasks that still run can add nothing to it
            shutil.rmtree(folder.rename(f"{folder}-removed"), ignore_errors=True)
