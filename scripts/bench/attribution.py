"""How often a planted cause leads the attributions: `attribution.py DATA_FOLDER`.

One field of an ordinary row that was not trained on moves 8 standard deviations, up or down.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import askance
from askance.detectors import DETECTORS
from askance.kernels.arrays import Floats, Ints
from harness import correlated, labelled, one_thread, print_table

DEVIATIONS = 8


class Trial(NamedTuple):
    training: Floats
    moved: Floats
    causes: Ints


def plant(training: Floats, ordinary: Floats, count: int) -> Trial:
    rng = np.random.default_rng(0)
    moved = rng.choice(ordinary, count, replace=False)
    causes = rng.integers(training.shape[1], size=count)
    steps = DEVIATIONS * training.std(axis=0)[causes]
    moved[np.arange(count), causes] += rng.choice([-1, 1], count) * steps
    return Trial(training, moved, causes)


def ulb(data: Path, count: int) -> Trial:
    X, fraud = labelled(data / "payments" / "ulb.parquet", "Class")
    X = X[:, 1:]  # the first column is a clock, not a quantity
    split = int(0.6 * len(X))
    return plant(X[:split], X[split:][~fraud[split:]], count)


def synthetic(count: int) -> Trial:
    X = correlated(20_000 + count, 30)
    return plant(X[:20_000], X[20_000:], count)


def in_a_model(trial: Trial, **options: Any) -> float:
    model = askance.train(trial.training, **options)
    leading = []
    for row in trial.moved.tolist():
        answer = model.score_one({f"x{column}": value for column, value in enumerate(row)})
        shares = answer["attributions"]
        leading.append(int(max(shares, key=shares.__getitem__).removeprefix("x")))
    return float(np.mean(trial.causes == leading))


def bare(trial: Trial, name: str) -> float:
    """On standardised columns, since several detectors take features at their own scale."""
    centre, spread = trial.training.mean(axis=0), trial.training.std(axis=0)
    detector = DETECTORS[name].fit((trial.training - centre) / spread)
    evidence = detector.explain((trial.moved - centre) / spread)
    return float(np.mean(trial.causes == evidence.argmax(axis=1)))


def results(trials: list[Trial], names: list[str]) -> Iterator[list[str]]:
    yield ["default model", "95%", *(f"{in_a_model(trial):.1%}" for trial in trials), "", ""]
    for name in names:
        shares = [in_a_model(trial, detectors=[name]) for trial in trials]
        shares += [bare(trial, name) for trial in trials]
        yield [name, "90%", *(f"{share:.1%}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds payments/")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--only", default=",".join(DETECTORS), help="detectors, with commas")
    given = parser.parse_args()
    one_thread()
    print_table(
        f"The moved field leads the attributions, of {given.rows:,} rows",
        ["Detector", "Target", "Model, ULB", "Model, synthetic", "Bare, ULB", "Bare, synthetic"],
        results([ulb(given.data, given.rows), synthetic(given.rows)], given.only.split(",")),
    )


if __name__ == "__main__":
    main()
