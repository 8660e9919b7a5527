from datetime import datetime
from itertools import count

import numpy as np
import polars as pl
import pytest

import askance
from askance.training.simulation import simulate_payments
from servers import Postgresql, Redis
from service.support import needs, serving

ROLES = {"id": "id", "time": "time", "amount": "amount"}
SPLIT = datetime(2026, 1, 31)


@pytest.fixture(scope="package")
def payments():
    return simulate_payments(cards=250, days=38).drop("fraud")


@pytest.fixture(scope="package")
def past(payments):
    return payments.filter(pl.col("time") < SPLIT)


@pytest.fixture(scope="package")
def later(payments):
    return payments.filter(pl.col("time") >= SPLIT)


@pytest.fixture(scope="package")
def model(past):
    return askance.train(past, entity=["card", "merchant"], **ROLES)


@pytest.fixture(scope="package")
def retrained(past):
    """The same entities, and one field fewer."""
    return askance.train(past.drop("country"), entity=["card", "merchant"], seed=1, **ROLES)


@pytest.fixture(scope="package")
def misfit(past):
    return askance.train(past.drop("merchant"), entity=["card"], **ROLES)


@pytest.fixture(scope="package")
def categorical(past):
    """Ids, but no entities."""
    return askance.train(past.drop("card", "merchant"), history=False, **ROLES)


@pytest.fixture(scope="package")
def numbers():
    """Its columns are not in order of name."""
    values = np.random.default_rng(0).normal([0, 50, -7], [1, 10, 2], (3000, 3))
    return pl.DataFrame(values, schema=["c", "a", "b"], orient="row")


@pytest.fixture(scope="package")
def numeric(numbers):
    return askance.train(numbers)


@pytest.fixture(scope="package")
def server(tmp_path_factory, model):
    with serving(tmp_path_factory.mktemp("server"), model, workers=2) as started:
        yield started


@pytest.fixture(scope="package")
def numeric_server(tmp_path_factory, numeric):
    with serving(tmp_path_factory.mktemp("numeric"), numeric) as started:
        yield started


@pytest.fixture
def redis(tmp_path):
    needs("redis-server")
    with Redis(tmp_path / "redis", password="hun/ter2") as started:
        yield started


@pytest.fixture(scope="package")
def postgresql(tmp_path_factory):
    needs("postgres")
    with Postgresql(tmp_path_factory.mktemp("postgresql")) as started:
        yield started


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def new_places(request, tmp_path_factory):
    """Gives `serve` options for empty live data: on one machine, or as replicas have it."""
    if request.param == "sqlite":
        yield dict
        return
    needs("redis-server")
    database, numbers = request.getfixturevalue("postgresql"), count()
    with Redis(tmp_path_factory.mktemp("replicas"), "--databases", 64) as redis:
        yield lambda: {"state": f"{redis.url}/{next(numbers)}", "journal": database.new_database()}


@pytest.fixture(scope="package")
def journaled(tmp_path_factory, model, new_places):
    with serving(tmp_path_factory.mktemp("journaled"), model, workers=2, **new_places()) as started:
        yield started


@pytest.fixture(scope="package", params=["embedded", "redis"])
def stored(request, tmp_path_factory, model):
    """Two workers on each kind of store."""
    if request.param == "embedded":
        yield request.getfixturevalue("server")
        return
    needs("redis-server")
    folder = tmp_path_factory.mktemp("shared")
    with Redis(folder) as redis, serving(folder, model, workers=2, state=redis.url) as started:
        yield started


@pytest.fixture(params=["embedded", "redis"])
def state(request, tmp_path):
    """An empty store of each kind."""
    return request.getfixturevalue("redis").url if request.param == "redis" else tmp_path / "state"
