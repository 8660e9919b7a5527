"""The forest's explanation: from the leaf that a row reached, climb back and credit each split."""

import numpy as np

from askance.detectors.base import favour_far_values
from askance.kernels.arrays import Array, Floats, Ints
from askance.kernels.compiled import step

RUNG = np.dtype([("credit", "f8"), ("feature", "u4"), ("parent", "u4")], align=True)


def ladder(splits: Ints, child: Ints, feature: Ints, credits: Floats) -> Array:
    """Per node, the step that led to it. A root is its own parent, with nothing to credit."""
    rungs = np.zeros(len(child), RUNG)
    rungs["feature"], rungs["parent"] = feature, np.arange(len(child))
    for side in (0, 1):
        below = child[splits] + side
        rungs["credit"][below] = credits[splits, side]
        rungs["feature"][below], rungs["parent"][below] = feature[splits], splits
    return rungs


@step
def credit_paths(
    rungs: Array, leaves: Array, steps: int, evidence: Floats, stride: np.int64
) -> None:
    """Leaf n is credited to row n * stride.

    Four climb abreast, and all read before any writes: a load may wait for the address of every
    store before it.
    """
    fours = len(leaves) - len(leaves) % 4
    for at in range(0, fours, 4):
        a, b, c, d = leaves[at], leaves[at + 1], leaves[at + 2], leaves[at + 3]
        first, second = evidence[at * stride], evidence[(at + 1) * stride]
        third, fourth = evidence[(at + 2) * stride], evidence[(at + 3) * stride]
        for _ in range(steps):
            a, feature_a, credit_a = _read(rungs, a)
            b, feature_b, credit_b = _read(rungs, b)
            c, feature_c, credit_c = _read(rungs, c)
            d, feature_d, credit_d = _read(rungs, d)
            first[feature_a] += credit_a
            second[feature_b] += credit_b
            third[feature_c] += credit_c
            fourth[feature_d] += credit_d
    for at in range(fours, len(leaves)):
        node = leaves[at]
        for _ in range(steps):
            node, feature, credit = _read(rungs, node)
            evidence[at * stride, feature] += credit


@step
def _read(rungs: Array, node: np.uint32) -> tuple[np.uint32, np.uint32, float]:
    rung = rungs[node]
    return rung.parent, rung.feature, rung.credit


@step
def clear(evidence: Floats) -> None:
    for row in range(len(evidence)):
        for feature in range(evidence.shape[1]):
            evidence[row, feature] = 0.0


@step
def conclude(rows: Floats, scores: Floats, evidence: Floats, landmarks: Floats) -> None:
    """From sums over the trees to the results."""
    for row in range(len(rows)):
        scores[row] = np.exp2(scores[row])
        if len(evidence):
            favour_far_values(rows[row], landmarks, evidence[row])
