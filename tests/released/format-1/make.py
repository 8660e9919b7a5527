"""Writes this folder's fixtures from made-up payments. It must run on commit 65936da's own code:

    git worktree add RELEASED 65936da
    PYTHONPATH=RELEASED/app:RELEASED/scripts/bench python make.py

| File | Holds |
|---|---|
| `plain.askance` | A model without entities |
| `entities.askance` | One with entities and ids, which both stores were written under |
| `labelled.askance` | One with entities that learned from labels |
| `plain-labelled.askance` | One without entities that did |
| `sent.json` | The payments sent to each store's service, with their keys and answers |
| `embedded/data.mdb`, `dump.rdb` | The stores after those, with no expiry in Redis |
| `later.parquet` | Those payments (`sent`) and later ones, with each model's score and flag |

The `small*` files are an earlier model, with currencies, and a store of its own.
"""

import json
import os
import shutil
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from redis import Redis as Client

import askance
from askance.training.simulation import simulate_payments
from servers import Redis, Server

HERE = Path(__file__).parent
SENT = 200


def payments():
    """One merchant is busy, and there is fraud in every week."""
    rng = np.random.default_rng(1)
    rows = simulate_payments(cards=60, days=95, seed=1)
    busy = pl.Series(rng.random(len(rows)) < 0.025)
    rows = rows.with_columns(merchant=pl.when(busy).then(pl.lit("shop-busy")).otherwise("merchant"))
    attacks = []
    for attack, first in enumerate(rows.sample(24, seed=1).iter_rows(named=True)):
        size, gap = ((4, 900), (9, 20), (1, 0))[attack % 3]
        for step in range(size):
            amount = rng.uniform(0.5, 2) if gap == 20 else first["amount"] * rng.uniform(4, 15)
            changed = {"time": first["time"] + timedelta(seconds=1 + step * gap), "fraud": True}
            changed |= {"id": f"fraud-{attack}-{step}", "amount": round(amount, 2)}
            abroad = {"merchant": f"shop-{rng.integers(300)}", "country": "US"}
            attacks.append(first | changed | (abroad if gap == 900 else {}))
    return pl.concat([rows, pl.DataFrame(attacks, rows.schema)]).sort("time", maintain_order=True)


def send(server, rows):
    """Every tenth has an Idempotency-Key as well as its id."""
    sent = []
    for index, payment in enumerate(json.loads(rows.drop("fraud").write_json())):
        key = None if index % 10 else f"key-{index}"
        headers = {"Idempotency-Key": key} if key else {}
        answer = server.http.post("/v1/score", json=payment, headers=headers).json()
        assert not answer["degraded"]
        sent.append({"transaction": payment, "idempotency_key": key, "answer": answer})
    return sent


def main():
    os.environ["ASKANCE_SECRET"] = "a secret for tests"
    rows = payments()
    early = rows["time"] < rows["time"].min() + timedelta(days=60)
    past, later = rows.filter(early), rows.filter(~early)
    plain = {"time": "time", "amount": "amount"}
    keyed = plain | {"id": "id", "entity": ["card", "merchant"]}
    keys = ["id", "card", "merchant"]
    results = {"sent": pl.int_range(pl.len()) < SENT}
    for name, options in {
        "plain": plain | {"ignore": [*keys, "fraud"]},
        "entities": keyed | {"ignore": "fraud"},
        "labelled": keyed | {"label": "fraud"},
        "plain-labelled": plain | {"label": "fraud", "ignore": keys},
    }.items():
        model = askance.train(past, **options)
        assert bool(model.scorer.blend.lesson) == ("label" in options), name
        model.save(HERE / f"{name}.askance")
        scored = model.score(later)
        results |= {f"{name}.{column}": scored[column] for column in ("score", "flagged")}
    later.with_columns(**results).write_parquet(HERE / "later.parquet")

    model = HERE / "entities.askance"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Server(folder, model, state=folder / "state") as server:
            sent = send(server, later.head(SENT))
        (HERE / "embedded").mkdir(exist_ok=True)
        shutil.copy(folder / "state/data.mdb", HERE / "embedded")
        with Redis(folder / "redis") as redis, Client.from_url(redis.url) as client:
            with Server(folder, model, state=redis.url) as server:
                assert send(server, later.head(SENT)) == sent
            for key in client.scan_iter():
                client.persist(key)  # or the dump would load empty a day later
            client.save()
            shutil.copy(Path(client.config_get("dir")["dir"], "dump.rdb"), HERE)
    (HERE / "sent.json").write_text("[\n" + ",\n".join(map(json.dumps, sent)) + "\n]\n")


if __name__ == "__main__":
    main()
