"""Isolation Forest (Liu, Ting and Zhou 2008)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import SMALLEST, training_rows
from askance.detectors.iforest_blocks import FEWEST_ROWS, Blocks, compile_blocks, score_blocks
from askance.detectors.iforest_credit import RUNG, clear, conclude, credit_paths, ladder, path_sums
from askance.detectors.trees import Forest, depth_limit, draw_samples
from askance.errors import require
from askance.kernels.arrays import Array, Bytes, Floats, Ints, require_shape
from askance.kernels.compiled import kernel, light_kernel, step
from askance.kernels.simd import stack_array

_NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("child", "u4")], align=True)
# Walks are independent, so the processor overlaps them; these many fit its first cache.
_WALKS = 128


@dataclass(frozen=True, eq=False)
class IsolationForest(Forest):
    """Scores 2^(-E[h]/c(sample)), where h is the number of random splits that isolate a row.

    `explain` credits each split's feature with the path length it saved, then favours the values
    that lie far from their feature's thresholds; rows sum to c(sample) - E[h]. A row goes right
    when its value is above the threshold.
    """

    name = "iforest"
    feature: Ints
    threshold: Floats

    @classmethod
    def fit(cls, X: ArrayLike, *, trees: int = 100, sample_size: int = 256, seed: int = 0) -> Self:
        rows = training_rows(X)
        rng = np.random.default_rng(seed)
        samples = draw_samples(rng, len(rows), trees, sample_size)
        draws = rng.random((samples.size, 2))
        return cls(rows.shape[1], *_grow(rows, samples, draws, depth_limit(samples)))

    def _validate(self) -> None:
        super()._validate()
        require_shape(self.feature, len(self.child), dtype=np.int64)
        require_shape(self.threshold, len(self.child))
        known = (self.feature >= 0) & (self.feature < self.features)
        require(known.all(), "a split names a feature that does not exist")

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        if len(rows) >= FEWEST_ROWS and self._blocks:
            score_blocks(rows, scores, evidence, *self._blocks, *self._explaining)
        else:
            _walk(rows, scores, evidence, *self._walk_tables)

    @cached_property
    def _walk_tables(self) -> tuple[Any, ...]:
        nodes = np.empty(len(self.child), _NODE)
        nodes["feature"], nodes["child"], nodes["threshold"] = self.feature, self.child, np.inf
        nodes["threshold"][self._splits] = self.threshold[self._splits]
        rungs, *rest = self._explaining
        # numba takes three times as long to recognise an array of records.
        tables = nodes.view(np.uint8), self.roots.copy(), self._exponents, rungs.view(np.uint8)
        return *tables, *rest

    @cached_property
    def _explaining(self) -> tuple[Array, Floats, int, Floats]:
        rungs = ladder(self._splits, self.child, self.feature, self._credits)
        return rungs, path_sums(rungs, self.features), self._steps, self._landmarks()

    def _landmarks(self) -> Floats:
        """Per feature, the mean of its thresholds and 1 / their deviation (0 if they have none)."""
        feature, threshold = self.feature[self._splits], self.threshold[self._splits]
        counts = np.bincount(feature, minlength=self.features).clip(1)
        mean = np.bincount(feature, threshold, self.features) / counts
        squares = np.bincount(feature, (threshold - mean[feature]) ** 2, self.features)
        deviation = np.sqrt(squares / counts)
        return np.array([mean, 1 / np.where(deviation > SMALLEST, deviation, np.inf)])

    @cached_property
    def _blocks(self) -> Blocks | None:
        return compile_blocks(self.roots, self.child, self.feature, self.threshold, self._exponents)


@light_kernel
def _walk(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    node_bytes: Bytes,
    roots: Ints,
    exponents: Floats,
    rung_bytes: Bytes,
    paths: Floats,
    steps: int,
    landmarks: Floats,
) -> None:
    nodes, rungs = node_bytes.view(_NODE), rung_bytes.view(RUNG)
    at = stack_array(np.uint32(0), _WALKS)
    for row in range(len(rows)):
        scores[row] = 0.0
    clear(evidence)
    # In a batch, a few trees at a time stay in cache while rows stream past them.
    trees_at_once = _WALKS if len(rows) < 4 else 12
    for first_row in range(0, len(rows), 64):
        for first in range(0, len(roots), trees_at_once):
            trees = min(trees_at_once, len(roots) - first)
            for row in range(first_row, min(first_row + 64, len(rows))):
                for tree in range(trees):
                    at[tree] = roots[first + tree]
                for _ in range(steps):
                    for tree in range(trees):
                        node = nodes[at[tree]]
                        at[tree] = node.child + np.uint32(rows[row, node.feature] > node.threshold)
                summed = scores[row]
                for tree in range(trees):
                    summed += exponents[at[tree]]
                scores[row] = summed
                if len(evidence):
                    credit_paths(rungs, paths, at[:trees], steps, evidence[row])
    conclude(rows, scores, evidence, landmarks)


@kernel
def _grow(
    rows: Floats, samples: Ints, draws: Floats, limit: int
) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """Split breadth first. Each node owns a stretch of its tree's sample, from `start`."""
    most = 2 * samples.size
    roots = np.empty(len(samples), np.int64)
    child, size = np.empty(most, np.int64), np.empty(most, np.int64)
    start, depth = np.empty(most, np.int64), np.empty(most, np.int64)
    feature, threshold = np.empty(most, np.int64), np.empty(most)
    varying = np.empty(rows.shape[1], np.int64)
    nodes = splits = 0
    for tree in range(len(samples)):
        roots[tree] = node = nodes
        start[node], size[node], depth[node] = 0, samples.shape[1], 0
        nodes += 1
        while node < nodes:
            child[node], feature[node], threshold[node] = node, 0, 0.0
            if size[node] > 1 and depth[node] < limit:
                members = samples[tree, start[node] : start[node] + size[node]]
                column, cut = _draw_split(rows, members, draws[splits], varying)
                if column >= 0:
                    left = _partition(rows, members, column, cut)
                    child[node], feature[node], threshold[node] = nodes, column, cut
                    start[nodes], size[nodes] = start[node], left
                    start[nodes + 1], size[nodes + 1] = start[node] + left, size[node] - left
                    depth[nodes] = depth[nodes + 1] = depth[node] + 1
                    nodes += 2
                    splits += 1
            node += 1
    return roots, child[:nodes], size[:nodes], feature[:nodes], threshold[:nodes]


@step
def _draw_split(rows: Floats, members: Ints, draw: Floats, varying: Ints) -> tuple[int, float]:
    """A feature drawn evenly among those that vary (or -1), and a cut within its range."""
    column = int(draw[0] * rows.shape[1])
    low, high = _extent(rows, members, column)
    if low == high:
        count = 0
        for other in range(rows.shape[1]):
            for member in members:
                if rows[member, other] != rows[members[0], other]:
                    varying[count] = other
                    count += 1
                    break
        if count == 0:
            return -1, 0.0
        column = varying[int(draw[0] * rows.shape[1] % 1 * count)]  # what is left of that draw
        low, high = _extent(rows, members, column)
    cut = low + draw[1] * (high - low)
    return column, cut if cut < high else low


@step
def _extent(rows: Floats, members: Ints, column: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for member in members:
        low, high = min(low, rows[member, column]), max(high, rows[member, column])
    return low, high


@step
def _partition(rows: Floats, members: Ints, column: int, cut: float) -> int:
    left = 0
    for index in range(len(members)):
        member = members[index]
        members[index], members[left] = members[left], member
        left += rows[member, column] <= cut
    return left
