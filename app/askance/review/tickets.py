"""Values that a browser holds for us, and can neither read nor forge. Any replica opens them."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from typing import Any

import msgspec

from askance.journal.sealing import DamagedError, Seal

LIFETIME = 12 * 3600


class Tickets:
    def __init__(self, key: bytes) -> None:
        self._seal = Seal(blake2b(key=key, person=b"console").digest())

    def issue(self, purpose: str, value: object) -> str:
        content = msgspec.msgpack.encode([purpose, time.time() + LIFETIME, value])
        return urlsafe_b64encode(self._seal.encrypt(content)).decode().rstrip("=")

    def open(self, purpose: str, ticket: str) -> Any:
        """None if it is not ours, has expired, or was issued for another purpose."""
        try:
            content = self._seal.decrypt(urlsafe_b64decode(ticket + "=="))
        except (DamagedError, ValueError):
            return None
        issued_for, expires, value = msgspec.msgpack.decode(content)
        return value if issued_for == purpose and expires > time.time() else None
