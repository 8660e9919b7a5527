"""Simulated card payments for the demo: cards with habits, stolen cards and card testing."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from askance.engine.model import Model
from askance.history.record import DAY

_CATEGORIES = np.array(["groceries", "fuel", "restaurants", "transport", "clothing", "electronics"])
_PRICE_LEVELS = np.array([1.0, 1.3, 0.8, 0.4, 1.6, 2.5])
_POPULARITY = [0.35, 0.15, 0.2, 0.15, 0.1, 0.05]
_COUNTRIES = np.array(["GB", "IE", "FR", "DE", "US", "BR"])
_MERCHANTS, _FAVOURITES = 300, 8
_RUN = 8
_START = 1_767_225_600  # 2026-01-01


def simulate_payments(
    cards: int = 800, days: int = 60, seed: int = 0, start: float = _START
) -> pl.DataFrame:
    """About 1.2 payments per card and day, in time order. `start` is a midnight (epoch)."""
    rng = np.random.default_rng(seed)
    category = rng.choice(len(_CATEGORIES), _MERCHANTS, p=_POPULARITY)
    country = rng.choice(4, _MERCHANTS, p=[0.85, 0.07, 0.04, 0.04])
    favourites = rng.integers(_MERCHANTS, size=(cards, _FAVOURITES))
    usual_amount, usual_hour = rng.lognormal(3.3, 0.5, cards), rng.normal(14, 2.5, cards)

    card = np.repeat(np.arange(cards), rng.poisson(rng.uniform(0.4, 2.0, cards) * days))
    count = len(card)
    merchant = favourites[card, rng.integers(_FAVOURITES, size=count)]
    merchant = np.where(rng.random(count) < 0.05, rng.integers(_MERCHANTS, size=count), merchant)
    hour = rng.normal(usual_hour[card], 2.0) % 24
    amount = usual_amount[card] * _PRICE_LEVELS[category[merchant]] * rng.lognormal(0, 0.3, count)
    time = rng.integers(days, size=count) * DAY + hour * 3600
    parts = [(time, card, merchant, country[merchant], amount, np.zeros(count, bool))]

    for incident in range(max(cards * days // 2000, 2)):
        victim, began = rng.integers(cards), rng.uniform(days / 4, days - 0.5) * DAY
        if incident % 2:  # card testing: many tiny payments within minutes
            size = rng.integers(6, 12)
            gaps, amount = rng.uniform(5, 40, size), rng.uniform(0.5, 2, size)
            merchant = np.full(size, rng.integers(_MERCHANTS))
            where = country[merchant]
        else:  # a stolen card: large amounts at new merchants, abroad
            size = rng.integers(3, 6)
            gaps, amount = (
                rng.uniform(300, 3000, size),
                usual_amount[victim] * rng.uniform(6, 25, size),
            )
            merchant, where = rng.integers(_MERCHANTS, size=size), np.full(size, rng.integers(3, 6))
        time = began + gaps.cumsum()
        parts.append((time, np.full(size, victim), merchant, where, amount, np.ones(size, bool)))

    time, card, merchant, where, amount, fraud = map(np.concatenate, zip(*parts, strict=True))
    return (
        pl.DataFrame(
            {
                "time": pl.from_epoch(pl.Series(start + time).cast(pl.Int64)),
                "card": card,
                "merchant": merchant,
                "category": _CATEGORIES[category[merchant]],
                "country": _COUNTRIES[where],
                "amount": amount.round(2),
                "fraud": fraud,
            }
        )
        .sort("time", maintain_order=True)
        .with_row_index("id")
        .with_columns(
            id=pl.format("tx-{}", "id"),
            card=pl.format("card-{}", "card"),
            merchant=pl.format("shop-{}", "merchant"),
        )
    )


def things_to_try(payments: pl.DataFrame, model: Model) -> dict[str, list[dict[str, Any]]]:
    """Runs of payments for the day after, under headings that say what to expect.

    Those of one run differ only in their card.
    """
    latest = payments.tail(200).unique("card", maintain_order=True).drop("id", "fraud")
    next_day = latest.with_columns((pl.col("time") + timedelta(days=1)).dt.strftime("%FT%TZ"))
    calmest = sorted(next_day.to_dicts(), key=lambda payment: model.score_one(payment)["score"])
    ordinary, stolen, burst, tested, *regulars = calmest
    abroad = {"merchant": "shop-new", "category": "electronics", "country": "BR", "amount": 1840.0}
    sale = regulars[0]
    regulars.sort(key=lambda payment: abs(payment["amount"] - sale["amount"]))
    return {
        "An ordinary payment": [ordinary],
        "A stolen card, flagged": [stolen | abroad],
        "A burst on one card, flagged as it builds up": [burst | {"amount": 1.0}] * _RUN,
        "Card testing, each time on a fresh card, flagged as it builds up": [
            tested | {"card": f"fresh-{card}", "amount": 1.0} for card in range(_RUN)
        ],
        "A rush of known customers at one shop, not flagged": [
            sale | {"card": regular["card"]} for regular in regulars[:_RUN]
        ],
    }
