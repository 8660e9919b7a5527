"""The forest's explanation: from the leaf that a row reached, climb back and credit each split.

For narrow rows, each leaf's climb is made beforehand, and a tree costs a few vector additions.
"""

import numpy as np

from askance.detectors.affine import padded
from askance.detectors.base import favour_far_values
from askance.kernels.arrays import Array, Floats, Ints
from askance.kernels.compiled import light_kernel, step
from askance.kernels.simd import load, load_some, store_some

RUNG = np.dtype([("credit", "f8"), ("feature", "u4"), ("parent", "u4")], align=True)
_NARROW, _MOST_SUMS = 32, 2**21


def ladder(splits: Ints, child: Ints, feature: Ints, credits: Floats) -> Array:
    """Per node, the step that led to it. A root is its own parent, with nothing to credit."""
    rungs = np.zeros(len(child), RUNG)
    rungs["feature"], rungs["parent"] = feature, np.arange(len(child))
    for side in (0, 1):
        below = child[splits] + side
        rungs["credit"][below] = credits[splits, side]
        rungs["feature"][below], rungs["parent"][below] = feature[splits], splits
    return rungs


def path_sums(rungs: Array, features: int) -> Floats:
    """Per node, each feature's credit on the way to it; or no rows, where climbing costs less."""
    nodes = len(rungs) if features <= _NARROW and len(rungs) * features <= _MOST_SUMS else 0
    sums = padded(np.zeros((nodes, features)))
    _sum_paths(rungs, sums)
    return sums


@light_kernel
def _sum_paths(rungs: Array, sums: Floats) -> None:
    for node in range(len(sums)):
        parent, feature, credit = _read(rungs, np.uint32(node))
        for at in range(sums.shape[1]):
            sums[node, at] = sums[parent, at]  # which comes before its children
        sums[node, feature] += credit


@step
def credit_paths(rungs: Array, sums: Floats, leaves: Array, steps: int, evidence: Floats) -> None:
    """Credit one row with its leaves. In groups of any multiple of four, they add up alike."""
    if not len(sums):
        _climb(rungs, leaves, steps, evidence)
        return
    for at in range(0, len(evidence), 8):
        summed = load_some(evidence, at, len(evidence) - at)
        for leaf in leaves:
            summed = summed + load(sums, leaf * sums.shape[1] + at)
        store_some(evidence, at, len(evidence) - at, summed)


@step
def _climb(rungs: Array, leaves: Array, steps: int, evidence: Floats) -> None:
    """Four climb abreast, and all read before any writes: a load may wait for the address of every
    store before it."""
    fours = len(leaves) - len(leaves) % 4
    for at in range(0, fours, 4):
        a, b, c, d = leaves[at], leaves[at + 1], leaves[at + 2], leaves[at + 3]
        for _ in range(steps):
            a, feature_a, credit_a = _read(rungs, a)
            b, feature_b, credit_b = _read(rungs, b)
            c, feature_c, credit_c = _read(rungs, c)
            d, feature_d, credit_d = _read(rungs, d)
            evidence[feature_a] += credit_a
            evidence[feature_b] += credit_b
            evidence[feature_c] += credit_c
            evidence[feature_d] += credit_d
    for at in range(fours, len(leaves)):
        node = leaves[at]
        for _ in range(steps):
            node, feature, credit = _read(rungs, node)
            evidence[feature] += credit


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
