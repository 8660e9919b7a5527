"""The routes that score, from a request's body to its response."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from askance.answer import Answer
from askance.engine.live.entry_maker import Payment
from askance.features.from_json import InvalidTransactionError, JsonDecoder, Row
from askance.service import limits
from askance.service.batcher import ROUND_ROWS, Batcher, Deciders, Done, Result, reused
from askance.service.problems import Problem
from askance.service.routes import bodies, inference
from askance.service.routes.calls import Call, Reply, answered, to_json


class _Piece(NamedTuple):
    """A round's worth of a request."""

    payments: list[Payment]
    records: list[object]  # kept only for a shadow model
    problems: dict[int, Problem]  # by their place among the piece's rows


class Scoring:
    def __init__(self, batcher: Batcher, name: str) -> None:
        self._batcher, self._name = batcher, name
        # Batches take turns, and give way between rounds, so single requests keep flowing.
        self._batch_turn = asyncio.Lock()
        self._batches = 0

    def require_model(self, name: str, version: str | None) -> None:
        own = self._batcher.deciders.live.engine.model.version
        if name != self._name or version not in (None, own):
            raise Problem(404, f"no such model or version; this service has '{self._name}'")

    def start_single(self, call: Call, done: Done) -> None:
        batcher = self._batcher
        batcher.admit()
        deciders, record = batcher.deciders, bodies.parse(call.body)
        row = self._row(deciders.live.engine.model.decoder, record)
        if isinstance(row, Problem):
            raise row.again()
        payments = [Payment(row, call.retry_key)]
        batcher.submit(deciders, payments, (record,), batcher.draft(call.dry_run), done)

    async def single(self, call: Call) -> Reply:
        (result,), replayed = await _results_of(partial(self.start_single, call))
        if isinstance(result, Problem):
            raise result.again()
        return answered(to_json(result), replayed)

    async def batch(self, call: Call) -> Reply:
        async with self._turn():
            deciders, (rows, pieces) = self._batcher.deciders, bodies.array_pieces(call.body)
            read = await self._read(deciders, pieces, rows, call)
            if call.retry_key:
                await self._check_keys(deciders, read[:1], conflicts=False)
            parts, replayed = [], bool(rows)
            async for results, retried in self._score(deciders, read, call):
                shown = [{"error": r.body()} if isinstance(r, Problem) else r for r in results]
                parts.append(memoryview(to_json(shown))[1:-1])
                replayed &= retried
        return answered(b'{"results":[%b]}' % b",".join(parts), replayed)

    async def infer(self, call: Call) -> Reply:
        """The protocol has no place for a bad row, so one fails the request, unrecorded."""
        self.require_model(*call.parts)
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

    async def _infer(self, call: Call) -> Reply:
        deciders = self._batcher.deciders
        layout = inference.layout_of(deciders.live.engine.model)
        request = inference.Request(layout, bodies.parse(call.body))
        read = await self._read(deciders, request.records(ROUND_ROWS), request.rows, call)
        for at, piece in enumerate(read):
            for row, problem in piece.problems.items():
                raise _in_row(at * ROUND_ROWS + row, problem)
        if request.rows > 1 or call.retry_key:
            await self._check_keys(deciders, read, conflicts=True)
        answers, replayed = list[Answer](), bool(request.rows)
        async for results, retried in self._score(deciders, read, call):
            replayed &= retried
            for result in results:
                if isinstance(result, Problem):
                    raise _in_row(len(answers), result)
                answers.append(result)
        return answered(to_json(request.response(self._name, answers)), replayed)

    def _row(self, decoder: JsonDecoder, record: object) -> Row | Problem:
        try:
            return decoder.row(record)
        except InvalidTransactionError as error:
            self._batcher.counters.add("rejected_transactions")
            return Problem.of(error)

    async def _read(
        self, deciders: Deciders, pieces: Iterable[list[Any]], rows: int, call: Call
    ) -> list[_Piece]:
        """All of it, first: a body that turns out to be malformed must have recorded nothing."""
        read, key, decoder = list[_Piece](), call.retry_key, deciders.live.engine.model.decoder
        for records in pieces:
            if read:
                await asyncio.sleep(0)
            try:
                decoded: list[Row | Problem] = [*decoder.rows(records)]
            except InvalidTransactionError:
                decoded = [self._row(decoder, record) for record in records]
            piece, first = _Piece([], [], {}), len(read) * ROUND_ROWS
            for at, row in enumerate(decoded):
                if isinstance(row, Problem):
                    piece.problems[at] = row
                    continue
                # A batch of one is the same request as its row alone.
                own = f"{key}\n{first + at}" if key and first + at else key
                piece.payments.append(Payment(row, own, rows))
                if deciders.shadow:
                    piece.records.append(records[at])
            read.append(piece)
        return read

    async def _check_keys(self, deciders: Deciders, read: list[_Piece], *, conflicts: bool) -> None:
        """Refuse the whole request before any of it is recorded."""
        payments = [payment for piece in read for payment in piece.payments]
        resized, rows = await deciders.live.refusal(payments) if payments else (False, [])
        if resized:
            why = "was already used for a batch of another length"
            raise Problem(
                400 if conflicts else 422, f"Idempotency-Key {why}", {"Idempotency-Key": why}
            )
        if conflicts and rows:
            raise _in_row(rows[0], reused(deciders, payments[rows[0]]))

    async def _score(
        self, deciders: Deciders, read: list[_Piece], call: Call
    ) -> AsyncIterator[tuple[list[Result], bool]]:
        draft = self._batcher.draft(call.dry_run)
        for payments, records, problems in read:
            submit = partial(self._batcher.submit, deciders, payments, records, draft)
            results, replayed = await _results_of(submit) if payments else ([], False)
            for at, problem in problems.items():
                results.insert(at, problem)
            if results:
                yield results, replayed


async def _results_of(start: Callable[[Done], None]) -> tuple[list[Result], bool]:
    future: asyncio.Future[tuple[list[Result], bool]] = asyncio.get_running_loop().create_future()
    start(lambda *done: None if future.cancelled() else future.set_result(done))
    return await future


def _in_row(row: int, problem: Problem) -> Problem:
    return Problem(400 if problem.status == 422 else problem.status, f"row {row}: {problem.detail}")
