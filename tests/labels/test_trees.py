import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from askance import AskanceError
from askance.training.boosting import fit_trees
from askance.training.tree_export import export_trees


@pytest.fixture(scope="module", params=[(2, 5), (31, 21), (255, 9)], ids=str)
def fitted(request):
    """Inputs with gaps and without, whole numbers, float32, a constant, and a telling absence."""
    leaves, trees = request.param
    rng = np.random.default_rng(leaves)
    rows = rng.normal(size=(6000, 7))
    rows[:, 2] = rng.integers(-3, 4, len(rows))
    rows[:, 3] = rows[:, 3].astype(np.float32)
    rows[:, 6] = 1
    fraud = rows[:, 0] * rows[:, 1] + rows[:, 2] / 2 + np.sin(9 * rows[:, 3]) > rows[:, 4] + 1
    rows[rng.random(len(rows)) < 0.2, 1] = np.nan
    rows[fraud & (rng.random(len(rows)) < 0.3), 5] = np.nan
    settings = {"objective": "binary", "num_leaves": leaves, "min_data_in_leaf": 2, "verbose": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(rows, fraud), trees)
    return booster, export_trees(booster.model_to_string()), rows


def awkward(trees, rows):
    """Values on each threshold and either side of it, missing ones, zeros and extremes."""
    rng = np.random.default_rng(0)
    rows = rows[:1500].copy()
    for column in range(rows.shape[1]):
        cuts = trees.thresholds[(trees.features == column) & (trees.thresholds < 1e300)]
        special = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e301, -1e301, np.inf, -np.inf]
        near = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf)]
        for values, share in ((near, 0.6), (special, 0.15)):
            chosen = rng.random(len(rows)) < share * bool(values)
            rows[chosen, column] = rng.choice(values or [0], chosen.sum())
    return rows


@pytest.mark.parametrize("size", [1, 4, 5, 67, 1500])
def test_every_row_reaches_lightgbms_leaves(fitted, size):
    booster, trees, rows = fitted
    rows = awkward(trees, rows)
    margins = [trees.margins(rows[at : at + size]) for at in range(0, len(rows), size)]
    np.testing.assert_array_equal(np.concatenate(margins), booster.predict(rows, raw_score=True))


def credited(node, row, leaf, credits):
    """The obvious way, on LightGBM's own dump: returns the node's rows, mean, and if it is met."""
    if "leaf_value" in node:
        return node["leaf_count"], node["leaf_value"], node["leaf_index"] == leaf
    sides = [credited(node[side], row, leaf, credits) for side in ("left_child", "right_child")]
    rows = sum(count for count, _, _ in sides)
    mean = sum(count * value for count, value, _ in sides) / rows
    credits[node["split_feature"]] += sum(value - mean for _, value, met in sides if met)
    return rows, mean, any(met for _, _, met in sides)


def test_credits_are_the_changes_in_the_mean_and_add_up(fitted):
    booster, trees, rows = fitted
    rows = awkward(trees, rows)[:66]
    credits, expected = np.full_like(rows, np.nan), np.zeros_like(rows)
    margins = trees.margins(rows, credits)
    dumped = booster.dump_model()["tree_info"]
    for row, leaves, own in zip(rows, booster.predict(rows, pred_leaf=True), expected, strict=True):
        for tree, leaf in zip(dumped, leaves, strict=True):
            credited(tree["tree_structure"], row, leaf, own)
    np.testing.assert_allclose(credits, expected, atol=1e-6)
    np.testing.assert_allclose(trees.baseline + credits.sum(axis=1), margins, atol=1e-6)


def test_a_tree_without_a_split_is_its_one_leaf():
    data = lightgbm.Dataset(np.ones((50, 2)), np.arange(50) < 10)
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 2)
    trees = export_trees(booster.model_to_string())
    for rows in (np.zeros((1, 2)), np.zeros((9, 2))):
        credits = np.ones_like(rows)
        assert trees.margins(rows, credits) == pytest.approx(np.log(10 / 40))
        assert not credits.any()


@pytest.mark.parametrize(
    ("name", "value"),
    [("parted", 255), ("features", 7), ("sizes", 255), ("weights", 0), ("thresholds", np.nan)],
)
def test_malformed_arrays_never_reach_a_kernel(fitted, name, value):
    trees = fitted[1]
    damaged = getattr(trees, name).copy()
    damaged.flat[0] = value
    with pytest.raises(AskanceError):
        replace(trees, **{name: damaged})


def test_a_lack_of_openmp_is_named(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(AskanceError, match="libgomp1"):
        fit_trees(np.zeros((2, 1)), np.array([True, False]), np.zeros(2), 1, 0, quick=True)
