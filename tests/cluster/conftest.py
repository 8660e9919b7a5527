import json
import subprocess
import sys
import time

import pytest
from distributed import Client


class Cluster:
    """A scheduler and workers, each a process of its own."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        found = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", found)
        while not found.exists() or not found.read_text().endswith("}"):
            assert self.processes[0].poll() is None, self.log()
            time.sleep(0.05)
        self.address = json.loads(found.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self):
        options = "--nthreads", "1", "--no-nanny", "--local-directory", self.folder
        self._start("worker", self.address, *options)

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, _private_secret):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.add_worker()
        cluster.add_worker()
        cluster.client.wait_for_workers(2, 120)
        yield cluster
    finally:
        cluster.stop()
