"""The last few hundred transactions of all workers, as the bins that drift is measured on."""

import numpy as np

from askance.features.catalogue import Kind, own_features
from askance.kernels.arrays import Array, Ints
from askance.model.drift import WINDOW
from askance.model.pipeline import Pipeline
from askance.service.telemetry.shared_counters import shared_array

MOST_COLUMNS = 4096

# Per name, the distance from training and its limit.
Drift = dict[str, tuple[float, float]]


class DriftWindow:
    """A ring that workers write without a lock: a row lost to a race changes no conclusion."""

    def __init__(self) -> None:
        self._bins = shared_array(WINDOW * MOST_COLUMNS, np.uint8).reshape(WINDOW, -1)
        # Each row's model version, since bins mean nothing to another model; then the next row.
        self._marks = shared_array(WINDOW + 1, np.int64)

    def tables(self, model: Pipeline) -> tuple[Array, Ints, int]:
        return self._bins, self._marks, int(model.version, 16) + 1

    def drift(self, model: Pipeline) -> tuple[Drift, Drift]:
        """For the fields, and for the score. Zero until the window is full."""
        bins, marks, mark = self.tables(model)
        rows, limits = bins[marks[:-1] == mark, : len(model.drift.limits)], model.drift.limits
        full = len(rows) >= 0.9 * WINDOW
        distances = model.drift.distances(rows) if full else np.zeros(len(limits))
        found = list(zip(distances.tolist(), limits.tolist(), strict=True))
        # DriftWindow traffic always shares one hour and weekday, so time cannot be compared.
        fields = {
            model.schema.names[feature.field]: found[index]
            for index, feature in enumerate(own_features(model.schema))
            if feature.kind in (Kind.QUANTITY, Kind.RARITY)
        }
        return fields, {"": found[-1]}
