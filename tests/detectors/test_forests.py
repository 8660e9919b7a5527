"""Both forests against hand-computed values and a plain recursive walk."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import spearmanr
from sklearn import ensemble

from askance import AskanceError
from askance.detectors import ExtendedIsolationForest, IsolationForest
from askance.detectors.iforest_blocks import FEWEST_ROWS
from askance.detectors.trees import average_path

both = pytest.mark.parametrize("kind", [IsolationForest, ExtendedIsolationForest])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def c(size):
    return float(average_path(int(size)))


def splits_of(forest):
    return np.flatnonzero(forest.child != np.arange(len(forest.child)))


def thresholds_of(forest):
    splits = splits_of(forest)
    return [forest.threshold[splits[forest.feature[splits] == f]] for f in range(forest.features)]


def axis_cut(forest, node, row):
    """Whether the row goes right, and each feature's share of the credit."""
    feature = forest.feature[node]
    return row[feature] > forest.threshold[node], np.eye(len(row))[feature]


def oblique_cut(forest, node, row):
    split = np.searchsorted(splits_of(forest), node)
    terms = forest.normals[split] * (row - forest.centre) / forest.unit
    return terms.sum() > forest.offsets[split], terms**2 / (terms**2).sum()


def slow_walk(forest, row):
    cut = axis_cut if isinstance(forest, IsolationForest) else oblique_cut
    paths, gains, losses = [], np.zeros(len(row)), np.zeros(len(row))
    for node in forest.roots:
        depth = 0
        while forest.child[node] != node:
            right, shares = cut(forest, node, row)
            child = forest.child[node] + right
            credit = c(forest.size[node]) - c(forest.size[child]) - 1
            gains += shares * max(credit, 0)
            losses += shares * min(credit, 0)
            node, depth = child, depth + 1
        paths.append(depth + c(forest.size[node]))
    if cut is axis_cut:
        cuts = thresholds_of(forest)
        out = (row - [found.mean() for found in cuts]) / [found.std() for found in cuts]
        gains, losses = np.maximum(gains + losses, 0), np.minimum(gains + losses, 0)
    else:
        out, losses = (row - forest.centre) / forest.spread, losses.mean()
    if gains.any():
        favoured = gains * np.maximum(np.abs(out) / 2, 1) ** 6
        gains = favoured * gains.sum() / favoured.sum()
    return 2 ** (-np.mean(paths) / c(forest.size[0])), (gains + losses) / len(paths)


def assert_kernels_agree(forest, rows):
    """A large batch goes through the block kernel, and small ones through the row walk."""
    rows = np.tile(rows, (-(-FEWEST_ROWS // len(rows)), 1))
    walked = [forest.score(few) for few in np.array_split(rows, len(rows) // 16)]
    np.testing.assert_array_equal(forest.score(rows), np.concatenate(walked))


def around_the_splits(forest, rng):
    """Rows whose values lie on thresholds, or one float either side."""
    on = np.column_stack([rng.choice([0.5, *found], 700) for found in thresholds_of(forest)])
    return np.vstack([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)])


def test_average_path_by_hand():
    assert [c(0), c(1), c(2)] == [0, 0, 1]
    assert c(256) == pytest.approx(10.24, abs=0.005)


def test_a_tree_by_hand():
    """Three splits isolate one of 256 rows: the first on feature 1, the others on feature 0."""
    forest = IsolationForest(
        features=2,
        roots=np.array([0]),
        child=np.array([1, 1, 3, 3, 5, 5, 6]),
        size=np.array([256, 252, 4, 2, 2, 1, 1]),
        feature=np.array([1, 0, 0, 0, 0, 0, 0]),
        threshold=np.array([0.0, 0, 1, 0, 2, 0, 0]),
    )
    assert forest.score([[3, 1]])[0] == pytest.approx(0.82, abs=0.005)
    assert forest.explain([[2.25, 1]])[0] == pytest.approx([c(4) - 2, c(256) - c(4) - 1])
    on_the_first_split = np.tile([3, 0], (FEWEST_ROWS, 1))
    for rows in (on_the_first_split, on_the_first_split[:1]):
        assert forest.score(rows) == pytest.approx(2 ** (-(1 + c(252)) / c(256)))


@both
@pytest.mark.parametrize(("features", "trees"), [(1, 3), (5, 131), (19, 12)])
def test_the_walk_equals_its_slow_twin(kind, rng, features, trees):
    forest = kind.fit(rng.standard_normal((300, features)), trees=trees, sample_size=64)
    rows = 2 * rng.standard_normal((6, features))
    scores, evidence = zip(*(slow_walk(forest, row) for row in rows), strict=True)
    np.testing.assert_allclose(forest.score(rows), scores, 1e-12)
    np.testing.assert_allclose(forest.explain(rows), evidence, atol=1e-6)


@pytest.mark.parametrize(
    ("features", "trees", "sample_size"),
    [(1, 100, 256), (3, 100, 256), (30, 100, 256), (2, 1, 8), (4, 20, 1024), (2, 5, 2000)],
)
def test_blocks_equal_the_walk_on_and_beside_splits(rng, features, trees, sample_size):
    forest = IsolationForest.fit(rng.random((2000, features)), trees=trees, sample_size=sample_size)
    assert_kernels_agree(forest, around_the_splits(forest, rng))


@pytest.mark.parametrize("splits", [127, 128, 255, 256])
def test_blocks_at_the_limits_of_a_byte(splits):
    """A comb: each split sheds one leaf, so the value n ends at depth n + 1."""
    nodes = np.arange(2 * splits + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * splits)
    size = np.where(is_split, splits + 1 - nodes // 2, 1)
    forest = IsolationForest(1, nodes[:1], nodes + is_split, size, 0 * nodes, nodes / 2)
    values = np.arange(splits + 1)
    expected = 2 ** (-np.minimum(values + 1, splits) / c(splits + 1))
    assert (forest._blocks is not None) == (splits <= 255)
    np.testing.assert_allclose(forest.score(values[:, None]), expected, 1e-12)


@given(
    arrays(
        float,
        st.tuples(st.integers(2, 40), st.integers(1, 4)),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_blocks_equal_the_walk_on_any_data(X):
    assert_kernels_agree(IsolationForest.fit(X, trees=12), X)


@pytest.mark.parametrize(
    ("kind", "cut"), [(IsolationForest, axis_cut), (ExtendedIsolationForest, oblique_cut)]
)
def test_trees_hold_their_rows_and_grow_to_the_depth_limit(kind, cut, rng):
    X = rng.standard_normal((50, 3))
    forest = kind.fit(X, trees=4)
    waiting = [(root, X, 0) for root in forest.roots]
    for node, rows, depth in waiting:
        assert forest.size[node] == len(rows)
        assert (forest.child[node] == node) == (depth == 6 or len(rows) <= 1)
        if forest.child[node] != node:
            right = np.array([cut(forest, node, row)[0] for row in rows])
            waiting.append((forest.child[node], rows[~right], depth + 1))
            waiting.append((forest.child[node] + 1, rows[right], depth + 1))
    assert len(waiting) == len(forest.child)


def test_agrees_with_scikit_learn(rng):
    X = rng.standard_t(4, (1000, 4))
    ours = IsolationForest.fit(X, trees=400).score(X)
    theirs = -ensemble.IsolationForest(n_estimators=400, random_state=0).fit(X).score_samples(X)
    assert np.abs(ours - theirs).mean() < 0.01
    assert spearmanr(ours, theirs).statistic > 0.98


def test_without_extension_the_forests_agree(rng):
    X = rng.standard_t(4, (1000, 4))
    extended = ExtendedIsolationForest.fit(X, trees=400, extension=0).score(X)
    assert np.abs(extended - IsolationForest.fit(X, trees=400).score(X)).mean() < 0.01


@pytest.mark.parametrize("extension", [0, 2, 4])
def test_extension_sets_the_features_of_a_cut(rng, extension):
    forest = ExtendedIsolationForest.fit(rng.random((99, 5)), trees=5, extension=extension)
    assert set(np.count_nonzero(forest.normals, axis=1)) == {extension + 1}


@both
def test_paths_are_normalised_by_the_rows_really_used(kind):
    # Two rows are always split at once, so h = 1 = c(2).
    assert kind.fit([[0.0], [1.0]]).score([[0.0], [1.0]]) == pytest.approx(0.5)


def test_constant_features_are_never_drawn_and_the_rest_evenly(rng):
    X = np.zeros((256, 20))
    X[:, [0, 1, 19]] = rng.random((256, 3))
    plain, extended = IsolationForest.fit(X), ExtendedIsolationForest.fit(X, extension=0)
    for drawn in (plain.feature[splits_of(plain)], np.nonzero(extended.normals)[1]):
        shares = np.bincount(drawn) / len(drawn)
        assert shares == pytest.approx(X.any(axis=0) / 3, abs=0.03)


@both
def test_repeated_rows_follow_their_pile(kind):
    """Two equal piles: a cut through one would send its rows wherever rounding says."""
    piles = np.array([[0.1, 0.7, 1.3], [2.9, 0.3, 1.1]])
    forest = kind.fit(np.repeat(piles, 100, axis=0))
    assert forest.score(piles).max() < 0.52


@both
@pytest.mark.parametrize(("usual", "step"), [(2.0**26, 1.0), (100.0, 1e-7)])
def test_values_that_float32_would_merge_are_told_apart(kind, usual, step):
    X = np.full((200, 1), usual)
    X[0] += step
    assert np.float32(X[0, 0]) == np.float32(usual)
    odd, ordinary = kind.fit(X).score(X[:2])
    assert odd > 0.9 > 0.5 > ordinary


@both
def test_a_moved_feature_leads_among_many(kind, rng):
    X, causes = rng.standard_normal((1300, 30)), np.arange(300) % 30
    evidence = kind.fit(X[300:]).explain(X[:300] + 8 * np.eye(30)[causes])
    assert np.mean(evidence.argmax(axis=1) == causes) > 0.95


def test_a_rare_flag_leads_though_its_thresholds_are_near(rng):
    X = np.column_stack([np.arange(2000) < 20, rng.standard_normal((2000, 9))])
    assert np.mean(IsolationForest.fit(X).explain(X[:20]).argmax(axis=1) == 0) >= 0.9


@both
def test_one_wild_value_does_not_blind_the_forest(kind, rng):
    X = rng.standard_normal((200, 3))
    X[0] = 1e60
    centre, edge, wild = kind.fit(X).score([[0, 0, 0], [5, 5, 5], X[0]])
    assert centre + 0.1 < edge < wild


@both
@pytest.mark.parametrize("field", ["roots", "child", "size"])
def test_any_changed_index_or_size_is_refused(kind, field, rng):
    forest = kind.fit(rng.random((8, 2)), trees=3)
    original = getattr(forest, field)
    for at in range(len(original)):
        for value in {-1, 0, at, original[at] + 1, len(forest.child)} - {original[at]}:
            with pytest.raises(AskanceError):
                replace(
                    forest, **{field: np.where(np.arange(len(original)) == at, value, original)}
                )


def test_a_cycle_is_refused():
    """Nodes 2 and 3 are each reached once, but from node 3."""
    with pytest.raises(AskanceError, match="out of order"):
        IsolationForest(
            1,
            np.array([0, 1]),
            np.array([0, 1, 2, 2]),
            np.full(4, 2),
            np.zeros(4, int),
            np.zeros(4),
        )


def test_a_cut_without_a_feature_is_refused(rng):
    X = rng.random((8, 2))
    plain, extended = IsolationForest.fit(X), ExtendedIsolationForest.fit(X)
    with pytest.raises(AskanceError, match="does not exist"):
        replace(plain, feature=plain.feature - 1)
    with pytest.raises(AskanceError, match="no direction"):
        replace(extended, normals=0 * extended.normals)


@pytest.mark.parametrize("features", [3, 17, 32, 33])
def test_a_row_is_explained_to_the_bit_alone_in_a_few_and_in_a_block(features):
    rows = np.random.default_rng(0).normal(size=(300, features))
    forest = IsolationForest.fit(rows, trees=135)
    for size in (1, 10):
        apart = [forest.explain(few) for few in np.split(rows, len(rows) // size)]
        np.testing.assert_array_equal(forest.explain(rows), np.concatenate(apart))
