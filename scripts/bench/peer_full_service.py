"""What a competent team would build: FastAPI, counters in Redis, LightGBM and a decision log.

Every choice favours speed. A payment's commands go to Redis as one script, in one round trip on a
bare connection, which is quicker than redis-py's pipeline. The windows are fixed, the trees are
LightGBM's default hundred, and the log is a file, written four times a second. It gives no reasons,
and a crash loses the log's last answers.
"""

import asyncio
import gc
import hmac
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

import lightgbm
import numpy as np
import orjson
import polars as pl
import redis
import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import Counter, Histogram
from pydantic import BaseModel
from redis.asyncio import Connection

from load import KEY
from servers import HOST
from workloads import TRAINING_END, card_payments, with_frauds

WINDOWS = 3600, 86400, 7 * 86400, 30 * 86400
# KEYS: the payment, then its entities. ARGV: its time and amount. A retry gets what was stored.
_COUNT = f"""
local first = redis.call('SET', KEYS[1], '', 'NX', 'GET', 'EX', 86400)
if first then return first end
local time, amount, features = tonumber(ARGV[1]), tonumber(ARGV[2]), {{}}
for k = 2, #KEYS do
  local stored = redis.call('GET', KEYS[k])
  local c = stored and cmsgpack.unpack(stored) or {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}}
  for w, window in ipairs({{{", ".join(map(str, WINDOWS))}}}) do
    local at, period = 3 * w - 2, math.floor(time / window)
    if c[at] < period then c[at], c[at + 1], c[at + 2] = period, 0, 0 end
    c[at + 1], c[at + 2] = c[at + 1] + 1, c[at + 2] + amount
    features[#features + 1] = struct.pack('<dd', c[at + 1], c[at + 2] / c[at + 1])
  end
  features[#features + 1] = struct.pack('<d', c[13])
  redis.call('SET', KEYS[k], cmsgpack.pack(c), 'EX', 15552000)
end
return {{table.concat(features)}}
"""
_REMEMBER = "for i = 1, #KEYS do redis.call('SET', KEYS[i], ARGV[i], 'EX', 86400) end"


def trained() -> lightgbm.Booster:
    payments, frauds = with_frauds(card_payments(100_000, TRAINING_END)), pl.col("fraud").cast(int)
    features = [pl.col("amount"), pl.col("time").dt.hour(), pl.col("time").dt.weekday()]
    for entity in ("customer", "terminal"):
        for window in WINDOWS:
            within = entity, pl.col("time").dt.epoch("s") // window
            count = pl.col("amount").cum_count().over(within)
            features += [count, pl.col("amount").cum_sum().over(within) / count]
        known = frauds.rolling_sum_by("time", "37d") - frauds.rolling_sum_by("time", "7d")
        features.append(known.over(entity))
    X = payments.select(one.alias(str(at)) for at, one in enumerate(features)).to_numpy()
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(X, payments["fraud"].to_numpy()))


class Payment(BaseModel):
    id: str
    time: datetime
    customer: int
    terminal: int
    amount: float


def outcome_of(payment: Payment, row: list[float], chance: float) -> str:
    """Ten rules."""
    amount = payment.amount
    if amount > 1000 or chance > 0.9 or (row[3] >= 14 and amount < 5) or row[20] > 9:
        return "decline"
    if (amount > 420 and chance > 0.1) or (payment.terminal in (3, 13) and row[1] < 5):
        return "review"
    busy = row[5] > 30 or row[14] * row[15] > 40_000 or amount > 20 * row[10]
    return "review" if busy or chance > 0.5 else "approve"


def append(lines: bytes) -> None:
    with Path("decisions.jsonl").open("ab") as file:
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())


async def call(*command: object) -> object:
    link = idle.pop() if idle else Connection(host=HOST, port=redis_port, socket_timeout=None)
    await link.send_command(*command)
    reply = await link.read_response()
    idle.append(link)
    return reply


async def keep_log() -> None:
    while True:
        await asyncio.sleep(0.25)
        if unlogged:
            keys, answers, payments = zip(*unlogged, strict=True)
            unlogged.clear()
            await call("EVAL", _REMEMBER, len(keys), *keys, *answers)
            lines = [b"[%b,%b]\n" % pair for pair in zip(payments, answers, strict=True)]
            await asyncio.to_thread(append, b"".join(lines))


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        logging = group.create_task(keep_log())
        gc.freeze()
        yield
        logging.cancel()


port, redis_port = map(int, sys.argv[1:])
booster, counting = trained(), redis.Redis(HOST, redis_port).script_load(_COUNT)
idle, unlogged, bearer = list[Connection](), list[tuple[str, bytes, bytes]](), f"Bearer {KEY}"
requests, seconds = Counter("requests", "Requests."), Histogram("seconds", "Time to score.")
app = FastAPI(lifespan=lifespan)


async def score(request: Request) -> Response:
    if not hmac.compare_digest(request.headers.get("authorization", ""), bearer):
        return Response(status_code=401)
    requests.inc()
    with seconds.time():
        payment = Payment.model_validate_json(body := await request.body())
        key, when = f"p{payment.id}", payment.time
        keys = key, f"c{payment.customer}", f"t{payment.terminal}"
        found = await call("EVALSHA", counting, 3, *keys, when.timestamp(), payment.amount)
        if isinstance(found, bytes):
            return Response(found, 200 if found else 409, media_type="application/json")
        row = [payment.amount, when.hour, when.isoweekday(), *memoryview(found[0]).cast("d")]
        chance = float(booster.predict(np.array([row]), num_threads=1)[0])
        outcome = outcome_of(payment, row, chance)
        answer = orjson.dumps({"id": payment.id, "score": chance, "outcome": outcome})
        unlogged.append((key, answer, body))
        return Response(answer, media_type="application/json")


app.add_route("/v1/score", score, ["POST"])  # which skips FastAPI's dependency injection
uvicorn.run(app, port=port, access_log=False, log_level="warning", proxy_headers=False)
