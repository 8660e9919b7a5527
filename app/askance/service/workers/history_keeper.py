"""The process that enters what the store missed, applies labels, and rebuilds lost history."""

import asyncio
import sys
import time
from contextlib import suppress
from functools import partial

from askance.engine.live.administration import erasure
from askance.engine.live.keeper import Keeper
from askance.engine.live.listed import Listed
from askance.errors import AskanceError
from askance.history import store as stores
from askance.history.store import StoreUnavailableError
from askance.journal import outbox
from askance.service.telemetry.logs import log
from askance.service.workers.child import KEEPER_SETTLED, OUTBOX_AGE, Child

_PASS_SECONDS, _FOLLOW_SECONDS, _MAINTENANCE_SECONDS = 0.05, 0.25, 1.0
# Workers use the store again once a pass over what it missed takes no longer than this.
_CAUGHT_UP_SECONDS = 0.5
# Decisions that wait this long for the journal must not outlast their receipts.
_LONG_WAIT_SECONDS = 12 * 3600


class HistoryKeeper:
    def __init__(self, child: Child) -> None:
        self._child, self._shared, self._counters = child, child.shared, child.counters
        model, folder = child.served.model, child.shared.outbox
        store = child.shared.settings.places.store_for(model.schema, wait=1.0)
        assert store
        assert folder
        self._store, self._folder = store, folder
        self._listed = Listed(folder if child.journal else None)
        self._keeper = Keeper(model, store, child.journal, self._listed.erased)
        self._missed, self._counted = (
            outbox.Cursor(folder, child.key, missed_only=True) for _ in range(2)
        )
        self._open, self._followed, self._trouble = False, not child.journal, ""
        self._backlog, self._maintained = 0, 0.0

    def run(self) -> int:
        self._child.beat_in_background()
        # A thread that reads the journal must not keep this one waiting inside the store's lock.
        sys.setswitchinterval(1e-4)
        loop = asyncio.new_event_loop()  # never closed, since a thread may be stuck on the journal
        loop.run_until_complete(self._keep())
        return 0

    async def _keep(self) -> None:
        async with asyncio.TaskGroup() as group:
            self._listed.refresh()
            tasks = [group.create_task(self._follow()), group.create_task(self._erase_again())]
            while not self._child.stopping:
                self._child.adopt_all()
                self._keeper.entering.model = self._child.served.model
                await self._pass()
                await asyncio.sleep(_FOLLOW_SECONDS if self._shared.outage.over else _PASS_SECONDS)
            for task in tasks:
                task.cancel()

    async def _pass(self) -> None:
        started, keeper, counters = time.monotonic(), self._keeper, self._counters
        self._backlog += sum(len(part.rows) for run in self._counted.runs() for part in run)
        counters.set("store_backlog", to=max(self._backlog, 0))
        try:
            if not self._open:
                await self._store.open(repair=True)
                self._open = True
                keeper.doubt()
            if not self._shared.outage.over:
                await self._store.maintain(sweep=False)
            progress = await keeper.progress()
            for run in self._missed.runs():
                for part in run:
                    await keeper.entering.payments(part)
                    self._backlog -= len(part.rows)
            self._backlog += sum(len(part.rows) for run in self._counted.runs() for part in run)
            damaged = self._missed.release(outbox.NEW, keep=bool(self._child.journal))
            counters.add("outbox_damaged", amount=damaged)
            if (
                time.monotonic() - started < _CAUGHT_UP_SECONDS
                and progress.rebuilding_until < time.time()
            ):
                self._shared.outage.caught_up_to(started)
                self._shared.signs[KEEPER_SETTLED] = self._followed
            if started > self._maintained + _MAINTENANCE_SECONDS:
                waited = self._shared.signs[OUTBOX_AGE] > _LONG_WAIT_SECONDS and bool(
                    self._child.journal
                )
                await self._store.maintain(sweep=keeper.sure and not waited)
                self._maintained, self._trouble = started, ""
        except (StoreUnavailableError, AskanceError, OSError) as error:
            self._failed(error)
        counters.set("store_backlog", to=max(self._backlog, 0))
        counters.set(
            "store_retry_window_seconds", to=stores.RECEIPT_SECONDS - self._store.shortfall
        )
        counters.add("store_resets", amount=keeper.losses)
        counters.add("store_repairs", amount=keeper.repairs)
        keeper.losses = keeper.repairs = 0

    async def _follow(self) -> None:
        settled = partial(outbox.emptied_of, self._folder)
        while self._child.journal:
            if self._open:
                try:
                    await self._keeper.follow(settled)
                    self._followed = True
                except AskanceError:  # the journal's writer reports it
                    self._followed = True
                    with suppress(StoreUnavailableError):
                        await self._keeper.do_without_journal()
                except StoreUnavailableError as error:
                    self._failed(error)
            await asyncio.sleep(_FOLLOW_SECONDS if self._followed else _PASS_SECONDS)

    async def _erase_again(self) -> None:
        """Payments that were on their way in when an entity was erased may have come after that."""
        entering = self._keeper.entering
        while True:
            await asyncio.sleep(_FOLLOW_SECONDS)
            for token in self._listed.refresh():
                if entering.added_at > self._listed.erased[token]:
                    with suppress(StoreUnavailableError):
                        await entering.transact(*erasure(token))

    def _failed(self, error: Exception) -> None:
        self._open = False
        self._shared.outage.begin()
        self._shared.signs[KEEPER_SETTLED] = True
        self._counters.add("store_errors")
        if self._trouble != (trouble := str(error)):
            self._trouble = trouble
            log.error(
                "History is unavailable; payments wait in the outbox", extra={"cause": trouble}
            )
