"""Synthetic data for the speed benchmarks."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

import askance
from harness import correlated

CARD_ROLES = {"id": "id", "time": "time", "amount": "amount", "entity": ["customer", "terminal"]}
_DAYS, _ROWS_PER_CUSTOMER = 75, 144
# As many payments as the Handbook has. They end long ago, so that traffic can run on for years.
TRAINING_ROWS, TRAINING_END = 720_000, 1_262_304_000
SECONDS_APART = _DAYS * 86400 / TRAINING_ROWS
_CONDITIONS = (
    "amount > {n}000 and customer not in ['a{n}', 'b{n}']",
    "amount > 4{n}0 and p_value < 0.00{n}",
    "terminal in ['{n}', '1{n}'] and hour(time) < 5",
    "customer.count_1h >= 1{n} and amount < 5 or terminal.spend_24h > {n}0000",
    "flagged and (score > 0.99{n} or amount / {n} > 500)",
)


def numbers(rows: int, features: int) -> pl.DataFrame:
    return pl.DataFrame(correlated(rows, features), [f"x{index}" for index in range(features)])


def card_payments(rows: int, end: float) -> pl.DataFrame:
    """The shape of the Fraud Detection Handbook's data: entities grow in number with the rows."""
    rng = np.random.default_rng(0)
    customers = max(rows // _ROWS_PER_CUSTOMER, 10)
    customer = rng.integers(customers, size=rows)
    seconds = np.sort(rng.uniform(end - _DAYS * 86400, end, rows)).astype(np.int64)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "time": pl.from_epoch(pl.Series(seconds)),
            "customer": customer,
            "terminal": (2 * customer + rng.integers(75, size=rows)) % (2 * customers),
            "amount": (rng.uniform(5, 100, customers)[customer] * rng.gamma(4, 0.25, rows)).round(
                2
            ),
        }
    )


def with_frauds(payments: pl.DataFrame) -> pl.DataFrame:
    """The Handbook's three kinds: large amounts, a bad month at a terminal, and a stolen card."""
    rng = np.random.default_rng(1)
    day = payments["time"].dt.epoch("d").to_numpy()

    def compromised(entity: str, daily_chance: float, days: int) -> np.ndarray:
        keys = payments[entity].to_numpy()
        since = day - day.min() - rng.geometric(daily_chance, keys.max() + 1)[keys] + days
        return (since >= 0) & (since < days)

    stolen = compromised("customer", 6e-4, 14) & (rng.random(len(day)) < 1 / 3)
    amount = (payments["amount"].to_numpy() * np.where(stolen, 5, 1)).round(2)
    fraud = stolen | compromised("terminal", 2e-4, 28) | (amount > 300)
    return payments.with_columns(amount=amount, fraud=fraud)


def later_payments(rows: int) -> pl.DataFrame:
    """What follows `card_model`'s training: its customers, their habits, and its pace."""
    rng, past = np.random.default_rng(2), card_payments(TRAINING_ROWS, TRAINING_END)
    habits = past[rng.integers(TRAINING_ROWS, size=rows)]
    seconds = (TRAINING_END + SECONDS_APART * np.arange(1, rows + 1)).astype(np.int64)
    return habits.with_columns(
        id=np.arange(rows) + TRAINING_ROWS,
        time=pl.from_epoch(pl.Series(seconds)),
        amount=(habits["amount"] * rng.uniform(0.9, 1.1, rows)).round(2),
    )


def card_model(path: Path, *, labels: bool = True) -> askance.Model:
    """Two entities and ids. It is trained only if that file does not hold it yet."""
    os.environ.setdefault("ASKANCE_SECRET", "for this benchmark only")
    with suppress(askance.AskanceError):
        return askance.load(path)
    past = card_payments(TRAINING_ROWS, TRAINING_END)
    taught = {"label": "fraud", "label_delay": "7d"} if labels else {}
    askance.train(with_frauds(past) if labels else past, **CARD_ROLES, **taught).save(path)
    return askance.load(path)


def card_rules(count: int) -> str:
    conditions = (_CONDITIONS[n % len(_CONDITIONS)].format(n=n + 1) for n in range(count))
    return "".join(
        f'[[rule]]\nname = "rule {n}"\nwhen = "{when}"\noutcome = "review"\n'
        for n, when in enumerate(conditions)
    )
