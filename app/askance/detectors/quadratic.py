"""The one quadratic form: (x - centre)' precision (x - centre), and its split by feature."""

import numpy as np

from askance.detectors.affine import DENSE, UPPER, affine, padded, to_panels
from askance.kernels.arrays import Floats
from askance.kernels.compiled import step
from askance.kernels.simd import load, load_some, multiply_add, splat, store, total


def form_panels(precision: Floats) -> Floats:
    """A triangle that gives the form in two thirds of the time; then the matrix, to split it."""
    triangle = np.triu(precision + precision.T, 1) + np.diag(precision.diagonal())
    return padded(np.array([to_panels(triangle, 0.0), to_panels(precision, 0.0)]))


@step
def quadratic_form(
    rows: Floats, centre: Floats, panels: Floats, scratch: Floats, forms: Floats
) -> None:
    """Fill `forms` for up to a tile of rows.

    `centre` is padded with zeros to whole vectors; `scratch` is two tiles of that width.
    """
    gaps, products, width = scratch[0], scratch[1], len(centre)
    _multiply(rows, centre, panels[0], scratch, UPPER)
    for row in range(len(rows)):
        summed = splat(0.0)
        for at in range(row * width, (row + 1) * width, 8):
            summed = multiply_add(load(gaps, at), load(products, at), summed)
        forms[row] = max(total(summed), 0.0)


@step
def form_terms(
    rows: Floats, centre: Floats, panels: Floats, scratch: Floats, terms: Floats
) -> None:
    """What each feature adds to the form, for up to a tile of rows. `terms` may be `rows`."""
    _multiply(rows, centre, panels[1], scratch, DENSE)
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            terms[row, feature] = scratch[0, row, feature] * scratch[1, row, feature]


@step
def _multiply(
    rows: Floats, centre: Floats, panels: Floats, scratch: Floats, upper: np.bool_
) -> None:
    gaps, width, features = scratch[0], len(centre), rows.shape[1]
    for at in range(0, width, 8):
        middle = load(centre, at)
        for row in range(len(rows)):
            values = load_some(rows, row * features + at, features - at)
            store(gaps, row * width + at, values - middle)
    affine(gaps, len(rows), panels, scratch[1], upper)
