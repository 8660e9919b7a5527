"""Between entries and the receipts that a store keeps of them."""

import logging
from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from askance.history.receipts import Receipt, encoded, receipt_of
from askance.history.store import DAMAGED
from askance.journal.entries import REPEATED, Entry
from askance.model.decision import Heading

log = logging.getLogger("askance")


def heading_note(heading: Heading) -> tuple[bytes, bytes]:
    """The key and value under which a store keeps what its receipts' answers stand for."""
    note = encoded(heading)
    return b"h" + blake2b(note, digest_size=6).digest(), note


def own_keys(entry: Entry) -> tuple[bytes, ...]:
    return (entry.key, entry.header_key) if entry.header_key else (entry.key,)


def all_keys(entries: Sequence[Entry]) -> list[bytes]:
    keys = [entry.key for entry in entries] + [e.header_key for e in entries if e.header_key]
    return list(dict.fromkeys(keys))


def receipts_for(entry: Entry, heading_key: bytes) -> dict[bytes, bytes]:
    head = entry.fingerprint, entry.decided_at, entry.batch_rows
    own = {entry.key: encoded(Receipt(*head, heading_key, entry.decision, entry.reasons))}
    return own | {entry.header_key: encoded(Receipt(*head))} if entry.header_key else own


def receipts_in(keys: list[bytes], found: list[bytes | None]) -> dict[bytes, Receipt]:
    """A damaged one still says that its key has come before."""
    if any(value is DAMAGED for value in found):
        log.error("A retry key in the history store is damaged, so its first answer is not known")
    return {
        key: Receipt(b"", 0.0) if value is DAMAGED else receipt_of(value)
        for key, value in zip(keys, found, strict=True)
        if value is not None
    }


def as_first(retry: Entry, receipt: Receipt) -> Entry:
    return msgspec.structs.replace(
        retry,
        origin=REPEATED,
        fingerprint=receipt.fingerprint,
        decided_at=receipt.decided_at,
        decision=receipt.decision,
        reasons=receipt.reasons,
    )
