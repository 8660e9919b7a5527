"""The console's charts as coordinates in percent, so that text keeps its size at any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple

from askance.evaluation.charts import Axis
from askance.evaluation.wording import money
from askance.review.payments import Payment
from askance.review.wording import clock


class Mark(NamedTuple):
    style: str
    x: float
    y: float
    title: str = ""
    width: float = 0.0  # of a bar; of a line, to its other end
    height: float = 0.0
    position: int | None = None  # of the payment that it stands for


class Chart(NamedTuple):
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    bars: Sequence[Mark] = ()
    lines: Sequence[Mark] = ()
    dots: Sequence[Mark] = ()
    guide: Mark | None = None


def timeline(
    payments: Sequence[Payment], chosen: Payment, usual: float | None, zone: tzinfo
) -> Chart | None:
    """Amounts in order of time, evenly spaced, so that a burst does not hide behind itself."""
    sized = [(one, one.amount) for one in payments if one.currency == chosen.currency]
    points = [(one, amount) for one, amount in sized if amount is not None]
    if len(points) < 2:
        return None
    sizes = [min(max(amount, 0.01), 1e12) for _, amount in points]
    first, last = math.floor(math.log10(min(sizes))), math.ceil(math.log10(max(sizes)))
    powers = range(first, max(last, first + 1) + 1)
    axis = Axis("", [10.0**power for power in powers], short, log=True)
    dots = [
        Mark(
            " ".join(["chosen"] * (one is chosen) + [_standing(one)]),
            _middle(at, len(points)),
            _up(axis, amount),
            f"{money(amount)} on {clock(one.time, zone)}",
            position=one.position,
        )
        for at, (one, amount) in enumerate(points)
    ]
    names = [clock(one.time, zone, "%-d %b %H:%M") for one, _ in points]
    stems = [Mark(dot.style, dot.x, dot.y, height=100 - dot.y) for dot in dots]
    guide = Mark("", 0, _up(axis, usual), f"usual {money(usual)}") if usual else None
    return Chart(_across(names, 3), _ticks(axis), lines=stems, dots=dots, guide=guide)


def columns(names: Sequence[str], stacks: dict[str, Sequence[int]], labelled: int = 4) -> Chart:
    """`stacks` has each style's count in each column, from the bottom up."""
    axis = _linear(max(4, *map(sum, zip(*stacks.values(), strict=True))), short)
    bars, width = [], 72 / len(names)
    for at, name in enumerate(names):
        below, x = 0, _middle(at, len(names)) - width / 2
        for style, counts in stacks.items():
            if counts[at]:
                top, bottom = _up(axis, below + counts[at]), _up(axis, below)
                bars.append(
                    Mark(style, x, top, f"{name}: {counts[at]:,} {style}", width, bottom - top)
                )
                below += counts[at]
    return Chart(_across(names, labelled), _ticks(axis), bars)


def shares(
    names: Sequence[str], values: Sequence[float | None], promise: float | None = None
) -> Chart:
    def text(share: float) -> str:
        return f"{100 * share:.3g}%"

    axis = _linear(min(max(1.5 * (promise or 0.01), *(one or 0 for one in values)), 1), text)
    dots = [
        Mark("series", _middle(at, len(names)), _up(axis, share), f"{names[at]}: {text(share)}")
        for at, share in enumerate(values)
        if share is not None
    ]
    lines = [Mark("series", a.x, a.y, "", b.x - a.x, b.y - a.y) for a, b in pairwise(dots)]
    guide = Mark("", 0, _up(axis, promise), f"promised {text(promise)}") if promise else None
    return Chart(_across(names, 4), _ticks(axis), lines=lines, dots=dots, guide=guide)


def short(count: float) -> str:
    units = (f"{count / size:g}{unit}" for size, unit in ((1e6, "M"), (1e3, "k")) if count >= size)
    return next(units, f"{count:g}")


def _standing(payment: Payment) -> str:
    if payment.fraud is not None:
        return "fraud" if payment.fraud else "genuine"
    return "flagged" if payment.queued else "ordinary"


def _linear(highest: float, text: Callable[[float], str]) -> Axis:
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = unit * next(size for size in (1, 2, 5, 10) if 5 * size * unit >= highest)
    return Axis("", [step * at for at in range(math.ceil(highest / step - 1e-9) + 1)], text)


def _middle(place: int, count: int) -> float:
    return 100 * (place + 0.5) / count


def _up(axis: Axis, value: float) -> float:
    return 100 * (1 - axis.place(value))


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    ticks: Iterable[float] = axis.ticks[:: math.ceil(len(axis.ticks) / 6)]
    return [(_up(axis, tick), axis.text(tick)) for tick in ticks]


def _across(names: Sequence[str], most: int) -> list[tuple[float, str]]:
    step = math.ceil(len(names) / most)
    return [(_middle(at, len(names)), names[at]) for at in range(step // 2, len(names), step)]
