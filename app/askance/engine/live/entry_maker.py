"""From payments as they came to entries that are safe to store."""

import os
from collections.abc import Sequence

import msgspec

from askance.engine.live.retry_keys import RetryKeys
from askance.engine.live.suspects import suspects
from askance.features.from_json import Row
from askance.features.masking import coarse_if_far, masked, without_cards, without_long_numbers
from askance.features.population import Population
from askance.features.schema import Schema
from askance.features.tokens import JOINER
from askance.journal.entries import ANSWERED, Entry
from askance.model.decision import Decision


class Payment(msgspec.Struct, gc=False):
    row: Row
    header: str | None = None  # its Idempotency-Key, with its place in a batch
    batch_rows: int = 1


class EntryMaker:
    def __init__(self, schema: Schema, key: bytes, *, headers: bool = False) -> None:
        self.keys, self._headers = RetryKeys(schema, key), headers
        self._masks = [
            masked if f.role == "entity" else without_long_numbers for f in schema.hashed
        ]

    def entries(self, payments: Sequence[Payment], now: float) -> tuple[list[Entry], list[str]]:
        """Entries that still lack their decisions, and each one's `decision_id`."""
        of_id, fingerprint, masks = self.keys.of_id, self.keys.fingerprint, self._masks
        entries, names = [], []
        for payment in payments:
            (numbers, tokens, texts, time, identity, shown), header = payment.row, payment.header
            header_key = self.keys.of_header(header) if header and self._headers else b""
            if identity is None:
                # From the header where there is one, so that a retry gets the same.
                name = kept = (header_key or os.urandom(16)).hex()
                key, sent_key = of_id(name), b""
            else:
                key = sent_key = of_id(identity)
                kept = without_cards(name := identity.replace(JOINER, "+"))
            as_named = shown == kept or kept != name
            names.append(name)
            entries.append(
                Entry(
                    key,
                    header_key,
                    payment.batch_rows,
                    fingerprint(numbers, time, tokens, sent_key),
                    ANSWERED,
                    now,
                    kept,
                    b"" if as_named else msgspec.json.encode(shown),
                    numbers,
                    tokens,
                    [text and mask(text) for mask, text in zip(masks, texts)],  # noqa: B905
                    coarse_if_far(time),
                )
            )
        return entries, names

    def add_decision(
        self, entries: list[Entry], decision: Decision, origin: int, population: Population
    ) -> None:
        packed = decision.packed()
        for entry, row in zip(
            entries, packed.view(f"V{packed.shape[1]}").ravel().tolist(), strict=True
        ):
            entry.decision, entry.reasons, entry.origin = row, (), origin
        for row, reasons in decision.reasons.items():
            entries[row].reasons = reasons
        if scored := decision.scored:
            for row in (decision.outcomes | decision.flagged).nonzero()[0].tolist():
                entry, facts = entries[row], None if scored.facts is None else scored.facts[row]
                entry.suspects = suspects(population.schema, entry.tokens, facts)
                entry.worth = population.worth(scored.batch, row)
