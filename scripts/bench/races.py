"""Servers taking turns on one core, under load from another, and the tables of how they did."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field

from askance.journal.outbox import file_sizes
from harness import duration, print_table
from load import Result, Traffic, at_fixed_rate, flat_out
from servers import Process, Server, until

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
CONNECTIONS, BATCH_CONNECTIONS, FIXED_RATE = 32, 2, 5000


@contextmanager
def on_server_core(server: Process) -> Iterator[Process]:
    """Every process and thread that it starts inherits the one core."""
    os.sched_setaffinity(0, {SERVER_CORE})
    with server:
        os.sched_setaffinity(0, {CLIENT_CORE})
        yield server


@dataclass
class Entrant:
    name: str
    server: Process
    traffic: Traffic
    path: str = "/v1/score"
    rows: int = 1
    runs: list[Result] = field(default_factory=list)
    cpu: Counter[str] = field(default_factory=Counter)
    outbox: list[int] = field(default_factory=list)  # its bytes, all through the last run

    def run(self, seconds: int) -> None:
        """The work that it leaves is finished before the next one's turn, and counts as CPU."""
        connections = CONNECTIONS if self.rows == 1 else BATCH_CONNECTIONS
        load = self.server, self.path, self.traffic, connections, seconds, self.rows
        self.cpu.subtract(self._cpu_seconds())
        self.outbox.clear()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(flat_out, *load)
            while wait([running], 0.1).not_done:
                self.outbox.append(self._outbox_bytes())
        self.runs.append(running.result())
        self.settle()
        self.cpu.update(self._cpu_seconds())

    def settle(self) -> None:
        until(lambda: not self._outbox_bytes(), 300)

    def cells(self) -> list[str]:
        rows, half = sum(run.rows for run in self.runs), len(self.outbox) // 2
        cpu = " + ".join(f"{1e6 * spent / rows:.1f}" for spent in self.cpu.values())
        if not isinstance(self.server, Server):
            return [cpu, "", ""]
        peaks = (max(part) / 1e6 for part in (self.outbox[:half], self.outbox[half:]))
        return [cpu, "{:.0f}, {:.0f}".format(*peaks), self.shares()]

    def shares(self) -> str:
        """A fair run has few flags, and neither retries nor degraded answers."""
        if not isinstance(self.server, Server):
            return ""
        metric, names = self.server.metric, ("flagged", "retries", "degraded")
        counts = {name: metric(f"{name}_total") for name in names}
        total = metric("transactions_total")
        return ", ".join(f"{count / total:.2%} {name}" for name, count in counts.items() if count)

    def _outbox_bytes(self) -> int:
        folders = self.server.folder.glob("*/outbox*")
        return sum(sum(file_sizes(folder).values()) for folder in folders)

    def _cpu_seconds(self) -> dict[str, float]:
        pids = {"all": [self.server.pid]}
        if isinstance(self.server, Server):
            pids = {kind: self.server.children(kind) for kind in ("worker", "writer", "keeper")}
            pids["keeper"].append(self.server.pid)
        # The id of another process's CPU clock, as clock_getcpuclockid makes it.
        return {
            kind: sum(time.clock_gettime(~pid << 3 | 2) for pid in own)
            for kind, own in pids.items()
        }


def race(title: str, entrants: Sequence[Entrant], seconds: int, rounds: int) -> None:
    """Each is compared with the last. All the rounds count."""
    for entrant in entrants:
        entrant.run(1)
        entrant.runs.clear()
        entrant.cpu.clear()
    for entrant in [*entrants] * rounds:
        entrant.run(seconds)
    rates = [sum(r.rows for r in e.runs) / sum(r.seconds for r in e.runs) for e in entrants]
    header = ["Service", "Rows/s", "Ratio", "CPU µs/row: worker + writer + others"]
    print_table(
        title,
        [*header, "Outbox peak, MB: first half, second", "Traffic"],
        (
            [entrant.name, f"{rate:,.0f}", f"{rate / rates[-1]:.2f}x", *entrant.cells()]
            for entrant, rate in zip(entrants, rates, strict=True)
        ),
    )


def latencies(title: str, entrants: Sequence[Entrant], seconds: int, rounds: int) -> None:
    """At a fixed rate, in the round with the middle p99; and on one connection."""

    def row(entrant: Entrant) -> list[str]:
        load = entrant.server, entrant.path, entrant.traffic
        alone = flat_out(*load, 1, 1)
        runs = [at_fixed_rate(*load, FIXED_RATE, seconds) for _ in range(rounds)]
        middle = sorted(runs, key=lambda run: run.p99)[rounds // 2]
        entrant.settle()
        times = map(duration, (middle.median, middle.p99, alone.median, alone.p99))
        return [entrant.name, f"{middle.rate:,.0f}", *times, entrant.shares()]

    header = ["Service", "Achieved", "p50", "p99", "One connection, p50", "p99", "Traffic"]
    print_table(f"{title}, at {FIXED_RATE:,} requests/s", header, map(row, entrants))
