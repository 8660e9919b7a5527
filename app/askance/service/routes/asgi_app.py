"""The ASGI entry point: keys, limits and timing for every request.

It answers the scoring routes itself, because a framework costs more than the scoring does.
"""

import re
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from hmac import compare_digest
from time import perf_counter
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from askance.service import limits
from askance.service.problems import Problem, failed, overloaded
from askance.service.routes.scoring import Call, Scoring
from askance.service.telemetry.metrics import LATENCY_BUCKETS, histogram_cells
from askance.service.telemetry.shared_counters import Counters

SINGLE = "/v1/score"
_OPEN = re.compile(r"/(healthz|readyz|metrics|docs|openapi\.json|v2/health/\w+|v2/models/.+/ready)")
_INFER = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_NAMED = frozenset(("/v1/model", "/metrics", "/healthz", "/readyz"))
_JSON = [(b"content-type", b"application/json")]
_CHECKED = frozenset(
    (b"inference-header-content-length", b"content-encoding", b"idempotency-key", b"sec-fetch-site")
)
_DRY_RUN = re.compile(r"(?i)dry[-_ ]?run").fullmatch
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class _Route(NamedTuple):
    label: str
    answer: Callable[[Call], Awaitable[bytes]]
    most_bytes: int


class Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class _ClientGoneError(Exception):
    pass


class AsgiApp:
    def __init__(
        self,
        scoring: Scoring,
        pages: ASGIApp,
        require_model: Callable[[str, str | None], None],
        api_keys: tuple[bytes, ...],
        slot: Counters,
    ) -> None:
        self._pages, self._require_model, self._slot = pages, require_model, slot
        self._scoring, self._keys = scoring, api_keys
        routes = (
            _Route(SINGLE, scoring.single, limits.SINGLE_BYTES),
            _Route("/v1/score/batch", scoring.batch, limits.BATCH_BYTES),
        )
        self._routes = {route.label: route for route in routes}
        self._infer = _Route("/v2/infer", scoring.infer, limits.BATCH_BYTES)
        self._values = slot.values.data
        self._cells: dict[tuple[str, int], tuple[int, list[int]]] = {}
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        inferring = _INFER.fullmatch(path)
        route, held = self._infer if inferring else self._routes.get(path), 0
        label = route.label if route else path if path in _NAMED else "other"
        try:
            if self._keys and (route or not _OPEN.fullmatch(path)):
                self._require_key(headers)
            if route is None:
                return await self._page(label, started, scope, receive, send)
            if inferring:
                self._require_model(*inferring.groups())
            if scope["method"] != "POST":
                raise Problem(405, "use POST")
            options = self._options(headers, scope["query_string"])
            body = await self._receive(route, int(headers.get(b"content-length", 0)), receive)
            held = len(body)
            self._held_bytes += held
            reply = Reply(200, _JSON, await route.answer(Call(body, *options)))
        except _ClientGoneError:
            return None
        except Exception as error:
            if route is None and not isinstance(error, Problem):
                raise  # the framework has answered already
            reply = _refusal(error, path)
        finally:
            self._held_bytes -= held
        self._count(label, reply.status, started)
        fields = [*reply.headers, (b"content-length", b"%d" % len(reply.body))]
        await send({"type": "http.response.start", "status": reply.status, "headers": fields})
        return await send({"type": "http.response.body", "body": reply.body})

    def express(
        self, headers: dict[bytes, bytes], query: bytes, body: bytes, send: Callable[[Reply], None]
    ) -> None:
        """A whole POST to the single route, answered by callback: a task costs a tenth more."""
        started = perf_counter()

        def finish(results: Sequence[bytes | Exception]) -> None:
            result = results[0]
            reply = (
                Reply(200, _JSON, result) if isinstance(result, bytes) else _refusal(result, SINGLE)
            )
            self._count(SINGLE, reply.status, started)
            send(reply)

        try:
            if self._keys:
                self._require_key(headers)
            self._scoring.start_single(Call(body, *self._options(headers, query)), finish)
        except Exception as error:
            finish([error])

    def _options(self, headers: dict[bytes, bytes], query: bytes) -> tuple[str | None, bool]:
        """The Idempotency-Key, and whether this is a dry run."""
        if not _CHECKED.isdisjoint(headers):
            self._check(headers)
        key = headers.get(b"idempotency-key")
        return key.decode("latin-1") if key else None, _dry_run(query) if query else False

    async def _receive(self, route: _Route, announced: int, receive: Receive) -> bytes:
        if announced > route.most_bytes:
            raise _too_large(route)
        chunks, size, more = [], 0, True
        try:
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise _ClientGoneError
                chunk, more = message["body"], message["more_body"]
                chunks.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
                if size > route.most_bytes:
                    raise _too_large(route)
                if self._held_bytes > limits.HELD_BYTES and size > limits.SMALL_BYTES:
                    raise overloaded()
            return b"".join(chunks)
        finally:
            self._held_bytes -= size

    def _check(self, headers: dict[bytes, bytes]) -> None:
        if b"inference-header-content-length" in headers:
            raise Problem(400, "binary tensors are not supported; pass binary_data=False")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Problem(415, "compressed bodies are not supported")
        if len(headers.get(b"idempotency-key", b"")) > limits.IDEMPOTENCY_KEY_BYTES:
            raise Problem(
                400, f"Idempotency-Key is longer than {limits.IDEMPOTENCY_KEY_BYTES} bytes"
            )
        # With no key and no content type required, any web page could otherwise write history.
        if not self._keys and headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise Problem(403, "requests from other sites' pages need an API key")

    def _require_key(self, headers: dict[bytes, bytes]) -> None:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key, matches = key.strip(), False
        for known in self._keys:  # all of them, each in a time that depends on the given key alone
            matches |= compare_digest(known, key)
        if not (matches and scheme.lower() == b"bearer"):
            raise Problem(401, "send a valid API key as 'Authorization: Bearer KEY'")

    async def _page(
        self, label: str, started: float, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def counting(message: Message) -> None:
            if "status" in message:
                self._count(label, message["status"], started)
            await send(message)

        await self._pages(scope, receive, counting)

    def _count(self, route: str, status: int, started: float) -> None:
        if (cells := self._cells.get((route, status))) is None:
            requests = self._slot.cell("requests", route, str(status))
            cells = self._cells[route, status] = (
                requests,
                histogram_cells(self._slot, "request_seconds", route),
            )
        seconds, values = perf_counter() - started, self._values
        values[cells[0]] += 1
        values[cells[1][bisect_left(LATENCY_BUCKETS, seconds)]] += 1
        values[cells[1][-1]] += seconds  # type: ignore[call-overload]


def _refusal(error: Exception, path: str) -> Reply:
    problem = error if isinstance(error, Problem) else failed()
    body, media_type = problem.document(path)
    return Reply(problem.status, [(b"content-type", media_type), *problem.headers()], body)


def _too_large(route: _Route) -> Problem:
    return Problem(413, f"the body is larger than {route.most_bytes // 2**20} MiB")


def _dry_run(query: bytes) -> bool:
    """Any spelling counts: one that was ignored would record the payment."""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    given = [value for name, value in pairs if _DRY_RUN(name)] or ["false"]
    if len(given) > 1 or given[0].lower() not in _TRUTH:
        raise Problem(422, "dry_run must be true or false", {"dry_run": "must be true or false"})
    return _TRUTH[given[0].lower()]
