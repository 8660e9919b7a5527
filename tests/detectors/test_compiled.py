"""The kernels' cache and compiler flags."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import askance
from askance.detectors import DETECTORS
from askance.kernels.compiled import kernel

PACKAGE = Path(askance.__file__).parent
HELPER = "from askance.kernels.compiled import step\n@step\ndef value():\n    return {}\n"
# Three ways to import a helper, which itself calls one in a third file.
KERNELS = {
    "by_name": ("from askance.parts.near import value", "value()"),
    "by_module": ("from askance.parts import (\n    near,\n)", "near.value()"),
    "by_alias": ("import askance.parts.near as near", "near.value()"),
}
REPORT = f"""
import importlib
for name in {list(KERNELS)}:
    answer = importlib.import_module("askance." + name).answer
    print(answer(), "cached" if answer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def copy(tmp_path):
    """A package with the real decorators and small kernels of its own."""
    package = tmp_path / "askance"
    (package / "parts").mkdir(parents=True)
    (package / "kernels").mkdir()
    shutil.copy(PACKAGE / "kernels/compiled.py", package / "kernels")
    (package / "__init__.py").touch()
    (package / "parts/__init__.py").touch()
    (package / "far.py").write_text(HELPER.format(1))
    near = "from askance.far import value as far\n" + HELPER.format("far()")
    (package / "parts/near.py").write_text(near)
    for name, (imports, call) in KERNELS.items():
        source = f"from askance.kernels.compiled import kernel\n{imports}\n@kernel\ndef answer():\n"
        (package / f"{name}.py").write_text(f"{source}    return {call}\n")
    return package


def answers(package, cache):
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "PYTHONPATH": str(package.parent)}
    environment.pop("NUMBA_CACHE_DIR", None)
    done = subprocess.run(
        [sys.executable, "-B", "-W", "error", "-c", REPORT],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines())


def test_the_cache_is_used_until_a_helper_in_another_file_is_edited(copy, tmp_path):
    assert answers(copy, tmp_path / "cache") == {"1 compiled"}
    assert answers(copy, tmp_path / "cache") == {"1 cached"}
    (copy / "far.py").write_text(HELPER.format(2))
    assert answers(copy, tmp_path / "cache") == {"2 compiled"}
    assert not list(copy.rglob("__pycache__"))


def test_kernels_run_without_a_writable_cache(copy, tmp_path):
    # Not even root can make a folder inside a file.
    (tmp_path / "file").touch()
    assert answers(copy, tmp_path / "file" / "cache") == {"1 compiled"}
    assert not list(tmp_path.rglob("*.nbi"))


def test_nan_checks_and_the_order_of_sums_survive():
    @kernel
    def probe(value, large):
        return value != value, np.isnan(value), (large + 1.0) - large

    assert probe(np.nan, 1e20) == (True, True, 0.0)


def test_nothing_is_compiled_with_other_flags():
    compiling = re.compile(r"\b(n?jit|vectorize|prange)\b|(fastmath|parallel)\W*[=:]\s*True")
    found = {path for path in PACKAGE.rglob("*.py") if compiling.search(path.read_text("utf-8"))}
    assert found == {PACKAGE / "kernels/compiled.py"}
    assert {match[0] for match in compiling.finditer(found.pop().read_text("utf-8"))} == {"njit"}


@pytest.mark.parametrize("name", DETECTORS)
def test_threads_share_a_detector(name):
    batches = np.random.default_rng(0).standard_normal((16, 200, 5))
    detector = DETECTORS[name].fit(batches[0])
    for method in (detector.score, detector.explain):
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(method, batches))
        np.testing.assert_array_equal(together, [method(batch) for batch in batches])


def test_a_cached_kernel_loads_without_the_compiler(copy, tmp_path):
    program = "import sys, askance.by_name as k; k.answer(); print('scipy.linalg' in sys.modules)"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(copy.parent)}
    command = [sys.executable, "-B", "-c", program]
    loaded = [subprocess.check_output(command, env=environment).strip() for _ in range(2)]
    assert loaded == [b"True", b"False"]
