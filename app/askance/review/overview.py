"""The overview: how much is decided, how, and how well."""

import time
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Literal

from fastapi import APIRouter, Response

from askance.journal import activity
from askance.review import charts
from askance.review.visit import SignedIn
from askance.review.wording import clock

router = APIRouter()

# The number of steps, and the hours in each.
_PERIODS = {"24h": (24, 1), "7d": (28, 6), "30d": (30, 24)}
_AGES = {"< 1 h": 0, "1-4 h": 1, "4-24 h": 4, "1-3 d": 24, "3-7 d": 72, "> 7 d": 168}


@router.get("/overview")
def overview(visit: SignedIn, period: Literal["24h", "7d", "30d"] = "7d") -> Response:
    model, now, (steps, hours) = visit.console.model, time.time(), _PERIODS[period]
    first = (int(now // 3600) // hours - steps + 1) * hours
    counts = defaultdict[str, list[int]](lambda: [0] * steps)
    with visit.journal.reading() as connection:
        for hour, name, count in activity.volumes(connection, first):
            counts[name][min((hour - first) // hours, steps - 1)] += count
        rules = activity.rule_hits(connection, first)
        judged = activity.judged(connection, first * 3600, steps)
        # The first is in the future, for the sake of a replica whose clock is ahead.
        moments = [now - 3600 * age if age else 2 * now for age in _AGES.values()]
        older, at_risk, oldest = activity.waiting(connection, moments)

    layout = "%H:%M" if hours == 1 else "%-d %b" if hours == 24 else "%a %H:%M"
    names = [clock((first + at * hours) * 3600, model.schema.zone, layout) for at in range(steps)]
    labelled, frauds = ([*accumulate(part)] for part in zip(*judged or [(0, 0)], strict=True))
    totals = {name: sum(counts[name]) for name in ("decisions", "flagged", "review", "decline")}
    # Where one flag alone would break the promise, a rate says nothing.
    enough = min(1 / model.flag_rate, max(counts["decisions"]))
    busy = [count * (count >= enough) for count in counts["decisions"]]
    ages = [some - fewer for some, fewer in pairwise([*older, 0])]
    return visit.page(
        "overview",
        period=period,
        totals=totals,
        promise=model.flag_rate,
        labelled=labelled[-1],
        frauds=frauds[-1],
        rules=rules,
        waiting=older[0],
        at_risk=at_risk,
        oldest=oldest,
        volume=charts.columns(names, {"decisions": counts["decisions"]}),
        outcomes=charts.columns(names, {name: counts[name] for name in ("decline", "review")}),
        flag_rate=charts.shares(names, _shares(counts["flagged"], busy), model.flag_rate),
        precision=charts.shares([f"{count:,}" for count in labelled], _shares(frauds, labelled)),
        ages=charts.columns([*_AGES], {"open": ages}, len(_AGES)),
    )


def _shares(parts: list[int], wholes: list[int]) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts, wholes, strict=True)]
