"""Boosted trees alone on one core, beside LightGBM, TL2cgen and lleaves."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import lightgbm
import numpy as np

from askance.training.tree_export import export_trees
from harness import best_of, correlated, duration, one_thread, print_table

TREES, LEAVES, INPUTS, BATCH = 300, 63, 170, 4096
SIZES = (1, 8, 32, 128, BATCH)

# Run by lleaves' own Python, which has neither Askance nor a recent llvmlite.
LLEAVES = """
import itertools, json, sys, timeit
import lleaves, numpy as np
folder, sizes = sys.argv[1], json.loads(sys.argv[2])
model, rows = lleaves.Model(f"{folder}/model.txt"), np.load(f"{folder}/rows.npy")
model.compile(cache=f"{folder}/lleaves.o", raw_score=True)
np.save(f"{folder}/lleaves.npy", model.predict(rows, n_jobs=1))
def seconds(size):
    batches, calls = itertools.cycle(np.split(rows, len(rows) // size)), len(rows) // size
    call = lambda: model.predict(next(batches), n_jobs=1)
    return min(timeit.repeat(call, number=calls, repeat=7)) / len(rows)
print(json.dumps([seconds(size) for size in sizes]))
"""


def workload() -> tuple[lightgbm.Booster, np.ndarray]:
    """Rare positives, interactions, and missing values in a third of the inputs."""
    rng = np.random.default_rng(0)
    rows = correlated(40_000 + BATCH, INPUTS)
    risk = rows[:, :40] @ rng.normal(0, 0.3, 40) + (rows[:, 40:50] * rows[:, 50:60]).sum(axis=1) / 3
    risk += rng.logistic(size=len(rows))
    rows[:, ::3][rng.random(rows[:, ::3].shape) < 0.2] = np.nan
    data = lightgbm.Dataset(rows[BATCH:], (risk > np.quantile(risk, 0.95))[BATCH:])
    settings = {"objective": "binary", "num_leaves": LEAVES, "learning_rate": 0.04, "verbose": -1}
    return lightgbm.train(settings | {"feature_fraction": 0.5}, data, TREES), rows[:BATCH]


def per_row(predict: Callable[[np.ndarray], object], rows: np.ndarray) -> list[float]:
    """Each call gets other rows than the last, or branch prediction would learn their paths."""

    def seconds(size: int) -> float:
        batches = cycle(np.split(rows, len(rows) // size))
        return best_of(lambda: predict(next(batches)), repeats=7) / size

    return [seconds(min(size, len(rows))) for size in SIZES]


def tl2cgen_predictor(booster: lightgbm.Booster, folder: Path) -> Callable[[np.ndarray], object]:
    import tl2cgen
    import treelite

    library = folder / "tl2cgen.so"
    if not library.exists():
        model = treelite.frontend.from_lightgbm(booster)
        tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 8, "quantize": 1})
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows), pred_margin=True)


def run(folder: Path, lleaves: Path | None) -> None:
    if not (folder / "model.txt").exists():
        booster, rows = workload()
        np.save(folder / "rows.npy", rows)
        booster.save_model(folder / "model.txt")
    booster, rows = lightgbm.Booster(model_file=folder / "model.txt"), np.load(folder / "rows.npy")
    trees = export_trees(booster.model_to_string())
    expected = booster.predict(rows, raw_score=True)

    def measured(predict: Callable[[np.ndarray], object]) -> tuple[list[float], float]:
        return per_row(predict, rows), np.abs(np.ravel(predict(rows)) - expected).max()

    def explain(some: np.ndarray) -> np.ndarray:
        credits = np.empty_like(some)
        trees.margins(some, credits)
        return credits

    peers = {
        "LightGBM": measured(lambda some: booster.predict(some, raw_score=True, num_threads=1)),
        "TL2cgen": measured(tl2cgen_predictor(booster, folder)),
    }
    if lleaves:
        printed = subprocess.check_output([lleaves, "-c", LLEAVES, folder, json.dumps(SIZES)])
        error = np.abs(np.load(folder / "lleaves.npy") - expected).max()
        peers["lleaves"] = json.loads(printed), error
    ours = measured(trees.margins)
    fastest = np.min([seconds for seconds, _ in peers.values()], axis=0)
    explained = per_row(explain, rows)
    theirs = per_row(lambda some: booster.predict(some, pred_contrib=True, num_threads=1), rows[:8])
    unexplained = np.abs(explain(rows).sum(axis=1) + trees.baseline - expected).max()

    def times(ratios: np.ndarray) -> list[str]:
        return [*(f"{ratio:.1f}x" for ratio in ratios), ""]

    print_table(
        f"{TREES} trees of {LEAVES} leaves on {INPUTS} inputs: time per row, by rows in a call",
        ["", *map(str, SIZES), "Largest difference from LightGBM"],
        [
            *(
                [name, *map(duration, seconds), f"{error:.0e}"]
                for name, (seconds, error) in {**peers, "Askance": ours}.items()
            ),
            ["Against the fastest peer", *times(fastest / ours[0])],
            ["LightGBM's attributions (at most 8 rows)", *map(duration, theirs), ""],
            ["Askance with attributions", *map(duration, explained), f"{unexplained:.0e}"],
            ["Against LightGBM's", *times(np.divide(theirs, explained))],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lleaves", type=Path, help="a Python with lleaves and llvmlite<0.44")
    parser.add_argument("--keep", type=Path, help="a folder that keeps compiled peers between runs")
    arguments = parser.parse_args()
    one_thread()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        run(folder, arguments.lleaves)


if __name__ == "__main__":
    main()
