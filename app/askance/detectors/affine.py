"""The one matrix product: a few rows times a fixed matrix, plus a bias."""

import numpy as np

from askance.kernels.arrays import Array
from askance.kernels.compiled import step
from askance.kernels.simd import VECTOR_BYTES, load, many_registers, multiply_add, splat, store

# Kernels feed this many rows at a time, so that each weight is loaded once for four of them.
TILE = 16
# Shapes of weights. Python's own booleans would be compiled once for each value.
DENSE, UPPER = np.False_, np.True_


def aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start on a vector boundary, so that no load straddles two cache lines."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -memory.ctypes.data % VECTOR_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def padded(rows: Array, dtype: type = np.float64) -> Array:
    """A copy whose last axis is filled with zeros to whole vectors."""
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    wide = aligned((*rows.shape[:-1], -(-rows.shape[-1] // lanes) * lanes), dtype)
    wide[..., : rows.shape[-1]] = rows
    return wide


def to_panels(weights: Array, bias: Array | float, dtype: type = np.float64) -> Array:
    """Weights (inputs, outputs) as (panels, inputs + 1, lanes); each panel ends with its bias."""
    whole = padded(np.vstack([weights, np.broadcast_to(bias, weights.shape[1])]), dtype)
    lanes = VECTOR_BYTES // whole.itemsize
    return padded(whole.reshape(len(whole), -1, lanes).transpose(1, 0, 2), dtype)


@step
def affine(inputs: Array, count: int, panels: Array, outputs: Array, upper: np.bool_) -> None:
    """Fill the first `count` rows of `outputs`, which needs a column for every lane.

    `upper` promises that the weights below the diagonal are zero, so that most can be skipped.
    All its loops add in the same order, so a row's result does not depend on its company.
    """
    depth, lanes, width = panels.shape[1] - 1, panels.shape[2], outputs.shape[1]
    stride = (depth + 1) * lanes
    fours = count - count % 4
    # Eight sums under way keep both multipliers busy. Without AVX-512, four fill the registers.
    paired = len(panels) - len(panels) % 2 if many_registers() else 0
    for panel in range(0, paired if fours else 0, 2):
        for first in range(0, fours, 4):
            x0, x1, x2, x3 = inputs[first], inputs[first + 1], inputs[first + 2], inputs[first + 3]
            a = b = c = d = load(panels, panel * stride + depth * lanes)
            e = f = g = h = load(panels, (panel + 1) * stride + depth * lanes)
            for index in range(min(depth, (panel + 2) * lanes) if upper else depth):
                left = load(panels, panel * stride + index * lanes)
                right = load(panels, (panel + 1) * stride + index * lanes)
                a, e = _add_both(x0[index], left, right, a, e)
                b, f = _add_both(x1[index], left, right, b, f)
                c, g = _add_both(x2[index], left, right, c, g)
                d, h = _add_both(x3[index], left, right, d, h)
            _store_column(outputs, first * width + panel * lanes, a, b, c, d)
            _store_column(outputs, first * width + (panel + 1) * lanes, e, f, g, h)
    for panel in range(paired, len(panels) if fours else 0):
        for first in range(0, fours, 4):
            x0, x1, x2, x3 = inputs[first], inputs[first + 1], inputs[first + 2], inputs[first + 3]
            a = b = c = d = load(panels, panel * stride + depth * lanes)
            for index in range(min(depth, (panel + 1) * lanes) if upper else depth):
                weights = load(panels, panel * stride + index * lanes)
                a = multiply_add(splat(x0[index]), weights, a)
                b = multiply_add(splat(x1[index]), weights, b)
                c = multiply_add(splat(x2[index]), weights, c)
                d = multiply_add(splat(x3[index]), weights, d)
            _store_column(outputs, first * width + panel * lanes, a, b, c, d)
    for row in range(fours, count):
        for panel in range(0, len(panels), 2):
            other = min(panel + 1, len(panels) - 1)
            a = load(panels, panel * stride + depth * lanes)
            b = load(panels, other * stride + depth * lanes)
            for index in range(min(depth, (other + 1) * lanes) if upper else depth):
                left = load(panels, panel * stride + index * lanes)
                right = load(panels, other * stride + index * lanes)
                a, b = _add_both(inputs[row, index], left, right, a, b)
            store(outputs, row * width + panel * lanes, a)
            store(outputs, row * width + other * lanes, b)


@step
def _add_both(value: float, left: Array, right: Array, a: Array, b: Array) -> tuple[Array, Array]:
    return multiply_add(splat(value), left, a), multiply_add(splat(value), right, b)


@step
def _store_column(outputs: Array, at: int, a: Array, b: Array, c: Array, d: Array) -> None:
    width = outputs.shape[1]
    store(outputs, at, a)
    store(outputs, at + width, b)
    store(outputs, at + 2 * width, c)
    store(outputs, at + 3 * width, d)
