"""Extended Isolation Forest (Hariri, Carrasco Kind and Brunner 2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.affine import padded
from askance.detectors.base import SMALLEST, favour_far_values, standardised, training_rows
from askance.detectors.trees import GRAIN, Forest, depth_limit, draw_samples
from askance.errors import require
from askance.kernels.arrays import Array, Floats, Ints, require_shape
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import load, multiply_add, splat, total

# Independent walks that the processor overlaps: the trees of one row, or the rows of one tree.
_WALKS = 128
# Rows are clipped to this many units, so that float32 holds their products with a normal.
_REACH = 1e15


@dataclass(frozen=True, eq=False)
class ExtendedIsolationForest(Forest):
    """Scores 2^(-E[h]/c(sample)), with cuts along random hyperplanes instead of axes.

    As in the paper, features are taken at their own scale, so the largest decides; a model scales
    them first. `explain` divides the path that a cut saves by the square of what each feature adds
    to the row's distance along its normal, then favours far values. Path that cuts add is taken
    from all features alike, so rows sum to c(sample) - E[h].
    """

    name = "eif"
    centre: Floats
    spread: Floats  # only explanations use it
    unit: float
    normals: Array  # (splits, features), float32
    offsets: Floats  # a row goes right when normal · (row - centre) / unit is above this

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        trees: int = 100,
        sample_size: int = 256,
        extension: int | None = None,
        seed: int = 0,
    ) -> Self:
        """Each cut involves `extension + 1` features; by default all of them."""
        rows = training_rows(X)
        features = rows.shape[1]
        extension = features - 1 if extension is None else extension
        require(0 <= extension < features, f"extension must be between 0 and {features - 1}")
        rng = np.random.default_rng(seed)
        samples = draw_samples(rng, len(rows), trees, sample_size)
        centre = np.median(rows[samples[0]], axis=0)
        spread = standardised(rows[samples[:16].ravel()])[2]
        # A typical gap: in units of the largest, one wild value would round all others to zero.
        gaps = np.abs(rows[samples[0]] - centre)
        unit = float(np.median(gaps[gaps > SMALLEST])) if gaps.max() > SMALLEST else 1.0
        scaled = (((rows[sample] - centre) / unit).clip(-_REACH, _REACH) for sample in samples)
        grown = [_grow(points, extension + 1, depth_limit(samples), rng) for points in scaled]
        child, size, normals, offsets = (np.concatenate(part) for part in zip(*grown, strict=True))
        nodes = np.array([len(tree[0]) for tree in grown])
        roots = np.cumsum(nodes) - nodes
        child += np.repeat(roots, nodes)
        return cls(features, roots, child, size, centre, spread, unit, normals, offsets)

    def _validate(self) -> None:
        super()._validate()
        require_shape(self.centre, self.features)
        require_shape(self.spread, self.features)
        require_shape(self.normals, len(self._splits), self.features, dtype=np.float32)
        require_shape(self.offsets, len(self._splits))
        require(self.normals.any(axis=1).all(), "a cut has no direction")
        require(0 < self.unit < np.inf and (self.spread > 0).all(), "a scale is not positive")

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _walk(rows, scores, evidence, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, float, Ints, int, Array, Array]:
        kinds = [("child", "u4"), ("normal", "u4"), ("offset", "f8"), ("exponent", "f8")]
        nodes = np.zeros(len(self.child), np.dtype([*kinds, ("credits", "f8", 2)], align=True))
        nodes["child"], nodes["exponent"] = self.child, self._exponents
        nodes["credits"], nodes["offset"] = self._credits, np.inf
        nodes["offset"][self._splits] = self.offsets
        nodes["normal"][self._splits] = np.arange(len(self._splits))
        return (
            np.array([self.centre, 1 / self.spread]),
            self.unit,
            self.roots,
            self._steps,
            nodes,
            padded(self.normals, np.float32),
        )


@kernel
def _walk(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    landmarks: Floats,
    unit: float,
    roots: Ints,
    steps: int,
    nodes: Array,
    normals: Array,
) -> None:
    centre, width, losses = landmarks[0], normals.shape[1], np.empty(_WALKS)
    points = np.zeros((min(_WALKS, len(rows)), width), np.float32)
    at, lanes = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32)
    for first in range(0, len(rows), _WALKS):
        count = min(_WALKS, len(rows) - first)
        for lane in range(count):
            scores[first + lane] = losses[lane] = 0.0
            for feature in range(len(centre)):
                value = (rows[first + lane, feature] - centre[feature]) / unit
                points[lane, feature] = min(max(value, -_REACH), _REACH)
                if len(evidence):
                    evidence[first + lane, feature] = 0.0
        for first_tree in range(0, len(roots), _WALKS // count):
            walks = 0
            for tree in range(first_tree, min(first_tree + _WALKS // count, len(roots))):
                for lane in range(count):
                    at[walks], lanes[walks] = roots[tree], lane
                    walks += 1
            for _ in range(steps):
                for walk in range(walks):
                    node, lane = nodes[at[walk]], lanes[walk]
                    along = splat(np.float32(0))
                    for start in range(0, width, 16):
                        normal = load(normals, node.normal * width + start)
                        along = multiply_add(normal, load(points, lane * width + start), along)
                    right = np.uint32(total(along) > node.offset)
                    at[walk] = node.child + right
                    if len(evidence):
                        credit, row = node.credits[right], first + lane
                        losses[lane] += min(credit, 0.0)
                        if credit > 0:
                            _share(points[lane], normals[node.normal], credit, evidence[row])
            for walk in range(walks):
                scores[first + lanes[walk]] += nodes[at[walk]].exponent
        for lane in range(count):
            scores[first + lane] = np.exp2(scores[first + lane])
            if len(evidence):
                favour_far_values(rows[first + lane], landmarks, evidence[first + lane])
                for feature in range(len(centre)):
                    evidence[first + lane, feature] += losses[lane] / len(centre)


@step
def _share(point: Array, normal: Array, credit: float, evidence: Floats) -> None:
    summed = 0.0
    for feature in range(len(evidence)):
        summed += np.float64(normal[feature]) ** 2 * (np.float64(point[feature]) ** 2 + 1e-30)
    for feature in range(len(evidence)):
        part = np.float64(normal[feature]) ** 2 * (np.float64(point[feature]) ** 2 + 1e-30)
        evidence[feature] += np.rint(part * (credit / (summed * GRAIN))) * GRAIN


@kernel
def _grow(
    rows: Floats, involved: int, limit: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Array, Floats]:
    """One tree, breadth first. A cut passes through a random point of its rows' bounding box."""
    most, features = 2 ** (limit + 1), rows.shape[1]
    child, size = np.empty(most, np.int64), np.empty(most, np.int64)
    start, depth = np.zeros(most, np.int64), np.zeros(most, np.int64)
    normals, offsets = np.zeros((most // 2, features), np.float32), np.zeros(most // 2)
    columns, low, high = np.arange(features), np.empty(features), np.empty(features)
    size[0], node, nodes = len(rows), 0, 1
    while node < nodes:
        child[node] = node
        members, split, left = rows[start[node] : start[node] + size[node]], nodes // 2, 0
        if size[node] > 1 and depth[node] < limit and _bounding_box(members, low, high):
            for drawn in range(involved):
                other = drawn + int(rng.random() * (features - drawn))
                # The first must vary: rows that all lie on the cut would go where rounding says.
                while drawn == 0 and low[columns[other]] == high[columns[other]]:
                    other = int(rng.random() * features)
                columns[drawn], columns[other] = columns[other], columns[drawn]
                column = columns[drawn]
                normals[split, column] = rng.standard_normal()
                through = low[column] + rng.random() * (high[column] - low[column])
                offsets[split] += normals[split, column] * through
            for member in range(len(members)):
                along = 0.0
                for column in range(features):
                    along += normals[split, column] * members[member, column]
                if along <= offsets[split]:
                    for column in range(features):
                        moved = members[member, column]
                        members[member, column] = members[left, column]
                        members[left, column] = moved
                    left += 1
            child[node] = nodes
            start[nodes], size[nodes] = start[node], left
            start[nodes + 1], size[nodes + 1] = start[node] + left, size[node] - left
            depth[nodes] = depth[nodes + 1] = depth[node] + 1
            nodes += 2
        node += 1
    return child[:nodes], size[:nodes], normals[: nodes // 2], offsets[: nodes // 2]


@step
def _bounding_box(members: Floats, low: Floats, high: Floats) -> bool:
    """Fill `low` and `high`, and tell whether any feature varies."""
    for column in range(len(low)):
        low[column] = high[column] = members[0, column]
    for member in range(1, len(members)):
        for column in range(len(low)):
            low[column] = min(low[column], members[member, column])
            high[column] = max(high[column], members[member, column])
    varying = 0
    for column in range(len(low)):
        varying += low[column] < high[column]
    return varying > 0
