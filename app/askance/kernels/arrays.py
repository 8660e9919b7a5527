"""Names for array types, and the checks that stand between stored arrays and compiled code."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askance.errors import require

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def require_shape(array: Array, *shape: int, dtype: type = np.float64) -> None:
    """Kernels check no bounds, so every stored array passes through here first."""
    require(
        array.dtype == dtype and array.shape == shape,
        f"an array is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}",
    )
    if array.dtype.kind == "f":  # on a model's history, this would take as much memory again
        require(np.isfinite(array).all(), "an array holds a value that is not finite")


def freeze(instance: Any) -> None:
    """Give a frozen dataclass contiguous, read-only arrays.

    Besides making it immutable, this gives kernels one signature for fitted and loaded objects.
    numba is slower to recognise a read-only argument, so tables on the request path are copies.
    """
    for field in fields(instance):
        value = getattr(instance, field.name)
        if isinstance(value, np.ndarray):
            value = np.require(value, requirements=["C", "A"]).view()
            value.flags.writeable = False
            object.__setattr__(instance, field.name, value)


def is_among(values: Array, ascending: Array) -> Bools:
    """As `np.isin`, which takes tens of times as long over hashes."""
    if not len(ascending):
        return np.zeros(len(values), np.bool_)
    found: Bools = ascending.take(ascending.searchsorted(values), mode="clip") == values
    return found
