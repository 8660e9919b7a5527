"""`/metrics`: the sum of all workers' slots, in Prometheus's text format."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from askance.kernels.arrays import Floats
from askance.model.pipeline import Pipeline
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.shared_counters import Counters, Series

LATENCY_BUCKETS = (
    *(5e-5, 1e-4, 1.5e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3),
    *(0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0),
)
LABEL_AGE_BUCKETS = (60, 3600, *(days * 86400 for days in (1, 3, 7, 14, 30, 60, 90, 180)))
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
    "policy_reloads": Family("Changes of the policy file.", ("result",)),
    "outcomes": Family("Transactions by their outcome.", ("outcome",)),
    "rule_hits": Family("Transactions for which a rule or list held.", ("rule",)),
    "rule_decisions": Family("Transactions that a rule or list decided.", ("rule",)),
    "rule_undecided": Family("Transactions for which a rule met an unknown value.", ("rule",)),
    "worker_restarts": Family("Processes replaced after dying or freezing."),
    "store_errors": Family("Failed attempts to use the history store."),
    "store_dropped": Family("Payments lost because neither the outbox nor memory had room."),
    "store_repairs": Family("Damaged records that were made again."),
    "outbox_damaged": Family("Outbox files of which a part could not be read."),
    "journal_errors": Family("Failed attempts to write the journal."),
    "journal_damaged": Family("Blocks of the journal that were found damaged."),
    "journal_decisions": Family("Decisions written to the journal."),
    "labels_received": Family("Labels that have reached the journal.", ("label",)),
    "store_resets": Family("Times that history was found emptied, gone back or damaged."),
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
    "store_retry_window_seconds": Family("How long a retry is recognised."),
    "outbox_bytes": Family("Size of the outbox."),
    "outbox_limit_bytes": Family("The size at which the outbox takes no more."),
    "outbox_age_seconds": Family("Age of the oldest file in the outbox."),
    "outbox_held": Family("Decisions waiting in memory, because the outbox takes no more."),
    "journal_down": Family("1 while the journal cannot be written."),
    "last_label_age_seconds": Family("Time since a label came, or else since the start."),
    "label_patience_seconds": Family("The silence after which the model does without entity risk."),
    "labelled_decisions": Family("Decisions of the last 90 days, by label.", ("label", "flagged")),
    "precision": Family("Share of frauds among those flags that have a label or have settled."),
    "recall": Family("Share of those frauds that were flagged."),
}
_HISTOGRAMS = {
    "request_seconds": (Family("Time to answer a request.", ("route",)), LATENCY_BUCKETS),
    "score": (Family("Scores of transactions."), SCORE_BUCKETS),
    "label_age_seconds": (Family("Time from a decision to its label."), LABEL_AGE_BUCKETS),
}
# Unknown until there are labels, when 0 would be a lie.
_UNKNOWN_AT_FIRST = ("precision", "recall")


def histogram_cells(slot: Counters, name: str, *labels: str) -> list[int]:
    """A cell per bucket, one for values above them all, and one for the sum."""
    return [slot.cell(name, *labels, str(index)) for index in range(len(_HISTOGRAMS[name][1]) + 2)]


def observe(slot: Counters, name: str, values: Floats) -> None:
    *cells, total = histogram_cells(slot, name)
    buckets = np.searchsorted(_HISTOGRAMS[name][1], values)
    slot.values[cells] += np.bincount(buckets, minlength=len(cells))
    slot.values[total] += values.sum()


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
                for values, total in (
                    totals[name] or ({} if names or name in _UNKNOWN_AT_FIRST else {(): 0})
                ).items():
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
