"""What the benchmarks share: one thread, best-of timing, the data sets and Markdown tables."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from askance.kernels.arrays import Bools, Floats


def one_thread() -> None:
    """Hold the libraries already loaded, those loaded later and child processes to one thread."""
    for library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    threadpool_limits(1)


def best_of(call: Callable[[], object], repeats: int = 5, budget: float = 2.0) -> float:
    """Seconds per call, in the best of `repeats` rounds of about 20 ms or one call.

    The first call only warms up. Slow calls get fewer rounds, to stay near `budget` seconds.
    """

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    call()
    once = timed(1)
    calls = max(int(0.02 / once), 1)
    rounds = min(repeats, int(budget / (once * calls)))
    return min((timed(calls) for _ in range(rounds)), default=once)


def duration(seconds: float) -> str:
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), units[-1])
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows print as they arrive, so a slow benchmark shows its progress. Floats get 3 decimals."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def labelled(path: Path, label: str = "label") -> tuple[Floats, Bools]:
    """A Parquet file's numbers, and which of its rows are anomalies."""
    frame = pl.read_parquet(path)
    return np.ascontiguousarray(frame.drop(label).to_numpy(), float), frame[label].to_numpy() == 1


class OutlierSet(NamedTuple):
    name: str
    past: Floats
    future: Floats
    truth: Bools


def outlier_sets(folder: Path) -> Iterator[OutlierSet]:
    """At most 60,000 shuffled rows of each file: the even ones to train on, the odd to test."""
    for path in sorted(folder.glob("*.parquet")):
        X, truth = labelled(path)
        order = np.random.default_rng(0).permutation(len(X))[:60_000]
        yield OutlierSet(path.stem, X[order[::2]], X[order[1::2]], truth[order[1::2]])


def correlated(rows: int, features: int, seed: int = 0) -> Floats:
    """Gaussian rows of unit variance, three quarters of it from a few shared factors."""
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((max(features // 5, 2), features))
    loadings /= np.linalg.norm(loadings, axis=0)
    shared = rng.standard_normal((rows, len(loadings))) @ loadings
    X: Floats = np.sqrt(0.75) * shared + 0.5 * rng.standard_normal((rows, features))
    return X
