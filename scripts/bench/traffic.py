"""Simulated payments for the scenario benchmark: skewed merchants, habits and a daily rhythm."""

import numpy as np
import polars as pl

HOUR, DAY = 3600.0, 86400.0
START = 1_767_225_600  # 2026-01-01
ROLES = {"time": "time", "amount": "amount", "entity": ["card", "device", "merchant"]}
_COUNTRIES, _METHODS = np.array(["GB", "IE", "FR", "DE", "US"]), np.array(["credit", "debit"])
_FAVOURITES = 6


class Town:
    """Regular customers, passers-by who pay once, and merchants. Its size and temper are random."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self._strangers = rng, 0
        self.cards, merchants = int(rng.integers(400, 1000)), int(rng.integers(40, 200))
        popularity = np.arange(1, merchants + 1) ** -rng.uniform(0.8, 1.2)
        self.popularity = popularity / popularity.sum()
        self.prices = rng.lognormal(0, rng.uniform(0.05, 0.3), merchants)
        self.scatter, self.passing = rng.uniform(0.2, 0.4), rng.uniform(0.01, 0.08)
        self.favourites = rng.choice(merchants, (self.cards, _FAVOURITES), p=self.popularity)
        self.usual = rng.lognormal(3.3, 0.6, self.cards)
        self.pace = rng.lognormal(-0.3, 0.5, self.cards)
        self.hour = rng.normal(14, 2.5, self.cards)
        self.country = rng.choice(5, self.cards, p=[0.8, 0.08, 0.05, 0.04, 0.03])
        self.second_device = rng.random(self.cards) < 0.3
        self.renewal = rng.exponential(400, self.cards) * DAY  # when each gets a new phone

    def days(self, first: int, last: int) -> pl.DataFrame:
        rng = self.rng
        card = np.repeat(np.arange(self.cards), rng.poisson(self.pace * (last - first)))
        hour = rng.normal(self.hour[card], 2.5) % 24
        regulars = self.payments(card, rng.integers(first, last, len(card)) * DAY + hour * HOUR)
        like = regulars.sample(fraction=self.passing, seed=int(rng.integers(2**31)))
        later = pl.col("time") + rng.uniform(-HOUR, HOUR, len(like))
        passing = self.as_strangers(like.with_columns(later.clip(first * DAY, last * DAY - 1)))
        return pl.concat([regulars, passing])

    def payments(
        self, card: np.ndarray, time: np.ndarray, merchant: int | None = None
    ) -> pl.DataFrame:
        """As these customers usually pay. Times are seconds from the start."""
        rng, count = self.rng, len(card)
        shop = self.favourites[card, rng.integers(_FAVOURITES, size=count)]
        elsewhere = rng.choice(len(self.prices), count, p=self.popularity)
        shop = np.where(rng.random(count) < 0.1, elsewhere, shop)
        shop = shop if merchant is None else np.full(count, merchant)
        second = self.second_device[card] & (rng.random(count) < 0.3)
        device = 3 * card + np.where(second, 2, time > self.renewal[card])
        amount = self.usual[card] * self.prices[shop] * rng.lognormal(0, self.scatter, count)
        return pl.DataFrame(
            {
                "time": time.astype(float),
                "card": np.char.add("card-", card.astype(str)),
                "device": np.char.add("device-", device.astype(str)),
                "merchant": np.char.add("shop-", shop.astype(str)),
                "country": _COUNTRIES[self.country[card]],
                "method": _METHODS[card % 2],
                "amount": amount.round(2),
                "part": "ordinary",
            }
        )

    def as_strangers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each on a card and a device that were never seen, and will not be again."""
        serial = pl.int_range(pl.len()) + self._strangers
        self._strangers += len(rows)
        return rows.with_columns(
            card=pl.format("new-{}", serial), device=pl.format("new-{}", serial)
        )


def dated(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.from_epoch((pl.col("time") + START).cast(pl.Int64)))
