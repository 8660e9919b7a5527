"""Where payments wait their turn. All that are waiting are decided together, so under load they
share one store transaction and one call of each kernel, and updates to one card never race within
a worker."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from askance.answer import Printable
from askance.engine.live.entry_maker import Payment
from askance.engine.live.rounds import Decided, Draft, LiveEngine
from askance.features.from_json import InvalidTransactionError, now_where_absent
from askance.model.pipeline import Pipeline
from askance.service import limits
from askance.service.problems import Problem, failed, overloaded
from askance.service.telemetry.decision_counts import DecisionCounts
from askance.service.telemetry.logs import log
from askance.service.telemetry.shared_counters import Counters

# About 3 ms of work: the longest that a single request waits behind a batch.
ROUND_ROWS = 128
_ENOUGH_JOBS = 64

_NO_HISTORY: Draft = {}

Result = Printable | Problem
# Given each payment's result, and whether all of them were retries.
Done = Callable[[list[Result], bool], None]


class Deciders(NamedTuple):
    """What a request is read and decided by, from its start to its end."""

    live: LiveEngine
    counts: DecisionCounts
    shadow: Pipeline | None


class _Job(msgspec.Struct):
    deciders: Deciders
    dry_run: Draft | None
    payments: list[Payment]
    records: Sequence[object]  # as they came, for a shadow model to read in its own way
    done: Done


class Batcher:
    def __init__(self, deciders: Deciders, counters: Counters) -> None:
        self.deciders, self.counters = deciders, counters
        self._loop = asyncio.get_running_loop()
        self._jobs: deque[_Job] = deque()
        self._wake: asyncio.Future[None] = self._loop.create_future()

    def admit(self, waiting_elsewhere: int = 0) -> None:
        if len(self._jobs) + waiting_elsewhere >= limits.WAITING_REQUESTS:
            raise overloaded()

    def draft(self, dry_run: bool) -> Draft | None:
        """Dry runs share a round only where there is no history in which they could meet."""
        return None if not dry_run else {} if self.deciders.live.recording.store else _NO_HISTORY

    def submit(
        self,
        deciders: Deciders,
        payments: list[Payment],
        records: Sequence[object],
        dry_run: Draft | None,
        done: Done,
    ) -> None:
        self._jobs.append(_Job(deciders, dry_run, payments, records, done))
        if not self._wake.done():
            self._wake.set_result(None)

    async def work(self) -> None:
        while True:
            await self._wake
            self._wake = self._loop.create_future()
            while self._jobs:
                await self._gather()
                await self._round()

    async def _gather(self) -> None:
        """Let answers leave, and take in requests for as long as more are there to be read: a round
        costs as much again as its first five payments."""
        waiting = 0
        while waiting < len(self._jobs):
            waiting = len(self._jobs)
            await asyncio.sleep(0)
            if waiting >= _ENOUGH_JOBS:
                return

    async def _round(self) -> None:
        waiting, jobs, payments = self._jobs, list[_Job](), list[Payment]()
        deciders, dry_run = waiting[0].deciders, waiting[0].dry_run
        while waiting and len(payments) < ROUND_ROWS:
            if waiting[0].deciders is not deciders or waiting[0].dry_run is not dry_run:
                break
            jobs.append(waiting.popleft())
            payments += jobs[-1].payments
        try:
            decided = await deciders.live.decide(payments, dry_run)
            results, retries = self._results(deciders, payments, decided), {*decided.retries}
            if dry_run is None:
                self._count(deciders, jobs, decided)
        except Exception as error:  # a fault in one round must not stop the others
            results, retries = [failed(error)] * len(payments), set()
        start = 0
        for job in jobs:
            end = start + len(job.payments)
            job.done(results[start:end], bool(retries) and retries.issuperset(range(start, end)))
            start = end

    def _results(
        self, deciders: Deciders, payments: list[Payment], decided: Decided
    ) -> list[Result]:
        results: list[Result] = [*decided.answers]
        for row in decided.conflicts:
            results[row] = reused(deciders, payments[row])
            self.counters.add("rejected_transactions")
        return results

    def _count(self, deciders: Deciders, jobs: list[_Job], decided: Decided) -> None:
        # A storm of retries is no new traffic, and must not pass for fraud or drift.
        deciders.counts.count(decided.decision, decided.conflicts + decided.retries)
        if decided.retries:
            self.counters.add("retries", amount=len(decided.retries))
        if deciders.shadow:
            records = [record for job in jobs for record in job.records]
            self._loop.call_soon(self._watch, deciders.shadow, records, decided)

    def _watch(self, shadow: Pipeline, records: list[object], decided: Decided) -> None:
        try:
            self._compare(shadow, records, decided)
        except Exception:  # the loop's own report of a failed callback may quote its arguments
            log.exception("The shadow model failed")

    def _compare(self, shadow: Pipeline, records: list[object], decided: Decided) -> None:
        """Score with the shadow, from the history that the live model saw."""
        model, live, rows, kept = shadow, decided.decision.scored, [], []
        for index in sorted({*range(len(records))} - {*decided.retries, *decided.conflicts}):
            try:
                rows.append(model.decoder.row(records[index]))
                kept.append(index)
            except InvalidTransactionError:
                continue
        if not rows or not live:
            return
        batch = model.decoder.batch(rows)
        facts = live.facts[kept] if model.history and live.facts is not None else None
        theirs = model.score_batch(batch, now_where_absent(batch), facts, explain=False).flagged
        ours = live.flagged[kept]
        self.counters.add("shadow_transactions", amount=len(rows))
        self.counters.add("shadow_flagged", amount=theirs.sum())
        self.counters.add("shadow_agreements", amount=(theirs == ours).sum())
        self.counters.add("shadow_both_flagged", amount=(theirs & ours).sum())


def reused(deciders: Deciders, payment: Payment) -> Problem:
    name = "+".join(deciders.live.engine.model.schema.id_columns) if payment.row.id else ""
    names = " or ".join(filter(None, [name, payment.header and "Idempotency-Key"]))
    why = "was already used for a transaction with other values"
    return Problem(422, f"{names} {why}", {name or "Idempotency-Key": why})
