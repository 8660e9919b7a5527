"""Errors as callers see them: RFC 9457 problem details, which name fields and never values."""

from http import HTTPStatus
from typing import Any

import orjson

from askance.features.from_json import InvalidTransactionError
from askance.service.telemetry.logs import log


class Problem(Exception):
    def __init__(self, status: int, detail: str, fields: dict[str, str] | None = None) -> None:
        self.status, self.detail, self.fields = status, detail, fields or {}

    @classmethod
    def of(cls, error: InvalidTransactionError) -> "Problem":
        return cls(422, str(error), error.problems)

    def again(self) -> "Problem":
        """A copy to raise. One that the raising frame also holds would keep that frame, and the
        request's body, alive until a collection."""
        return Problem(self.status, self.detail, self.fields)

    def body(self) -> dict[str, Any]:
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail,
            "errors": [{"field": name, "detail": why} for name, why in self.fields.items()],
        }

    def document(self, path: str) -> tuple[bytes, bytes]:
        """The response's body and media type. The Open Inference Protocol has its own form."""
        if path.startswith("/v2"):
            return orjson.dumps({"error": self.detail}), b"application/json"
        return orjson.dumps(self.body()), b"application/problem+json"

    def headers(self, method: str) -> list[tuple[bytes, bytes]]:
        """`method` is the one that the route takes."""
        return (
            [(b"allow", method.encode())] if self.status == 405 else _HEADERS.get(self.status, [])
        )


_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


def failed(error: Exception) -> Problem:
    """For a fault of our own."""
    log.error("A request failed", exc_info=error)
    return Problem(500, "the request failed; the service's log says where")


def overloaded() -> Problem:
    return Problem(503, "the service is overloaded; retry shortly")
