"""Boosted trees rearranged for the kernels that walk them.

A value becomes its rank among the thresholds of its input, which fits a byte and loses nothing.
Each input has two *planes* of ranks: a missing value is lowest in one and highest in the other.
"""

from typing import NamedTuple

import numpy as np

from askance.kernels.arrays import Array, Floats
from askance.kernels.compiled import kernel

MOST_CUTS, MOST_LEAVES = 255, 256
LANES = 64  # rows in a block, a byte each
ABREAST = 8  # trees that a block descends at once, to hide the wait for each comparison
FAN = 16  # a rank is found among this many groups of this many cuts
BIAS = 128  # bytes compare as signed, so ranks are stored less this


class Layout(NamedTuple):
    """Plain types only, which numba recognises fastest."""

    columns: Array  # the inputs that some split uses
    cuts: Floats  # for each of those, the last of each group and then all, padded with infinity
    # (groups, splits, ABREAST, 3): a plane's offset, the rank, and the leaf parted
    splits: Array
    # (splits of all trees, 4): plane, rank, and the next node below and above.
    # A leaf is the complement of its place in `values`, and `roots` are nodes too.
    nodes: Array
    roots: Array
    values: Floats  # (trees, leaves)
    starts: Array  # per leaf, where its steps begin
    steps: Array  # a float32 credit in the low half, and its input in the high half


def lay_out(
    sizes: Array, parted: Array, tests: tuple[Array, Floats, Array], values: Floats, weights: Floats
) -> Layout:
    features, thresholds, missing_above = tests
    trees, width = parted.shape
    used = np.arange(width) < sizes[:, None]
    columns, places = np.unique(features[used], return_inverse=True)
    # Stored arrays are finite, so the largest float stands for the infinity that LightGBM uses.
    limits = np.where(thresholds == np.finfo(float).max, np.inf, thresholds)[used]
    pairs, pair = np.unique(np.column_stack([places, limits]), axis=0, return_inverse=True)
    owner = pairs[:, 0].astype(int)
    rank = np.arange(len(pairs)) - owner.searchsorted(owner)
    cuts = np.full((len(columns), 1 + FAN, FAN), np.inf)
    cuts[owner, 1 + rank // FAN, rank % FAN] = pairs[:, 1]
    cuts[:, 0] = cuts[:, 1:, -1]

    planes, ranks = np.zeros((trees, width), int), np.full((trees, width), MOST_CUTS - BIAS)
    planes[used], ranks[used] = 2 * places + missing_above[used], rank[pair] - BIAS
    splits = np.zeros((-(-trees // ABREAST) * ABREAST, width, 3), np.int32)
    splits[:trees] = np.dstack([planes * LANES, _repeated(ranks), _repeated(parted)])
    splits = splits.reshape(-1, ABREAST, width, 3).transpose(0, 2, 1, 3).copy()

    nodes = np.zeros((trees * width, 4), np.int32)
    nodes[:, 0], nodes[:, 1] = planes.ravel(), ranks.ravel()
    roots = _link(sizes, parted, nodes)
    starts, inputs, credits = _paths(sizes, parted, features, values, weights)
    steps = inputs.astype(np.int64) << 32 | credits.view(np.uint32)
    # Steps are copied a vector at a time, which may run past the last.
    steps = np.pad(steps, (0, LANES))
    return Layout(
        columns.astype(np.uint32), cuts, splits, nodes, roots, values.copy(), starts, steps
    )


def _repeated(small: Array) -> Array:
    """A byte four times over, since a word is spread across a vector as it is loaded."""
    words: Array = (small.astype(np.uint8) * np.uint32(0x01010101)).view(np.int32)
    return words


@kernel
def _link(sizes: Array, parted: Array, nodes: Array) -> Array:
    trees, width = parted.shape
    roots = np.empty(trees, np.int32)
    for tree in range(trees):
        below = ~(tree * (width + 1) + np.arange(width + 1))
        for split in range(np.int64(sizes[tree]) - 1, -1, -1):
            node, leaf = tree * width + split, parted[tree, split]
            nodes[node, 2], nodes[node, 3] = below[leaf], below[split + 1]
            below[leaf] = node
        roots[tree] = below[0]
    return roots


@kernel
def _paths(
    sizes: Array, parted: Array, features: Array, values: Floats, weights: Floats
) -> tuple[Array, Array, Array]:
    """For each leaf, the inputs on the way to it, and how far each moved the mean."""
    trees, width = parted.shape
    starts = np.zeros(trees * (width + 1) + 1, np.uint32)
    inputs, credits = [np.int64(x) for x in range(0)], [np.float64(x) for x in range(0)]
    moves = np.zeros((width, 2))
    for tree in range(trees):
        means, rows = values[tree].copy(), weights[tree].copy()
        for split in range(np.int64(sizes[tree]) - 1, -1, -1):
            old, new = parted[tree, split], split + 1
            mean = (means[old] * rows[old] + means[new] * rows[new]) / (rows[old] + rows[new])
            moves[split, 0], moves[split, 1] = means[old] - mean, means[new] - mean
            means[old], rows[old] = mean, rows[old] + rows[new]
        for leaf in range(width + 1):
            first, within = len(inputs), leaf
            for split in range(np.int64(sizes[tree]) - 1, -1, -1):
                if within == split + 1 or within == parted[tree, split]:
                    at = first
                    while at < len(inputs) and inputs[at] != features[tree, split]:
                        at += 1
                    if at == len(inputs):
                        inputs.append(np.int64(features[tree, split]))
                        credits.append(np.float64(0))
                    credits[at] += moves[split, int(within == split + 1)]
                    within = int(parted[tree, split])
            starts[tree * (width + 1) + leaf + 1] = len(inputs)
    return starts, np.array(inputs), np.array(credits).astype(np.float32)
