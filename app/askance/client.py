"""A small client for the service."""

import random
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from types import TracebackType
from typing import Any, Literal, Self, cast
from urllib.parse import quote

import httpx
from pydantic_core import to_json

from askance.answer import Answer, OutcomeName, RecordedAnswer, Refusal

_RETRIED = frozenset((429, 502, 503, 504))
_LONGEST_PAUSE = 2.0


class ServiceError(Exception):
    """The service refused, or could not be reached (`status` is then None)."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """Every attempt at one call carries the same `Idempotency-Key`, so it is counted once.

    `timeout` is in seconds, for each attempt's connecting, sending and waiting. Other keywords,
    such as `verify`, go to `httpx.Client`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        admin_key: str | None = None,
        timeout: float = 2.0,
        retries: int = 2,
        **http: Any,
    ) -> None:
        self._http, self._retries = httpx.Client(base_url=url, timeout=timeout, **http), retries
        self._admin_headers = {"Authorization": f"Bearer {admin_key}"} if admin_key else {}
        if api_key:
            self._http.headers["Authorization"] = f"Bearer {api_key}"

    def score(
        self,
        transaction: Mapping[str, Any],
        *,
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> Answer:
        return cast(Answer, self._post("/v1/score", dict(transaction), dry_run, idempotency_key))

    def score_batch(
        self,
        transactions: Sequence[Mapping[str, Any]],
        *,
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> list[Answer | Refusal]:
        """A result per transaction, in order; a bad one gets `{"error": ...}`."""
        body = [dict(transaction) for transaction in transactions]
        return list(self._post("/v1/score/batch", body, dry_run, idempotency_key)["results"])

    def model(self) -> dict[str, Any]:
        return dict(self._send(self._http.build_request("GET", "/v1/model")))

    def decision(self, decision_id: object) -> RecordedAnswer:
        """Raises `ServiceError` with status 404 if it is unknown, expired or erased."""
        # A dot is escaped too, or an id of dots would be taken for a step in the path.
        path = quote(str(decision_id), safe="").replace(".", "%2E")
        return cast(RecordedAnswer, self._admin("GET", f"/v1/decisions/{path}"))

    def decisions(
        self,
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        outcome: OutcomeName | None = None,
        labelled: bool | None = None,
    ) -> Iterator[RecordedAnswer]:
        """Newest first, fetched a page at a time."""
        filters = {"since": since, "until": until, "outcome": outcome, "labelled": labelled}
        query = {name: str(value) for name, value in filters.items() if value is not None}
        while True:
            page = self._admin("GET", "/v1/decisions", query=query | {"limit": "200"})
            yield from page["decisions"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def label(
        self, id: object, label: bool | None, known_at: datetime | str | None = None
    ) -> dict[str, Any]:
        """True is fraud, False is genuine, and None withdraws."""
        body = {"id": id, "label": label, "known_at": known_at}
        return dict(self._admin("POST", "/v1/labels", body))

    def labels(self, labels: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """A result per label, in order; a bad one gets `{"error": ...}`."""
        return list(self._admin("POST", "/v1/labels", [*map(dict, labels)])["results"])

    def set_list(
        self,
        entity: str,
        key: object,
        list: Literal["allow", "block"] | None,
        until: datetime | str | None = None,
    ) -> None:
        self._admin(
            "POST", "/v1/lists", {"entity": entity, "key": key, "list": list, "until": until}
        )

    def lookup(self, entity: str, key: object) -> dict[str, Any]:
        return dict(self._admin("POST", "/v1/entities/lookup", {"entity": entity, "key": key}))

    def forget(self, entity: str, key: object) -> dict[str, Any]:
        return dict(self._admin("POST", "/v1/entities/forget", {"entity": entity, "key": key}))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    def _admin(self, method: str, path: str, body: object = None, query: Any = None) -> Any:
        content = None if body is None else _json(body)
        request = self._http.build_request(
            method, path, content=content, params=query, headers=self._admin_headers
        )
        return self._send(request)

    def _post(self, path: str, body: object, dry_run: bool, key: str | None) -> Any:
        request = self._http.build_request(
            "POST",
            path,
            content=_json(body),
            params={"dry_run": "true"} if dry_run else None,
            headers={
                "Idempotency-Key": key or uuid.uuid4().hex,
                "Content-Type": "application/json",
            },
        )
        return self._send(request)

    def _send(self, request: httpx.Request) -> Any:
        attempt = 0
        while True:
            pause = 0.05 * 2 ** min(attempt, 6) * random.uniform(0.5, 1)
            try:
                response = self._http.send(request)
            except httpx.TransportError as error:
                if attempt >= self._retries:
                    raise ServiceError(f"no answer: {type(error).__name__}") from error
            else:
                if response.is_success:
                    return response.json()
                if response.status_code not in _RETRIED or attempt >= self._retries:
                    raise ServiceError(_detail(response), response.status_code)
                asked = response.headers.get("Retry-After", "")
                pause += int(asked) if asked.isdecimal() else 0
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1


def _json(body: object) -> bytes:
    """This also spells datetimes and Decimals, and pandas' blank, NaN, as null."""
    return to_json(body, fallback=_plain, inf_nan_mode="null")


def _plain(value: Any) -> object:
    """NumPy's scalars, as found in a row of a frame."""
    if not hasattr(value, "item"):
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
    return value.item()


def _detail(response: httpx.Response) -> str:
    if response.headers.get("Content-Type") == "application/problem+json":
        return str(response.json()["detail"])
    return response.reason_phrase
