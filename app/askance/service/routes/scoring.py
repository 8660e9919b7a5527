"""The routes that score, from a request's body to its response."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from askance.answer import Printable
from askance.engine.live.entry_maker import Payment
from askance.features.from_json import InvalidTransactionError, JsonDecoder, Row
from askance.service import limits
from askance.service.batcher import ROUND_ROWS, Batcher, Deciders, Done, Result, reused
from askance.service.problems import Problem
from askance.service.routes import bodies, inference
from askance.service.routes.calls import Call, Reply, Respond, answered, to_json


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
        self._tasks: set[asyncio.Task[Reply]] = set()

    def require_model(self, name: str, version: str | None) -> None:
        own = self._batcher.deciders.live.engine.model.version
        if name != self._name or version not in (None, own):
            raise Problem(404, f"no such model or version; this service has '{self._name}'")

    def start_single(self, call: Call, respond: Respond) -> None:
        """It answers by callback, since a task would cost a tenth more."""

        def done(results: list[Result], replayed: bool) -> None:
            (result,) = results
            respond(result if isinstance(result, Problem) else answered(to_json(result), replayed))

        self._batcher.admit()
        self._submit_one(bodies.parse(call.body), call, done)

    def start_infer(self, call: Call, respond: Respond) -> None:
        """Likewise, for a small body."""

        def done(results: list[Any], replayed: bool) -> None:
            if isinstance(results[0], Problem):
                respond(_in_row(0, results[0]))
            else:
                respond(answered(to_json(request.response(self._name, results)), replayed))

        self.require_model(*call.parts)
        self._batcher.admit()
        request = self._request(call)
        if request.rows == 1 and not call.retry_key:
            return self._submit_one(request.records(0, 1)[0], call, done)
        task = asyncio.create_task(self._infer(self._batcher.deciders, request, call))
        self._tasks.add(task)  # the loop holds it only weakly
        task.add_done_callback(partial(self._finished, respond))
        return None

    async def single(self, call: Call) -> Reply:
        return await _reply_of(partial(self.start_single, call))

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
        if len(call.body) <= limits.SMALL_BYTES:
            return await _reply_of(partial(self.start_infer, call))
        self.require_model(*call.parts)
        async with self._turn():
            return await self._infer(self._batcher.deciders, self._request(call), call)

    def _submit_one(self, record: object, call: Call, done: Done) -> None:
        batcher, deciders = self._batcher, self._batcher.deciders
        row = self._row(deciders.live.engine.model.decoder, record)
        if isinstance(row, Problem):
            return done([row], False)
        draft = batcher.draft(call.dry_run)
        return batcher.submit(deciders, [Payment(row, call.retry_key)], (record,), draft, done)

    def _request(self, call: Call) -> inference.Request:
        layout = inference.layout_of(self._batcher.deciders.live.engine.model)
        return inference.Request(layout, bodies.parse(call.body))

    def _finished(self, respond: Respond, task: asyncio.Task[Reply]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            respond(error if isinstance(error := task.exception(), Exception) else task.result())

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self._batcher.admit(self._batches)
        self._batches += 1
        try:
            async with self._batch_turn:
                yield
        finally:
            self._batches -= 1

    async def _infer(self, deciders: Deciders, request: inference.Request, call: Call) -> Reply:
        pieces = (request.records(at, ROUND_ROWS) for at in range(0, request.rows, ROUND_ROWS))
        read = await self._read(deciders, pieces, request.rows, call)
        for at, piece in enumerate(read):
            for row, problem in piece.problems.items():
                raise _in_row(at * ROUND_ROWS + row, problem)
        await self._check_keys(deciders, read, conflicts=True)
        answers, replayed = list[Printable](), bool(request.rows)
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
            results, replayed = await _given_to_callback(submit) if payments else ([], False)
            for at, problem in problems.items():
                results.insert(at, problem)
            if results:
                yield results, replayed


async def _given_to_callback(start: Callable[[Any], None]) -> tuple[Any, ...]:
    future: asyncio.Future[tuple[Any, ...]] = asyncio.get_running_loop().create_future()
    start(lambda *given: None if future.cancelled() else future.set_result(given))
    return await future


async def _reply_of(start: Callable[[Respond], None]) -> Reply:
    (reply,) = await _given_to_callback(start)
    if isinstance(reply, Reply):
        return reply
    raise reply.again() if isinstance(reply, Problem) else reply


def _in_row(row: int, problem: Problem) -> Problem:
    return Problem(400 if problem.status == 422 else problem.status, f"row {row}: {problem.detail}")
