"""The report's charts as coordinates, which its template draws as SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from askance.evaluation.figures import Figures
from askance.evaluation.wording import percent, quantity

Point = Sequence[float]


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1)
    text: Callable[[float], str] = "{:g}".format
    log: bool = False

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last. What lies beyond stays at the edge."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)


class Series(NamedTuple):
    name: str
    style: str  # CSS classes
    points: Iterable[Point]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]  # in the order of the legend; the first is drawn on top
    flagged_at: Point | None = None

    left: ClassVar = 62
    right: ClassVar = 488
    top: ClassVar = 10
    bottom: ClassVar = 260

    def across(self, value: float) -> float:
        return round(self.left + self.x.place(value) * (self.right - self.left), 1)

    def up(self, value: float) -> float:
        return round(self.bottom - self.y.place(value) * (self.bottom - self.top), 1)

    def path(self, series: Series) -> str:
        return " ".join(f"{self.across(x)},{self.up(y)}" for x, y in series.points)


def precision_recall(found: Figures) -> Chart:
    flagged, chance = found.flagged, found.fraud_rate or 0
    series = _curves(found, "precision_recall", [(0, chance), (1, chance)])
    at = None if flagged.precision is None else (flagged.recall or 0, flagged.precision)
    return Chart(Axis("Recall"), Axis("Precision"), series, at)


def roc(found: Figures) -> Chart:
    return Chart(
        Axis("Share of ordinary rows flagged"),
        Axis("Recall"),
        _curves(found, "roc", [(0, 0), (1, 1)]),
        (found.flagged_of_ordinary or 0, found.flagged.recall or 0),
    )


def distribution(found: Figures) -> Chart:
    def outline(counts: list[int]) -> list[Point]:
        edges = np.linspace(0, 1, len(counts) + 1).repeat(2)
        return list(zip(edges, [0, *np.repeat(counts, 2), 0], strict=True))

    rows, frauds = found.distribution.rows, found.distribution.frauds
    # The axis starts below 1, so that a single row shows.
    ticks = [0.5, *_decades(1, max(rows))]
    series = [Series("frauds", "area fraud", outline(frauds))] if found.frauds else []
    series += [
        Series("all rows", "area model", outline(rows)),
        Series(
            f"threshold, {found.threshold:.3f}",
            "guide strong",
            [(found.threshold, 0), (found.threshold, ticks[-1])],
        ),
    ]
    counts = Axis("Rows", ticks, lambda count: _short(count) if count >= 1 else "", log=True)
    return Chart(Axis("Score"), counts, series)


def flag_rates(found: Figures) -> Chart:
    everything = [(one.promised, one.achieved) for one in found.flag_rates]
    ordinary = [(one.promised, one.achieved_on_ordinary or 0) for one in found.flag_rates]
    rates = [rate for point in everything + ordinary for rate in point if rate]
    ticks = _decades(min(rates), max(rates))
    # A log scale has no place for a rate of 0.
    series = [Series("all rows", "model dotted", list(filter(all, everything)))]
    if found.curves:
        series.append(Series("ordinary rows", "hue0 dotted", list(filter(all, ordinary))))
    series.append(Series("as promised", "guide", [(ticks[0],) * 2, (ticks[-1],) * 2]))
    x, y = (Axis(title, ticks, _round_percent, log=True) for title in ("Promised", "Achieved"))
    return Chart(
        x, y, series, (found.flag_rate, found.flagged.share) if found.flagged.alerts else None
    )


def reliability(found: Figures) -> Chart:
    points = [(one.expected / one.rows, one.frauds / one.rows) for one in found.reliability]
    points = list(filter(all, points))  # a log scale has no place for 0
    ticks = _decades(min([0.1, *map(min, points)]), 1)[-6:]
    x, y = (Axis(title, ticks, _round_percent, log=True) for title in ("Predicted", "Actual"))
    guide = Series("as predicted", "guide", [(ticks[0],) * 2, (1, 1)])
    return Chart(x, y, [Series("bands of payments", "model dotted", points), guide])


def savings(found: Figures) -> Chart:
    assert found.savings
    best = found.savings.best_flag_rate, found.savings.best_saved
    now = found.flag_rate, found.savings.saved
    points = sorted([*map(tuple, found.savings.curves.tolist()), now, *[best] * bool(best[0])])
    # Flagging nearly everything can lose far more than the best rate saves.
    highest = best[1] or abs(now[1]) or 1
    unit = 10 ** math.floor(math.log10(highest / 4))
    step = unit * next(size for size in (1, 2, 5, 10) if 4 * size * unit >= highest)
    ticks = [step * at for at in range(-1 if best[1] else -4, math.ceil(best[1] / step) + 1)]
    shown = [point for point in points if point[1] >= ticks[0]]
    series = [Series("saved", "model", shown)]
    series += [Series("saves most", "hue1 dotted", [best])] * bool(best[0])
    rates = Axis("Flag rate", _decades(points[0][0], 1), _round_percent, log=True)
    return Chart(rates, Axis("Saved", ticks, _short), series[::-1], now)


def _curves(found: Figures, kind: str, chance: list[Point]) -> list[Series]:
    detectors = [
        Series(name, f"thin hue{index}", getattr(detector.curves, kind))
        for index, (name, detector) in enumerate(found.detectors.items())
    ]
    model = Series("model", "model", getattr(found.curves, kind))
    if found.against:  # beside another model, the detectors would only crowd the picture
        detectors = [Series("other model", "hue0", getattr(found.against.curves, kind))]
    return [model, *detectors, Series("guessing", "guide", chance)]


def _decades(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(low))
    return [10.0**power for power in range(first, max(math.ceil(math.log10(high)), first + 1) + 1)]


def _short(count: float) -> str:
    if count < 0:
        return f"-{_short(-count)}"
    if count >= 1e6:
        return f"{count / 1e6:g}M"
    return f"{count / 1e3:g}k" if count >= 1e3 else quantity(count)


def _round_percent(share: float) -> str:
    return percent(share).replace(".0%", "%")
