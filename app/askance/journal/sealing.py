"""Encrypting what the journal and the outbox hold, under a key derived from the secret."""

import os
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# The first byte of everything sealed: the format of its content.
_FORMAT = b"\1"
_SALT_BYTES, _NONCE_BYTES = 8, 12
_HEAD = 1 + _SALT_BYTES


class DamagedError(Exception):
    """Sealed bytes have changed, or are another secret's."""


class Seal:
    """Each instance seals under a key of its own, since one key is safe for only 2^32 random
    nonces, and a busy service seals that many in a week."""

    def __init__(self, key: bytes) -> None:
        self._key, self._head = key, _FORMAT + os.urandom(_SALT_BYTES)
        self._own = self._cipher(self._head)
        self._last = self._head, self._own

    def encrypt(self, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return self._head + nonce + self._own.encrypt(nonce, content, None)

    def decrypt(self, sealed: bytes) -> bytes:
        head, cipher = self._last
        if sealed[:_HEAD] != head:
            head, cipher = self._last = sealed[:_HEAD], self._cipher(sealed[:_HEAD])
        start = _HEAD + _NONCE_BYTES
        try:
            return cipher.decrypt(sealed[_HEAD:start], sealed[start:], None)
        except (InvalidTag, ValueError):
            raise DamagedError from None

    def _cipher(self, head: bytes) -> AESGCM:
        return AESGCM(blake2b(head, key=self._key, person=b"journal", digest_size=32).digest())
