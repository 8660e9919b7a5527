"""Starting the service, and keeping its workers alive.

Workers are forked from a process that is already warm, so a replacement is serving in milliseconds.
"""

import asyncio
import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from askance.service.model_files import Models
from askance.service.routes import bodies
from askance.service.settings import Settings
from askance.service.telemetry import logs
from askance.service.telemetry.decision_counts import DecisionCounts
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.logs import log
from askance.service.telemetry.metrics import clear_gauges
from askance.service.telemetry.shared_counters import Counters
from askance.service.workers.worker import Service, Worker


def serve(settings: Settings, on_ready: Callable[[str], None] = lambda _: None) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` is given the base URL."""
    logs.configure()
    with suppress(ValueError):  # each connection takes a descriptor, and the usual limit is 1,024
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    models = Models(settings.model, settings.shadow, settings.flag_rate)
    served = models.live.served
    DecisionCounts(served.model, Counters(), DriftWindow()).count(served.rehearse(), [])
    list(bodies.array_pieces(b"[]"))

    with settings.listen() as listener:
        # The last slot is the supervisor's own.
        slots = [Counters() for _ in range(settings.workers + 1)]
        service = Service(settings, listener, models, slots, DriftWindow())
        service.config(serve)
        asyncio.run(_check_store(service))
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        url = f"{'https' if settings.ssl_certfile else 'http'}://{host}:{port}"
        details = {"url": url, "version": served.model.version, "workers": settings.workers}
        if served.model.schema.stateful and "://" not in settings.state:
            details["state"] = Path(settings.state).absolute()
        # Also for workers: uvicorn raises its signal again once it has stopped, which by default
        # would cut their clean-up short.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: service.stop_signals.append(received))
        log.info("Serving", extra=details)
        on_ready(url)
        if settings.workers == 1:
            Worker(service, slots[0], None).run()
        else:
            _supervise(service)


async def _check_store(service: Service) -> None:
    """A store that does not fit must stop the start, not each worker in turn."""
    if ledger := service.ledger():
        await ledger.open()
        await ledger.close()
        service.slots[-1].add("store_resets", amount=ledger.store.resets)


def _supervise(service: Service) -> None:
    stopping = service.stop_signals
    workers = {_fork(service, index): index for index in range(service.settings.workers)}
    while not stopping:
        time.sleep(0.1)
        for file in service.models.files:
            if file.changed():  # so that a replacement starts with the model its fellows have
                file.reload(quietly=True)
        for pid in list(workers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended and not stopping:
                index = workers.pop(pid)
                log.error(
                    "A worker died and is being replaced",
                    extra={"status": os.waitstatus_to_exitcode(status)},
                )
                clear_gauges(service.slots[index])
                service.slots[-1].add("worker_restarts")
                workers[_fork(service, index)] = index
            elif ended:
                del workers[pid]
    service.listener.close()
    for pid in workers:
        os.kill(pid, signal.SIGTERM)
    for pid in workers:
        os.waitpid(pid, 0)


def _fork(service: Service, index: int) -> int:
    supervisor = os.getpid()
    if pid := os.fork():
        return pid
    try:
        Worker(service, service.slots[index], supervisor).run()
    except BaseException:
        log.exception("The worker failed")
        os._exit(1)
    os._exit(0)
