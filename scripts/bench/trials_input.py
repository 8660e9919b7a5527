"""Trials of bad input."""

import asyncio
import itertools
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from pathlib import Path

import orjson

from askance.service.limits import STALL_SECONDS
from servers import HOST
from trials_bench import Bench, Figure, below, zero
from trials_clients import Load, Payment, Wire, head

PLANTED = "4539148803436467"


def bad_requests(payments: list[Payment]) -> Iterator[tuple[bytes, str]]:
    """Bodies with odd values and then, half of them, broken bytes. They hold no id, which is the
    one value that an answer is meant to repeat."""
    rng = random.Random(0)
    oddities = [
        *(PLANTED, f'"{PLANTED}x"', f'["{PLANTED}"]', f'{{"{PLANTED}":1}}', f'"{PLANTED * 300}"'),
        *("NaN", "-Infinity", "1e999", "1e308", "-1e308", "5e-324", "-0.0", "9" * 5000, "true"),
        *("null", '""', "[]", "{}", '"\\u0000"', '"\\ud800"', '"0001-01-01T00:00+23:59"', "-1"),
        "[" * 300 + "]" * 300,
    ]
    while True:
        payment = {**rng.choice(payments), "card": PLANTED}
        path = rng.choice(["/v1/score", "/v1/score/batch", "/v2/models/live/infer"])
        for name in rng.sample(list(payment), rng.randint(1, 3)):
            payment[name] = "@"
        document: object = [payment] * rng.randint(1, 3) if "batch" in path else payment
        if "infer" in path:
            tensors = [{"name": k, "shape": [1], "data": [v]} for k, v in payment.items()]
            rng.choice(tensors)[rng.choice(["name", "shape", "data", "datatype"])] = "@"
            document = {"inputs": tensors}
        first, *rest = orjson.dumps(document).split(b'"@"')
        body = bytearray(first + b"".join(rng.choice(oddities).encode() + part for part in rest))
        for _ in range(rng.choice([0, 0, 1, 3])):
            at = rng.randrange(len(body) + 1)
            body[at : at + rng.choice([0, 1, 8, len(body)])] = rng.randbytes(rng.randrange(3))
        yield bytes(body), path


async def fuzzing(bench: Bench) -> list[Figure]:
    """Schemathesis on the OpenAPI document, then generated bad bodies."""
    statuses, echoes = Counter[int](), 0
    with bench.server() as server:
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        schemathesis = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--checks", checks, "--seed", "0", "--max-examples", str(bench.scaled(300, 5))),
            cwd=server.folder,
            env={**os.environ, "NO_PROXY": HOST, "no_proxy": HOST},
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await schemathesis.communicate()
        if schemathesis.returncode:
            print(output.decode(), file=sys.stderr)
        requests = itertools.islice(bad_requests(bench.payments), bench.scaled(100_000))

        async def send() -> None:
            nonlocal echoes
            with closing(Wire(server)) as wire:
                for request in requests:
                    status, body = await wire.post(*request)
                    statuses[status] += 1
                    echoes += PLANTED.encode() in body

        await asyncio.gather(*(send() for _ in range(8)))
        echoes += (server.log + server.http.get("/metrics").text).count(PLANTED)
        return [
            zero("Schemathesis's exit status", schemathesis.returncode or 0),
            Figure("generated bodies, by status", dict(sorted(statuses.items()))),
            zero("5xx or unanswered", sum(n for s, n in statuses.items() if not 0 < s < 500)),
            zero("errors logged", sum(event["level"] == "error" for event in server.events())),
            zero("values echoed", echoes),
        ]


async def gigabyte(wire: Wire, chunked: bool) -> int:
    """Like curl, it sends until it is answered."""
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {2**30}"
    piece = b"100000\r\n%b\r\n" % (b" " * 2**20) if chunked else b" " * 2**20
    await wire.send(head("/v1/score/batch", framing))
    response = asyncio.create_task(wire.response())
    for _ in range(2**10):
        if response.done():
            break
        await wire.send(piece)
        await asyncio.sleep(0)
    return (await response)[0]


async def nesting(wire: Wire) -> int:
    return (await wire.post(b"[" * 100_000 + b"]" * 100_000))[0]


async def floods(bench: Bench) -> list[Figure]:
    """A 1 GB body, 100,000 levels of nesting and stalled connections, beside ordinary traffic."""
    load, figures = Load(bench.stream(), keep=False), []
    refusals: dict[str, tuple[Callable[[Wire], Awaitable[int]], int]] = {
        "1 GB, declared": (lambda wire: gigabyte(wire, chunked=False), 413),
        "1 GB, chunked": (lambda wire: gigabyte(wire, chunked=True), 413),
        "nesting": (nesting, 400),
    }
    with bench.server() as server:
        async with load.on([server], 2):
            await load.more(200)
            before = peak = server.megabytes()

            async def watch_memory() -> None:
                nonlocal peak
                while True:
                    peak = max(peak, server.megabytes())
                    await asyncio.sleep(0.005)

            watching = asyncio.create_task(watch_memory())
            for name, (send, wanted) in refusals.items():
                with closing(Wire(server)) as wire:
                    started, status = time.monotonic(), await send(wire)
                figures.append(Figure(f"{name}: status", status, status == wanted))
                figures.append(below(f"{name}: ms", 1000 * (time.monotonic() - started), 1000))
            wires = [Wire(server) for _ in range(bench.scaled(1000))]
            request = head("/v1/score", "Content-Length: 9") + b"{"
            for wire, length in zip(wires, itertools.cycle([0, 20, len(request)])):
                await wire.send(request[:length])
            started = time.monotonic()
            await asyncio.gather(*(wire.response() for wire in wires))
            waited = time.monotonic() - started
            watching.cancel()
        return [
            *figures,
            below(f"{len(wires):,} stalled connections dropped, s", waited, STALL_SECONDS + 2),
            below("peak growth of memory, MB", peak - before, 100),
            Figure("other requests answered", load.answered),
            zero("other requests failed", load.failed),
            below("slowest of them, ms", load.slowest * 1000, 250),
        ]
