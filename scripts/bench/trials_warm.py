"""Starting `askance serve` by forking a process that has loaded its code and kernels.

The trials start it hundreds of times. As a program, this takes a model, and then a command on each
line of its input. It answers each with a process id.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from servers import Server, until


class Forked:
    """As much of a `Popen` as a server needs. Its exit status is not known."""

    returncode: int | None = None

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def poll(self) -> int | None:
        self.returncode = None if Path(f"/proc/{self.pid}").exists() else -1
        return self.returncode

    def wait(self, seconds: float) -> int:
        return until(self.poll, seconds)


class Forker(subprocess.Popen[str]):
    def __init__(self, model: Path) -> None:
        pipe, self._turn = subprocess.PIPE, threading.Lock()
        super().__init__([sys.executable, __file__, model], stdin=pipe, stdout=pipe, text=True)

    def fork(self, *request: object) -> Forked:
        with self._turn:
            print(json.dumps(request, default=str), file=self.stdin, flush=True)
            return Forked(int(self.stdout.readline()))


class WarmServer(Server):
    def __init__(self, forker: Forker, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._forker = forker

    def spawn(self, command: list[str]) -> Forked:
        self._log.touch()
        return self._forker.fork(command[2:], self.folder, self._log, self._environment)


def fork_on_request(model: Path) -> None:
    import askance.service.workers.supervisor  # noqa: F401
    from askance.cli.main import main
    from askance.service.model_files import WatchedFiles
    from askance.service.settings import Settings

    WatchedFiles(Settings(model=model))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            continue
        sys.argv, folder, log, environment = json.loads(line)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        os.chdir(folder)
        os.environ.update(environment)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        sys.exit(main())


if __name__ == "__main__":
    fork_on_request(Path(sys.argv[1]))
