"""The routes that score, from a request's body to its response's."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import orjson

from askance.service import limits
from askance.service.batcher import ROUND_ROWS, Batcher, Result, Transaction
from askance.service.model_files import Models, ServedModel
from askance.service.problems import Problem
from askance.service.routes import bodies, inference


class Call(NamedTuple):
    body: bytes
    retry_key: str | None
    dry_run: bool


class Scoring:
    def __init__(self, models: Models, batcher: Batcher, name: str) -> None:
        self._models, self._batcher, self._name = models, batcher, name
        # Batches take turns, and give way between rounds, so single requests keep flowing.
        self._batch_turn = asyncio.Lock()
        self._batches = 0

    def start_single(self, call: Call, done: Callable[[list[Result]], None]) -> None:
        served = self._models.live.served
        self._batcher.admit()
        read = self._batcher.read(served, bodies.parse(call.body), call.retry_key)
        if isinstance(read, Problem):
            raise read.again()
        self._batcher.submit(served, [read], self._batcher.draft(call.dry_run), done)

    async def single(self, call: Call) -> bytes:
        (result,) = await _results_of(partial(self.start_single, call))
        if isinstance(result, Problem):
            raise result.again()
        return result

    async def batch(self, call: Call) -> bytes:
        async with self._turn():
            served = self._models.live.served
            read = await self._read(served, bodies.array_pieces(call.body), call)
            parts = [
                orjson.dumps({"error": result.body()}) if isinstance(result, Problem) else result
                async for results in self._score(served, read, call)
                for result in results
            ]
        # Into the end pieces, so that the whole is copied only once.
        parts = parts or [b""]
        parts[0] = b'{"results":[' + parts[0]
        parts[-1] += b"]}"
        return b",".join(parts)

    async def infer(self, call: Call) -> bytes:
        """The protocol has no place for a bad row, so one fails the request, unscored."""
        if len(call.body) <= limits.SMALL_BYTES:
            self._batcher.admit()
            return await self._infer(call)
        async with self._turn():
            return await self._infer(call)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self._batcher.admit(self._batches)
        self._batches += 1
        try:
            async with self._batch_turn:
                yield
        finally:
            self._batches -= 1

    async def _infer(self, call: Call) -> bytes:
        served = self._models.live.served
        request = inference.Request(inference.Layout(served.model), bodies.parse(call.body))
        read = await self._read(served, request.records(ROUND_ROWS), call)
        _refuse_problems(item for piece in read for item in piece)
        results = [result async for piece in self._score(served, read, call) for result in piece]
        _refuse_problems(results)
        answers = [orjson.loads(result) for result in results if isinstance(result, bytes)]
        return orjson.dumps(request.response(self._name, answers))

    async def _read(
        self, served: ServedModel, pieces: Iterable[list[Any]], call: Call
    ) -> list[list[Transaction | Problem]]:
        """All of it, first: a body that turns out to be malformed must have recorded nothing."""
        read, key = list[list[Transaction | Problem]](), call.retry_key
        for piece in pieces:
            if read:
                await asyncio.sleep(0)
            rows = enumerate(piece, len(read) * ROUND_ROWS)
            read.append([self._batcher.read(served, item, _row_key(key, at)) for at, item in rows])
        return read

    async def _score(
        self, served: ServedModel, read: list[list[Transaction | Problem]], call: Call
    ) -> AsyncIterator[list[Result]]:
        draft = self._batcher.draft(call.dry_run)
        for piece in read:
            valid = [item for item in piece if not isinstance(item, Problem)]
            submit = partial(self._batcher.submit, served, valid, draft)
            results = iter(await _results_of(submit) if valid else ())
            yield [item if isinstance(item, Problem) else next(results) for item in piece]


def _row_key(key: str | None, row: int) -> str | None:
    """A batch of one is the same request as its row alone."""
    return f"{key}\n{row}" if key and row else key


async def _results_of(start: Callable[[Callable[[list[Result]], None]], None]) -> list[Result]:
    future: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
    start(lambda results: None if future.cancelled() else future.set_result(results))
    return await future


def _refuse_problems(items: Iterable[object]) -> None:
    for row, item in enumerate(items):
        if isinstance(item, Problem):
            raise Problem(400 if item.status == 422 else item.status, f"row {row}: {item.detail}")
