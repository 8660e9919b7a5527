"""Who may call what."""

import ipaddress
from dataclasses import dataclass
from hashlib import blake2b
from hmac import compare_digest
from urllib.parse import urlsplit

from askance.service.problems import Problem

Headers = dict[bytes, bytes]


@dataclass(frozen=True)
class Access:
    api_keys: tuple[bytes, ...]
    admin_keys: tuple[bytes, ...]
    on_loopback: bool

    def require_scoring(self, headers: Headers) -> None:
        if self.api_keys:
            if not is_among(_bearer(headers), self.api_keys):
                raise Problem(401, "send a valid API key as 'Authorization: Bearer KEY'")
        elif b"sec-fetch-site" in headers:
            _require_own_site(headers)

    def require_admin(self, headers: Headers) -> str:
        """The caller's name."""
        key = _bearer(headers)
        if is_among(key, self.admin_keys):
            return name_of(key)
        if is_among(key, self.api_keys):
            raise Problem(
                403, "a scoring key does not open this route; send one of ASKANCE_ADMIN_KEYS"
            )
        if self.admin_keys or self.api_keys or not self.on_loopback:
            raise Problem(401, "send one of ASKANCE_ADMIN_KEYS as 'Authorization: Bearer KEY'")
        _require_own_site(headers)
        # A page can have its own name resolve to this machine, and is then no other site.
        if not names_loopback(headers.get(b"host", b"localhost").decode("latin-1")):
            raise Problem(403, "without ASKANCE_ADMIN_KEYS, this route answers only to localhost")
        return "local"


def is_among(key: bytes, known: tuple[bytes, ...]) -> bool:
    matches = False
    for other in known:  # all of them, each in a time that depends on the given key alone
        matches |= compare_digest(other, key)
    return matches


def name_of(key: bytes) -> str:
    """Enough to tell keys apart, and too little to test guesses against."""
    return f"key {blake2b(key, digest_size=2).hexdigest()}"


def names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _bearer(headers: Headers) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


def _require_own_site(headers: Headers) -> None:
    """With no key and no content type required, any web page could otherwise write."""
    if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
        raise Problem(403, "requests from other sites' pages need a key")
