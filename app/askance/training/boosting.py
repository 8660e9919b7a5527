"""Fitting boosted trees with LightGBM."""

from dataclasses import replace

import numpy as np

from askance.errors import AskanceError
from askance.kernels.arrays import Array, Bools, Floats
from askance.model.trees import Trees
from askance.training.tree_export import export_trees

_MANY_FRAUDS = 5_000
_WORTH_THREADS = 3_000_000


def head_start(frauds: int) -> float:
    """The weight of the detectors' surprise, which trees add to. The fewer frauds, the less they
    can find out by themselves."""
    return 2 / (1 + (frauds / 400) ** 2)


def fit_trees(
    inputs: Array, fraud: Bools, starts: Floats, frauds: int, seed: int, *, quick: bool
) -> Trees:
    """`frauds`, the number in all of training, sizes the trees alike in every fold.

    Trees that are only a fallback are `quick`: half as many, with steps twice as long.
    """
    try:
        import lightgbm
    except OSError:  # its wheel leaves OpenMP to the system
        raise AskanceError(
            "boosted trees need OpenMP: apt install libgomp1, or on a Mac, brew install libomp"
        ) from None

    settings = {
        "objective": "binary",
        "num_leaves": int(np.clip(min(frauds / 40, 0.8 * np.sqrt(frauds)), 4, 127)),
        "learning_rate": 0.05 * (1 + quick),
        "num_iterations": (200 if frauds < _MANY_FRAUDS else 400) // (1 + quick),
        "max_bin": 255 if frauds < _MANY_FRAUDS else 63,
        "feature_fraction": 0.3,
        "lambda_l2": 10,
        "min_data_in_leaf": 20,
        "seed": seed % 2**31,
        # The same trees however many cores there are.
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": int(inputs.size < _WORTH_THREADS),  # 0 is all
        "verbose": -1,
    }
    # LightGBM finds no intercept where it is given a start.
    intercept = np.log(
        fraud.sum() / np.exp(starts[~fraud].clip(max=np.quantile(starts, 0.99))).sum()
    )
    data = lightgbm.Dataset(inputs, fraud, init_score=starts + intercept, params=settings)
    trees = export_trees(lightgbm.train(settings, data).model_to_string())
    values = trees.values.copy()
    values[0] += intercept
    return replace(trees, values=values)
