"""Fitting boosted trees with LightGBM."""

import numpy as np

from askance.kernels.arrays import Array, Bools
from askance.model.trees import Trees
from askance.training.tree_export import export_trees

SETTINGS: dict[str, object] = {}


def fit_trees(inputs: Array, fraud: Bools, frauds: int, seed: int, *, quick: bool) -> Trees:
    """`frauds`, the number in all of training, sizes the trees alike in every fold.

    Trees that are only a fallback are `quick`: half as many, with steps twice as long.
    """
    import lightgbm

    settings = {
        "objective": "binary",
        "num_leaves": int(np.clip(np.sqrt(frauds) * 0.8, 4, 127)),
        "learning_rate": 0.05 * (1 + quick),
        "num_iterations": (200 if frauds < 5_000 else 400) // (1 + quick),
        "feature_fraction": 0.3,
        "lambda_l2": 10,
        "min_data_in_leaf": 20,
        "seed": seed % 2**31,
        # The same trees however many cores there are.
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    } | SETTINGS
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, fraud, params=settings))
    return export_trees(booster.model_to_string())
