"""How a model fits its detectors: the settings that differ from the textbook, and the user's."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError

from askance.detectors import DETECTORS, Detector
from askance.errors import AskanceError, require
from askance.kernels.arrays import Floats
from askance.training.options import TrainOptions

Recipe = Callable[[Floats, Floats, int], Detector]

# Training data holds unlabelled fraud, and repeats; these keep both from passing for normal.
_IN_A_MODEL: dict[str, dict[str, Any]] = {
    "gmm": {"max_components": 2, "trim": 0.01, "ridge": 0.01},
    "iforest": {"trees": 200},
    "knn": {"k": 4, "sample_size": 256, "trim": 0.2},
    "lof": {"k": 5, "sample_size": 128, "least_radius": 0.5, "trim": 0.2},
    "mahalanobis": {"support": 0.9, "starts": 0, "ridge": 0.01, "sample_size": 4096, "trim": 0.2},
    "univariate": {"method": "zscore"},  # tails are already tamed, and a MAD overrates the peaked
}


def recipes(options: TrainOptions) -> list[Recipe]:
    """For each detector, a function that fits it to scaled rows, given the same rows with noise
    and how many of the features are quantities."""
    for name in options.detectors:
        require(
            name in DETECTORS, f"'{name}' is not a detector; choose from {', '.join(DETECTORS)}"
        )
    for name in options.settings:
        require(
            name in options.detectors,
            f"there are settings for '{name}', which is not among --detectors",
        )
    return [
        partial(_fit, name, _settings(name, options.settings.get(name, {})), options.seed)
        for name in options.detectors
    ]


def _settings(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    fit = DETECTORS[name].fit
    allowed = [key for key in inspect.signature(fit).parameters if key not in ("X", "seed")]
    settings = dict(_IN_A_MODEL.get(name, {}))
    for key, value in given.items():
        require(key in allowed, f"{name} has no setting '{key}'; it has {', '.join(allowed)}")
        try:
            settings[key] = TypeAdapter(get_type_hints(fit)[key]).validate_python(value)
        except ValidationError as error:
            raise AskanceError(f"{name}.{key}: {error.errors()[0]['msg'].lower()}") from None
    return settings


def _fit(
    name: str, settings: dict[str, Any], seed: int, rows: Floats, noisy: Floats, quantities: int
) -> Detector:
    # Noise would only blur what takes a step for what it is: a plain distance, and a forest's cut
    # in a quantity. Evidence is mostly 0, and without noise a tree would seldom cut it at all.
    exact = {"knn": rows.shape[1], "iforest": quantities, "lof": quantities}.get(name, 0)
    return DETECTORS[name].fit(
        np.hstack([rows[:, :exact], noisy[:, exact:]]), seed=seed, **settings
    )
