"""A real `askance review` process on loopback, for tests and benchmarks."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx

from servers import HOST, Process


class Console(Process):
    def __init__(
        self, folder: Path, model: Path, journal: str, environment: Mapping[str, str] | None = None
    ) -> None:
        keys = {"ASKANCE_API_KEYS": "", "ASKANCE_ADMIN_KEYS": ""}
        super().__init__(folder, {**keys, **(environment or {})})
        self._arguments = [model, "--host", HOST, "--port", self.port, "--journal", journal]
        self.url = f"http://{HOST}:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def command(self) -> Sequence[object]:
        return [sys.executable, "-m", "askance", "review", *self._arguments]

    def ready(self) -> bool:
        with suppress(httpx.TransportError):
            return super().ready() and self.http.get("/healthz").is_success
        return False

    def close(self) -> None:
        self.http.close()
        super().close()
