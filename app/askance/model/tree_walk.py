"""Taking rows through boosted trees: a few each by its own path, and more in blocks.

In a block each row is a byte that holds its leaf so far, and a split is one comparison and one
choice for all of them. Both ways add the trees up in order, so they agree to the last bit.
"""

import numpy as np

from askance.kernels.arrays import Array, Floats
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import (
    as_bytes,
    bits_not_above,
    count_bits,
    load,
    replace_where_above,
    splat,
    store,
)
from askance.model.tree_layout import ABREAST, BIAS, FAN, LANES, MOST_CUTS

# Below this, walking each row costs less than a mostly empty block.
FEWEST_ROWS = 5
_STEPS_AT_ONCE = 512
_CUTS = (1 + FAN) * FAN

_Room = tuple[Floats, Array]  # for values, and their ranks


@kernel
def walk(
    rows: Floats,
    margins: Floats,
    credits: Floats,
    columns: Array,
    cuts: Floats,
    splits: Array,
    nodes: Array,
    roots: Array,
    values: Floats,
    starts: Array,
    steps: Array,
) -> None:
    trees, width = values.shape
    lanes = LANES if len(rows) >= FEWEST_ROWS else 1
    ranks = np.empty((2 * len(columns) + 1) * lanes, np.int8)
    leaves = np.empty(len(splits) * ABREAST * lanes, np.int8)
    reached, walking = np.empty(trees, np.int32), np.empty(trees, np.uint32)
    gathered = np.empty(_STEPS_AT_ONCE + width + LANES, np.int64)
    halves = gathered.view(np.uint32), gathered.view(np.float32)
    room = np.zeros(max(len(columns), LANES)), np.zeros(max(len(columns), LANES), np.int64)
    first = 0
    while first < len(rows):
        count = min(len(rows) - first, LANES)
        if count < FEWEST_ROWS:
            count = 1
            _rank_row(rows[first], columns, cuts, room, ranks)
            margins[first] = _walk_row(ranks, nodes, roots, values, reached, walking)
        else:
            _rank_block(rows[first : first + count], columns, cuts, room, ranks)
            for group in range(len(splits)):
                _descend(ranks, splits[group], leaves[group * ABREAST * LANES :])
            _add_up(leaves, values, margins[first : first + count])
        for lane in range(count if len(credits) else 0):
            for tree in range(trees if count > 1 else 0):
                reached[tree] = tree * width + np.uint8(leaves[np.uint64(tree * LANES + lane)])
            _credit(reached, starts, steps, gathered, halves, credits[first + lane])
        first += count


@step
def _rank_row(row: Floats, columns: Array, cuts: Floats, room: _Room, ranks: Array) -> None:
    values, found = room
    for index in range(len(columns)):
        values[index] = row[columns[index]]
    _search(room, len(columns), cuts, 0, _CUTS)
    for index in range(len(columns)):
        ranks[2 * index], ranks[2 * index + 1] = _planes(values[index], found[index])


@step
def _rank_block(rows: Floats, columns: Array, cuts: Floats, room: _Room, ranks: Array) -> None:
    values, found = room
    for index in range(len(columns)):
        column, low, high = (
            columns[index],
            ranks[2 * index * LANES :],
            ranks[(2 * index + 1) * LANES :],
        )
        for lane in range(len(rows)):
            values[lane] = rows[lane, column]
        _search(room, len(rows), cuts, index * _CUTS, 0)
        for lane in range(LANES):
            low[lane], high[lane] = _planes(values[lane], found[lane])


@step
def _search(room: _Room, count: int, cuts: Floats, first: int, stride: int) -> None:
    """In two passes, since one would wait for each group before it could look inside."""
    values, found = room
    for index in range(count):
        found[index] = FAN * _cuts_below(values[index], cuts, first + index * stride)
    for index in range(count):
        group = first + index * stride + FAN + found[index]
        found[index] += _cuts_below(values[index], cuts, group)


@step
def _planes(value: float, rank: int) -> tuple[int, int]:
    return rank - BIAS, (rank | MOST_CUTS * np.isnan(value)) - BIAS


@step
def _cuts_below(value: float, cuts: Floats, at: int) -> int:
    """Of the FAN from `at` on. None is below a missing value."""
    low = bits_not_above(splat(value), load(cuts, at))
    high = bits_not_above(splat(value), load(cuts, at + FAN // 2))
    return int(FAN - count_bits(low) - count_bits(high))


@step
def _walk_row(
    ranks: Array, nodes: Array, roots: Array, values: Floats, reached: Array, walking: Array
) -> float:
    """All trees take a step in turn, with no branch to mispredict, until none is left."""
    left = np.uint64(0)
    for tree in range(len(roots)):
        reached[tree], walking[left] = roots[tree], tree
        left += np.uint64(roots[tree] >= 0)
    while left:
        count, left = left, np.uint64(0)
        for index in range(count):
            own = walking[index]
            node = np.uint32(reached[own])
            above = ranks[np.uint32(nodes[node, 0])] > nodes[node, 1]
            following = nodes[node, np.uint64(2 + above)]
            reached[own], walking[left] = following, own
            left += np.uint64(following >= 0)
    margin, flat = 0.0, values.flat
    for tree in range(len(roots)):
        reached[tree] = ~reached[tree]
        margin += flat[np.uint32(reached[tree])]
    return margin


@step
def _descend(ranks: Array, splits: Array, leaves: Array) -> None:
    a = b = c = d = e = f = g = h = splat(np.int8(0))
    for index in range(len(splits)):
        new, own = splat(np.int8(index + 1)), splits[index]
        a, b = _split(a, new, ranks, own, 0), _split(b, new, ranks, own, 1)
        c, d = _split(c, new, ranks, own, 2), _split(d, new, ranks, own, 3)
        e, f = _split(e, new, ranks, own, 4), _split(f, new, ranks, own, 5)
        g, h = _split(g, new, ranks, own, 6), _split(h, new, ranks, own, 7)
    for tree, reached in enumerate((a, b, c, d, e, f, g, h)):
        store(leaves, tree * LANES, reached)


@step
def _split(leaves: Array, new: Array, ranks: Array, splits: Array, tree: int) -> Array:
    rank, old = as_bytes(splat(splits[tree, 1])), as_bytes(splat(splits[tree, 2]))
    moved: Array = replace_where_above(leaves, old, new, load(ranks, splits[tree, 0]), rank)
    return moved


@step
def _add_up(leaves: Array, values: Floats, margins: Floats) -> None:
    for lane in range(0, len(margins), 4):
        a = b = c = d = 0.0
        for tree in range(len(values)):
            at = tree * LANES + lane
            a += values[tree, np.uint8(leaves[np.uint64(at)])]
            b += values[tree, np.uint8(leaves[np.uint64(at + 1)])]
            c += values[tree, np.uint8(leaves[np.uint64(at + 2)])]
            d += values[tree, np.uint8(leaves[np.uint64(at + 3)])]
        for offset, margin in enumerate((a, b, c, d)):
            if lane + offset < len(margins):
                margins[lane + offset] = margin


@step
def _credit(
    reached: Array,
    starts: Array,
    steps: Array,
    gathered: Array,
    halves: tuple[Array, Array],
    credits: Floats,
) -> None:
    """Paths are first copied end to end: a loop over each would be mispredicted at its end."""
    inputs, moves = halves
    for index in range(len(credits)):
        credits[index] = 0.0
    count = 0
    for tree in range(len(reached)):
        leaf = np.uint32(reached[tree])
        start = np.int64(starts[leaf])
        length = int(np.int64(starts[np.uint32(leaf + 1)]) - start)
        store(gathered, count, load(steps, start))
        store(gathered, count + 8, load(steps, start + 8))
        store(gathered, count + 16, load(steps, start + 16))
        for at in range(24, length, 8):
            store(gathered, count + at, load(steps, start + at))
        count += length
        if count >= _STEPS_AT_ONCE or tree == len(reached) - 1:
            for at in range(count):
                credits[inputs[np.uint64(2 * at + 1)]] += moves[np.uint64(2 * at)]
            count = 0
