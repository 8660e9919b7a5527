"""What the supervisor shares with the processes that it forks, and each one's end of it."""

import os
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

from askance.engine.live.administration import journal_key
from askance.history.guarded import Outage
from askance.journal.database import Journal
from askance.kernels.arrays import Floats
from askance.service.model_files import Copy, Served
from askance.service.settings import Settings
from askance.service.telemetry.drift_window import DriftWindow
from askance.service.telemetry.shared_counters import Counters

BEAT_SECONDS = 0.2
# Places in `Shared.signs`.
OUTBOX_BYTES, OUTBOX_AGE, KEEPER_SETTLED, JOURNALED_TO = range(4)


@dataclass(frozen=True)
class Shared:
    """Made once, before any process is forked."""

    settings: Settings
    listener: socket.socket
    outbox: Path | None
    journal: str | None
    counters: list[Counters]  # each child's, then the supervisor's
    beats: Floats  # each child's
    signs: Floats
    outage: Outage
    recent: DriftWindow


class Child:
    def __init__(self, shared: Shared, index: int, channel: socket.socket, served: Served) -> None:
        self.shared, self.counters, self.served = shared, shared.counters[index], served
        self.key = journal_key(served.model) if shared.journal else served.model.key
        self.journal = Journal(shared.journal, self.key) if shared.journal else None
        # Set once the supervisor has closed the channel, or died.
        self.stopping = False
        self._index, self._channel = index, channel
        channel.setblocking(False)

    def beat(self) -> None:
        self.shared.beats[self._index] += 1

    def beat_in_background(self) -> None:
        """For a process that may rightly wait long for a database."""

        def beat() -> None:
            while not time.sleep(BEAT_SECONDS):  # type: ignore[func-returns-value]
                self.beat()

        threading.Thread(target=beat, daemon=True).start()

    def receive(self) -> Copy | None:
        """The next file that the supervisor has passed."""
        try:
            message, descriptors, _, _ = socket.recv_fds(self._channel, _MESSAGE_BYTES, 1)
        except BlockingIOError:
            return None
        except ConnectionError:
            message = b""
        self.stopping = not message
        return Copy._make([*orjson.loads(message), descriptors[0]]) if message else None

    def adopt(self, copy: Copy) -> None:
        try:
            self.served = self.served.updated(copy, self.shared.settings)
        finally:
            os.close(copy.descriptor)

    def adopt_all(self) -> None:
        while copy := self.receive():
            self.adopt(copy)


_MESSAGE_BYTES = 128


def send(channel: socket.socket, copy: Copy) -> None:
    socket.send_fds(channel, [orjson.dumps(copy[:-1]).ljust(_MESSAGE_BYTES)], [copy.descriptor])
