"""`KDE` and `kde` against the naive oracle, and the cases that other libraries get wrong."""

import pickle

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KDE, kde
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._kernels.catalogue import KERNELS
from fastkde._sums.kernel_sum import KernelSum
from tests.oracles import kernel_sum as oracle
from tests.routes import summed_by

METHODS = ["auto", "direct", "tree", "transform"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def bell(u):
    return np.exp(-0.5 * np.sum(u * u)) / (2 * np.pi) ** (len(u) / 2)


@given(
    n=st.integers(1, 70),
    m=st.integers(0, 70),
    d=st.sampled_from([1, 2, 3, 4, 9, 33]),
    kernel=st.sampled_from(oracle.KERNELS),
    algorithm=st.sampled_from(METHODS),
    form=st.sampled_from(["number", "axes", "matrix"]),
    scale=st.sampled_from([1.0, 1e-3, 1e-140, 1e140]),
    orders=st.sampled_from([0, 1, 30, 500]),
    levels=st.sampled_from([1, 3, 10**9]),
    rtol=st.sampled_from([0, 1e-6]),
)
def test_matches_the_plain_sum(n, m, d, kernel, algorithm, form, scale, orders, levels, rtol):
    if algorithm == "transform" and (kernel != "gaussian" or d > 3):
        algorithm = "tree"
    random = np.random.default_rng([n, m, d])
    X = random.integers(levels, size=(n, d)) / levels
    Q = random.random((m, d)) * random.choice([1, 1, 30], (m, 1))
    weights = 10 ** (orders * (random.random(n) - 0.5)) if orders else None
    shape = random.normal(size=(d, 3 * d))
    size = np.sqrt(d) * random.uniform(0.3, 0.7)
    bandwidth = {
        "number": size,
        "axes": size * random.uniform(0.5, 1.5, d),
        "matrix": size**2 * shape @ shape.T / (3 * d),
    }[form]
    model = KDE(bandwidth * scale ** (1 + (form == "matrix")), kernel=kernel, algorithm=algorithm)
    model.set_params(rtol=rtol).fit(X * scale, sample_weight=weights)
    slack = rtol + (1e-10 if kernel in ("epanechnikov", "linear", "cosine") else 0)  # their edges
    with summed_by(algorithm, kernel, may_hand_over=True):
        for queries in (Q, X):
            expected = oracle.log_density(X, queries, bandwidth, kernel, weights)
            found = model.score_samples(queries * scale)
            oracle.assert_within_contract(found, expected - d * np.log(scale), slack)
    if n > 1:
        expected = oracle.log_density_left_out(X, range(n), bandwidth, kernel, weights)
        oracle.assert_within_contract(
            model.loo_score_samples(), expected - d * np.log(scale), slack
        )


@pytest.mark.parametrize("algorithm", METHODS)
def test_tails(algorithm):
    angles = np.arange(100) * 2 * np.pi / 100
    circle = 10 * np.column_stack([np.cos(angles), np.sin(angles)])
    with summed_by(algorithm, may_hand_over=True):
        inside = KDE(0.5, algorithm=algorithm).fit(circle).score_samples([[1, 0]])
    assert inside == pytest.approx(-165.21179584, abs=1e-6)
    with summed_by(algorithm, may_hand_over=True):
        far = KDE(1, algorithm=algorithm).fit([-1, 0, 1]).score_samples([20, 1e100, 1e300])
    assert far[:2] == pytest.approx([-182.517551, -5e199], rel=1e-8)
    assert np.isfinite(far[2])


def test_the_exponential_tail_is_right_where_a_squared_distance_overflows():
    found = kde([[0, 0], [1, 1]], [[3e200, 4e200]], bandwidth=2, kernel="exponential", log=True)
    assert found == pytest.approx(-2.5e200, rel=1e-12)


@pytest.mark.parametrize(("d", "expected"), [(2, -0.37399), (4, -0.38000), (6, -0.11402)])
def test_cosine_is_normalised(d, expected):
    found = kde(np.zeros((1, d)), bandwidth=1, kernel="cosine", log=True)
    assert found == pytest.approx(expected, abs=1e-5)


def test_one_point():
    assert kde([[3, 4]], bandwidth=1, kernel="hypercube") == 1
    assert kde([5.0], [5], bandwidth=1) == pytest.approx(0.39894228)
    with pytest.raises(ValueError, match="Pass a bandwidth"):
        kde([5.0])


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize("radius", [3, 0.3, np.sqrt(2)])
def test_the_edge_of_a_support_is_outside(kernel, radius):
    on_edge = [[1, 1]] if radius == np.sqrt(2) else [[radius, 0]]
    assert kde([[0, 0]], on_edge, bandwidth=radius, kernel=kernel) == 0
    assert kde([[0, 0]], np.multiply(on_edge, 1 - 1e-12), bandwidth=radius, kernel=kernel) > 0


@pytest.mark.parametrize("algorithm", METHODS)
@pytest.mark.parametrize("bandwidth", [0.25, [0.25, 0.5], [[0.1, 0.03], [0.03, 0.2]]])
def test_a_large_offset_changes_nothing(algorithm, bandwidth):
    X, Q = (np.round(normal(n, 2, seed=n) * 2**20) / 2**20 for n in (6000, 50))
    expected = oracle.log_density(X, Q, np.array(bandwidth))
    model = KDE(bandwidth, rtol=0, algorithm=algorithm).fit(X + 1e9)
    with summed_by(algorithm):
        oracle.assert_within_contract(model.score_samples(Q + 1e9), expected, 0)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("bandwidth", [0.5, "scott"])
def test_extreme_units(scale, bandwidth):
    X = normal(100, 2)
    scaled = bandwidth if bandwidth == "scott" else bandwidth * scale
    found = kde(X * scale, bandwidth=scaled, rtol=0, log=True) + 2 * np.log(scale)
    assert_allclose(found, kde(X, bandwidth=bandwidth, rtol=0, log=True), atol=1e-11)


@pytest.mark.parametrize("algorithm", METHODS)
@pytest.mark.parametrize("bandwidth", [1e-30, 1.0, [1e30, 1e40]])
def test_samples_vastly_farther_apart_than_the_bandwidth(algorithm, bandwidth):
    X = np.array([[0, 0], [1e200, 0], [1.5e308, -1e308], [-1.5e308, 1e308], [1e308, -1.5e308]])
    alone = -np.log(5 * 2 * np.pi) - np.log(np.broadcast_to(bandwidth, 2)).sum()
    model = KDE(bandwidth, algorithm=algorithm).fit(X)
    with summed_by(algorithm, may_hand_over=True):
        assert_allclose([*model.score_samples(X), *model.score_samples(X[::-1])], alone, atol=1e-6)


def test_a_bandwidth_too_small_to_divide_by_is_refused():
    with pytest.raises(ValueError, match="too small for column 1"):
        KDE(1e-300).fit([[1e200, 0], [1e200, 1e10]])


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("weighted", [False, True])
def test_rules_are_scipys(rule, weighted):
    X = normal(200, 3) @ normal(3, 3, seed=1)
    weights = np.exp(normal(200, seed=2)) if weighted else None
    theirs = stats.gaussian_kde(X.T, rule, weights)
    ours = KDE(rule, rtol=0).fit(X, sample_weight=weights)
    assert_allclose(ours.bandwidth_matrix_, theirs.covariance, rtol=1e-12)
    assert_allclose(ours.pdf(X[:20]), theirs(X[:20].T), rtol=1e-11)


def test_weight_types():
    for weight_type, expected in [("relative", 0.273897), ("frequency", 0.407660)]:
        model = KDE("scott", weight_type=weight_type).fit([0, 1, 3], sample_weight=[5, 2, 1])
        assert model.pdf([0]) == pytest.approx(expected, abs=1e-6)


def test_a_zero_weight_is_a_deleted_row():
    X = [0, 1, 2, 100, 101, 102]
    found = kde(X, weights=[1, 1, 1, 0, 0, 0], bandwidth="scott", log=True)
    assert_allclose(found, kde(X[:3], X, bandwidth="scott", log=True), rtol=1e-12)


@pytest.mark.parametrize("function", [bell, numba.njit(bell)])
def test_a_users_kernel(function):
    X, Q = normal(1500, 2).round(1), normal(200, 2, seed=1)
    for bandwidth in (0.4, "scott"):
        ours = KDE(bandwidth, kernel=function).fit(X, sample_weight=1 + np.abs(X[:, 0]))
        built_in = KDE(bandwidth, rtol=0).fit(X, sample_weight=1 + np.abs(X[:, 0]))
        assert_allclose(ours.score_samples(Q), built_in.score_samples(Q), atol=1e-9)
        assert_allclose(ours.loo_score_samples(), built_in.loo_score_samples(), atol=1e-9)


def test_a_users_kernel_gets_query_minus_sample():
    def one_sided(u):
        return np.exp(-u[0]) if u[0] >= 0 else 0.0

    assert_allclose(kde([0], [-1, 2], bandwidth=2, kernel=one_sided), [0, np.exp(-1) / 2])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kernel": "bell"}, ValueError, "kernel must be a function or one of"),
        ({"kernel": lambda u: -1.0}, ValueError, "negative"),
        ({"kernel": lambda u: u[5]}, ValueError, "reads past the 4 entries"),
        ({"kernel": lambda u: stats.norm.pdf(u[0])}, TypeError, "Numba can compile"),
        ({"kernel": lambda u: u}, TypeError, "to one number"),
        ({"kernel": bell, "algorithm": "tree"}, ValueError, "needs a bound on the kernel"),
        ({"algorithm": "transform"}, ValueError, "at most 3 columns"),
        ({"algorithm": "fft"}, ValueError, "algorithm must be one of"),
        ({"rtol": -1}, ValueError, "rtol"),
        ({"weight_type": "count"}, ValueError, "weight_type"),
        ({"bandwidth": 0}, ValueError, "bandwidth must be positive"),
        ({"bandwidth": np.nan}, ValueError, "bandwidth must be positive"),
        ({"bandwidth": [1, 2]}, ValueError, "each of the 4 columns"),
        ({"bandwidth": "wide"}, ValueError, "bandwidth.* must be one of"),
        ({"bandwidth": np.eye(3)}, ValueError, r"shape \(4, 4\)"),
        ({"bandwidth": np.ones((4, 4))}, ValueError, "positive definite"),
        ({"bandwidth": np.tri(4)}, ValueError, "symmetric"),
    ],
)
def test_a_bad_option_is_named_and_leaves_the_model_as_it_was(options, error, message):
    X = normal(20, 4)
    model = KDE(1).fit(X)
    before = model.score_samples(X)
    with pytest.raises(error, match=message):
        model.set_params(**options).fit(2 * X)
    assert_array_equal(model.score_samples(X), before)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "haversine"])
@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tophat", "epanechnikov"])
def test_other_metrics(metric, kernel):
    X = np.random.default_rng(0).uniform([-1.5, -3.1], [1.5, 3.1], (600, 2))
    gaps = np.abs(X[:, None] - X)
    haversine = np.sin(gaps / 2) ** 2
    haversine = haversine[..., 0] + np.outer(*[np.cos(X[:, 0])] * 2) * haversine[..., 1]
    distances = {
        "manhattan": gaps.sum(axis=2),
        "chebyshev": gaps.max(axis=2),
        "haversine": 2 * np.arcsin(np.sqrt(haversine)),
    }[metric]
    for h in (0.05, 1.5):
        with np.errstate(divide="ignore"):
            logs = oracle.LOG_PROFILES[kernel](distances / h) - oracle.log_volume(kernel, 2)
        expected = np.array([oracle.log_mean(row, np.ones(600)) for row in logs]) - 2 * np.log(h)
        arguments = (X, None, KERNELS[kernel], Bandwidth(np.full(2, h)), 0)
        density = KernelSum(*arguments, algorithm="tree", metric=metric)
        with summed_by("tree"):
            oracle.assert_within_contract(density.log_density_at_samples(), expected, 0)
        oracle.assert_within_contract(density.log_density(X[:99]), expected[:99], 0)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_large_data_with_tails_a_heavy_weight_and_any_thread_count(d):
    X, Q = normal(150_000, d), 1.6 * normal(100_000, d, seed=1)
    weights = np.r_[1e20 if d < 3 else 10, np.ones(len(X) - 1)]
    found = kde(X, Q, bandwidth=0.2, weights=weights, log=True)
    rows = np.argsort(found)[[*range(5), *range(5, len(Q), 5000)]]
    oracle.assert_within_contract(
        found[rows], oracle.log_density(X, Q[rows], 0.2, weights=weights), 1e-6
    )
    threads = numba.get_num_threads()
    try:
        numba.set_num_threads(1)
        assert_array_equal(kde(X, Q, bandwidth=0.2, weights=weights, log=True), found)
    finally:
        numba.set_num_threads(threads)


def test_a_loop_of_single_queries_moves_to_the_grid_and_keeps_its_bits(monkeypatch):
    X, Q = normal(400_000, 2), normal(400, 1, 2, seed=1)
    model = KDE(0.1).fit(X)
    first = [model.score_samples(q) for q in Q]
    assert_array_equal([model.score_samples(q) for q in Q], first)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal([copy.score_samples(q) for q in Q[::-1]], first[::-1])
    oracle.assert_within_contract(np.ravel(first[::80]), oracle.log_density(X, Q[::80], 0.1), 1e-6)
    monkeypatch.delattr("fastkde._sums.pairs.pair_sum.PairSum.log_sums")
    oracle.assert_within_contract(
        model.score_samples([[0, 0]]), oracle.log_density(X, [0, 0], 0.1), 1e-6
    )


@parametrize_with_checks(
    [KDE(), KDE(1.0, weight_type="frequency")],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
