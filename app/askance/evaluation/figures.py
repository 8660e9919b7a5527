"""What an evaluation finds. A figure that the data cannot give is None."""

from dataclasses import asdict, dataclass, field
from typing import Any

from askance.evaluation.metrics import Curves
from askance.evaluation.top_rows import TopRow
from askance.kernels.arrays import Floats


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


@dataclass(frozen=True)
class Coverage:
    labelled: int
    assumed_genuine: int  # for want of a label
    unknown: int
    of_flagged: float | None  # the share that has a label of its own
    of_unflagged: float | None


@dataclass(frozen=True)
class Money:
    """In one currency: the value of all payments, then of those that were picked out."""

    currency: str | None
    value: float | None
    fraud_value: float | None
    good_value: float | None
    value_held: float | None
    fraud_value_caught: float | None
    good_value_held: float | None


@dataclass(frozen=True, kw_only=True)
class Savings:
    review_cost: float
    fraud_fee: float
    currency: str | None
    payments: int
    saved: float
    best_flag_rate: float  # 0 if no review pays
    best_saved: float
    best_flagged: Review
    curves: Floats = field(repr=False, compare=False)  # (points, 2): flag rate, saved


@dataclass(frozen=True)
class CardPrecision:
    entity: str
    k: int
    precision: float
    caught_per_day: float


@dataclass(frozen=True)
class Band:
    """Labelled rows whose chance of fraud is in this range."""

    low: float
    high: float
    rows: int
    expected: float
    frauds: int


@dataclass(frozen=True)
class Catch(Review):
    frauds: int | None
    money: list[Money]


@dataclass(frozen=True)
class RuleFigures:
    name: str
    outcome: str
    trial: bool
    hits: Catch
    alone: Catch  # hits that would go the other way, stopped or approved, without it
    decided: int
    undecided: int


@dataclass(frozen=True)
class Backtest:
    version: str
    outcomes: dict[str, Catch]
    stopped: Catch  # reviewed or declined
    rules: list[RuleFigures]


@dataclass(frozen=True)
class Difference:
    """This model's figure less the other's."""

    value: float
    interval: list[float]


@dataclass(frozen=True)
class Disagreement(TopRow):
    """The reasons are those of whichever model flags it."""

    other_score: float


@dataclass(frozen=True, kw_only=True)
class Comparison(Performance):
    """The other model's figures, and how this one differs."""

    model: str
    money: list[Money]
    roc_auc_difference: Difference | None
    average_precision_difference: Difference | None
    flagged_by_both: Review
    flagged_by_this: Review
    flagged_by_other: Review
    disagreements: list[Disagreement]


@dataclass(frozen=True, kw_only=True)
class Figures(Performance):
    model: str
    label: str | None
    rows: int
    frauds: int | None
    unlabelled: int
    coverage: Coverage | None
    days: float | None
    timezone: str
    trained_on: float
    flag_rate: float
    threshold: float
    detectors: dict[str, Performance]
    flag_rates: list[Promise]
    money: list[Money]
    savings: Savings | None
    card_precision: list[CardPrecision]
    reliability: list[Band]
    policy: Backtest | None
    against: Comparison | None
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
