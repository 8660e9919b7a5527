"""Counting what a model sees and says, in one compiled pass per run of transactions."""

from typing import Any

import numpy as np

from askance.engine.engine import Engine
from askance.features.catalogue import Kind, own_features
from askance.kernels.compiled import light_kernel
from askance.model.decision import OUTCOME_NAMES, Decision
from askance.model.drift import WINDOW, bin_of
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.metrics import SCORE_BUCKETS, histogram_cells
from askance.service.telemetry.shared_counters import Counters

_BUCKETS = len(SCORE_BUCKETS)
# Rows of the table of cells.
_TOTALS, _SCORES, _DETECTORS, _LEADING, _MISSING, _UNSEEN = range(6)
_OUTCOMES, _HITS, _DECIDED, _UNDECIDED = range(6, 10)


class DecisionCounts:
    def __init__(self, engine: Engine, slot: Counters, recent: DriftWindow) -> None:
        model, rules = engine.model, engine.heading.rules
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
            [slot.cell("outcomes", name) for name in OUTCOME_NAMES],
            *(
                [slot.cell(f"rule_{what}", name) for name in rules]
                for what in ("hits", "decisions", "undecided")
            ),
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
        numbers = decision.scores, p_values, decision.attributions, decision.scored.features
        marks = decision.flagged, decision.degraded, decision.detector_flags, decision.missing
        policy = decision.outcomes, decision.rules, decision.hits, decision.undecided
        _count(numbers, marks, policy, self._tables)


@light_kernel
def _count(numbers: Any, flags: Any, policy: Any, tables: Any) -> None:
    scores, p_values, attributions, features = numbers
    flagged, degraded, detector_flags, missing = flags
    outcomes, rules, hits, undecided = policy
    values, cells, unseen, edges, bins, marks, mark = tables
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
        values[cells[_OUTCOMES, outcomes[row]]] += 1
        for rule in range(hits.shape[1]):
            values[cells[_HITS, rule]] += hits[row, rule]
            values[cells[_UNDECIDED, rule]] += undecided[row, rule]
        if rules[row] >= 0:
            values[cells[_DECIDED, rules[row]]] += 1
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
