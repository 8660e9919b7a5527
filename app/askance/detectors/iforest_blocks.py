"""The forest's batch kernel: 256 rows at a time, one byte per row and lane.

Each value becomes its rank among the thresholds of its feature, which loses nothing: comparing
ranks gives exactly the answers of comparing float64 values. A *plane* is a feature with up to 255
of its thresholds, so that a rank fits a byte. An even grid over a plane's range gives the rank to
within a few, and a short binary search finishes it.

Leaves are numbered left to right, and a row's state is the number of the leftmost leaf below it.
A split is then one compare and one select for all rows, whatever path each is on.
"""

from typing import NamedTuple

import numpy as np

from askance.detectors.iforest_credit import clear, conclude, credit_paths
from askance.kernels.arrays import Array, Floats, Ints
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import load, replace_where_above, splat, store

BLOCK = 256
# Below this, walking each row costs less than a mostly empty block.
FEWEST_ROWS = 48
_CREDITED_AT_ONCE = 16  # trees, whose credits stay in cache while a block's rows pass
_PLANE = 255
# Bytes compare as signed, so ranks are stored less this.
_BIAS = 128
_CELLS_PER_CUT = 16
_GRID = np.dtype(
    [(name, "i8") for name in ("feature", "cuts", "grid", "cells", "steps")]
    + [("low", "f8"), ("scale", "f8")]
)
_SPLIT = np.dtype([("plane", "u4"), ("rank", "i1"), ("old", "i1"), ("new", "i1")], align=True)


class Blocks(NamedTuple):
    planes: Array
    cuts: Floats  # each plane's sorted thresholds, then infinities for the search to run into
    grids: Array  # for each cell of each plane's grid, how many cuts lie in the cells before it
    splits: Array
    ends: Ints  # (trees,): where each tree's splits end
    exponents: Floats  # per leaf
    nodes: Array  # per leaf, its place among the forest's nodes


def compile_blocks(
    roots: Ints, child: Ints, feature: Ints, threshold: Floats, exponents: Floats
) -> Blocks | None:
    """None if some tree has too many leaves to number in a byte."""
    is_split = child != np.arange(len(child))
    ends = np.cumsum(np.add.reduceat(is_split.astype(np.int64), roots))
    if np.diff(ends, prepend=0).max() > 255 or not is_split.any():
        return None
    nodes = np.flatnonzero(is_split)
    leftmost = _number_leaves(child)
    splits = np.zeros(len(nodes), _SPLIT)
    splits["old"], splits["new"] = leftmost[nodes], leftmost[child[nodes] + 1]

    order = np.lexsort((threshold[nodes], feature[nodes]))
    planes: list[tuple[float, ...]] = []
    cuts: list[float] = []
    grids = bytearray()
    for group in np.split(order, np.flatnonzero(np.diff(feature[nodes[order]])) + 1):
        for members in np.split(group, range(_PLANE, len(group), _PLANE)):
            splits["plane"][members] = len(planes) * BLOCK
            splits["rank"][members] = np.arange(len(members)) - _BIAS
            own, count = threshold[nodes[members]], _CELLS_PER_CUT * len(members)
            scale = count / max(own[-1] - own[0], 1e-100)
            cells = np.empty(len(own), np.uint32)
            _locate(own, len(own), own[0], scale, count, cells)
            steps = int(np.bincount(cells).max()).bit_length()
            column = feature[nodes[members[0]]]
            planes.append((column, len(cuts), len(grids), count, steps, own[0], scale))
            cuts += own.tolist() + [np.inf] * 2**steps
            grids += np.searchsorted(cells, np.arange(count)).astype(np.uint8).tobytes()

    leaves = np.flatnonzero(~is_split)
    tree = np.searchsorted(roots, leaves, side="right")
    in_order = leaves[np.lexsort((leftmost[leaves], tree))]
    return Blocks(
        np.array(planes, _GRID),
        np.array(cuts),
        np.frombuffer(grids, np.uint8),
        splits,
        ends,
        exponents[in_order],
        in_order.astype(np.uint32),
    )


@kernel
def _number_leaves(child: Ints) -> Ints:
    leaves = np.empty(len(child), np.int64)
    for node in range(len(child) - 1, -1, -1):
        leaves[node] = 1 if child[node] == node else leaves[child[node]] + leaves[child[node] + 1]
    leftmost = np.zeros(len(child), np.int64)
    for node in range(len(child)):
        if child[node] != node:
            leftmost[child[node]] = leftmost[node]
            leftmost[child[node] + 1] = leftmost[node] + leaves[child[node]]
    return leftmost


@kernel
def score_blocks(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    planes: Array,
    cuts: Floats,
    grids: Array,
    splits: Array,
    ends: Ints,
    exponents: Floats,
    nodes: Array,
    rungs: Array,
    paths: Floats,
    steps: int,
    landmarks: Floats,
) -> None:
    ranks = np.zeros(len(planes) * BLOCK, np.int8)
    leaves, found = np.empty((2, BLOCK), np.int8), np.empty(BLOCK, np.uint32)
    reached = np.empty((BLOCK, _CREDITED_AT_ONCE), np.uint32)
    column, sums = np.empty(BLOCK), np.empty(BLOCK)
    for first in range(0, len(rows), BLOCK):
        block, credited = rows[first : first + BLOCK], evidence[first : first + BLOCK]
        count = len(block)
        for index in range(len(planes)):
            plane = planes[index]
            feature = np.uint64(plane.feature)
            for lane in range(count):
                column[lane] = block[lane, feature]
            _locate(column, count, plane.low, plane.scale, plane.cells, found)
            _rank(column, count, grids[plane.grid :], cuts[plane.cuts :], plane.steps, found)
            own = ranks[index * BLOCK :]
            for lane in range(count):
                own[lane] = found[lane] ^ _BIAS
        for lane in range(BLOCK):
            sums[lane] = 0.0
        clear(credited)
        # Two trees at a time halve the passes over the sums, which still add up in order.
        for tree in range(0, len(ends), 2):
            begin, middle = ends[tree - 1] if tree else 0, ends[tree]
            _descend(ranks, splits[begin:middle], leaves[0])
            terms, next_terms = exponents[begin + tree :], exponents[middle + tree + 1 :]
            if tree + 1 < len(ends):
                _descend(ranks, splits[middle : ends[tree + 1]], leaves[1])
                for lane in range(count):
                    both = terms[np.uint8(leaves[0, lane])], next_terms[np.uint8(leaves[1, lane])]
                    sums[lane] = sums[lane] + both[0] + both[1]
            else:
                for lane in range(count):
                    sums[lane] += terms[np.uint8(leaves[0, lane])]
            for which in range(min(2, len(ends) - tree) if len(evidence) else 0):
                own_nodes = nodes[(middle + 1 if which else begin) + tree :]
                place = (tree + which) % _CREDITED_AT_ONCE
                for lane in range(count):
                    reached[lane, place] = own_nodes[np.uint8(leaves[which, lane])]
                if place + 1 == _CREDITED_AT_ONCE or tree + which + 1 == len(ends):
                    for lane in range(count):
                        credit_paths(
                            rungs, paths, reached[lane, : place + 1], steps, credited[lane]
                        )
        conclude(block, sums, credited, landmarks)
        for lane in range(count):
            scores[first + lane] = sums[lane]


@kernel
def _locate(values: Floats, count: int, low: float, scale: float, cells: int, found: Array) -> None:
    """Each value's cell. However it rounds, a larger value never gets an earlier one."""
    for lane in range(count):
        place = (values[lane] - low) * scale
        place = place if place > 0 else 0.0
        found[lane] = np.int32(place if place < cells - 1 else cells - 1)


@step
def _rank(values: Floats, count: int, grid: Array, cuts: Floats, steps: int, found: Array) -> None:
    """Turn cells into the number of cuts below each value, with no branches."""
    for lane in range(count):
        found[lane] = grid[found[lane]]
    for level in range(steps - 1, -1, -1):
        probes, stride = cuts[(1 << level) - 1 :], np.uint32(1 << level)
        for lane in range(count):
            found[lane] += stride * np.uint32(values[lane] > probes[found[lane]])


@step
def _descend(ranks: Array, splits: Array, leaves: Array) -> None:
    a = b = c = d = splat(np.int8(0))
    for index in range(len(splits)):
        split = splits[index]
        old, new, rank = splat(split.old), splat(split.new), splat(split.rank)
        a = replace_where_above(a, old, new, load(ranks, split.plane), rank)
        b = replace_where_above(b, old, new, load(ranks, split.plane + 64), rank)
        c = replace_where_above(c, old, new, load(ranks, split.plane + 128), rank)
        d = replace_where_above(d, old, new, load(ranks, split.plane + 192), rank)
    store(leaves, 0, a)
    store(leaves, 64, b)
    store(leaves, 128, c)
    store(leaves, 192, d)
