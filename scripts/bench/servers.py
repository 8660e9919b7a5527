"""Real `askance serve`, Redis and PostgreSQL processes on loopback, for tests and benchmarks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import lmdb
import psycopg
import redis
from prometheus_client.parser import text_string_to_metric_families

from askance import Model
from askance.addresses import escaped
from askance.history import shared
from askance.history.advance import unpack
from askance.history.store import checked

HOST = "127.0.0.1"
# A first start compiles kernels.
START_SECONDS = 120

Found = TypeVar("Found")


def until(probe: Callable[[], Found], seconds: float = 30) -> Found:
    """The first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.03)
    return found


class StartError(Exception):
    """The process ended instead of serving. The message is what it wrote."""


class Process:
    """It keeps its port and log across restarts. Leaving `with` kills it and its children."""

    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._environment = folder, {**os.environ, **(environment or {})}
        # Bound but not listening: nobody else is given the port while the process is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((HOST, 0))
        self.port: int = self._reservation.getsockname()[1]
        self._log = folder / f"{self.port}.log"
        self._process: subprocess.Popen[bytes] | None = None

    def command(self) -> Sequence[object]:
        raise NotImplementedError

    def ready(self) -> bool:
        with suppress(OSError), socket.create_connection((HOST, self.port), 1):
            return True
        return False

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def log(self) -> str:
        return self._log.read_text()

    def spawn(self, command: list[str]) -> Any:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=self._environment,
                start_new_session=True,
            )

    def start(self) -> None:
        self._process = process = self.spawn([str(part) for part in self.command()])
        until(lambda: process.poll() is not None or self.ready(), START_SECONDS)
        if process.returncode is not None:
            raise StartError(self.log)

    def send(self, number: signal.Signals) -> None:
        os.kill(self.pid, number)

    def wait(self) -> int:
        assert self._process
        return self._process.wait(60)

    def stop(self) -> int:
        """SIGTERM, and the exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()
            self._process = None
            until(lambda: not Process.ready(self))  # children outlive their parent by a moment

    def close(self) -> None:
        self.kill()
        self._reservation.close()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Redis(Process):
    """Its data survives `stop` and `start`."""

    def __init__(
        self, folder: Path, *options: object, password: str | None = None, program: str = ""
    ) -> None:
        super().__init__(folder)
        self._password, self._options = password, options
        self._program = program or os.environ.get("REDIS_SERVER", "redis-server")
        self.url = f"redis://{f':{password}@' if password else ''}{HOST}:{self.port}"

    def command(self) -> Sequence[object]:
        options = ["--bind", HOST, "--port", self.port, "--save", "3600 1"]
        return [self._program, *options, "--requirepass", self._password or "", *self._options]

    def ready(self) -> bool:
        with suppress(redis.RedisError):
            return super().ready() and bool(self.call("PING"))
        return False

    def call(self, *command: object) -> Any:
        with redis.Redis(HOST, self.port, password=self._password) as client:
            return client.execute_command(*command)


def postgresql_program(name: str) -> str | None:
    """Debian keeps them off the path."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else shutil.which(name)


class Postgresql(Process):
    """Its data is in a folder of its own, since it refuses to run as root."""

    PASSWORD = "hun/ter@2"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.data, self._databases = Path(tempfile.mkdtemp(prefix="askance-postgresql-")), 0
        self._user: list[str] = []
        (self.data / "password").write_text(self.PASSWORD)
        if os.geteuid() == 0:
            self._user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            shutil.chown(self.data, "nobody")
        options = ["-U", "askance", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "db"]
        command = [*self._user, postgresql_program("initdb"), *options]
        subprocess.run(command, cwd=self.data, check=True, capture_output=True)

    def command(self) -> Sequence[object]:
        options = ["-D", self.data / "db", "-h", HOST, "-p", self.port, "-k", self.data]
        return [*self._user, postgresql_program("postgres"), *options]

    def ready(self) -> bool:
        with suppress(psycopg.OperationalError):
            return super().ready() and bool(self.call("SELECT 1"))
        return False

    def call(self, query: str, database: str = "postgres") -> list[Any]:
        login = {"user": "askance", "password": self.PASSWORD, "dbname": database}
        with psycopg.connect(host=HOST, port=self.port, autocommit=True, **login) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def new_database(self) -> str:
        """Its URL."""
        self._databases += 1
        self.call(f"CREATE DATABASE journal{self._databases}")
        return f"postgresql://askance:{self.PASSWORD}@{HOST}:{self.port}/journal{self._databases}"

    def stop(self) -> int:
        self.send(signal.SIGINT)  # on SIGTERM it would wait for its clients to leave
        return self.wait()

    def close(self) -> None:
        if self._process and self._process.poll() is None:
            self.stop()
        super().close()
        shutil.rmtree(self.data)


class Server(Process):
    """`options` are those of `askance serve`. `program` is what Python runs in its place."""

    def __init__(
        self,
        folder: Path,
        model: Path,
        *,
        workers: int = 1,
        api_keys: Sequence[str] = (),
        admin_keys: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        program: Sequence[object] = ("-m", "askance"),
        verify: Any = True,
        **options: object,
    ) -> None:
        variables = {
            "ASKANCE_API_KEYS": ",".join(api_keys),
            "ASKANCE_ADMIN_KEYS": ",".join(admin_keys),
            # Servers side by side share bytecode. Where none is kept, starts are twice as slow.
            "PYTHONPYCACHEPREFIX": str(folder.parent / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        super().__init__(folder, {**variables, **(environment or {})})
        self.model, self._program, self._workers = model, program, workers
        self.state = str(options.get("state", folder / "state"))
        self.journal = str(options.get("journal", f"{self.state}/journal.sqlite"))
        self._options = {"host": HOST, "workers": workers, "state": self.state, **options}
        self.url = f"{'https' if 'ssl_certfile' in options else 'http'}://{HOST}:{self.port}"
        self.headers = {"Authorization": f"Bearer {api_keys[0]}"} if api_keys else {}
        # A new connection for each request, so that requests spread over the workers.
        self.http = httpx.Client(
            base_url=self.url,
            headers=self.headers,
            timeout=60,
            limits=httpx.Limits(max_keepalive_connections=0),
            verify=verify,
            trust_env=False,
        )

    def command(self) -> Sequence[object]:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in self._options.items()]
        return [sys.executable, *self._program, "serve", self.model, "--port", self.port, *options]

    def ready(self) -> bool:
        with suppress(httpx.TransportError):  # it listens before it has checked its store
            return super().ready() and self.metric("workers") == self._workers
        return False

    def close(self) -> None:
        self.http.close()
        super().close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series `askance_NAME` that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"askance_{name}" and labels.items() <= sample.labels.items()
        )

    def run(
        self, command: str, *arguments: object, keys: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Another of askance's commands, on this server's model and live data."""
        places = [f"--{n}={self._options[n]}" for n in ("state", "journal") if n in self._options]
        line = [sys.executable, "-m", "askance", command, self.model, *arguments, *places]
        return subprocess.run(
            [str(part) for part in line],
            input=keys,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self._environment,
        )

    def events(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.splitlines()]

    def entered(self, model: Model, payment: dict[str, Any]) -> int:
        """How many payments the store has counted for this one's first entity, beyond training."""
        return self.counted(model, model.decoder.row(payment).tokens[:1])[0]

    def counted(self, model: Model, tokens: Sequence[int]) -> list[int]:
        assert model.history
        keys = [token.to_bytes(8) for token in tokens]
        if "://" in self.state:
            with redis.Redis.from_url(escaped(self.state)) as client:
                sealed = client.hmget(shared.HASH, [shared.PREFIXES.records + key for key in keys])
        else:
            with lmdb.open(self.state, readonly=True, max_dbs=4) as env, env.begin() as txn:
                table = env.open_db(b"records", txn, create=False)
                sealed = [txn.get(key, db=table) for key in keys]
        return [
            int(unpack(stored or seeded)["lifetime"] - unpack(seeded)["lifetime"])
            for stored, seeded in zip(
                checked(keys, sealed), map(model.history.seed.get, tokens), strict=True
            )
        ]

    def children(self, kind: str = "") -> list[int]:
        """`kind` is worker, keeper or writer."""
        found = []
        for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            with suppress(OSError):
                found += [int(pid)] * Path(f"/proc/{pid}/comm").read_text().strip().endswith(kind)
        return found

    def workers(self) -> list[int]:
        return self.children("worker")

    def megabytes(self, measure: str = "RssAnon") -> float:
        """Summed over the workers. The default leaves out mapped files, such as the store's."""
        lines = [
            line.split()
            for pid in self.workers()
            for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        ]
        return sum(int(line[1]) for line in lines if line[0] == f"{measure}:") / 1024
