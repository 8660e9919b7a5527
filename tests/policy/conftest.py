import json

import numpy as np
import polars as pl
import pytest

import askance
from askance.policy.rules import parse_policy


def _payments(rows, day, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "id": [f"order-{seed}-{row}" for row in range(rows)],
            "time": pl.from_epoch(pl.Series(1_767_225_600 + day * 86_400 + 900 * np.arange(rows))),
            "card": [f"45395787636{number:05}" for number in rng.integers(30, size=rows)],
            "shop": rng.choice(list("abcdef"), rows),
            "till": rng.choice(["1", "2", "3"], rows),
            "amount": rng.lognormal(3, 1, rows).round(),
            "items": rng.integers(0, 6, rows) + rng.choice([0, 0.5], rows),
            "score": rng.normal(50, 10, rows),
            "geo.distance": rng.normal(10, 2, rows),
            "online": rng.random(rows) < 0.5,
            "country": rng.choice(["GB", "IE", "FR", "US"], rows),
            "Merchant Name": rng.choice(["Acme Inc.", "O'Neill # Sons", "Zoë"], rows),
            "memo": "text",
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.2)).then(name)
        for name in ("items", "online", "country")
    )


@pytest.fixture(scope="session")
def model():
    return askance.train(
        _payments(1500, day=0, seed=1),
        id="id",
        time="time",
        amount="amount",
        entity=["card", "shop+till"],
        numeric=["items", "score", "geo.distance"],
        categorical=["country", "Merchant Name"],
        ignore="memo",
        timezone="Asia/Tokyo",
        detectors="gmm",
        flag_rate=0.1,
    )


@pytest.fixture(scope="session")
def later():
    return _payments(300, day=16, seed=2)


@pytest.fixture(scope="session")
def toml():
    """Each rule is a condition, or a dict of what differs from a rule that declines."""

    def text(*rules):
        tables = (
            {"name": f"r{at}", "outcome": "decline"}
            | ({"when": rule} if isinstance(rule, str) else rule)
            for at, rule in enumerate(rules)
        )
        return "".join(
            "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for table in tables
        )

    return text


@pytest.fixture(scope="session")
def policy(model, toml):
    return lambda *rules: parse_policy(toml(*rules), model, "policy.toml")
