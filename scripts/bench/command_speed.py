"""The commands as whole processes on all cores, start-up, and the Python API."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from coniferest.isoforest import IsolationForest

import askance
from harness import best_of, duration, print_table
from servers import Server
from workloads import card_payments, numbers

ROLES = "--id id --time time --amount amount --entity customer --entity terminal"
HANDBOOK_ROLES = (
    "--id TRANSACTION_ID --time TX_DATETIME --amount TX_AMOUNT "
    "--entity CUSTOMER_ID --entity TERMINAL_ID"
)
# A child's peak memory would count this process's at the fork, so a small parent goes between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_PEER_SCORE = """
import sys, polars as pl
from coniferest.isoforest import IsolationForest
rows = pl.read_parquet(sys.argv[1])
X = rows.cast(pl.Float32).to_numpy(order="c")
rows.with_columns(score=IsolationForest().fit(X).score_samples(X)).write_parquet("peer.parquet")
"""


def timed(folder: Path, name: str, rows: int, command: list[str], runs: int = 2) -> list[object]:
    def once() -> tuple[float, ...]:
        whole = [sys.executable, "-c", _MEASURE, sys.executable, *command]
        return tuple(map(float, subprocess.check_output(whole, cwd=folder).split()))

    seconds, kilobytes = min(once() for _ in range(runs))
    speed = f"{rows / seconds:,.0f}" if rows > 1 else ""
    return [
        name,
        f"{rows:,}" if rows else "",
        duration(seconds),
        speed,
        f"{kilobytes / 1024:,.0f} MB",
    ]


def run(folder: Path, name: str, rows: int, line: str, runs: int = 2) -> list[object]:
    return timed(folder, name, rows, ["-m", "askance", *line.split()], runs)


def files(folder: Path, data: Path | None) -> Iterator[list[object]]:
    for features, rows in ((5, 1_000_000), (300, 100_000), (30, 1_000_000)):
        table, shape = numbers(rows, features), f"{features} features"
        table.write_parquet(folder / "numbers.parquet")
        yield run(folder, f"train, {shape}", rows, "train numbers.parquet --out numbers.askance", 1)
        line = "score numbers.askance numbers.parquet --out out.parquet"
        yield run(folder, f"score, {shape}", rows, line)
        peer = ["-c", _PEER_SCORE, "numbers.parquet"]
        yield timed(folder, f"Polars + coniferest, bare scores, {shape}", rows, peer)
    table.head(1).write_parquet(folder / "one.parquet")
    table.with_columns(fraud=pl.col("x0") > 3).write_csv(folder / "numbers.csv")
    yield run(folder, "score, one row", 1, "score numbers.askance one.parquet --out out.parquet")
    yield run(folder, "score, CSV to CSV", rows, "score numbers.askance numbers.csv --out out.csv")
    if data:
        (folder / "handbook.parquet").symlink_to(data.absolute() / "payments/handbook.parquet")
        line = f"train handbook.parquet {HANDBOOK_ROLES} --out h.askance"
        yield run(folder, "train, the Handbook", 718_601, line, 1)
        line = "score h.askance handbook.parquet --out out.parquet"
        yield run(folder, "score, the Handbook", 718_601, line)


def other_commands(folder: Path, largest: int) -> Iterator[list[object]]:
    yield run(folder, "--help", 0, "--help", 5)
    line = "evaluate numbers.askance numbers.csv --label fraud --report r.html"
    yield run(folder, "evaluate --report, CSV", 1_000_000, line)
    yield run(folder, "inspect", 0, "inspect numbers.askance")
    for rows in (largest // 10, largest):
        card_payments(rows, 1.7e9).write_parquet(folder / "cards.parquet")
        runs, model = 1 if rows > 2e6 else 2, f"cards{rows}.askance"
        line = f"train cards.parquet {ROLES} --out {model}"
        yield run(folder, "train, two entities", rows, line, runs)
        line = f"score {model} cards.parquet --out out.parquet"
        yield run(folder, "score, two entities", rows, line, runs)


def start_up(folder: Path, model: str) -> list[object]:
    def seconds(environment: dict[str, str]) -> float:
        server = Server(folder / "serving", folder / model, environment=environment)
        start = time.perf_counter()
        with server:
            return time.perf_counter() - start

    with TemporaryDirectory() as empty:
        cold = seconds({"XDG_CACHE_HOME": empty, "NUMBA_CACHE_DIR": empty})
    return [model, duration(min(seconds({}) for _ in range(4))), duration(cold)]


def python_api() -> Iterator[list[object]]:
    for features in (5, 30, 300):
        rows = numbers(50_000, features)
        model, record = askance.train(rows), rows.row(0, named=True)
        X = rows.to_numpy(order="c").astype(np.float32)
        forest = IsolationForest(random_seed=0).fit(X)

        def peer_one(record: dict = record, forest: IsolationForest = forest) -> object:
            row = np.array([list(record.values())], np.float32)
            return forest.score_samples(row), forest.feature_signature(row)

        calls = {
            "train, 50,000 rows": (partial(askance.train, rows), partial(forest.fit, X)),
            "score_one": (partial(model.score_one, record), peer_one),
            "score, 50,000 rows": (partial(model.score, rows), partial(forest.score_samples, X)),
        }
        for name, pair in calls.items():
            yield [name, features, *(duration(best_of(call)) for call in pair)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds payments/")
    parser.add_argument("--largest", type=int, default=10_000_000, help="rows, with history")
    parser.add_argument("--files-only", action="store_true", help="stop after the first table")
    options = parser.parse_args()
    os.environ.setdefault("ASKANCE_SECRET", "for this benchmark only")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with TemporaryDirectory() as name:
        folder = Path(name)
        header = ["Command", "Rows", "Time", "Rows/s", "Peak memory"]
        print_table("Files", header, files(folder, options.data))
        if options.files_only:
            return
        print_table("Other commands", header, other_commands(folder, options.largest))
        models = ("numbers.askance", f"cards{options.largest // 10}.askance")
        header = ["Model", "Kernels cached", "Not cached"]
        print_table("serve, until ready", header, (start_up(folder, model) for model in models))
    print_table("Python", ["Call", "Features", "Default model", "coniferest"], python_api())


if __name__ == "__main__":
    main()
