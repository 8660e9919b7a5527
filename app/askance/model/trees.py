"""Boosted trees as plain arrays, which are scored and explained without LightGBM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Array, Floats, freeze, require_shape
from askance.model.tree_layout import MOST_CUTS, MOST_LEAVES, Layout, lay_out
from askance.model.tree_walk import walk

_UNEXPLAINED = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Trees:
    """A tree starts as leaf 0. Its split `k` parts the leaf `parted[k]`: rows above the threshold
    move to the new leaf `k + 1`, and the others stay. LightGBM numbers leaves the same way.

    Arrays have a row for each tree, and are padded beyond its `sizes` splits.
    """

    inputs: int
    sizes: Array
    parted: Array
    features: Array
    thresholds: Floats
    missing_above: Array
    values: Floats  # per leaf, in log odds
    weights: Floats  # per leaf, the training rows that reached it

    def __post_init__(self) -> None:
        freeze(self)
        require(self.parted.ndim == 2 and self.parted.size, "there are no trees")
        trees, splits = self.parted.shape
        require_shape(self.sizes, trees, dtype=np.uint8)
        require_shape(self.parted, trees, splits, dtype=np.uint8)
        require_shape(self.features, trees, splits, dtype=np.uint16)
        require_shape(self.thresholds, trees, splits)
        require_shape(self.missing_above, trees, splits, dtype=np.bool_)
        require_shape(self.values, trees, splits + 1)
        require_shape(self.weights, trees, splits + 1)
        require(
            self.sizes.max() <= splits < MOST_LEAVES
            and (self.parted <= np.arange(splits)).all()
            and self.features.max() < self.inputs
            and self.weights.min() > 0,
            "a tree is malformed",
        )
        used = np.arange(splits) < self.sizes[:, None]
        cuts = np.unique(self.features[used] + 1j * self.thresholds[used])
        require(
            np.bincount(cuts.real.astype(int)).max(initial=0) <= MOST_CUTS,
            f"the trees cut an input in more than {MOST_CUTS} places",
        )

    @cached_property
    def baseline(self) -> float:
        """The mean margin of the training rows."""
        used = np.arange(self.values.shape[1]) <= self.sizes[:, None]
        return float(np.average(self.values, axis=1, weights=self.weights * used).sum())

    def margins(self, rows: Floats, credits: Floats = _UNEXPLAINED) -> Floats:
        """Log odds. `credits`, shaped like `rows`, gets each input's part in margin - baseline.

        A split's input is credited with the change in the mean of the node that the row is in.
        """
        if rows.shape[1] != self.inputs or (len(credits) and credits.shape != rows.shape):
            raise ValueError("the rows do not fit the trees")
        margins = np.empty(len(rows))
        walk(rows, margins, credits, *self._layout)
        return margins

    @cached_property
    def _layout(self) -> Layout:
        return lay_out(
            self.sizes,
            self.parted,
            (self.features, self.thresholds, self.missing_above),
            self.values,
            self.weights,
        )
