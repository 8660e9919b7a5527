"""The ASGI entry point: routing, keys, limits and timing for every request.

It calls the API's routes itself, because a framework costs more than the scoring does.
"""

import re
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from askance.service import limits
from askance.service.problems import Problem, failed, overloaded
from askance.service.routes.access import Access, Headers
from askance.service.routes.admin import Admin
from askance.service.routes.calls import Call, Reply, Respond
from askance.service.routes.scoring import Scoring
from askance.service.telemetry.metrics import LATENCY_BUCKETS, histogram_cells
from askance.service.telemetry.shared_counters import Counters

_OPEN = re.compile(
    r"/(healthz|readyz|metrics|docs(/.+)?|openapi\.json|v2/health/\w+|v2/models/.+/ready)"
)
_NAMED = frozenset(("/v1/model", "/metrics", "/healthz", "/readyz"))
_CHECKED = frozenset((b"inference-header-content-length", b"content-encoding", b"idempotency-key"))
_DRY_RUN = re.compile(r"(?i)dry[-_ ]?run").fullmatch
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class _Route(NamedTuple):
    label: str
    answer: Callable[[Call], Awaitable[Reply]]
    most_bytes: int = limits.SINGLE_BYTES
    method: str = "POST"
    admin: bool = True
    start: Callable[[Call, Respond], None] | None = None  # the same by callback, for a small body


# Given a request's body, and what sends its reply.
Shortcut = Callable[[bytes, Callable[[Reply], None]], None]


class _ClientGoneError(Exception):
    pass


class AsgiApp:
    def __init__(
        self, scoring: Scoring, admin: Admin, pages: ASGIApp, access: Access, counters: Counters
    ) -> None:
        self._scoring, self._pages, self._access, self._counters = scoring, pages, access, counters
        routes = (
            _Route("/v1/score", scoring.single, admin=False, start=scoring.start_single),
            _Route("/v1/score/batch", scoring.batch, limits.BATCH_BYTES, admin=False),
            _Route("/v1/decisions", admin.decisions, method="GET"),
            _Route("/v1/labels", admin.labels, limits.BATCH_BYTES),
            _Route("/v1/lists", admin.lists, limits.BATCH_BYTES),
            _Route("/v1/entities/lookup", admin.lookup),
            _Route("/v1/entities/forget", admin.forget),
        )
        self._routes = {route.label: route for route in routes}
        self._patterns = {
            re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer"): _Route(
                "/v2/infer",
                scoring.infer,
                limits.BATCH_BYTES,
                admin=False,
                start=scoring.start_infer,
            ),
            re.compile(r"(?s)/v1/decisions/(.+)"): _Route(
                "/v1/decisions/{id}", admin.decision, method="GET"
            ),
        }
        self._values = counters.values.data
        self._cells: dict[tuple[str, int], tuple[int, list[int]]] = {}
        self._held_bytes = 0
        # A series that starts absent shows no increase at its first errors.
        for route in (*routes, *self._patterns.values()):
            for status in () if route.admin else ("200", "401", "500", "503"):
                counters.cell("requests", route.label, status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        (route, parts), held = self._route(path), 0
        label = route.label if route else path if path in _NAMED else "other"
        try:
            if route is None:
                if self._access.api_keys and not _OPEN.fullmatch(path):
                    self._access.require_scoring(headers)
                return await self._page(label, started, scope, receive, send)
            guard = self._access.require_admin if route.admin else self._access.require_scoring
            caller, query = guard(headers) or "", scope["query_string"]
            if scope["method"] != route.method:
                raise Problem(405, f"use {route.method}")
            key, dry_run = _options(headers, query)
            if dry_run and route.admin:
                raise Problem(422, "this route has no dry run", {"dry_run": "is only for scoring"})
            body = await self._receive(route, int(headers.get(b"content-length", 0)), receive)
            held = len(body)
            self._held_bytes += held
            reply = await route.answer(Call(body, key, dry_run, query, parts, caller))
        except _ClientGoneError:
            return None
        except Exception as error:
            if route is None and not isinstance(error, Problem):
                raise  # the framework has answered already
            reply = _refusal(error, path, route.method if route else "GET")
        finally:
            self._held_bytes -= held
        self._count(label, reply.status, started)
        fields = [*reply.headers, (b"content-length", b"%d" % len(reply.body))]
        await send({"type": "http.response.start", "status": reply.status, "headers": fields})
        return await send({"type": "http.response.body", "body": reply.body})

    def shortcut(self, path: str, headers: Headers, query: bytes) -> Shortcut | None:
        """What answers a small POST with this head, unless it must take the ordinary way."""
        route, parts = self._route(path)
        if route is None or (start := route.start) is None:
            return None
        try:
            self._access.require_scoring(headers)
            label, (key, dry_run) = route.label, _options(headers, query)
        except Problem:
            return None

        def answer(body: bytes, send: Callable[[Reply], None]) -> None:
            started = perf_counter()

            def respond(reply: Reply | Exception) -> None:
                if isinstance(reply, Exception):
                    reply = _refusal(reply, path, "POST")
                self._count(label, reply.status, started)
                send(reply)

            try:
                start(Call(body, key, dry_run, query, parts), respond)
            except Exception as error:
                respond(error)

        return answer

    def _route(self, path: str) -> tuple[_Route | None, tuple[str, ...]]:
        if route := self._routes.get(path):
            return route, ()
        for pattern, route in self._patterns.items():
            if found := pattern.fullmatch(path):
                return route, found.groups()
        return None, ()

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
            requests = self._counters.cell("requests", route, str(status))
            cells = self._cells[route, status] = (
                requests,
                histogram_cells(self._counters, "request_seconds", route),
            )
        seconds, values = perf_counter() - started, self._values
        values[cells[0]] += 1
        values[cells[1][bisect_left(LATENCY_BUCKETS, seconds)]] += 1
        values[cells[1][-1]] += seconds  # type: ignore[call-overload]


def _options(headers: Headers, query: bytes) -> tuple[str | None, bool]:
    """The Idempotency-Key, and whether this is a dry run."""
    key = None
    if not _CHECKED.isdisjoint(headers):
        if b"inference-header-content-length" in headers:
            raise Problem(400, "binary tensors are not supported; pass binary_data=False")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Problem(415, "compressed bodies are not supported")
        key = headers.get(b"idempotency-key", b"").decode("latin-1")
        if len(key) > limits.IDEMPOTENCY_KEY_BYTES:
            raise Problem(
                400, f"Idempotency-Key is longer than {limits.IDEMPOTENCY_KEY_BYTES} bytes"
            )
    return key or None, _dry_run(query) if query else False


def _refusal(error: Exception, path: str, method: str) -> Reply:
    problem = error if isinstance(error, Problem) else failed(error)
    body, media_type = problem.document(path)
    return Reply(problem.status, [(b"content-type", media_type), *problem.headers(method)], body)


def _too_large(route: _Route) -> Problem:
    return Problem(413, f"the body is larger than {route.most_bytes // 2**20} MiB")


def _dry_run(query: bytes) -> bool:
    """Any spelling counts: one that was ignored would record the payment."""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    given = [value for name, value in pairs if _DRY_RUN(name)] or ["false"]
    if len(given) > 1 or given[0].lower() not in _TRUTH:
        raise Problem(422, "dry_run must be true or false", {"dry_run": "must be true or false"})
    return _TRUTH[given[0].lower()]
