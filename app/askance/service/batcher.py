"""Where transactions wait their turn. All that are waiting are entered and scored together, so
under load they share one store transaction and one call of each kernel, and updates to one card
never race within a worker."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import to_json

from askance.features.batch import Batch, events_of
from askance.features.from_json import InvalidTransactionError, Row, now_where_absent
from askance.history.entries import Draft, Entries
from askance.history.ledger import Ledger
from askance.history.store import RECEIPT_KEY_BYTES
from askance.kernels.arrays import Floats
from askance.model.decision import Decision
from askance.service import limits
from askance.service.model_files import Models, ServedModel
from askance.service.problems import Problem, failed, overloaded
from askance.service.telemetry.decision_counts import DecisionCounts
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.logs import log
from askance.service.telemetry.shared_counters import Counters

# About 3 ms of work: the longest that a single request waits behind a batch.
ROUND_ROWS = 128

_NO_HISTORY = Draft()

# An answer is already JSON.
Result = bytes | Problem


class Transaction(NamedTuple):
    row: Row
    record: object  # as it came, for a shadow model to read in its own way
    retry_key: str | None  # from the Idempotency-Key header


class _Job(NamedTuple):
    served: ServedModel
    dry_run: Draft | None
    transactions: list[Transaction]
    done: Callable[[list[Result]], None]


class Batcher:
    def __init__(
        self, models: Models, ledger: Ledger | None, slot: Counters, recent: DriftWindow
    ) -> None:
        self._models, self._ledger, self._slot, self._recent = models, ledger, slot, recent
        self._loop = asyncio.get_running_loop()
        self._jobs: deque[_Job] = deque()
        self._wake: asyncio.Future[None] = self._loop.create_future()
        self._tallied = models.live.served
        self._tally = DecisionCounts(self._tallied.model, slot, recent)

    def read(
        self, served: ServedModel, record: object, retry_key: str | None
    ) -> Transaction | Problem:
        try:
            row = served.model.decoder.row(record)
            return Transaction(row, record if self._models.shadow else None, retry_key)
        except InvalidTransactionError as error:
            self._slot.add("rejected_transactions")
            return Problem.of(error)

    def admit(self, waiting_elsewhere: int = 0) -> None:
        if len(self._jobs) + waiting_elsewhere >= limits.WAITING_REQUESTS:
            raise overloaded()

    def draft(self, dry_run: bool) -> Draft | None:
        """Dry runs share a round only where there is no history in which they could meet."""
        return None if not dry_run else Draft() if self._ledger else _NO_HISTORY

    def submit(
        self,
        served: ServedModel,
        transactions: list[Transaction],
        dry_run: Draft | None,
        done: Callable[[list[Result]], None],
    ) -> None:
        self._jobs.append(_Job(served, dry_run, transactions, done))
        if not self._wake.done():
            self._wake.set_result(None)

    async def work(self) -> None:
        while True:
            await self._wake
            self._wake = self._loop.create_future()
            while self._jobs:
                await self._round()
                if self._jobs:
                    await asyncio.sleep(0)  # so that answers leave before more are made

    async def _round(self) -> None:
        served, dry_run = kind = self._jobs[0][:2]
        jobs: list[_Job] = []
        transactions: list[Transaction] = []
        while self._jobs and self._jobs[0][:2] == kind and len(transactions) < ROUND_ROWS:
            jobs.append(self._jobs.popleft())
            transactions += jobs[-1].transactions
        decision = None
        try:
            decision, results = await self._judge(served, transactions, dry_run)
        except Exception:  # a fault in one round must not stop the batcher
            results = [failed()] * len(transactions)
        start = 0
        for job in jobs:
            end = start + len(job.transactions)
            job.done(results[start:end])
            start = end
        if decision and self._models.shadow and not dry_run:
            self._loop.call_soon(self._watch, self._models.shadow.served, transactions, decision)

    async def _judge(
        self, served: ServedModel, transactions: list[Transaction], dry_run: Draft | None
    ) -> tuple[Decision, list[Result]]:
        model = served.model
        batch = model.decoder.batch([transaction.row for transaction in transactions])
        times = now_where_absent(batch) if model.schema.time else batch.times
        facts, conflicts, retries = None, [], []
        if self._ledger:
            entries = self._entries(served, transactions, batch, times.copy(), dry_run)
            if await self._ledger.enter(entries):
                facts, times = entries.facts if model.history else None, entries.times
                conflicts, retries = entries.conflicts, entries.retries
        decision = served.engine.decide(batch, times, facts)
        answers = decision.answers([item.row.shown_id for item in transactions])
        results: list[Result] = [*map(to_json, answers)]
        for row in conflicts:
            name = "+".join(model.schema.id_columns) if transactions[row].row.id else ""
            names = " or ".join(
                filter(None, [name, transactions[row].retry_key and "Idempotency-Key"])
            )
            why = "was already used for a transaction with other values"
            results[row] = Problem(422, f"{names} {why}", {name or "Idempotency-Key": why})
            self._slot.add("rejected_transactions")
        if not dry_run:
            if served is not self._tallied:
                self._tallied, self._tally = served, DecisionCounts(model, self._slot, self._recent)
            # A storm of retries is no new traffic, and must not pass for fraud or drift.
            self._tally.count(decision, conflicts + retries)
            if retries:
                self._slot.add("retries", amount=len(retries))
        return decision, results

    def _entries(
        self,
        served: ServedModel,
        transactions: list[Transaction],
        batch: Batch,
        times: Floats,
        dry_run: Draft | None,
    ) -> Entries:
        assert self._ledger
        model = served.model
        uncertain = self._ledger.store.uncertain and model.history and not dry_run
        attempt = (secrets.token_bytes(RECEIPT_KEY_BYTES),) if uncertain else ()
        keys: list[tuple[bytes, ...]] = []
        fingerprints: list[bytes | None] = []
        for row, _, header in transactions:
            own = (served.retry_key(b"i", row.id),) if row.id else ()
            given = (*own, served.retry_key(b"h", header)) if header else own
            keys.append(given or attempt)
            fingerprints.append(served.fingerprint(row, b"".join(own)) if given else None)
        return Entries(
            model.history.seed if model.history else None,
            len(model.schema.entities),
            events_of(model.schema, batch, times),
            times,
            keys,
            fingerprints,
            dry_run,
        )

    def _watch(self, shadow: ServedModel, transactions: list[Transaction], live: Decision) -> None:
        try:
            self._compare(shadow, transactions, live)
        except Exception:  # the loop's own report of a failed callback may quote its arguments
            log.exception("The shadow model failed")

    def _compare(
        self, shadow: ServedModel, transactions: list[Transaction], live: Decision
    ) -> None:
        """Score with the shadow, from the history that the live model saw."""
        model, rows, kept = shadow.model, [], []
        for index, transaction in enumerate(transactions):
            try:
                rows.append(model.decoder.row(transaction.record))
                kept.append(index)
            except InvalidTransactionError:
                continue
        if not rows:
            return
        assert live.scored
        batch, facts = model.decoder.batch(rows), live.scored.facts
        facts = facts[kept] if model.history and facts is not None else None
        theirs = model.score_batch(batch, now_where_absent(batch), facts, explain=False).flagged
        ours = live.flagged[kept]
        self._slot.add("shadow_transactions", amount=len(rows))
        self._slot.add("shadow_flagged", amount=theirs.sum())
        self._slot.add("shadow_agreements", amount=(theirs == ours).sum())
        self._slot.add("shadow_both_flagged", amount=(theirs & ours).sum())
