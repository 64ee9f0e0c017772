import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import KDTree
from fastkde._neighbours import search
from tests.oracles import neighbours as naive
from tests.routes import ROUTES, forced

METRICS = list(naive.ORDERS)


@pytest.fixture(params=ROUTES)
def route(request):
    with forced(request.param):
        yield


def check(X, Q, k, metric="euclidean"):
    tree = KDTree(X, metric=metric)
    distances, rows = tree.query(Q, k)
    expected_distances, expected_rows = naive.nearest(X, Q, k, metric)
    assert_allclose(distances, expected_distances, rtol=1e-14)
    assert_array_equal(rows, expected_rows)
    assert_array_equal(tree.kth_distance(Q, k), distances[:, -1])


@given(
    n=st.integers(1, 70) | st.integers(1, 700),
    m=st.integers(0, 70),
    d=st.integers(1, 9),
    share=st.floats(0, 1),
    metric=st.sampled_from(METRICS),
    levels=st.sampled_from([1, 2, 5, 10**6]),
)
def test_every_search_matches_the_oracle(n, m, d, share, metric, levels):
    rng = np.random.default_rng([n, m, d])
    X, Q = rng.integers(levels, size=(n, d)) * 1.0, rng.integers(2 * levels, size=(m, d)) / 2
    k = max(1, round(share**2 * n))
    check(X, Q, k, metric)
    for name in ROUTES if m else ():
        with forced(name):
            check(X, Q, k, metric)

    tree = KDTree(X, metric=metric)
    radii = tree.kth_distance(Q, k)
    inside = naive.all_distances(X, Q, metric) <= radii[:, None]
    assert_array_equal(tree.query_radius(Q, radii, count_only=True), inside.sum(axis=1))
    for rows, expected in zip(tree.query_radius(Q, radii), inside, strict=True):
        assert_array_equal(rows, np.flatnonzero(expected))


@pytest.mark.parametrize("k", [1, 8, 17, 40, 41, 1000])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_is_exact_on_hard_data(route, k):
    rng = np.random.default_rng(k)
    normal = rng.normal(size=(3000, 10))
    far_apart = normal + 1e9 * rng.integers(2, size=(3000, 1))  # one float32 value to a cluster
    outlier = np.vstack([normal[1:], np.full(10, 1e100)])
    for X in [normal, normal.round(), far_apart, outlier * 1e-60, rng.standard_cauchy((3000, 3))]:
        with forced(route):
            check(X[200:], X[100:230], k)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 9, 60])
def test_routes_give_the_same_bits(metric, k):
    rng = np.random.default_rng(k)
    for X in [rng.normal(size=(700, 5)), rng.integers(-2, 3, size=(700, 3)) * -0.1]:
        answers = []
        for name in ROUTES:
            with forced(name):
                answers.append(KDTree(X[50:], metric=metric).query(X[:100], k))
        assert all(np.array_equal(answer, answers[0]) for answer in answers)


@pytest.mark.parametrize("n", [20, 2000])
def test_a_loop_over_queries_answers_and_refuses_as_one_call_does(n):
    rng = np.random.default_rng(n)
    X, Q = rng.normal(size=(n, 3)), rng.normal(size=(90, 3))
    Q[::9] *= 1e200
    tree, expected = KDTree(X), KDTree(X).query(Q, 4)
    for row, query in enumerate(Q[:, None]):
        for form in (query, query.repeat(2, axis=1)[:, ::2], query.astype(">f8"), query.tolist()):
            assert_array_equal(tree.query(form, 4), [part[row : row + 1] for part in expected])
        with pytest.raises(ValueError, match="Q contains NaN at row 1, column 2"):
            tree.query(np.vstack([query, [0, 0, np.nan]]))
        with pytest.raises(ValueError, match="wrong width"):
            tree.query(query[:, :2].copy())
        with pytest.raises(ValueError, match="k must be an integer"):
            tree.query(query, True)


@pytest.mark.parametrize("metric", METRICS[1:])
def test_brute_force_in_other_metrics(metric):
    X = np.random.default_rng(0).normal(size=(1200, 32))
    with forced("brute force"):
        check(X[200:], X[:200], 5, metric)


@pytest.mark.parametrize("k", [7, 100])
def test_order_follows_the_returned_distances(route, k):
    """On a decimal grid, squares that differ in the last bit often share a square root."""
    rng = np.random.default_rng(0)
    X, Q = rng.integers(12, size=(2000, 3)) * 0.1, rng.integers(12, size=(100, 3)) * 0.1
    tree = KDTree(X)
    distances, rows = tree.query(Q, len(X))
    assert np.all((np.diff(distances) > 0) | ((np.diff(distances) == 0) & (np.diff(rows) > 0)))
    assert_array_equal(tree.query(Q, k)[1], rows[:, :k])
    for radii in [distances[:, k], np.nextafter(distances[:, k], 0)]:
        expected = (distances <= radii[:, None]).sum(axis=1)
        assert_array_equal(tree.query_radius(Q, radii, count_only=True), expected)


@pytest.mark.parametrize("d", [1, 2, 40])
def test_large_offset(route, d):
    X, Q = np.full((3, d), 1.7e9), np.full((1, d), 1.7e9)
    X[:, 0] += [0, 3, 7]
    Q[:, 0] += 6
    assert [part.item() for part in KDTree(X).query(Q)] == [1, 2]


def test_tie_on_a_grid_goes_to_the_lowest_row(route):
    grid = np.indices((10, 10)).reshape(2, -1).T
    assert KDTree(grid).query([[4.5, 4.5]])[1].item() == 44


@pytest.mark.parametrize("k", [3, 70])
def test_wide_samples_are_scanned_until_sorting_them_would_pay(k):
    X, Q = np.split(np.random.default_rng(0).integers(3, size=(900, 16)) * 1.0, [800])
    tree, expected = KDTree(X), naive.nearest(X, Q, k)
    built = []
    for _ in range(7):
        assert_array_equal(tree.query(Q, k), expected)
        built.append({"_sorted", "_unsorted"} & vars(tree._search).keys())
    assert (built[0], built[-1]) == ({"_unsorted"}, {"_sorted"})


def scans(X, Q, k):
    """How many leaves the queries meet, which stands in for the time they take."""
    engine = search.NeighbourSearch(X, "euclidean")
    return engine._find(Q, engine._order(Q), k, all_ranks=True).scans.sum()


@pytest.mark.parametrize("k", [10, 100])
def test_duplicates_are_pruned_about_as_well_as_random_points(k):
    rng = np.random.default_rng(0)
    random, offsets = rng.random((20_000, 2)), 0.1 * rng.random((500, 2))
    inputs = random, np.ones((20_000, 2)), random[random[:, 0].argsort()], random[:, [0, 0]].round()
    counts = [scans(X.copy(), np.vstack([X[::40], X[::40] + offsets]), k) for X in inputs]
    assert max(counts) <= 2 * counts[0]


def test_heavy_tails_are_pruned_about_as_well_as_normal_ones():
    X, Q = np.split(np.random.default_rng(0).normal(size=(60_500, 4)), [60_000])
    assert scans(np.exp(3 * X), np.exp(3 * Q), 10) <= 1.5 * scans(X, Q, 10)


@pytest.mark.parametrize("scale", [2.0**-1070, 2.0**-1000, 2.0**-530, 2.0**510, 2.0**1000])
def test_scaling_by_a_power_of_two_changes_no_neighbour(scale):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, size=(300, 3)) * 1.0
    distances, rows = KDTree(X).query(X[:50], 60)
    tree = KDTree(X * scale)
    scaled_distances, scaled_rows = tree.query(X[:50] * scale, 60)
    assert_array_equal(scaled_distances, distances * scale)
    if scale > 1e-308:  # subnormal distances have too few bits to keep their order
        assert_array_equal(scaled_rows, rows)
        counts = tree.query_radius(X * scale, 5 * scale, count_only=True)
        assert_array_equal(counts, (naive.all_distances(X, X) <= 5).sum(axis=1))


def test_magnitudes_may_be_mixed():
    X = [[0, 0], [3e-300, 4e-300], [3, 4], [3e300, 4e300]]
    assert_allclose(KDTree(X).query([[0, 0]], 4)[0], [[0, 5e-300, 5, 5e300]], rtol=1e-15)
    assert_allclose(KDTree([[0, 0]]).kth_distance(X, 1), [0, 5e-300, 5, 5e300], rtol=1e-15)


@pytest.mark.parametrize("k", [3, 70])
def test_distances_past_float64_are_infinite(k):
    tree = KDTree(np.full((70, 2), 1.7e308))
    distances, rows = tree.query([[-1.7e308, 0]], k)
    assert np.all(distances == np.inf)
    assert_array_equal(rows[0], np.arange(k))
    assert tree.query_radius([[-1.7e308, 0]], np.inf, count_only=True).item() == 70


def test_large_tied_input():
    X = np.random.default_rng(0).normal(size=(50_000, 2)).round(1) * 10
    tree, X = KDTree(X.round()), X.round()
    expected_distances, expected_rows = naive.nearest(X, X[::1000], 20)
    assert_array_equal(tree.query(X, 20)[1][::1000], expected_rows)
    assert_array_equal(tree.kth_distance(X, 20)[::1000], expected_distances[:, -1])


def test_tree_is_independent_of_its_input_and_pickles():
    frame = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["a", "b"])
    X = np.array(frame, order="C")
    tree = KDTree(X, metric="manhattan")
    expected = tree.query(frame, 3)
    X[:] = 0
    assert_array_equal(tree.query(frame, 3), expected)
    stored = pickle.dumps(KDTree(frame, metric="manhattan"))
    assert b"_engine" not in stored
    assert_array_equal(pickle.loads(stored).query(frame, 3), expected)
    with pytest.raises(ValueError, match="same order"):
        pickle.loads(stored).query(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.query([0], 4), "k is 4, but X has only 3 samples"),
        (lambda tree: tree.query([0], 0), "k must be an integer"),
        (lambda tree: tree.kth_distance([0], 1.5), "k must be an integer"),
        (lambda tree: tree.query([0, np.nan]), "Q contains NaN at row 1"),
        (lambda tree: tree.query([[0, 1]]), "wrong width"),
        (lambda tree: tree.query_radius([0], -1), "r is -1;"),
        (lambda tree: tree.query_radius([0, 1], [1, np.nan]), "r is nan at row 1"),
        (lambda tree: tree.query_radius([0], [1, 2]), "one for each query"),
        (lambda tree: KDTree([0], metric="cosine"), "metric must be one of"),
        (lambda tree: KDTree([]), "X is empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(KDTree([0, 1, 2]))


@pytest.mark.parametrize("n", [1, 33, 128, 129])
def test_rows_within_a_radius_rise_with_and_without_pruning(n):
    X = np.random.default_rng(n).integers(0, 6, (n, 2)) * 1.0
    inside = np.linalg.norm(X[:, None] - X, axis=2) <= 2
    found = KDTree(X).query_radius(X, 2)
    assert [rows.tolist() for rows in found] == [np.flatnonzero(row).tolist() for row in inside]
