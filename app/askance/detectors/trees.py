"""What both isolation forests share: the shape of their trees and the arithmetic of paths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.detectors.base import Detector, require_at_least
from askance.errors import require
from askance.kernels.arrays import Floats, Ints, require_shape
from askance.kernels.compiled import kernel

# Credits are whole multiples of this, so they add exactly, in whatever order a batch walks trees.
GRAIN = 2.0**-44


def average_path(sizes: Ints | int) -> Floats:
    """c(n): the mean depth at which one of n rows is isolated (Liu, Ting and Zhou 2008)."""
    n = np.maximum(sizes, 3)
    general = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.where(sizes > 2, general, np.maximum(sizes - 1, 0))


def draw_samples(rng: np.random.Generator, rows: int, trees: int, sample_size: int) -> Ints:
    """The rows that each tree grows from, of shape (trees, rows really used)."""
    require_at_least(1, trees=trees)
    require_at_least(2, sample_size=sample_size)
    return _distinct(rng.random((trees, min(sample_size, rows))), rows)


def depth_limit(samples: Ints) -> int:
    return int(samples.shape[1] - 1).bit_length()


@dataclass(frozen=True, eq=False)
class Forest(Detector):
    """Trees lie one after another, from `roots`, with parents before their children.

    A node's children are `child` and `child + 1`. A leaf is its own child, so that every walk
    takes the same number of steps and has no branch to mispredict.
    """

    roots: Ints
    child: Ints
    size: Ints

    def _validate(self) -> None:
        nodes = len(self.child)
        require_shape(self.roots, len(self.roots), dtype=np.int64)
        require_shape(self.child, nodes, dtype=np.int64)
        require_shape(self.size, nodes, dtype=np.int64)
        left = self.child[self._splits]
        reached = np.concatenate([self.roots, left, left + 1])
        in_range = nodes and len(reached) == nodes and 0 <= reached.min() <= reached.max() < nodes
        require(in_range and np.bincount(reached, minlength=nodes).all(), "the trees are malformed")
        tree = np.bincount(self.roots, minlength=nodes).cumsum()
        require(
            (left > self._splits).all()
            and (tree[left + 1] == tree[self._splits]).all()
            and (np.diff(self.roots) > 0).all()
            and self.size[0] >= 2,
            "the trees are out of order",
        )
        require(
            (self.size >= 0).all()
            and (self.size[self.roots] == self.size[0]).all()
            and (self.size[left] + self.size[left + 1] == self.size[self._splits]).all(),
            "the trees' sizes do not add up",
        )

    def explained(self, scores: Floats) -> Floats:
        """c(sample) less the mean path length: the splits that a row saves on an average one."""
        saved: Floats = (1 + np.log2(scores)) * self._typical_path
        return saved

    @cached_property
    def _splits(self) -> Ints:
        return np.flatnonzero(self.child != np.arange(len(self.child)))

    @cached_property
    def _typical_path(self) -> float:
        return float(average_path(int(self.size[0])))

    @cached_property
    def _depth(self) -> Ints:
        return _depths(self.child)

    @cached_property
    def _steps(self) -> int:
        return int(self._depth.max())

    @cached_property
    def _exponents(self) -> Floats:
        """Per leaf, its term of log2(score)."""
        return (self._depth + average_path(self.size)) / (-self._typical_path * len(self.roots))

    @cached_property
    def _credits(self) -> Floats:
        """Per node and side, how much that step shortens the mean path. They telescope."""
        remaining = average_path(self.size)
        credits = np.zeros((len(self.child), 2))
        for side in (0, 1):
            after = remaining[self.child[self._splits] + side]
            credits[self._splits, side] = remaining[self._splits] - after - 1
        grains: Floats = np.rint(credits / (len(self.roots) * GRAIN))
        return grains * GRAIN


@kernel
def _depths(child: Ints) -> Ints:
    depth = np.zeros(len(child), np.int64)
    for node in range(len(child)):
        if child[node] != node:
            depth[child[node]] = depth[child[node] + 1] = depth[node] + 1
    return depth


@kernel
def _distinct(draws: Floats, rows: int) -> Ints:
    """Floyd's sampling without replacement, once per row of uniform draws."""
    trees, size = draws.shape
    samples = np.empty((trees, size), np.int64)
    for tree in range(trees):
        taken = np.zeros(4 * size, np.int64)  # a hash set of row numbers plus one
        for index in range(size):
            newest = rows - size + index
            for row in (min(int(draws[tree, index] * (newest + 1)), newest), newest):
                slot = np.uint32(row * 2654435761) * len(taken) >> 32
                while taken[slot] and taken[slot] != row + 1:
                    slot = (slot + 1) % len(taken)
                if not taken[slot]:
                    taken[slot], samples[tree, index] = row + 1, row
                    break
    return samples
