"""What every task of a run is told, and what a process opens from it."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import polars as pl

from askance.cluster.scratch import Scratch
from askance.engine.engine import Engine
from askance.engine.labels import plain_hashes
from askance.engine.model import load
from askance.errors import require
from askance.policy.rules import load_policy
from askance.tables.options import ReadOptions
from askance.tables.table import Table, open_table

_OPENING = Lock()


@dataclass(frozen=True)
class Inputs:
    """Paths and options alone: Dask may log a task's arguments. Each worker has its own secret."""

    model: Path
    files: tuple[Path, ...]
    policy: Path | None
    flag_rate: float | None
    read: ReadOptions


class Opened(NamedTuple):
    engine: Engine
    table: Table

    @staticmethod
    def of(inputs: Inputs) -> "Opened":
        model = load(inputs.model).with_flag_rate(inputs.flag_rate)
        engine = Engine(model, load_policy(inputs.policy, model) if inputs.policy else None)
        return Opened(engine, open_table(inputs.files, inputs.read, model.provenance.read))

    def versions(self) -> dict[str, object]:
        """What must be alike in all processes."""
        return {
            "release of Askance": version("askance"),
            "build of Polars": int(plain_hashes(pl.Series(["an id"]))[0]),
            "model": self.engine.heading.model,
            "policy": self.engine.heading.policy,
            "number of rows": self.table.rows,
        }


@dataclass(frozen=True, eq=False)
class Job:
    inputs: Inputs
    versions: dict[str, object]
    scratch: Scratch

    def open(self) -> Opened:
        """Once in each process."""
        with _OPENING:
            opened = _opened(self.inputs, self.scratch)
        require(self.scratch.folder.is_dir(), "a worker cannot see the folder that holds --out")
        for name, own in opened.versions().items():
            require(own == self.versions[name], f"a worker has another {name} than this command")
        return opened


def release() -> None:
    """A cluster may outlive the run."""
    _opened.cache_clear()


@lru_cache(maxsize=2)
def _opened(inputs: Inputs, run: Scratch) -> Opened:
    """Anew for each `run`, since the files may have changed."""
    return Opened.of(inputs)
