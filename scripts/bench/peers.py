"""The servers that Askance is measured beside."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import httpx

from servers import HOST, Process

_TRAIN_FOREST = """
import joblib, numpy, sklearn.ensemble as e
rows = numpy.random.default_rng(0).normal(size=(9000, 30))
joblib.dump(e.IsolationForest().fit(rows), "m.joblib")
"""


class Script(Process):
    """A server in this folder, which takes its port and then these arguments."""

    def __init__(self, folder: Path, name: str, *arguments: object) -> None:
        super().__init__(folder)
        self._script, self._arguments = Path(__file__).with_name(f"{name}.py"), arguments

    def command(self) -> Sequence[object]:
        return [sys.executable, self._script, self.port, *self._arguments]


class MLServer(Process):
    """It pins older libraries, so it lives in an environment of its own."""

    def __init__(self, folder: Path, environment: Path) -> None:
        super().__init__(folder)
        self._programs = environment.absolute() / "bin"
        subprocess.run([self._programs / "python", "-c", _TRAIN_FOREST], cwd=folder, check=True)
        model = {"name": "model", "implementation": "mlserver_sklearn.SKLearnModel"}
        settings = {"host": HOST, "http_port": self.port, "grpc_port": 0, "metrics_port": 0}
        settings |= {"parallel_workers": 0, "debug": False}
        (folder / "model-settings.json").write_text(
            json.dumps(model | {"parameters": {"uri": "m.joblib"}})
        )
        (folder / "settings.json").write_text(json.dumps(settings))

    def command(self) -> Sequence[object]:
        return [self._programs / "mlserver", "start", self.folder]

    def ready(self) -> bool:
        with suppress(httpx.TransportError):
            url = f"http://{HOST}:{self.port}/v2/models/model/ready"
            return httpx.get(url, trust_env=False).is_success
        return False
