"""Metrics of labels, taken from the journal, so that they cover every way in."""

import time

import numpy as np
from sqlalchemy import Connection

from askance.journal import blocks, labels
from askance.journal.database import Journal
from askance.model.pipeline import Pipeline
from askance.service.telemetry.metrics import histogram_cells, observe
from askance.service.telemetry.shared_counters import Counters

_NAMES = {True: "fraud", False: "genuine", None: "withdrawn"}
_WINDOW_SECONDS, _AT_ONCE = 90 * 86400, 50_000
# Without a label delay of the model's own, a flag with no label counts as genuine after this.
_SETTLED_SECONDS = 30 * 86400


class LabelCounts:
    def __init__(self, journal: Journal, counters: Counters) -> None:
        self._journal, self._counters = journal, counters
        self._change: int | None = None
        self._since = self._last_at = time.time()
        self._measure_at, self._measured_at = 0.0, 0.0
        histogram_cells(counters, "label_age_seconds")
        for name in _NAMES.values():
            counters.cell("labels_received", name)

    def update(self, model: Pipeline) -> None:
        with self._journal.reading() as connection:
            last, now = labels.last_change(connection), time.time()
            if self._change is None:
                self._change, self._last_at = last, labels.last_received(connection) or now
            if self._change < last:
                self._count(connection, last)
                self._measured_at = 0.0
            if now > max(self._measure_at, self._measured_at + 600):
                self._measure(connection, now, model.label_delay or _SETTLED_SECONDS)
                # However many labels there are, this takes a small share of the time.
                self._measure_at, self._measured_at = now + 50 * (time.time() - now), now
        self._counters.set("last_label_age_seconds", to=now - self._last_at)
        risk = model.history.risk if model.history else None
        self._counters.set("label_patience_seconds", to=min(risk.patience, 1e9) if risk else 0)

    def _count(self, connection: Connection, last: int) -> None:
        found = labels.changed_between(connection, self._change or 0, last, _AT_ONCE)
        self._change = found[-1].change if len(found) == _AT_ONCE else last
        # One that waited for its payment changes again when that comes, and is not new then.
        new = [label for label in found if label.received_at >= self._since]
        for label in new:
            self._counters.add("labels_received", _NAMES[label.fraud])
        if new:
            self._last_at = max(label.received_at for label in new)
            self._since = (
                self._last_at if self._change < last else np.nextafter(self._last_at, np.inf)
            )
        joined = [label for label in found if label.position is not None]
        decided = blocks.times_near(
            self._journal, connection, [one.position or 0 for one in joined]
        )
        ages = np.array([label.received_at for label in joined]) - decided
        observe(self._counters, "label_age_seconds", ages.clip(0))

    def _measure(self, connection: Connection, now: float, delay: float) -> None:
        counts, settled = labels.confusion(connection, now - _WINDOW_SECONDS, now - delay)
        for fraud in (True, False):
            for flagged in (True, False):
                series = "labelled_decisions", _NAMES[fraud], str(flagged).lower()
                self._counters.set(*series, to=counts.get((fraud, flagged), 0))
        caught = counts.get((True, True), 0)
        if counts and (judged := caught + counts.get((False, True), 0) + settled):
            self._counters.set("precision", to=caught / judged)
        if frauds := caught + counts.get((True, False), 0):
            self._counters.set("recall", to=caught / frauds)
