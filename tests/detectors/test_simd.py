"""Vector operations, and the matrix product built on them, against NumPy."""

import numba
import numpy as np
import pytest

from askance.detectors.affine import affine, padded, to_panels
from askance.kernels import simd

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def arithmetic(values, results):
    lanes = results.shape[1]
    a, b = simd.load(values, 1), simd.load(values, 1 + lanes)  # off any vector boundary
    for row, result in enumerate(
        (a + b, a - b, a * b, simd.minimum(a, b), simd.maximum(a, b), simd.multiply_add(a, b, a))
    ):
        simd.store(results, row * lanes, result)
    return simd.total(a), simd.lowest(a), simd.highest(a)


@numba.njit
def comparisons(values, integers):
    below = simd.bits_not_above(simd.load(values, 0), simd.splat(1.0))
    equal = simd.bits_equal(simd.load(integers, 0), simd.splat(7))
    return below, equal, simd.count_bits(equal), simd.lowest_bit(equal)


@numba.njit
def partly(values, count, loaded, stored):
    simd.store(loaded, 0, simd.load_some(values, 1, count))
    simd.store_some(stored, 0, count, simd.load(values, 1))


@numba.njit
def product(inputs, count, panels, outputs):
    affine(inputs, count, panels, outputs, False)


@floats
def test_arithmetic(dtype):
    lanes = simd.VECTOR_BYTES // np.dtype(dtype).itemsize
    values = np.random.default_rng(0).integers(-99, 99, 1 + 2 * lanes).astype(dtype)
    (a, b), results = values[1:].reshape(2, lanes), np.empty((6, lanes), dtype)
    assert arithmetic(values, results) == (a.sum(), a.min(), a.max())
    expected = [a + b, a - b, a * b, np.minimum(a, b), np.maximum(a, b), a * b + a]
    np.testing.assert_array_equal(results, expected)


@floats
@pytest.mark.parametrize("count", [0, 3, 8, 16, 300])
def test_part_of_a_vector(dtype, count):
    lanes = simd.VECTOR_BYTES // np.dtype(dtype).itemsize
    values, (loaded, stored) = np.arange(1 + lanes, dtype=dtype), np.full((2, lanes), -1, dtype)
    partly(values, count, loaded, stored)
    np.testing.assert_array_equal(loaded, np.where(values[1:] <= count, values[1:], 0))
    np.testing.assert_array_equal(stored, np.where(values[1:] <= count, values[1:], -1))


def test_comparisons_give_the_first_lane_the_lowest_bit():
    values = np.array([0, 1, 2, np.nan, np.inf, -np.inf, 2, 2])
    integers = np.array([0, 0, 7, -7, 7, 0, 0, 7])
    assert comparisons(values, integers) == (0b00101011, 0b10010100, 3, 2)


@floats
@pytest.mark.parametrize("outputs", [1, 16, 17, 40])
@pytest.mark.parametrize("count", [0, 1, 4, 7])
def test_affine_fills_only_the_rows_asked_for(dtype, outputs, count):
    rng = np.random.default_rng(0)
    inputs, weights, bias = (
        rng.integers(-9, 9, shape) for shape in ((8, 5), (5, outputs), outputs)
    )
    results = padded(np.full((8, outputs), np.nan), dtype)
    product(inputs.astype(dtype), count, to_panels(weights, bias, dtype), results)
    np.testing.assert_array_equal(results[:count, :outputs], inputs[:count] @ weights + bias)
    assert np.isnan(results[count:, :outputs]).all()
