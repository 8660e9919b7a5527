"""`askance`, with constants replaced from OVERRIDES, and a report written on SIGUSR1."""

import json
import os
import signal
import socket
import sys
from importlib import import_module
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from askance.atomic import replacing
from askance.cli.main import main

# Before the modules that import these names are loaded.
for dotted, value in json.loads(os.environ["OVERRIDES"]).items():
    module, _, name = f"askance.{dotted}".rpartition(".")
    assert hasattr(import_module(module), name)
    setattr(import_module(module), name, value)

Worker = import_module("askance.service.workers.worker").Worker
Connection = import_module("askance.service.workers.connection").Connection
run, connection_made = Worker.run, Connection.connection_made
undelayed = set()


def signatures():
    return {
        f"{name}.{kernel.__name__}{signature}"
        for name, module in list(sys.modules.items())
        if name.startswith("askance.")
        for kernel in vars(module).values()
        if isinstance(kernel, Dispatcher)
        for signature in kernel.signatures
    }


def reporting_run(worker):
    warm = signatures()

    def report(*_):
        found = {"warm": len(warm), "late": sorted(signatures() - warm), "undelayed": [*undelayed]}
        with replacing(Path("report.json")) as scratch:
            scratch.write_text(json.dumps(found))

    signal.signal(signal.SIGUSR1, report)
    return run(worker)


def noting_delay(connection, transport):
    accepted = transport.get_extra_info("socket")
    undelayed.add(bool(accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)))
    connection_made(connection, transport)


Worker.run, Connection.connection_made = reporting_run, noting_delay
main()
