"""A store, made safe for the payment path: it answers by a deadline, or says that it cannot."""

import asyncio
import logging
import time
from contextlib import suppress

from askance.errors import AskanceError
from askance.history.store import Change, Found, Keys, Store, StoreUnavailableError, Writes
from askance.kernels.arrays import Floats

log = logging.getLogger("askance")

# The grace starts only once the loop notices the deadline, so a pause of this process is not
# blamed on the store.
DEADLINE, _GRACE = 0.05, 0.02
# Losing a race for a busy card is no outage: for this long, each reply renews the deadline.
_CONTENTION = 0.5
_RETRY_SECONDS = 0.05


class Outage:
    """Two times that a machine's processes share. After a failure nobody uses the store until the
    payments that it missed are in it, or a retry of one would be answered afresh."""

    def __init__(self, shared: Floats) -> None:
        self._times = shared.data

    @property
    def began(self) -> float:
        return self._times[0]

    @property
    def over(self) -> bool:
        return self._times[1] > self._times[0]

    def begin(self) -> None:
        self._times[0] = time.monotonic()  # type: ignore[call-overload]

    def caught_up_to(self, moment: float) -> None:
        self._times[1] = moment  # type: ignore[call-overload]


class GuardedStore:
    """Call `attempt` for one change at a time, and keep `tend` running beside it."""

    def __init__(self, store: Store, outage: Outage) -> None:
        self.store, self._outage = store, outage
        self.errors = 0
        self._opened_at, self._trouble = 0.0, ""

    @property
    def up(self) -> bool:
        return self._opened_at > self._outage.began and self._outage.over

    async def attempt(self, keys: Keys, change: Change) -> bool:
        if not self.up:
            return False
        try:
            if self.store.remote:
                await self._within_deadline(keys, change)
            else:
                await self.store.transact(keys, change)
        except (StoreUnavailableError, TimeoutError) as error:
            self._failed(error)
            return False
        return True

    async def open(self) -> None:
        started = time.monotonic()
        if self._outage.over:
            try:
                await self.store.open(repair=False)
            except (StoreUnavailableError, AskanceError) as error:
                return self._failed(error)
            if self._trouble:
                log.warning("History is available again")
            self._opened_at, self._trouble = started, ""
        return None

    async def tend(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            if not self.up:
                await self.open()

    async def close(self) -> None:
        with suppress(StoreUnavailableError):
            await self.store.close()

    async def _within_deadline(self, keys: Keys, change: Change) -> None:
        loop = asyncio.get_running_loop()
        started = loop.time()
        alarm: asyncio.TimerHandle

        def set_alarm() -> asyncio.TimerHandle:
            return loop.call_later(DEADLINE, lambda: limit.reschedule(loop.time() + _GRACE))

        def renewing(found: Found) -> Writes:
            nonlocal alarm
            writes = change(found)
            if loop.time() - started < _CONTENTION:
                alarm.cancel()
                limit.reschedule(None)
                alarm = set_alarm()
            return writes

        async with asyncio.timeout(None) as limit:
            alarm = set_alarm()
            try:
                await self.store.transact(keys, renewing)
            finally:
                alarm.cancel()

    def _failed(self, error: Exception) -> None:
        self._outage.begin()
        self.errors += 1
        if (trouble := str(error) or "no answer in time") != self._trouble:
            self._trouble = trouble
            log.error("History is unavailable; answers are degraded", extra={"cause": trouble})
