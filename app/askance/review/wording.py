"""Figures and times as the console's pages give them."""

import time
from datetime import datetime, tzinfo

from askance.evaluation.wording import NOTHING, money
from askance.features.batch import CARD_SIZED

_UNITS = ((2 * 86400, 86400, "d"), (3600, 3600, "h"), (60, 60, "min"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rough_money(amount: float) -> str:
    """For sums of amounts that are kept to three digits."""
    if amount >= 1e6:
        return f"{amount / 1e6:,.2f}M" if amount < CARD_SIZED else money(amount)
    return f"{amount:,.0f}" if amount >= 10 or not amount else f"{amount:.2f}"


def age(moment: float) -> str:
    seconds = time.time() - moment
    spans = (f"{seconds // size:.0f} {unit}" for least, size, unit in _UNITS if seconds >= least)
    return next(spans, "< 1 min")


def clock(moment: float, zone: tzinfo, layout: str = "%-d %b %Y, %H:%M:%S") -> str:
    try:
        return datetime.fromtimestamp(moment, zone).strftime(layout)
    except (ValueError, OverflowError):
        return NOTHING


def value(field: object) -> str:
    if isinstance(field, bool):
        return "yes" if field else "no"
    if isinstance(field, float):
        # A longer number may be a card's, sent in the wrong field.
        return f"{field:,.10g}" if abs(field) < CARD_SIZED else f"{field:.4g}"
    return NOTHING if field is None else str(field)
