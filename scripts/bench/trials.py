"""Try to break the service: kills, outages, damage and bad input, on loopback and simulated data.

Needs Linux, Redis, PostgreSQL, sqlite3 and Schemathesis, and root to mount a small disk. The exit
status is 1 if any trial fails.
"""

import argparse
import asyncio
import os
import resource
import secrets
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

import trials_crashes as crashes
import trials_damage as damage
import trials_input as bad_input
import trials_memory as memory
import trials_restoring as restoring
from trials_bench import Bench, Figure

TRIAL_SECONDS = 900
TRIALS = {
    trial.__name__: trial
    for trial in (
        *(crashes.kills, crashes.shared_kills, crashes.frozen, crashes.replicas),
        *(crashes.postgresql_outage, crashes.redis_outage, crashes.redis_frozen),
        *(damage.full_disk, damage.full_outbox),
        *(damage.flipped_bits, damage.power_cuts, restoring.rebuilds, restoring.backups),
        *(memory.swaps, memory.large_swap, memory.retry_keys, bad_input.fuzzing, bad_input.floods),
    )
}


def run(name: str, bench: Bench) -> bool:
    print(f"\n{name}: {TRIALS[name].__doc__}", flush=True)
    started = time.monotonic()
    try:
        with bench.servers:
            figures = uvloop.run(asyncio.wait_for(TRIALS[name](bench), TRIAL_SECONDS))
    except Exception as error:
        traceback.print_exc()
        figures = [Figure("did not finish", type(error).__name__, False)]
    for label, value, passed in figures:
        print(f"  {({True: 'pass', False: 'FAIL', None: ''})[passed]:4}  {label}: {value}")
    passed = all(figure.passed is not False for figure in figures)
    print(f"  {'PASSED' if passed else 'FAILED'} in {time.monotonic() - started:.0f} s", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--folder", type=Path, help="keeps the servers' logs and files")
    options = parser.parse_args()
    with suppress(ValueError):  # the usual limit is about the number of stalled connections
        resource.setrlimit(
            resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2
        )
    os.environ["ASKANCE_SECRET"] = secrets.token_hex(32)
    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(TemporaryDirectory()))
        bench = Bench(folder.absolute(), options.scale, stack)
        outcomes = [run(name, bench) for name in options.only]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
