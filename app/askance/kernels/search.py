"""Binary search for kernels. It compiles in a fraction of the time that np.searchsorted takes."""

import numpy as np

from askance.kernels.arrays import Array
from askance.kernels.compiled import step
from askance.kernels.simd import choose


@step
def count_below(ascending: Array, value: float) -> int:
    below, left = 0, len(ascending)
    while left > 1:
        half = left >> 1
        below = choose(ascending[np.uint64(below + half - 1)] < value, below + half, below)
        left -= half
    return below + int(left > 0 and ascending[below] < value)
