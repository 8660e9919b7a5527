from datetime import datetime

import numpy as np
import polars as pl
import pytest

import askance

DAY = 86_400


def disputed_payments(seed=0, rows=24_000, days=100):
    """Frauds of three kinds: at compromised terminals, which look ordinary; large amounts; and
    payments through a few bad processors, among very many."""
    rng = np.random.default_rng(seed)
    time = np.sort(rng.choice(days * DAY, rows, replace=False))
    card, terminal = rng.integers(400, size=rows), rng.integers(150, size=rows)
    amount = rng.lognormal(3, 0.4, 400)[card] * rng.lognormal(0, 0.3, rows)
    processor, kind = rng.integers(200, size=rows), np.full(rows, "genuine", object)
    for day in range(0, days, 4):
        compromised = (terminal == rng.integers(150)) & (abs(time / DAY - day - 8) < 8)
        kind[compromised] = "terminal"
    stolen = rng.random(rows) < 0.004
    amount[stolen], kind[stolen] = 6 * amount[stolen], "stolen"
    kind[(processor < 2) & (rng.random(rows) < 0.7)] = "processor"
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "time": (np.datetime64("2026-01-01", "ms") + 1000 * time),
            "card": [f"c{one}" for one in card],
            "terminal": [f"t{one}" for one in terminal],
            "acquirer_id": 1000 + processor,
            "channel": rng.choice(["shop", "web", "app"], rows),
            "amount": amount.round(2),
            "kind": kind.astype(str),
            "fraud": kind != "genuine",
        }
    )


@pytest.fixture(scope="session")
def roles():
    named = {"id": "id", "time": "time", "amount": "amount", "entity": ["card", "terminal"]}
    return named | {"ignore": ["kind", "fraud"], "detectors": "iforest,mahalanobis"}


@pytest.fixture(scope="session")
def payments():
    return disputed_payments()


@pytest.fixture(scope="session")
def past(payments):
    return payments.filter(pl.col("time") < datetime(2026, 3, 12))


@pytest.fixture(scope="session")
def future(payments):
    return payments.filter(pl.col("time") >= datetime(2026, 3, 12))


@pytest.fixture(scope="session")
def disputes(payments):
    """Frauds alone, each known two days after its payment."""
    return payments.filter("fraud").select("id", known_at=pl.col("time") + pl.duration(days=2))


@pytest.fixture(scope="session")
def model(past, disputes, roles):
    return askance.train(past, labels=disputes, **roles)


@pytest.fixture(scope="session")
def scored(model, future, disputes):
    return model.score(future, labels=disputes)
