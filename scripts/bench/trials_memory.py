"""Trials of memory: across model swaps, and for retry keys."""

import asyncio
import itertools
import re
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson

from askance import Model
from askance.history.seed import Seed
from servers import Server
from trials_bench import Bench, Figure, below, metric_reaches, zero
from trials_clients import Load, Wire


def megabytes(server: Server) -> float:
    """The proportional set size of all its processes, but with shared memory counted in full
    whether or not it has been touched."""
    private, shared = 0, {}
    for pid in (server.pid, *server.children()):
        with suppress(OSError):
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            private += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|File): +(\d+)", rollup)))
            for link in Path(f"/proc/{pid}/fd").iterdir():
                if "memfd:" in str(link.readlink()):
                    shared[link.stat().st_ino] = 512 * link.stat().st_blocks
    return (private + sum(shared.values())) / 1e6


async def swaps(bench: Bench) -> list[Figure]:
    """Requests on two workers while the model is swapped, once for a corrupt file."""
    requests, changes = bench.scaled(1_000_000), bench.scaled(20, 5)
    load, models = Load(bench.stream(), keep=False), itertools.cycle(bench.models[::-1])
    with bench.server(workers=2) as server:
        memory = []
        async with load.on([server], 64):
            for change in range(changes):
                if change == changes // 2:
                    (server.folder / "bad").write_bytes(server.model.read_bytes()[:-1])
                    (server.folder / "bad").replace(server.model)
                    await metric_reaches(server, 2, "model_reloads_total", result="failed")
                else:
                    await asyncio.to_thread((model := next(models)).save, server.model)
                    await metric_reaches(server, 2, "model_workers", version=model.version)
                await load.more(requests * (change + 1) / changes - load.answered)
                memory.append(server.megabytes())
        early = max(memory[: changes // 2])
        counted = server.metric("requests_total", route="/v1/score")
        return [
            Figure("requests", load.answered),
            Figure("swaps", changes),
            zero("failed requests", load.failed),
            zero("requests in /metrics, less the client's", counted - load.answered),
            zero("transactions, likewise", server.metric("transactions_total") - load.answered),
            Figure("workers' memory in the first half, MB", round(early)),
            below("its growth by the end, %", 100 * (server.megabytes() / early - 1), 10),
        ]


def with_cards(model: Model, cards: int) -> Model:
    """The same model, with a history of so many more."""
    seed, rng = model.history.seed, np.random.default_rng(0)
    own = {key: seed.get(key) for key in seed.keys.tolist()}
    more = zip(rng.integers(2**32, 2**63, cards).tolist(), itertools.cycle(own.values()))
    return replace(model, history=replace(model.history, seed=Seed.of(dict(more) | own)))


async def large_swap(bench: Bench) -> list[Figure]:
    """Four workers under load, and three swaps of a model that holds 200,000 cards."""
    models = [with_cards(model, 200_000) for model in bench.models]
    load, seen = Load(bench.stream(), pause=0.005, keep=False), []
    server = bench.server(warm=False, workers=4)
    models[0].save(server.model)

    async def watch() -> None:
        while True:
            seen.append(await asyncio.to_thread(megabytes, server))
            await asyncio.sleep(0.05)

    with server:
        async with load.on([server], 8):
            await load.more(3000)
            before, watching = megabytes(server), asyncio.create_task(watch())
            for model in (models[1], *models):
                await asyncio.to_thread(model.save, server.model)
                await metric_reaches(server, 4, "model_workers", version=model.version)
                await load.more(2000)
            watching.cancel()
        size = (seed := models[0].history.seed).records.nbytes / 1e6 + 16 * len(seed.keys) / 1e6
        # Forked processes also come to own more of the pages that they shared: about 20 MB each.
        return [
            Figure("the model's history, MB", round(size)),
            Figure("all processes before, MB", round(before)),
            below("peak growth, in % of one model", 100 * (max(seen) - before) / size, 160),
            below("growth afterwards, likewise", 100 * (megabytes(server) - before) / size, 60),
            zero("failed requests", load.failed),
            zero("processes replaced", server.metric("worker_restarts_total")),
        ]


async def retry_keys(bench: Bench) -> list[Figure]:
    """A million payments in Redis, each with an id and an Idempotency-Key, as `Client` sends it."""
    redis, payments, count = bench.redis(), bench.stream(), 1000 * bench.scaled(1000, 20)
    redis.call("CONFIG", "SET", "appendonly", "no")
    with bench.server(state=redis.url) as server, closing(Wire(server)) as wire:
        bodies = (orjson.dumps([*itertools.islice(payments, 1000)]) for _ in range(count // 1000))
        first, before = next(bodies), redis.call("INFO", "memory")["used_memory"]
        answer = await wire.post(first, "/v1/score/batch", "first")
        for number, body in enumerate(bodies):
            await wire.post(body, "/v1/score/batch", f"key-{number}")
        await metric_reaches(server, 0, "store_backlog")
        await metric_reaches(server, 0, "store_down_workers")
        used = redis.call("INFO", "memory")["used_memory"] - before
        again = await wire.post(first, "/v1/score/batch", "first")
        window = server.metric("store_retry_window_seconds")
        return [
            Figure("payments", scored := server.metric("transactions_total"), scored == count),
            Figure("flagged, which adds reasons", server.metric("flagged_total")),
            below("bytes for each", used / count, 500),
            Figure("the first ones' retry gets the same answer", again == answer, again == answer),
            Figure("the retry window, hours", window / 3600, window == 86400),
        ]
