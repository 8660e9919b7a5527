"""Reconstruction error of a small bottleneck network."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.affine import DENSE, affine, padded, to_panels
from askance.detectors.base import (
    Detector,
    favour_far_values,
    require_at_least,
    standardised,
    training_rows,
)
from askance.errors import require
from askance.kernels.arrays import Array, Floats, Ints, require_shape
from askance.kernels.compiled import kernel
from askance.kernels.simd import load, load_some, maximum, splat, store, total

_TILE = 32
# The network sees inputs clipped to this many deviations, so that it cannot follow a far row out.
_REACH = 6.0
# The bottleneck starts this far above its ReLU's corner: a unit that falls below it for every row
# never learns again, and there are none to spare.
_HEADROOM = 3.0


@dataclass(frozen=True, eq=False)
class Autoencoder(Detector):
    """Scores the mean squared error with which a ReLU network rebuilds the standardised row.

    `explain` gives each feature's part of that error, favouring far values; rows sum to it.
    """

    name = "autoencoder"
    centre: Floats
    spread: Floats
    layers: tuple[Floats, ...]  # each (inputs + 1, outputs), the bias last

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        hidden: int = 32,
        bottleneck: int | None = None,
        epochs: int = 60,
        sample_size: int = 8192,
        seed: int = 0,
    ) -> Self:
        """`bottleneck` defaults to a quarter of the features, at most 16."""
        from sklearn import exceptions, neural_network

        require_at_least(2, sample_size=sample_size)
        rows, centre, spread = standardised(training_rows(X, sample_size, seed))
        if bottleneck is None:
            bottleneck = min(max(len(centre) // 4, 1), 16)
        require_at_least(1, hidden=hidden, bottleneck=bottleneck, epochs=epochs)
        rows = rows.clip(-_REACH, _REACH)
        network = neural_network.MLPRegressor(
            hidden_layer_sizes=(hidden, bottleneck, hidden),
            learning_rate_init=3e-3,
            batch_size=min(128, max(len(rows) // 32, 2)),
            max_iter=epochs,
            warm_start=True,
            random_state=seed,
        )
        targets = rows if len(centre) > 1 else rows[:, 0]
        network.partial_fit(rows[: network.batch_size], targets[: network.batch_size])
        network.intercepts_[1] += _HEADROOM
        network.intercepts_[2] -= _HEADROOM * network.coefs_[2].sum(axis=0)
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            network.fit(rows, targets)
        layers = zip(network.coefs_, network.intercepts_, strict=True)
        return cls(len(centre), centre, spread, tuple(np.vstack(layer) for layer in layers))

    def __post_init__(self) -> None:
        # `freeze` does not look inside tuples.
        layers = tuple(np.array(layer) for layer in self.layers)
        for layer in layers:
            layer.flags.writeable = False
        object.__setattr__(self, "layers", layers)
        super().__post_init__()

    def _validate(self) -> None:
        require_shape(self.centre, self.features)
        require_shape(self.spread, self.features)
        width = self.features
        for layer in self.layers:
            require(layer.ndim == 2 and layer.size, "a layer is empty")
            require_shape(layer, width + 1, layer.shape[1])
            width = layer.shape[1]
        require(self.layers and width == self.features, "the network's layers do not fit together")
        require((self.spread > 0).all(), "a spread is not positive")

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _errors(rows, scores, evidence, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Array, Ints]:
        panels = [to_panels(layer[:-1], layer[-1], np.float32) for layer in self.layers]
        flat = padded(np.concatenate([layer.ravel() for layer in panels]), np.float32)
        landmarks = padded(np.array([self.centre, 1 / self.spread]))
        return landmarks, flat, np.array([layer.shape for layer in panels])


@kernel
def _errors(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    landmarks: Floats,
    weights: Array,
    shapes: Ints,
) -> None:
    centre, scale = landmarks[0], landmarks[1]
    features, tile, width = rows.shape[1], min(_TILE, len(rows)), 0
    for layer in range(len(shapes)):
        width = max(width, shapes[layer, 0] * shapes[layer, 2])
    standard = np.zeros((tile, width))
    flat = standard.ravel()
    current, following = np.zeros((tile, width), np.float32), np.zeros((tile, width), np.float32)
    for first in range(0, len(rows), _TILE):
        count = min(_TILE, len(rows) - first)
        for at in range(0, features, 8):
            for lane in range(count):
                values = load_some(rows, (first + lane) * features + at, features - at)
                store(standard, lane * width + at, (values - load(centre, at)) * load(scale, at))
        clipped = current.ravel()
        for at in range(count * width):
            value = flat[at] if flat[at] < _REACH else _REACH
            clipped[at] = value if value > -_REACH else -_REACH
        start = 0
        for layer in range(len(shapes)):
            shape = shapes[layer, 0], shapes[layer, 1], shapes[layer, 2]
            end = start + shape[0] * shape[1] * shape[2]
            affine(current, count, weights[start:end].reshape(shape), following, DENSE)
            if layer < len(shapes) - 1:
                for at in range(0, count * width, 16):
                    store(following, at, maximum(load(following, at), splat(np.float32(0))))
            current, following, start = following, current, end
        rebuilt = current.ravel()
        for at in range(count * width):
            flat[at] = (flat[at] - rebuilt[at]) ** 2
        for lane in range(count):
            parts, summed = standard[lane], splat(0.0)
            for at in range(0, features, 8):
                summed = summed + load(parts, at)
            scores[first + lane] = total(summed) / features
            if len(evidence):
                for feature in range(features):
                    evidence[first + lane, feature] = parts[feature] / features
                favour_far_values(rows[first + lane], landmarks, evidence[first + lane])
