"""What every detector is: immutable arrays, and kernels that score and explain rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from askance.errors import AskanceError, require
from askance.kernels.arrays import Floats, freeze
from askance.kernels.compiled import light_kernel, step

# Larger magnitudes are clipped, so that sums of squares stay finite.
LARGEST = 1e100
# A narrower spread counts as none, so that LARGEST divided by it can still be squared.
SMALLEST = 1e-40
NO_EVIDENCE = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Detector(ABC):
    """Made by `fit`. Higher scores are stranger, and so is positive evidence."""

    name: ClassVar[str]
    features: int

    def __post_init__(self) -> None:
        freeze(self)
        require(self.features > 0, "a detector needs at least one feature")
        self._validate()

    @classmethod
    @abstractmethod
    def fit(cls, X: ArrayLike, *, seed: int = 0) -> Self:
        """Learn from `X`, of shape (rows, features). Further keywords are the settings."""

    @abstractmethod
    def _validate(self) -> None:
        """Check every shape and index that the kernels rely on."""

    @abstractmethod
    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        """Fill `scores`, and `evidence` unless it is empty, from rows that are already checked."""

    def score(self, X: ArrayLike) -> Floats:
        """One score per row, of shape (rows,)."""
        rows = checked_rows(X, self.features)
        scores = np.empty(len(rows))
        self.run(rows, scores, NO_EVIDENCE)
        return scores

    def explain(self, X: ArrayLike) -> Floats:
        """Each feature's evidence, of shape (rows, features). Rows sum to `explained(scores)`."""
        rows = checked_rows(X, self.features)
        evidence = np.empty(rows.shape)
        self.run(rows, np.empty(len(rows)), evidence)
        return evidence

    def explained(self, scores: Floats) -> Floats:
        """What `explain` sums to for rows with these scores: unless overridden, the scores."""
        return scores


def checked_rows(X: ArrayLike, features: int | None = None) -> Floats:
    try:
        rows = np.asarray(X, np.float64, order="C")
    except (TypeError, ValueError):  # numpy's message would quote the value
        raise AskanceError("X must hold only numbers, in rows of one length") from None
    if rows.ndim != 2:
        raise AskanceError(f"X must have shape (rows, features), not {rows.shape}")
    if features and rows.shape[1] != features:
        raise AskanceError(f"X has {rows.shape[1]} features, not the {features} fitted")
    if not rows.flags.behaved:
        rows = rows.copy()
    if _out_of_range(rows):
        require(np.isfinite(rows).all(), "X holds NaN or an infinity; askance.train accepts gaps")
        rows = rows.clip(-LARGEST, LARGEST)
    return rows


def training_rows(X: ArrayLike, most: int | None = None, seed: int = 0) -> Floats:
    """The rows of `X`, checked, and sampled down to `most`."""
    rows = checked_rows(X)
    require(len(rows) >= 2 and rows.shape[1] > 0, "X needs at least two rows and one feature")
    if most is None or len(rows) <= most:
        return rows
    return rows[np.random.default_rng(seed).choice(len(rows), most, replace=False)]


def require_at_least(least: float, **settings: Any) -> None:
    for name, value in settings.items():
        require(value >= least, f"{name} must be at least {least}")


@light_kernel
def _out_of_range(rows: Floats) -> bool:
    values = rows.reshape(rows.size)
    outside = 0
    for index in range(len(values)):
        outside += not abs(values[index]) <= LARGEST
    return outside > 0


@step
def rescale(evidence: Floats, row: int, wanted: float) -> None:
    """Make one row of evidence sum to `wanted`, keeping its proportions."""
    features = evidence.shape[1]
    found = 0.0
    for feature in range(features):
        found += evidence[row, feature]
    for feature in range(features):
        share = evidence[row, feature] / found if found > 0 else 1 / features
        evidence[row, feature] = share * wanted


@step
def favour_far_values(row: Floats, landmarks: Floats, evidence: Floats) -> None:
    """Shift positive evidence towards values over two deviations out, keeping its sum.

    Bystanders otherwise often lead: a cut saves as much for a value just past it as for one far
    past it, and a network spreads its error. `landmarks` holds centres, then 1 / deviation.
    """
    before = after = 0.0
    for feature in range(len(evidence)):
        before += max(evidence[feature], 0.0)
    if not before:
        return
    for feature in range(len(evidence)):
        out = abs(row[feature] - landmarks[0, feature]) * landmarks[1, feature] / 2
        weighted = max(evidence[feature], 0.0) / before * min(max(out, 1.0), 1e30) ** 6
        evidence[feature] = min(evidence[feature], 0.0) + weighted
        after += weighted
    for feature in range(len(evidence)):
        gain = max(evidence[feature], 0.0) / after * before
        evidence[feature] = min(evidence[feature], 0.0) + gain


def deviations(rows: Floats) -> Floats:
    """Standard deviations: exactly 0 for a constant column, however its mean rounds."""
    return np.where(np.ptp(rows, axis=0) > SMALLEST, rows.std(axis=0), 0.0)


def standardised(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """The rows at zero mean and unit variance, with that mean and deviation (1 if constant)."""
    spread = deviations(rows)
    centre = np.where(spread > 0, rows.mean(axis=0), rows[0])
    spread[spread == 0] = 1.0
    return (rows - centre) / spread, centre, spread
