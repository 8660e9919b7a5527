"""Who may use the console, and from which pages."""

import secrets
import time
from collections import deque
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request

from askance.features.masking import without_long_numbers
from askance.review.tickets import Tickets
from askance.service.routes.access import is_among, name_of, names_loopback

COOKIE = "askance_session"
LONGEST_NOTE, LONGEST_NAME = 1000, 40
_LARGEST_FORM = 16 * 1024
_MOST_WRONG_KEYS, _WRONG_KEY_SECONDS = 10, 300

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Reviewer(NamedTuple):
    name: str
    session: str = ""  # empty where no key is asked for


class Access:
    def __init__(self, admin_keys: tuple[bytes, ...], tickets: Tickets) -> None:
        self.needs_key, self._keys, self._tickets = bool(admin_keys), admin_keys, tickets
        self._signed_out = set[str]()
        self._wrong_keys = deque[tuple[str, float]](maxlen=10_000)  # from where, and when

    def reviewer(self, request: Request) -> Reviewer | None:
        host = request.headers.get("host", "")
        if not self.needs_key:
            # A page can have its own name resolve to this machine, and is then no other site.
            if not names_loopback(host):
                raise HTTPException(
                    403, "Without ASKANCE_ADMIN_KEYS, the console answers only to localhost."
                )
            return Reviewer("local")
        held = self._tickets.open(f"session at {host}", request.cookies.get(COOKIE, ""))
        if not held or held[0] not in map(_digest, self._keys) or held[2] in self._signed_out:
            return None
        return Reviewer(*held[1:])

    def sign_in(self, request: Request, key: str, name: str) -> str | None:
        """The cookie, which lasts only while its key is among the admin keys."""
        given, now = key.strip().encode(), time.monotonic()
        address = request.client.host if request.client else ""
        recent = [who for who, when in self._wrong_keys if when > now - _WRONG_KEY_SECONDS]
        if recent.count(address) >= _MOST_WRONG_KEYS:
            wait = {"Retry-After": str(_WRONG_KEY_SECONDS)}
            raise HTTPException(429, "Too many wrong keys. Try again in five minutes.", wait)
        if not is_among(given, self._keys):
            self._wrong_keys.append((address, now))
            return None
        name = without_long_numbers(" ".join(name.split()))[:LONGEST_NAME]
        who = f"{name} ({name_of(given)})" if name else name_of(given)
        session = [_digest(given), who, secrets.token_hex(16)]
        return self._tickets.issue(f"session at {request.headers.get('host', '')}", session)

    def sign_out(self, reviewer: Reviewer) -> None:
        self._signed_out.add(reviewer.session)

    def form_token(self, reviewer: Reviewer | None) -> str:
        return self._tickets.issue("form", reviewer.session if reviewer else "")

    async def form(self, request: Request, reviewer: Reviewer | None) -> dict[str, str]:
        """The fields of a form that one of our own pages has sent."""
        _require_own_origin(request)
        body = b""
        async for part in request.stream():
            if len(body := body + part) > _LARGEST_FORM:
                raise HTTPException(413, "That is too long.")
        fields = dict(parse_qsl(body.decode(errors="replace")))
        session = reviewer.session if reviewer else ""
        if self._tickets.open("form", fields.get("token", "")) != session:
            raise HTTPException(403, "This page has expired. Reload it, and try again.")
        return fields


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=16).digest()


def _require_own_origin(request: Request) -> None:
    """Browsers send Sec-Fetch-Site over TLS and to loopback, and otherwise only Origin."""
    headers, host = request.headers, request.headers.get("host")
    if "sec-fetch-site" in headers:
        own = headers["sec-fetch-site"] == "same-origin"
    else:
        own = "origin" not in headers or headers["origin"].partition("//")[2] == host
    if not own:
        raise HTTPException(403, "Another site's page cannot act in the console.")
