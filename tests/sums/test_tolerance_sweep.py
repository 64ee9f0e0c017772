"""Every method, forced, meets the accuracy contract from the mode to 50 bandwidths out."""

import functools

import numpy as np
import pytest

from fastkde import KDE
from fastkde._sums import costs
from fastkde._sums.mixed.product import MixedProductMethod, ProductMethod
from fastkde._sums.mixed.tree import MixedTreeMethod
from fastkde._sums.pairs.pair_sum import PairSum
from fastkde._sums.planes.method import PlanesMethod
from fastkde._sums.transform.design import design_transform
from fastkde._sums.transform.gauss_transform import GaussTransform
from fastkde._sums.transform.method import TransformMethod
from tests.oracles import kernel_sum as oracle
from tests.routes import eager_tiles, planned_as, reaches, summed_by, watched

N, H = 2500, 0.3
RTOLS = [1e-2, 1e-4, 1e-6, 1e-9, 0]
SHAPES = ["normal", "cauchy", "clustered", "tied", "outlier", "weighted", "sheet"]
FAR_SHAPES = ["cauchy", "outlier"]


@functools.cache
def problem(shape, d):
    random = np.random.default_rng([d, SHAPES.index(shape)])
    X, weights = random.normal(size=(N, d)), None
    if shape == "cauchy":
        X = random.standard_cauchy((N, d))
    elif shape == "clustered":
        X = X * random.choice([0.01, 0.5], (N, 1)) + random.choice([0, 6, 1e9], (N, 1))
    elif shape == "tied":
        X = X.round()
    elif shape == "outlier":
        X[:3] *= [[1e3], [1e8], [1e15]]
    elif shape == "weighted":
        weights = 10 ** np.clip(8 * X[:, 0] + random.normal(size=N), -15, 15)
    elif shape == "sheet":
        X[:, -1] *= 1e-4
    directions = random.normal(size=(250, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    Q = X[:250] + directions * H * 50 * np.linspace(0, 1, 250)[:, None] ** 2
    return X, weights, Q


@functools.cache
def expected(shape, d, kernel):
    X, weights, Q = problem(shape, d)
    return (
        oracle.log_density(X, Q, H, kernel, weights),
        oracle.log_density(X, X[:80], H, kernel, weights),
        oracle.log_density_left_out(X, range(80), H, kernel, weights),
    )


def check(shape, d, kernel, algorithm, rtol):
    X, weights, Q = problem(shape, d)
    model = KDE(H, kernel=kernel, algorithm=algorithm, rtol=rtol).fit(X, sample_weight=weights)
    with summed_by(algorithm, kernel):
        found = (
            model.score_samples(Q),
            model.score_samples(X)[:80],
            model._engine.log_density_left_out()[:80],
        )
    for ours, right in zip(found, expected(shape, d, kernel), strict=True):
        oracle.assert_within_contract(ours, right, rtol)
    right = expected(shape, d, kernel)[0]
    floor = np.full(len(Q), np.median(right))
    floored = model._engine.log_density(Q, floor)
    oracle.assert_within_contract(np.logaddexp(floored, floor), np.logaddexp(right, floor), rtol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2, 3])
@eager_tiles()
def test_transform(shape, d):
    for rtol in RTOLS:
        check(shape, d, "gaussian", "transform", rtol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2, 3, 7])
@pytest.mark.parametrize("algorithm", ["direct", "tree", "auto"])
def test_gaussian(shape, d, algorithm):
    for rtol in RTOLS:
        check(shape, d, "gaussian", algorithm, rtol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("method", "d"),
    [
        (MixedTreeMethod, 3),
        (MixedTreeMethod, 7),
        (MixedProductMethod, 21),
        (ProductMethod, 21),
    ],
)
def test_dot_products(shape, method, d):
    for rtol in RTOLS:
        with planned_as(method), watched(PairSum, "log_sums") as handed_over:
            check(shape, d, "gaussian", "auto", rtol)
        # Only queries that are thousands of bandwidths from every sample are given up.
        assert sum(len(call["order"]) for call in handed_over) <= 0.01 * N * (shape in FAR_SHAPES)


@pytest.mark.parametrize("shape", SHAPES)
def test_planes(shape, monkeypatch):
    """The box is small, so that it leaves out samples that matter to the queries near its sides."""

    def box(self, queries):
        middle = np.quantile(self.problem.points, 0.5 if shape == "cauchy" else 0.8, axis=0)
        return middle - 18 * self._cell, cells, 0

    cells = np.array([36, 35, 34, 33])
    monkeypatch.setattr(PlanesMethod, "_box", box)
    monkeypatch.setattr(costs, "planes_still_pay", lambda hopeful, m: hopeful > 0)
    for rtol in (1e-2, 1e-6):
        with planned_as(PlanesMethod), watched(MixedTreeMethod, "log_sums") as missed:
            check(shape, 4, "gaussian", "auto", rtol)
        n_queries = 2 * (N + len(problem(shape, 4)[2]))
        assert sum(len(call["rows"]) for call in missed) < n_queries - 100


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", [name for name in oracle.KERNELS if name != "gaussian"])
def test_other_kernels(shape, kernel):
    for d in (1, 3):
        for algorithm, rtol in [("direct", 0), ("tree", 0), ("tree", 1e-3)]:
            check(shape, d, kernel, algorithm, rtol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2])
@eager_tiles()
def test_missed_queries_are_summed_over_nearby_tiles(shape, d, monkeypatch):
    monkeypatch.setattr(costs, "nearby_tiles_pay", lambda *_: True)
    monkeypatch.setattr(costs, "most_nearby_samples", lambda n: n)
    for rtol in (1e-6, 0):
        with reaches(TransformMethod, "_by_nearby_tiles"):
            check(shape, d, "gaussian", "transform", rtol)


def test_a_crowded_tile_is_spread_once_for_every_field():
    random = np.random.default_rng(0)
    X, Q = random.normal(0, 0.2, (40_000, 2)), random.uniform(-4, 4, (3000, 2))
    model = KDE(H, algorithm="transform").fit(X)
    first = model.score_samples(Q)
    assert model._engine.sums._planner.methods[0].transform._full_tiles
    oracle.assert_within_contract(first[:60], oracle.log_density(X, Q[:60], H), 1e-6)
    np.testing.assert_array_equal(model.score_samples(Q), first)


@pytest.mark.parametrize("kernel", ["exponential", "epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize("h", [1e-3, 0.4, 300])
@pytest.mark.parametrize("spread", [0, 3, 250])
def test_a_tree_on_a_line_adds_whole_nodes(kernel, h, spread):
    random = np.random.default_rng(spread)
    X, weights = 1e5 + random.lognormal(size=20_001), 10 ** random.uniform(-spread, spread, 20_001)
    Q = np.concatenate([X[:30] + h * random.uniform(-1.1, 1.1, 30), [0, 1e9, 1e160]])
    model = KDE(h, kernel=kernel, algorithm="tree", rtol=0).fit(X, sample_weight=weights)
    with np.errstate(over="ignore"):
        right = oracle.log_density(X, Q[:-1], h, kernel, weights)
    with summed_by("tree"):
        found = model.score_samples(Q)
    assert costs.adds_whole_nodes(model._engine.sums._profile, 1)
    oracle.assert_within_contract(found[:-1], right, 0)
    assert found[-1] == pytest.approx(-1e160 / h if kernel == "exponential" else -np.inf)
    right = oracle.log_density_left_out(X, range(20), h, kernel, weights)
    oracle.assert_within_contract(model.loo_score_samples()[:20], right, 0)


@pytest.mark.parametrize(
    ("d", "reach"),
    [(d, r) for d in (1, 2, 3) for r in costs.TRANSFORM_REACHES[d] if d < 3 or r < 5],
)
@pytest.mark.parametrize("relative", [5e-3, 5e-7, 2e-13])
def test_transform_bounds_its_error_for_a_lone_sample(d, reach, relative, monkeypatch):
    """With one sample no errors cancel, so this is the worst case for the bound."""
    monkeypatch.setattr(costs, "tile_gain", lambda queries, *_: 1.0 * queries)
    random = np.random.default_rng(d)
    for sample in random.uniform(-10, 10, (2, 1, d)):
        offsets = random.normal(size=(20_000, d))
        distances = random.uniform(0, reach + 3, len(offsets))
        Q = sample + offsets * (distances / np.linalg.norm(offsets, axis=1))[:, None]
        transform = GaussTransform(sample, None, 1.0, design_transform(d, relative, reach))
        sums, _ = transform.sums(Q, None)
        answered = sums > 0
        assert answered[distances < reach - 0.5].mean() > 0.999
        logs = -0.5 * ((Q - sample) ** 2).sum(axis=1)[answered]
        assert (np.abs(np.log(sums[answered]) - logs) <= 2 * relative - 1e-15 * logs).all()


@pytest.mark.parametrize("heavy", [1e4, 1e20, 1e30])
def test_a_heavy_sample_reaches_the_light_ones_around_it(heavy):
    # A pair of samples is computed once for both, so it may be dropped only if neither needs it.
    X, weights = np.linspace(0, 100, N), np.ones(N)
    weights[N // 3] = heavy
    with summed_by("tree"), reaches(PairSum, "_symmetric"):
        found = KDE(H, algorithm="tree", rtol=1e-4).fit(X, sample_weight=weights).score_samples(X)
    rows = slice(N // 3 - 150, N // 3 + 150)
    oracle.assert_within_contract(
        found[rows], oracle.log_density(X, X[rows], H, weights=weights), 1e-4
    )
