"""How a model fits its detectors: the settings that differ from the textbook, and the user's."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from askance.detectors import DETECTORS, Detector
from askance.errors import AskanceError, require
from askance.kernels.arrays import Floats
from askance.training.options import TrainOptions

Recipe = Callable[[Floats, Floats], Detector]

# Training data holds unlabelled fraud, and repeats; these keep both from passing for normal.
_IN_A_MODEL: dict[str, dict[str, Any]] = {
    "gmm": {"max_components": 2, "trim": 0.01, "ridge": 0.01},
    "knn": {"sample_size": 512, "trim": 0.2},
    "lof": {"least_radius": 0.2},
    "mahalanobis": {"support": 0.75, "ridge": 0.01},
    "univariate": {"method": "zscore"},  # tails are already tamed, and a MAD overrates the peaked
}
# A plain distance takes a step for what it is, and noise in its references would only blur it.
_UNDITHERED = ("knn",)


def recipes(options: TrainOptions) -> list[Recipe]:
    """For each detector, a function from scaled rows, and the same with noise, to a fitted one."""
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


def _fit(name: str, settings: dict[str, Any], seed: int, rows: Floats, noisy: Floats) -> Detector:
    return DETECTORS[name].fit(rows if name in _UNDITHERED else noisy, seed=seed, **settings)
