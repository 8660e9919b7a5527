"""Background work that shares a core with a worker.

The kernel lets a process run until its next tick, often 4 ms away, whatever its priority. Payments
would wait that long, so the process hands the core back sooner by itself.
"""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TURN_SECONDS = 0.0004


@contextmanager
def giving_way(seconds: float) -> Iterator[None]:
    """For the main thread. Work that takes longer than `seconds` is behind, and goes flat out."""
    end = time.monotonic() + seconds

    def give_way(*_: object) -> None:
        os.sched_yield()
        if time.monotonic() < end:
            signal.setitimer(signal.ITIMER_REAL, _TURN_SECONDS)

    signal.signal(signal.SIGALRM, give_way)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, _TURN_SECONDS)
    try:
        yield
    finally:
        end = 0.0
        signal.setitimer(signal.ITIMER_REAL, 0)
