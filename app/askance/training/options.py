"""What a user can say about training: the CLI's options, and `askance.train`'s keywords."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from askance.durations import seconds
from askance.errors import AskanceError
from askance.tables.options import ReadOptions
from askance.tables.table import Source


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    id: str | None = None
    time: str | None = None
    amount: str | None = None
    currency: str | None = None
    label: str | None = None
    labels: Source | None = None
    label_delay: str | None = None
    journal: str | os.PathLike[str] | None = None
    until: str | None = None  # later payments are left out, to evaluate on
    entity: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()
    history: bool = True  # whether to infer an id and entities where no option names them
    timezone: str | None = None  # else the one that the data names, or UTC
    detectors: Sequence[str] = ("iforest", "mahalanobis", "lof", "gmm", "knn")
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    vote: int = 1
    flag_rate: float = 0.01
    seed: int = 0
    read: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        for name in ("entity", "categorical", "numeric", "ignore", "detectors"):
            given = getattr(self, name) or ()
            if isinstance(given, str):
                given = (
                    [part.strip() for part in given.split(",")] if name == "detectors" else [given]
                )
            object.__setattr__(self, name, tuple(dict.fromkeys(given)))
        if self.entity and not self.history:
            raise AskanceError("--entity keeps history, so it cannot go with --no-history")
        if not 0 < self.flag_rate < 1:
            raise AskanceError("the flag rate must be between 0 and 1, such as 0.01 for 1%")
        if not 0 <= self.seed < 2**32:
            raise AskanceError("the seed must be between 0 and 4294967295")
        if not 1 <= self.vote <= len(self.detectors):
            raise AskanceError("--vote must be between 1 and the number of detectors")

    @property
    def delay(self) -> float | None:
        return None if self.label_delay is None else seconds(self.label_delay, "--label-delay")
