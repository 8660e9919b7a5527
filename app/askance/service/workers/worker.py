"""One serving process: uvicorn, the batcher, and the chores that run beside them."""

import asyncio
import gc
import os
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import uvicorn
import uvloop

from askance.errors import AskanceError
from askance.history.ledger import Ledger, store_at
from askance.service import limits
from askance.service.batcher import Batcher
from askance.service.model_files import Models
from askance.service.routes.asgi_app import AsgiApp
from askance.service.routes.pages import pages, require_model
from askance.service.routes.scoring import Scoring
from askance.service.settings import Settings
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.metrics import Exposition, clear_gauges
from askance.service.telemetry.shared_counters import Counters
from askance.service.workers.connection import close_stalled
from askance.service.workers.fast_path import FastConnection

_CHORE_SECONDS = 0.2


@dataclass(frozen=True)
class Service:
    """What is made once, before any worker is forked."""

    settings: Settings
    listener: socket.socket
    models: Models
    slots: list[Counters]
    recent: DriftWindow
    stop_signals: list[int] = field(default_factory=list)

    def ledger(self) -> Ledger | None:
        served = self.models.live.served
        stateful = served.model.schema.stateful
        return Ledger(store_at(self.settings.state, served.identity)) if stateful else None

    def config(self, app: object) -> uvicorn.Config:
        config = uvicorn.Config(
            app,  # type: ignore[arg-type]
            http=FastConnection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_lame_duck=limits.NOTICE_SECONDS,
            timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
            ssl_certfile=self.settings.ssl_certfile,
            ssl_keyfile=self.settings.ssl_keyfile,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError, AssertionError):
            raise AskanceError(
                "--ssl-certfile and --ssl-keyfile must be a matching PEM pair"
            ) from None
        return config


class Worker:
    def __init__(self, service: Service, slot: Counters, supervisor: int | None) -> None:
        self._service, self._slot, self._supervisor = service, slot, supervisor
        self._published: dict[str, int] = {}

    def run(self) -> None:
        uvloop.run(self._serve())

    async def _serve(self) -> None:
        service, slot = self._service, self._slot
        models, name = service.models, service.settings.name or service.settings.model.stem
        self._ledger = service.ledger()
        if self._ledger:
            # The store fitted at the start. If it no longer does, degrade, rather than die again.
            with suppress(AskanceError):
                await self._ledger.open()
        batcher = Batcher(models, self._ledger, slot, service.recent)
        front = AsgiApp(
            Scoring(models, batcher, name),
            pages(models, name, self._metrics),
            partial(require_model, models, name),
            service.settings.api_keys,
            slot,
        )
        server = uvicorn.Server(service.config(front))
        self._publish()
        gc.freeze()  # or each full collection would walk all of numba, for tens of milliseconds
        # If one of these fails the worker ends, and is replaced, rather than limping on.
        async with asyncio.TaskGroup() as group:
            chores = [batcher.work(), self._tidy(server), self._reload()]
            chores += [self._ledger.tend()] if self._ledger else []
            tasks = [group.create_task(chore) for chore in chores]
            await server.serve([service.listener])
            for task in tasks:
                task.cancel()
        if self._ledger:
            await self._ledger.close()

    async def _tidy(self, server: uvicorn.Server) -> None:
        while True:
            await asyncio.sleep(_CHORE_SECONDS)
            close_stalled(server.server_state.connections)
            self._publish()
            orphaned = self._supervisor and os.getppid() != self._supervisor
            if orphaned or self._service.stop_signals:
                server.should_exit = True

    async def _reload(self) -> None:
        for result in ("ok", "failed"):
            self._slot.cell("model_reloads", result)  # so that the first one shows as an increase
        while True:
            for file in self._service.models.files:
                if file.changed():
                    swapped = await asyncio.to_thread(file.reload)
                    self._slot.add("model_reloads", "ok" if swapped else "failed")
            await asyncio.sleep(_CHORE_SECONDS)

    def _metrics(self) -> bytes:
        self._publish()
        service = self._service
        served = service.models.live.served
        return Exposition(service.slots, service.recent, served.model, served.written).text()

    def _publish(self) -> None:
        slot, ledger = self._slot, self._ledger
        version = self._service.models.live.served.model.version
        if not slot.values[slot.cell("model_workers", version)]:
            clear_gauges(slot)
            slot.add("model_workers", version)
            slot.add("workers")
        if ledger:
            slot.values[slot.cell("store_down_workers")] = not ledger.up
            slot.values[slot.cell("store_backlog")] = ledger.waiting
            counts = {
                "errors": ledger.errors,
                "dropped": ledger.dropped,
                "resets": ledger.store.resets,
            }
            for name, count in counts.items():
                slot.add(f"store_{name}", amount=count - self._published.get(name, 0))
            self._published = counts
