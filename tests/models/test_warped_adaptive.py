"""Warped and adaptive estimates against the plain sum, for every question."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from fastkde import KDE, kde
from fastkde._geometry.bandwidth import read_bandwidth
from fastkde._geometry.domain_arguments import read_domain
from fastkde._geometry.warp import Asinh, Identity, Logit, Warp
from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import Table
from fastkde._kernels.catalogue import KERNELS
from fastkde._models.estimate import Estimate, build_model
from fastkde._models.mixture import Mixture
from fastkde._models.query_blocks import PartBounds
from fastkde._models.questions import Questions
from tests.oracles import adaptive as oracle
from tests.oracles.kernel_sum import assert_within_contract
from tests.routes import reaches

MAPS = {None: Identity(), "log": Logit(0, np.inf), "logit": Logit(0, 1)}
SOFT = Asinh((0.05, 0.9), (0.01, 0.2), -1.0, 2.0, (0.3, 0.3))


def problem(warps, n=300, seed=0):
    random, d = np.random.default_rng(seed), len(warps)
    X = random.beta(0.7, 3, (n, d))
    rungs = np.rint(random.normal(size=n) * 1.5 - np.log(X[:, 0])).astype(np.int8)
    rungs[0] = 20  # a rung of one row
    H = 0.01 * (np.eye(d) + 0.4)
    return X, H, rungs, random.integers(1, 4, n) * 1.0


def model_of(X, H, rungs, weights, warp, kernel="gaussian", rtol=1e-6, **domain):
    d = X.shape[1]
    domain = read_domain(domain.get("bounds"), domain.get("period"), Columns(d))
    estimate = Estimate(read_bandwidth(H, d), warp, rungs)
    return build_model(estimate, domain, X, weights, KERNELS[kernel], rtol)


@pytest.mark.parametrize("warps", [[None], ["log"], ["logit", None], ["log", "logit", None, None]])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "hypercube"])
@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 1e-11])
def test_densities_meet_the_contract(warps, kernel, rtol):
    X, H, rungs, weights = problem(warps)
    model = model_of(X, H, rungs, weights, Warp([MAPS[name] for name in warps]), kernel, rtol)
    setting = (H, 2 ** (rungs / 2), *oracle.named(warps), kernel)
    Q = np.vstack([problem(warps, 40, 1)[0], X[:5] * 1e-40])
    assert_within_contract(model.log_density(Q), oracle.log_density(X, Q, *setting, weights), rtol)
    for frequencies in (False, True):
        others = weights - np.diag(np.ones(len(X)) if frequencies else weights)[:30]
        found = model.log_density_left_out(frequencies=frequencies)[:30]
        assert_within_contract(found, oracle.log_density(X, X[:30], *setting, others), rtol)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
@pytest.mark.parametrize("spread", [0, 20])
def test_many_samples_at_many_queries(d, rtol, spread):
    random = np.random.default_rng(d)
    X = random.standard_t(2, (30_000, d))
    rungs = np.rint(np.log2(1 + (X * X).sum(axis=1))).astype(np.int8)
    rungs[0], H = 40, 0.01 * (np.eye(d) + 0.4)
    weights = 10 ** random.uniform(-spread, spread, len(X)) if spread else None
    Q = np.vstack([random.standard_t(1, (30_000, d)), np.full((1, d), 1e9)])
    model = model_of(X, H, rungs, weights, None, rtol=rtol)
    setting = (H, 2 ** (rungs / 2), *oracle.named([None] * d), "gaussian")
    rows = np.append(np.argsort(np.abs(Q).sum(axis=1))[-8:], np.arange(25))
    expected = oracle.log_density(X, Q[rows], *setting, weights)
    assert_within_contract(model.log_density(Q)[rows], expected, rtol)
    others = (np.ones(len(X)) if weights is None else weights) * (1 - np.eye(12, len(X)))
    expected = oracle.log_density(X, X[:12], *setting, others)
    assert_within_contract(model.log_density_left_out()[:12], expected, rtol)


def test_a_bound_reflects_in_the_warped_variable_beside_a_cycle():
    X, H, rungs, weights = problem([None, None], 60)
    rungs, warp = rungs.clip(-2, 3), Warp([SOFT, Identity()])
    model = model_of(X, H, rungs, weights, warp, bounds=[(0, None), None], period=[None, 1])

    def curve(x):
        return 0.3 * (np.arcsinh((x - 0.05) / 0.01) + np.arcsinh((x - 0.9) / 0.2))

    def log_slope(Q):
        return np.log(0.3 / np.hypot(Q[:, 0] - 0.05, 0.01) + 0.3 / np.hypot(Q[:, 0] - 0.9, 0.2))

    def g(Q):
        return np.column_stack([curve(Q[:, 0]), Q[:, 1]])

    images = [
        [lambda y: y, lambda y: 2 * curve(0) - y],
        [lambda y, k=k: y + k for k in range(-4, 5)],
    ]
    Q = np.vstack([X[:20] + 0.01, [[0, 0.5]]])
    setting = (H, 2 ** (rungs / 2), g, log_slope, "gaussian")
    assert_within_contract(
        model.log_density(Q), oracle.log_density(X, Q, *setting, weights, images), 1e-6
    )
    others = weights * (1 - np.eye(10, len(X)))
    expected = oracle.log_density(X, X[:10], *setting, others, images)
    assert_within_contract(model.log_density_left_out()[:10], expected, 1e-6)
    assert model.log_density(np.array([[-1e-9, 0.5]])) == -np.inf

    ask = Questions(model, Columns(2), "KDE")
    axes, density = ask.grid((401, 41), [(0, 0.4), (0.2, 0.7)], 1e-6)
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    assert_allclose(density.ravel(), np.exp(model.log_density(mesh)), atol=2e-6 * density.max())
    mass = integrate.simpson(integrate.simpson(density, x=axes[1]), x=axes[0])
    assert ask.probability([0, 0.2], [0.4, 0.7]) == pytest.approx(mass, rel=1e-4)
    draws = ask.sample(40_000, 0)
    assert ((draws >= [0, 0.2]) & (draws <= [0.4, 0.7])).all(axis=1).mean() == pytest.approx(
        mass, abs=0.01
    )


@pytest.mark.parametrize(
    ("column", "bounds", "ends"),
    [
        (Logit(0, np.inf), None, [0, np.inf]),
        (Logit(0, np.inf), (0, 1), [0, 1]),
        (Logit(-np.inf, 1, 0.5), None, [-np.inf, 1]),
        (Logit(0, 1), (0, 1), [0, 1]),
        (SOFT, None, [-np.inf, np.inf]),
        (SOFT, (0, 1), [0, 1]),
        (Asinh((0.1,), (0.05,), -1.0, 2.0, (0.2,)), (0, None), [0, np.inf]),
    ],
)
@pytest.mark.parametrize("adaptive", [False, True])
def test_the_questions_agree_on_a_line(column, bounds, ends, adaptive):
    X, H, rungs, weights = problem([None])
    model = model_of(
        X, H, rungs.clip(-2, 4) if adaptive else None, weights, Warp([column]), bounds=bounds
    )
    ask = Questions(model, Columns(1), "KDE")
    x = np.linspace(0.05, 0.6, 4001)
    mass = integrate.simpson(np.exp(model.log_density(x[:, None])), x=x)
    assert ask.probability(0.05, 0.6) == pytest.approx(mass, rel=1e-5)
    assert ask.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    shares = np.array([1e-4, 0.3, 0.9, 0.9999])
    assert_allclose(ask.cdf(ask.ppf(shares)), shares, rtol=1e-6)
    assert ask.ppf([0, 1]).tolist() == ends
    draws = ask.sample(20_000, 0)
    assert stats.kstest(draws[:, 0], ask.cdf).pvalue > 1e-3
    assert (np.exp(model.log_density(draws)) >= ask.levels(0.7)).mean() == pytest.approx(
        0.7, abs=0.012
    )
    for tol in (1e-4, 1e-9):
        (axis,), density = ask.grid(200, (-0.1, 1.1), tol)
        exact = model_of(
            X,
            H,
            rungs.clip(-2, 4) if adaptive else None,
            weights,
            Warp([column]),
            rtol=0,
            bounds=bounds,
        )
        assert_allclose(density, np.exp(exact.log_density(axis[:, None])), 0, tol * density.max())
    (axis,), _ = ask.grid(None, None, 1e-4)
    assert ask.probability(axis[0], axis[-1]) > 0.98


@pytest.mark.parametrize(
    "column", [SOFT, Asinh((1e9,), (1e-3,), 0.0, 2e9, (1.0,)), Logit(-3, 5, 2.0)]
)
def test_a_map_has_its_slope_and_its_inverse(column):
    warp, y = Warp([column]), np.linspace(-31, 31, 2001)[:, None]
    x = warp.inverse(y)
    assert (np.diff(x[:, 0]) > 0).all()
    slopes = np.exp(warp.log_slope(x))
    assert (np.abs(warp(x) - y)[:, 0] <= 1e-13 + 4 * slopes * np.spacing(np.abs(x[:, 0]))).all()
    assert np.median(np.abs(np.gradient(x[:, 0], y[:, 0]) * slopes - 1)) < 1e-3


def test_the_arguments_of_kde():
    frame = pd.DataFrame(problem([None, None])[0], columns=["a", "b"])
    X, (g, log_slope) = frame.to_numpy(), oracle.named([None, "log"])
    model = KDE(0.2, warp={"b": "log"}, bw_adjust=1.5).fit(frame)
    expected = oracle.log_density(X, X, 0.3, np.ones(len(X)), g, log_slope)
    assert_within_contract(model.score_samples(frame), expected, 1e-6)
    assert_within_contract(kde(X, bandwidth=0.3, warp=[None, "log"], log=True), expected, 1e-6)
    assert_allclose(model.bandwidth_matrix_, 0.09 * np.eye(2))
    assert_array_equal(model.bandwidth_factors_, np.ones(len(X)))
    assert_allclose(model.warp_(frame), g(X))
    assert_allclose(model.warp_.inverse(g(X)), X)
    assert repr(model.warp_) == "Warp('b': log(x))"
    assert not KDE(0.2).fit(X).warp_
    assert model.pdf(pd.DataFrame({"a": [0.1, 0.1], "b": [0, -1]})).tolist() == [0, 0]
    assert_allclose(
        KDE("scott", warp="log").fit(X).bandwidth_matrix_,
        KDE("scott").fit(np.log(X)).bandwidth_matrix_,
    )
    assert_allclose(KDE(1, warp="logit", bounds=(-1, 3)).fit([0.5]).warp_([1, 2]), [0, np.log(3)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warp": "sqrt"}, "warp must be"),
        ({"warp": ["log"] * 3}, "each of the 1 column"),
        ({"warp": "log"}, "strictly between 0 and inf, and column 0 of X has 0"),
        ({"warp": "logit", "bounds": (-1, 2)}, "has 2"),
        ({"warp": "log", "period": 5}, "has a period"),
        ({"adaptive": "yes"}, "adaptive must be"),
        ({"bw_adjust": 0}, "bw_adjust"),
        ({"bw_adjust": [1, 2]}, "bw_adjust"),
    ],
)
def test_bad_arguments_leave_the_model_as_it_was(options, message):
    model = KDE(1.0).fit([0, 1, 2])
    before = model.score_samples([0.5])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit([0, 1, 2])
    assert model.score_samples([0.5]) == before


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "epanechnikov"])
@pytest.mark.parametrize("rtol", [0.1, 1e-6])
@pytest.mark.parametrize("domain", [{}, {"bounds": [(0, None), None]}])
def test_skipping_far_parts_is_right_at_every_query(kernel, rtol, domain):
    """Tight clusters among sparse points put many queries far below their block's guess."""
    random = np.random.default_rng(3)
    X = np.abs(random.normal(size=(8, 2)) * 5)[random.integers(8, size=4200)]
    rungs = random.integers(-12, 0, len(X)).astype(np.int8)
    X = np.abs(X + random.normal(size=X.shape) * 2.0 ** (rungs[:, None] / 2))
    Q = np.abs(np.vstack([random.normal(size=(2500, 2)) * 9, X[:2000] + 0.01]))
    H, repeated = np.diag([0.01, 0.04]), np.tile(Q, (3, 1))
    model = model_of(X, H, rungs, None, None, kernel, rtol, **domain)
    images = [[lambda v: v, lambda v: -v], [lambda v: v]] if domain else None
    setting = (H, 2 ** (rungs / 2), *oracle.named([None] * 2), kernel, None, images)
    exact = model_of(X, H, rungs, None, None, kernel, 1e-12, **domain)
    expected = Mixture.log_density(exact, Q)
    assert_within_contract(expected[::150], oracle.log_density(X, Q[::150], *setting), 1e-11)
    with reaches(PartBounds, "blocks", times=3):
        assert_within_contract(model.log_density(Q), expected, rtol)
        assert_within_contract(model.log_density(repeated)[: len(Q)], expected, rtol)
        at_samples = model.score(Table(X, Columns(2), "Q"))
    assert_within_contract(at_samples, Mixture.log_density(exact, X), rtol)
