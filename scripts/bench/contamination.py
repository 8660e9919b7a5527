"""Masking and swamping: recall and false alarms as anomalies fill the training data.

Ordinary rows are correlated Gaussians in 10 features. Anomalies lie 6 deviations from their
centre: in one tight cluster (a fraud ring), or scattered in all directions. Each detector, with its
default settings, flags new rows above the score that the top 1%, or the contaminated share if that
is larger, of held-out contaminated rows reach. A masked anomaly so hands its flag to another row.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from askance.detectors import DETECTORS
from askance.kernels.arrays import Floats
from harness import correlated, one_thread, print_table

ROWS, FEATURES, DISTANCE = 4000, 10, 6.0
SHARES = (0.0, 0.01, 0.05, 0.1, 0.2)


def anomalies(count: int, seed: int, *, clustered: bool) -> Floats:
    rng = np.random.default_rng([seed, 1])
    directions = rng.standard_normal((1 if clustered else count, FEATURES))
    centres = DISTANCE * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    rows: Floats = centres + 0.2 * rng.standard_normal((count, FEATURES))
    return rows


def rates(name: str, share: float, seed: int, *, clustered: bool) -> tuple[float, float]:
    """Recall, and the share of ordinary rows flagged."""
    ordinary = np.split(correlated(3 * ROWS, FEATURES, seed), 3)
    strange = np.split(anomalies(3 * ROWS, seed, clustered=clustered), 3)
    count = round(share * ROWS)
    training, held_out = (np.vstack([strange[n][:count], ordinary[n][count:]]) for n in (0, 1))
    detector = DETECTORS[name].fit(np.random.default_rng(seed).permutation(training), seed=seed)
    bar = np.quantile(detector.score(held_out), 1 - max(share, 0.01))
    return (detector.score(strange[2]) > bar).mean(), (detector.score(ordinary[2]) > bar).mean()


def results(names: list[str], seeds: int, *, clustered: bool) -> Iterator[list[str]]:
    for name in names:
        means = (
            np.mean([rates(name, share, seed, clustered=clustered) for seed in range(seeds)], 0)
            for share in SHARES
        )
        yield [f"`{name}`", *(f"{100 * found:.0f} / {100 * false:.1f}" for found, false in means)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default=",".join(DETECTORS), help="detectors, with commas")
    given = parser.parse_args()
    one_thread()
    for kind in ("Clustered", "Scattered"):
        print_table(
            f"{kind} anomalies: recall % / false alarms %, mean of {given.seeds} seeds",
            ["Contamination", *(f"{share:.0%}" for share in SHARES)],
            results(given.only.split(","), given.seeds, clustered=kind == "Clustered"),
        )


if __name__ == "__main__":
    main()
