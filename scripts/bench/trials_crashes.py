"""Trials in which processes die, freeze or stop."""

import asyncio
import os
import random
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from servers import Process, Server
from trials_bench import Bench, Figure, below, metric_reaches, restart, settle, some, zero
from trials_clients import Load


async def _kills(bench: Bench, **places: str) -> list[Figure]:
    rounds, load, rng = bench.scaled(20, 2), Load(bench.stream()), random.Random(0)
    with bench.server(workers=2, **places) as server:
        async with load.on([server], 32):
            for _ in range(rounds):
                for done, kind in enumerate(("worker", rng.choice(["keeper", "writer"])), 1):
                    await load.more(rng.randrange(300, 1500))
                    os.kill(rng.choice(server.children(kind)), signal.SIGKILL)
                    await metric_reaches(server, done, "worker_restarts_total")
                await load.more(rng.randrange(300, 1500))
                await restart(server)
        return [
            Figure("kills of each kind", rounds),
            Figure("payments answered", load.answered),
            Figure("of them degraded", load.degraded),
            some("attempts repeated", load.failed),
            *bench.audit(server, load.received).figures(),
        ]


async def kills(bench: Bench) -> list[Figure]:
    """kill -9 of a worker, a helper process and the whole service, again and again, under load."""
    return await _kills(bench)


async def shared_kills(bench: Bench) -> list[Figure]:
    """The same on Redis and PostgreSQL."""
    return await _kills(bench, **bench.shared())


async def replicas(bench: Bench) -> list[Figure]:
    """Two replicas on one Redis and one PostgreSQL, hammering one card."""
    load, places = Load(bench.stream(card="card-0")), bench.shared()
    with bench.server(**places) as first, bench.server(**places) as second:
        async with load.on([first, second], 16):
            await load.more(bench.scaled(50_000))
        settle(second)
        return [
            Figure("payments answered", load.answered),
            zero("failed requests", load.failed),
            zero("degraded answers", load.degraded),
            *bench.audit(first, load.received).figures(),
        ]


async def _outage(
    bench: Bench, victim: str, cause: Callable[[Process], object], cure: Callable[[Process], object]
) -> list[Figure]:
    redis, database, load = bench.redis(), bench.postgresql(), Load(bench.stream(), pause=0.01)
    down, alarm = (redis, "store_down_workers") if victim == "redis" else (database, "journal_down")
    with bench.server(workers=2, state=redis.url, journal=database.new_database()) as server:
        async with load.on([server], 8):
            await load.more(1000)
            await asyncio.to_thread(cause, down)
            await asyncio.sleep(bench.scaled(30, 3))
            failed = load.failed
            await restart(server)
            await load.more(200)
            failed -= load.failed  # while nothing was listening
            await asyncio.sleep(bench.scaled(30, 3))
            alarmed = await asyncio.to_thread(server.metric, alarm)
            await asyncio.to_thread(cure, down)
            cured = time.monotonic()
            await metric_reaches(server, 0, alarm)
            recovery = time.monotonic() - cured
            await load.more(1000)
        return [
            Figure("payments answered", load.answered),
            (some if down is redis else zero)("of them degraded", load.degraded),
            some(alarm, alarmed),
            zero("failed requests, the kill aside", failed + load.failed),
            below("slowest answer, ms", load.slowest * 1000, 100),
            Figure("recovery, s", round(recovery, 1)),
            *bench.audit(server, load.received).figures(),
        ]


async def postgresql_outage(bench: Bench) -> list[Figure]:
    """PostgreSQL stopped for a minute under load, with kill -9 of the service in the middle."""
    return await _outage(bench, "postgresql", lambda own: own.stop(), Process.start)


async def redis_outage(bench: Bench) -> list[Figure]:
    """The same for Redis."""
    return await _outage(bench, "redis", Process.stop, Process.start)


async def redis_frozen(bench: Bench) -> list[Figure]:
    """The same with Redis frozen, so that connections neither fail nor answer."""
    stop, go = (partial(Process.send, number=one) for one in (signal.SIGSTOP, signal.SIGCONT))
    return await _outage(bench, "redis", stop, go)


def _freeze_in_write(server: Server, kind: str, lock: str) -> None:
    """Stop a process again and again, until it is caught holding the lock on that file."""
    pids, inode = server.children(kind), Path(server.state, lock).stat().st_ino
    for pid in random.choices(pids, k=20_000):  # one worker may have all the connections
        os.kill(pid, signal.SIGSTOP)
        while ") T " not in Path(f"/proc/{pid}/stat").read_text():
            time.sleep(1e-4)
        for held in Path("/proc/locks").read_text().splitlines():
            if f" WRITE {pid} " in held and f":{inode} " in held:
                return
        os.kill(pid, signal.SIGCONT)
        time.sleep(random.uniform(0, 0.002))
    raise TimeoutError(f"the {kind} was never caught in a write")


async def frozen(bench: Bench) -> list[Figure]:
    """A worker, the history keeper and the journal's writer, each frozen inside a write."""
    payments = bench.stream()
    load, others = Load(payments, pause=0.005), Load(payments, pause=0.005)
    locks = {"worker": "open.lock", "keeper": "open.lock", "writer": "journal.sqlite-shm"}
    with bench.server(workers=2) as server:
        for done, (kind, lock) in enumerate([*locks.items()] * bench.scaled(3), 1):
            async with load.on([server], 16):
                await load.more(500)
                await asyncio.to_thread(_freeze_in_write, server, kind, lock)
                async with others.on([server], 4):
                    await metric_reaches(server, done, "worker_restarts_total")
                    await metric_reaches(server, 0, "store_down_workers")
        return [
            some("answers on new connections meanwhile", others.answered),
            zero("of them failed", others.failed),
            below("slowest of them, ms", others.slowest * 1000, 100),
            *bench.audit(server, load.received + others.received).figures(),
        ]
