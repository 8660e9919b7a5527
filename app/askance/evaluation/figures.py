"""What an evaluation finds. A figure that the data cannot give is None."""

from dataclasses import asdict, dataclass, field
from typing import Any

from askance.evaluation.metrics import Curves
from askance.evaluation.top_rows import TopRow


@dataclass(frozen=True)
class Review:
    """What comes of reviewing some of the rows."""

    share: float  # of all rows
    alerts: int
    alerts_per_day: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True, kw_only=True)
class Performance:
    """Of the model, or of one detector."""

    flagged: Review
    budgets: list[Review]
    roc_auc: float | None = None
    roc_auc_interval: list[float] | None = None
    average_precision: float | None = None
    average_precision_interval: list[float] | None = None
    curves: Curves | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Promise:
    """The share of rows that a flag rate would flag."""

    promised: float
    achieved: float
    achieved_on_ordinary: float | None


@dataclass(frozen=True)
class Group:
    """Rows that have these detectors' flags, or this leading field, in common."""

    names: list[str]
    rows: int
    precision: float | None


@dataclass(frozen=True)
class Distribution:
    """Counts in equal bins of the score, from 0 to 1."""

    rows: list[int]
    frauds: list[int]


@dataclass(frozen=True, kw_only=True)
class Figures(Performance):
    model: str
    label: str | None
    rows: int
    frauds: int | None
    unlabelled: int
    days: float | None
    timezone: str
    trained_on: float
    flag_rate: float
    threshold: float
    detectors: dict[str, Performance]
    flag_rates: list[Promise]
    agreement: list[Group]
    fields: list[Group]
    distribution: Distribution
    top: list[TopRow]
    notes: list[str]

    @property
    def fraud_rate(self) -> float | None:
        """Among labelled rows: the average precision of guessing."""
        labelled = self.rows - self.unlabelled
        return (self.frauds or 0) / labelled if labelled else None

    @property
    def flagged_of_ordinary(self) -> float | None:
        promise = next(one for one in self.flag_rates if one.promised == self.flag_rate)
        return promise.achieved_on_ordinary

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, in JSON's own types."""
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if k != "curves"})
