"""`/metrics`: the sum of all workers' slots, in Prometheus's text format."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from askance.model.pipeline import Pipeline
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.shared_counters import Counters, Series

LATENCY_BUCKETS = (
    *(5e-5, 1e-4, 1.5e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3),
    *(0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0),
)
SCORE_BUCKETS = tuple(step / 20 for step in range(1, 20))


class Family(NamedTuple):
    help: str
    labels: tuple[str, ...] = ()


COUNTERS = {
    "requests": Family("HTTP requests answered.", ("route", "status")),
    "transactions": Family("Transactions scored, dry runs and retries aside."),
    "flagged": Family("Transactions flagged."),
    "rejected_transactions": Family("Transactions refused as invalid, alone or in a batch."),
    "retries": Family("Transactions recognised as retries."),
    "degraded": Family("Transactions judged without history."),
    "detector_flags": Family("Transactions that each detector flagged.", ("detector",)),
    "leading_reasons": Family("Flagged transactions, by their leading field.", ("field",)),
    "missing_values": Family("Transactions that lacked a field.", ("field",)),
    "unseen_categories": Family("Category values that training never saw.", ("field",)),
    "model_reloads": Family("Changes of the model file, counted by each worker.", ("result",)),
    "worker_restarts": Family("Workers replaced after dying."),
    "store_errors": Family("Failed attempts to use the history store."),
    "store_dropped": Family("Payments lost to history because the catch-up queue was full."),
    "store_resets": Family("Times that history was found emptied, or damaged and set aside."),
    "shadow_transactions": Family("Transactions that the shadow model scored."),
    "shadow_flagged": Family("Transactions that the shadow model flagged."),
    "shadow_agreements": Family("Transactions on whose flag both models agreed."),
    "shadow_both_flagged": Family("Transactions that both models flagged."),
}
# Sums over live workers.
GAUGES = {
    "workers": Family("Workers serving."),
    "model_workers": Family("Workers serving each version of the model.", ("version",)),
    "store_down_workers": Family("Workers that cannot use the history store."),
    "store_backlog": Family("Payments waiting to be entered into history."),
}
_HISTOGRAMS = {
    "request_seconds": (Family("Time to answer a request.", ("route",)), LATENCY_BUCKETS),
    "score": (Family("Scores of transactions."), SCORE_BUCKETS),
}


def histogram_cells(slot: Counters, name: str, *labels: str) -> list[int]:
    """A cell per bucket, one for values above them all, and one for the sum."""
    return [slot.cell(name, *labels, str(index)) for index in range(len(_HISTOGRAMS[name][1]) + 2)]


def clear_gauges(slot: Counters) -> None:
    for series, _ in list(slot.items()):
        if series[0] in GAUGES:
            slot.values[slot.cell(*series)] = 0


class Exposition(NamedTuple):
    slots: list[Counters]
    recent: DriftWindow
    model: Pipeline
    model_written: float

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals: dict[str, dict[Series, float]] = defaultdict(lambda: defaultdict(float))
        for slot in self.slots:
            for (name, *labels), value in slot.items():
                totals[name][tuple(labels)] += value
        for families, kind in ((COUNTERS, CounterMetricFamily), (GAUGES, GaugeMetricFamily)):
            for name, (help_text, names) in families.items():
                family = kind(f"askance_{name}", help_text, labels=names)
                for values, total in (totals[name] or ({} if names else {(): 0})).items():
                    if total or name != "model_workers":
                        family.add_metric(values, total)
                yield family
        for name, ((help_text, names), buckets) in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"askance_{name}", help_text, labels=names)
            for values in dict.fromkeys(series[:-1] for series in totals[name]):
                *counts, summed = (totals[name][*values, str(at)] for at in range(len(buckets) + 2))
                bounds = [*map(str, buckets), "+Inf"]
                histogram.add_metric(
                    values, list(zip(bounds, accumulate(counts), strict=True)), summed
                )
            yield histogram
        yield from self._model()
        yield from self._drift()

    def _model(self) -> Iterator[Metric]:
        model = self.model
        info = GaugeMetricFamily("askance_model_info", "The model in use.", labels=["version"])
        info.add_metric([model.version], 1)
        yield info
        age = time.time() - self.model_written
        yield GaugeMetricFamily("askance_model_age_seconds", "Age of the model file.", age)
        yield GaugeMetricFamily("askance_promised_flag_rate", "The flag rate set.", model.flag_rate)

    def _drift(self) -> Iterator[Metric]:
        fields, score = self.recent.drift(self.model)
        for name, found, labels in (("field", fields, ["field"]), ("score", score, [])):
            distance = GaugeMetricFamily(
                f"askance_{name}_drift",
                "Distance of recent traffic from training, 0 to 1.",
                labels=labels,
            )
            drifting = GaugeMetricFamily(
                f"askance_{name}_drifting", "1 if that distance is beyond its limit.", labels=labels
            )
            for label, (value, limit) in found.items():
                distance.add_metric([label][: len(labels)], value)
                drifting.add_metric([label][: len(labels)], value > limit)
            yield from (distance, drifting)
