"""Counting what a model sees and says, in one compiled pass per run of transactions."""

import numpy as np

from askance.features.catalogue import Kind, own_features
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.kernels.compiled import kernel
from askance.model.decision import Decision
from askance.model.drift import WINDOW, bin_of
from askance.model.pipeline import Pipeline
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.metrics import SCORE_BUCKETS, histogram_cells
from askance.service.telemetry.shared_counters import Counters

_BUCKETS = len(SCORE_BUCKETS)
# Rows of the table of cells.
_TOTALS, _SCORES, _DETECTORS, _LEADING, _MISSING, _UNSEEN = range(6)


class DecisionCounts:
    def __init__(self, model: Pipeline, slot: Counters, recent: DriftWindow) -> None:
        names, own = model.schema.names, own_features(model.schema)
        rows = [
            [slot.cell("transactions"), slot.cell("flagged"), slot.cell("degraded")],
            histogram_cells(slot, "score"),
            [slot.cell("detector_flags", detector.name) for detector in model.scorer.detectors],
            [slot.cell("leading_reasons", name) for name in names],
            [slot.cell("missing_values", name) for name in names],
            [
                slot.cell("unseen_categories", names[f.field]) if f.kind == Kind.RARITY else 0
                for f in own
            ],
        ]
        cells = np.zeros((len(rows), max(map(len, rows))), np.int64)
        for index, row in enumerate(rows):
            cells[index, : len(row)] = row
        unseen = [
            model.population.unseen_rarity(f.field) if f.kind == Kind.RARITY else np.nan
            for f in own
        ]
        self._tables = (
            slot.values,
            cells,
            np.array(unseen),
            model.drift.edges.copy(),
            *recent.tables(model),
        )

    def count(self, decision: Decision, skipped: list[int]) -> None:
        assert decision.scored
        p_values = decision.p_values
        if skipped:
            p_values = p_values.copy()
            p_values[skipped] = np.nan
        _count(
            decision.scores,
            p_values,
            decision.flagged,
            decision.detector_flags,
            decision.attributions,
            decision.missing,
            decision.scored.features,
            decision.degraded,
            *self._tables,
        )


@kernel
def _count(
    scores: Floats,
    p_values: Floats,
    flagged: Bools,
    detector_flags: Bools,
    attributions: Floats,
    missing: Bools,
    features: Floats,
    degraded: Bools,
    values: Floats,
    cells: Ints,
    unseen: Floats,
    edges: Floats,
    bins: Array,
    marks: Ints,
    mark: int,
) -> None:
    for row in range(len(scores)):
        if np.isnan(p_values[row]):
            continue
        values[cells[_TOTALS, 0]] += 1
        values[cells[_TOTALS, 2]] += degraded[row]
        bucket = int(np.ceil(scores[row] * (_BUCKETS + 1))) - 1
        values[cells[_SCORES, min(max(bucket, 0), _BUCKETS)]] += 1
        values[cells[_SCORES, _BUCKETS + 1]] += scores[row]
        for detector in range(detector_flags.shape[1]):
            values[cells[_DETECTORS, detector]] += detector_flags[row, detector]
        leading = 0
        for field in range(missing.shape[1]):
            values[cells[_MISSING, field]] += missing[row, field]
            leading = field if attributions[row, field] > attributions[row, leading] else leading
        if flagged[row]:
            values[cells[_TOTALS, 1]] += 1
            values[cells[_LEADING, leading]] += 1

        place = marks[WINDOW] % WINDOW
        marks[WINDOW], marks[place] = place + 1, mark
        for feature in range(len(unseen)):
            values[cells[_UNSEEN, feature]] += features[row, feature] >= unseen[feature]
            bins[place, feature] = bin_of(features[row, feature], edges[feature])
        bins[place, len(unseen)] = bin_of(p_values[row], edges[len(unseen)])
