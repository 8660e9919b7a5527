"""Starting the service, and keeping its processes alive.

They are forked from a process that is already warm, so a replacement is serving in milliseconds.
"""

import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from askance.addresses import is_url, without_credentials
from askance.errors import AskanceError
from askance.history.guarded import Outage
from askance.journal import outbox
from askance.service import limits
from askance.service.model_files import Copy, Role, WatchedFiles
from askance.service.routes import bodies
from askance.service.settings import Settings, url_of
from askance.service.telemetry import logs
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.logs import log
from askance.service.telemetry.metrics import clear_gauges
from askance.service.telemetry.shared_counters import Counters, shared_array
from askance.service.workers import child
from askance.service.workers.child import (
    JOURNALED_TO,
    KEEPER_SETTLED,
    OUTBOX_AGE,
    OUTBOX_BYTES,
    Child,
    Shared,
)
from askance.service.workers.history_keeper import HistoryKeeper
from askance.service.workers.journal_writer import JournalWriter
from askance.service.workers.start_checks import check_places
from askance.service.workers.worker import Worker, server_config

_TICK_SECONDS, _SYNC_SECONDS = 0.05, 0.8
# One that dies again this soon waits twice as long as the last time, up to the longest pause.
_SETTLED_SECONDS, _LONGEST_PAUSE = 1.0, 10.0


@dataclass
class _Process:
    name: str
    index: int
    run: Callable[[Child], int]
    pid: int = 0
    channel: socket.socket | None = None
    started: float = 0.0
    due: float = 0.0
    pause: float = 0.0
    beats: float = 0.0
    silent_ticks: int = 0  # and not seconds, since the whole machine may have been paused


def serve(settings: Settings, on_ready: Callable[[str], None] = lambda _: None) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` is given the base URL."""
    logs.configure()
    with suppress(ValueError):  # each connection takes a descriptor, and the usual limit is 1,024
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    files = WatchedFiles(settings)
    bodies.array_pieces(b"[]")
    server_config(settings, serve)
    with settings.listen() as listener:
        supervisor = _Supervisor(settings, files, listener)
        supervisor.start()
        url = url_of(listener, tls=bool(settings.ssl_certfile))
        details = {"url": url, "version": files.served.model.version, "workers": settings.workers}
        state = settings.places.state if files.served.model.schema.stateful else None
        for name, where in (("state", state), ("journal", supervisor.shared.journal)):
            if where:
                details[name] = (
                    without_credentials(where) if is_url(where) else Path(where).absolute()
                )
        log.info("Serving", extra=details)
        on_ready(url)
        supervisor.run()


class _Supervisor:
    def __init__(self, settings: Settings, files: WatchedFiles, listener: socket.socket) -> None:
        self._files, schema, count = files, files.served.model.schema, settings.workers
        self.shared = Shared(
            settings,
            listener,
            settings.places.outbox_for(schema),
            settings.places.journal_for(schema),
            [Counters() for _ in range(count + 3)],
            shared_array(count + 2, np.float64),
            shared_array(4, np.float64),
            Outage(shared_array(2, np.float64)),
            DriftWindow(),
        )
        self._counters = self.shared.counters[-1]
        self._workers = [
            _Process("worker", at, lambda own: Worker(own).run()) for at in range(count)
        ]
        keeper = _Process("history keeper", count, lambda own: HistoryKeeper(own).run())
        writer = _Process("journal writer", count + 1, lambda own: JournalWriter(own).run())
        self._helpers = [keeper] * schema.stateful + [writer] * bool(self.shared.journal)
        self._stop_signals: list[int] = []
        self._synced: dict[Path, int] = {}
        self._synced_at = 0.0

    def start(self) -> None:
        shared = self.shared
        self._counters.add("store_resets", amount=check_places(shared, self._files.served.model))
        for name in ("model_reloads", "policy_reloads"):
            for result in ("ok", "failed"):
                self._counters.cell(name, result)  # so that the first one shows as an increase
        self._counters.set("outbox_limit_bytes", to=outbox.MOST_BYTES * bool(shared.outbox))
        # Children inherit this: a signal to the whole group leaves the order of stopping to us.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._stop_signals.append(received))
        deadline = time.monotonic() + limits.REBUILD_SECONDS
        while self._files.served.model.schema.stateful and not shared.signs[KEEPER_SETTLED]:
            if self._stop_signals or time.monotonic() > deadline:
                break
            self._tend(self._helpers)
            time.sleep(_TICK_SECONDS)

    def run(self) -> None:
        while not self._stop_signals:
            self._tend([*self._workers, *self._helpers])
            if self._files.changed():
                self._reload()
            time.sleep(_TICK_SECONDS)
        self.shared.listener.close()
        grace = limits.NOTICE_SECONDS + limits.SHUTDOWN_SECONDS + 2
        clean = self._stop(self._workers, grace)
        for helper in self._helpers:
            self._stop([helper], limits.DRAIN_SECONDS / 2)
        self._synced_at = self.shared.signs[JOURNALED_TO] = 0.0
        self._watch_outbox()
        if self.shared.signs[OUTBOX_BYTES]:
            log.warning(
                "Decisions wait in the outbox for the next start",
                extra={"outbox": self.shared.outbox},
            )
        if not clean:
            raise AskanceError("a worker did not stop cleanly; see the log")

    def _reload(self) -> None:
        """A large model, or one with kernels to compile, takes long. The outbox is synced
        meanwhile, but nothing is forked beside the thread."""
        with ThreadPoolExecutor(1) as pool:
            polling = pool.submit(self._files.poll, self._send, self._refused)
            while wait([polling], _TICK_SECONDS).not_done:
                self._watch_outbox()
        polling.result()

    def _tend(self, processes: list[_Process]) -> None:
        for process in processes:
            if process.pid and (status := self._ended(process)) is not None:
                details = {"status": status}
                log.error(f"A {process.name} died and is being replaced", extra=details)
                self._counters.add("worker_restarts")
                again = time.monotonic() - process.started < _SETTLED_SECONDS
                process.pause = min(2 * process.pause + _TICK_SECONDS, _LONGEST_PAUSE) * again
                process.due = time.monotonic() + process.pause
            if not process.pid and time.monotonic() >= process.due and not self._stop_signals:
                self._fork(process)
        self._watch_outbox()

    def _ended(self, process: _Process) -> int | None:
        """Its exit status, if it has ended. One that is frozen is killed."""
        ended, status = os.waitpid(process.pid, os.WNOHANG)
        if ended:
            process.pid = 0
            _hang_up(process)
            clear_gauges(self.shared.counters[process.index])
            return os.waitstatus_to_exitcode(status)
        beats = self.shared.beats[process.index]
        process.silent_ticks = process.silent_ticks + 1 if beats == process.beats else 0
        process.beats = beats
        if process.silent_ticks == int(limits.FROZEN_SECONDS / _TICK_SECONDS):
            log.error(f"A {process.name} is frozen, and is being killed")
            os.kill(process.pid, signal.SIGKILL)
        return None

    def _fork(self, process: _Process) -> None:
        process.channel, theirs = socket.socketpair()
        process.started, process.silent_ticks = time.monotonic(), 0
        if pid := os.fork():
            process.pid = pid
            theirs.close()
            return
        status = 1
        try:
            for other in (*self._workers, *self._helpers):
                _hang_up(other)
            if process not in self._workers:
                self.shared.listener.close()
            with suppress(OSError):  # what top and ps show, on Linux
                Path("/proc/self/comm").write_text(f"askance {process.name.split()[-1]}")
            own = Child(self.shared, process.index, theirs, self._files.served)
            del self._files.served  # or this model would outlive every later one
            status = process.run(own)
        except BaseException:
            log.exception(f"The {process.name} failed")
        os._exit(status)

    def _stop(self, processes: list[_Process], seconds: float) -> bool:
        deadline, clean = time.monotonic() + seconds, True
        for process in processes:
            _hang_up(process)
        while running := [process for process in processes if process.pid]:
            for process in running:
                if time.monotonic() > deadline:
                    os.kill(process.pid, signal.SIGKILL)
                clean &= not self._ended(process)
            self._watch_outbox()
            time.sleep(_TICK_SECONDS)
        return clean

    def _watch_outbox(self) -> None:
        if not self.shared.outbox or time.monotonic() < self._synced_at + _SYNC_SECONDS / 4:
            return
        self._synced_at, sizes = time.monotonic(), outbox.file_sizes(self.shared.outbox)
        signs = self.shared.signs
        # The journal's commits are synced, and a sync here would hold up the workers' next append.
        if signs[JOURNALED_TO] < time.monotonic() - _SYNC_SECONDS:
            outbox.sync([path for path, size in sizes.items() if size != self._synced.get(path)])
            self._synced = sizes
        signs[OUTBOX_BYTES], signs[OUTBOX_AGE] = sum(sizes.values()), outbox.age(sizes)
        self._counters.set("outbox_bytes", to=signs[OUTBOX_BYTES])
        self._counters.set("outbox_age_seconds", to=signs[OUTBOX_AGE])

    def _send(self, copy: Copy) -> None:
        for process in (*self._workers, *self._helpers):
            if process.channel:
                with suppress(OSError):  # it has died, and its replacement starts with this file
                    child.send(process.channel, copy)
        if copy.role == "policy":
            self._counters.add("policy_reloads", "ok")

    def _refused(self, role: Role) -> None:
        if role == "policy":
            self._counters.add("policy_reloads", "failed")
        else:
            self._counters.add("model_reloads", "failed", amount=len(self._workers))


def _hang_up(process: _Process) -> None:
    if process.channel:
        process.channel.close()
        process.channel = None
