"""Figures as text, the same in the terminal and on the page."""

from askance.features.batch import CARD_SIZED

NOTHING = "\N{EN DASH}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return f"{share:.1%}" if share >= 0.01 else f"{100 * share:.2g}%"


def quantity(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 10 else f"{value:.2g}"


def decimal(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def interval(bounds: list[float] | None) -> str:
    return NOTHING if bounds is None else " to ".join(map(decimal, bounds))


def money(amount: float | None) -> str:
    if amount is None:
        return NOTHING
    return f"{amount:,.2f}" if abs(amount) < CARD_SIZED else f"{amount:.4g}"
