"""One serving process: uvicorn, the batcher, and the chores that run beside them."""

import asyncio
import gc
import ipaddress
import ssl
from typing import Any

import uvicorn
import uvloop

from askance.engine.engine import Engine
from askance.engine.live.listed import Listed
from askance.engine.live.rounds import LiveEngine, Recording
from askance.errors import AskanceError
from askance.history.guarded import GuardedStore
from askance.journal import outbox
from askance.service import limits
from askance.service.batcher import Batcher, Deciders
from askance.service.model_files import Copy, rehearse
from askance.service.routes.access import Access
from askance.service.routes.admin import Admin
from askance.service.routes.asgi_app import AsgiApp
from askance.service.routes.pages import pages
from askance.service.routes.scoring import Scoring
from askance.service.settings import Settings
from askance.service.telemetry.decision_counts import DecisionCounts
from askance.service.telemetry.logs import log
from askance.service.telemetry.metrics import Exposition, clear_gauges
from askance.service.workers.child import BEAT_SECONDS, OUTBOX_AGE, OUTBOX_BYTES, Child
from askance.service.workers.connection import close_stalled
from askance.service.workers.fast_path import FastConnection


def server_config(settings: Settings, app: object) -> uvicorn.Config:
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
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError, AssertionError):
        raise AskanceError("--ssl-certfile and --ssl-keyfile must be a matching PEM pair") from None
    return config


class _Loop(uvloop.Loop):
    async def create_server(self, *arguments: Any, **options: Any) -> Any:
        """uvicorn leaves a silent TLS connection the loop's own 60 s."""
        if options.get("ssl"):
            options["ssl_handshake_timeout"] = limits.STALL_SECONDS
        return await super().create_server(*arguments, **options)


class Worker:
    def __init__(self, child: Child) -> None:
        self._child, self._counters, shared = child, child.counters, child.shared
        self._published: dict[str, int] = {}
        self._listed = Listed(shared.outbox if shared.journal else None)
        store = shared.settings.places.store_for(child.served.model.schema)
        self._recording = Recording(
            GuardedStore(store, shared.outage) if store else None,
            outbox.Outbox(shared.outbox, child.key) if shared.outbox else None,
            bool(shared.journal),
            self._listed.erased,
        )

    def run(self) -> int:
        """The exit status, which is 0 only if no decision was lost."""
        uvloop.run(self._serve(), loop_factory=_Loop)
        if not (box := self._recording.outbox):
            return 0
        if box.held_rows:
            log.error(
                "Stopping with decisions that could not be saved", extra={"lost": box.held_rows}
            )
        return int(box.held_rows > 0)

    async def _serve(self) -> None:
        shared, store = self._child.shared, self._recording.store
        settings, address = shared.settings, shared.listener.getsockname()[0]
        self._listed.refresh()
        if store:
            await store.open()
        self._batcher = batcher = Batcher(self._deciders(), self._counters)
        scoring = Scoring(batcher, settings.name or settings.model.stem)
        app = AsgiApp(
            scoring,
            Admin(batcher, self._child.journal),
            pages(lambda: batcher.deciders.live.engine, scoring.require_model, self._metrics),
            Access(
                settings.api_keys, settings.admin_keys, ipaddress.ip_address(address).is_loopback
            ),
            self._counters,
        )
        server = uvicorn.Server(server_config(settings, app))
        self._publish()
        gc.freeze()  # or each full collection would walk all of numba, for tens of milliseconds
        # If one of these fails the worker ends, and is replaced, rather than limping on.
        async with asyncio.TaskGroup() as group:
            chores = [batcher.work(), self._tidy(server), self._reload(server)]
            tasks = [
                group.create_task(one) for one in [*chores, *([store.tend()] if store else [])]
            ]
            await server.serve([shared.listener])
            for task in tasks:
                task.cancel()
        if box := self._recording.outbox:
            box.close()
        if store:
            await store.close()

    def _deciders(self) -> Deciders:
        child = self._child
        engine = Engine(child.served.model, child.served.policy, self._listed.lists)
        return Deciders(
            LiveEngine(engine, child.key, self._recording),
            DecisionCounts(engine, self._counters, child.shared.recent),
            child.served.shadow,
        )

    async def _tidy(self, server: uvicorn.Server) -> None:
        signs, box = self._child.shared.signs, self._recording.outbox
        while True:
            self._child.beat()
            await asyncio.sleep(BEAT_SECONDS)
            close_stalled(server.server_state.connections)
            self._listed.refresh()
            self._recording.forget_old()
            if box:
                box.full = signs[OUTBOX_BYTES] > outbox.MOST_BYTES
                box.backed_up = signs[OUTBOX_AGE] > 60
                box.tend()
            self._publish()

    async def _reload(self, server: uvicorn.Server) -> None:
        def warm(copy: Copy) -> None:
            self._child.adopt(copy)
            rehearse(self._child.served)

        while not self._child.stopping:
            await asyncio.sleep(0.05)
            if copy := self._child.receive():
                await asyncio.to_thread(warm, copy)
                self._batcher.deciders = self._deciders()
                if copy.role != "policy":
                    self._counters.add("model_reloads", "ok")
        server.should_exit = True

    def _metrics(self) -> bytes:
        self._publish()
        shared, model = self._child.shared, self._batcher.deciders.live.engine.model
        return Exposition(shared.counters, shared.recent, model, self._child.served.written).text()

    def _publish(self) -> None:
        counters, store, box = self._counters, self._recording.store, self._recording.outbox
        version = self._batcher.deciders.live.engine.model.version
        if not counters.values[counters.cell("model_workers", version)]:
            clear_gauges(counters)
            counters.add("model_workers", version)
            counters.add("workers")
        counters.set("store_down_workers", to=bool(store and not store.up))
        counters.set("outbox_held", to=box.held_rows if box else 0)
        counts = {"errors": store.errors if store else 0, "dropped": box.dropped_rows if box else 0}
        for name, count in counts.items():
            counters.add(f"store_{name}", amount=count - self._published.get(name, 0))
        self._published = counts
