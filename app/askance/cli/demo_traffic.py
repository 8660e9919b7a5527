"""The demo's simulated customers, thieves and chargebacks."""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any

import polars as pl

from askance.client import Client, ServiceError
from askance.history.record import DAY

Payment = dict[str, Any]

POLICY = """\
[[rule]]
name = "very large, in the US"
when = "amount > 1200 and country == 'US'"
outcome = "decline"

[[rule]]
name = "large and far away"
when = "amount > 300 and country in ['US', 'BR']"
outcome = "review"

[[rule]]
name = "tiny, on a new card"
when = "amount < 2 and card.count == 1"
outcome = "decline"
trial = true
"""

_BATCH, _CARD_TESTS, _THEFTS = 500, 300, 20
_PAUSE_SECONDS, _PAYMENTS_PER_THEFT = 5, 40
_SETTLED = 8 * DAY


class Traffic:
    """`recent` are the payments since training, with `fraud`. No more go to `spared` keys."""

    def __init__(self, recent: pl.DataFrame, spared: set[str]) -> None:
        self._rows = recent.with_columns(pl.col("time").dt.epoch("s")).to_dicts()
        self._honest = [
            row for row in self._rows if not row["fraud"] and spared.isdisjoint(row.values())
        ]
        self._random = random.Random(0)
        self._lax = self._random.sample(self._honest, 30)  # thieves have their favourite shops

    def catch_up(self, client: Client) -> list[tuple[str, bool]]:
        """Send all until now, with attacks near the end. Returns the labels that are due."""
        now, labels = time.time(), []
        attacks = self._card_tests(now - 3 * 3600)
        for _ in range(_THEFTS):
            attacks += self._theft(now - self._random.uniform(0.1, 13) * DAY)
        rows = sorted([*self._rows, *attacks], key=lambda row: row["time"])
        for start in range(0, len(rows), _BATCH):
            some = rows[start : start + _BATCH]
            for row, answer in zip(some, client.score_batch([*map(_sent, some)]), strict=True):
                if row["time"] < now - _SETTLED and (row["fraud"] or answer.get("flagged")):
                    labels.append((row["id"], row["fraud"]))
        return labels

    def trickle(self, client: Client) -> None:
        """For ever."""
        self._random.seed()
        for payment in self._arrivals():
            time.sleep(_PAUSE_SECONDS)
            with suppress(ServiceError):
                client.score(_sent(payment | {"id": _new_id(), "time": time.time()}))

    def _arrivals(self) -> Iterator[Payment]:
        for number in count(1):
            # Customers keep their hours.
            now, some = time.time(), self._random.sample(self._honest, 20)
            yield min(some, key=lambda row: abs((row["time"] - now + DAY / 2) % DAY - DAY / 2))
            if not number % _PAYMENTS_PER_THEFT:
                yield from self._theft(now)

    def _theft(self, start: float) -> list[Payment]:
        """One card, at several merchants abroad."""
        chance = self._random
        victim, shops = chance.choice(self._honest), chance.sample(self._lax, chance.randint(2, 5))
        stolen = {"card": victim["card"], "country": chance.choice(["US", "BR"]), "fraud": True}
        return [
            shop
            | stolen
            | {"id": _new_id(), "time": start + 600 * at + chance.uniform(0, 400)}
            | {"amount": round(chance.uniform(300, 1400), 2)}
            for at, shop in enumerate(shops)
        ]

    def _card_tests(self, start: float) -> list[Payment]:
        """Tiny payments at one merchant, each on a card that nobody has seen."""
        chance, shop = self._random, self._random.choice(self._honest)
        return [
            shop
            | {"id": _new_id(), "time": start + 6 * at, "fraud": True}
            | {"card": f"card-{9_000_000 + 37 * at}", "amount": round(chance.uniform(0.5, 2), 2)}
            for at in range(_CARD_TESTS)
        ]


def _new_id() -> str:
    return f"tx-{secrets.token_hex(5)}"


def _sent(row: Payment) -> Payment:
    fields = {name: value for name, value in row.items() if name != "fraud"}
    return fields | {"time": datetime.fromtimestamp(row["time"], UTC).isoformat(timespec="seconds")}
