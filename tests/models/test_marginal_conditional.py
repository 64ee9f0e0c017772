"""Marginals and conditionals against closed forms, an oracle's joint density, and its integrals."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import special, stats

from fastkde import KDE, AutoDensity, GaussianDensity, GaussianMixtureDensity
from tests.oracles.domain import folded_log_terms
from tests.test_saved_models import LastingNamesOnly

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.02, 0.98, (12, 3))
WEIGHTS = RANDOM.uniform(0.1, 3, 12)
H = np.array([[1, 0.7, -0.4], [0.7, 1, -0.5], [-0.4, -0.5, 1]]) * np.outer(*[[0.3, 0.2, 0.25]] * 2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
UNIT, ABOVE, NONE = (0, 1), (0, None), [None] * 3
DOMAINS = {
    "free": (NONE, NONE),
    "walls": ([ABOVE, ABOVE, (None, 1)], NONE),
    "box": ([UNIT, UNIT, UNIT], NONE),
    "cycles": ([None, UNIT, None], [1, None, 1]),
}


def oracle(Q, bandwidth, kernel="gaussian", bounds=NONE, period=NONE, axes=(0, 1, 2)):
    """The density of a fit to these columns alone, with their part of H."""
    axes = list(axes)
    own = bandwidth[np.ix_(axes, axes)]
    domain = [bounds[j] for j in axes], [period[j] for j in axes]
    terms = [folded_log_terms(X[:, axes], q, own, kernel, *domain, 3) for q in Q[:, axes]]
    with np.errstate(divide="ignore"):
        return special.logsumexp(terms, b=WEIGHTS / WEIGHTS.sum(), axis=1)


def integral(model, point, axis, low, high):
    """Of a model's density along one axis, by Gauss's rule on a logistic scale."""
    nodes, weights = special.roots_legendre(600)
    shares = special.expit(16 * nodes)
    Q = np.tile(point, (len(nodes), 1))
    Q[:, axis] = low + (high - low) * shares
    return model.pdf(Q) @ (16 * weights * shares * (1 - shares)) * (high - low)


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("tilted", [True, False])
@pytest.mark.parametrize("given", [[0], [1], [2, 0]])
def test_both_match_the_oracle(domain, tilted, given):
    bandwidth, (bounds, period) = H if tilted else np.diag(H.diagonal()), DOMAINS[domain]
    model = KDE(bandwidth, bounds=bounds, period=period, rtol=1e-9).fit(X, sample_weight=WEIGHTS)
    Q, rest = np.random.default_rng(1).random((4, 3)), np.delete([0, 1, 2], given)
    Q[:, given] = [0.03, 0.9][: len(given)]
    joint = oracle(Q, bandwidth, "gaussian", bounds, period)
    marginal = oracle(Q, bandwidth, "gaussian", bounds, period, given)
    conditional = model.conditional(dict(zip(given, Q[0, given], strict=True)))
    assert model.marginal(given).score_samples(Q[:, given]) == pytest.approx(marginal, abs=1e-8)
    assert conditional.score_samples(Q[:, rest]) == pytest.approx(joint - marginal, abs=1e-8)
    assert model.conditional_score_samples(Q, given) == pytest.approx(joint - marginal, abs=1e-8)


COMPOSED = {
    "tilted box": KDE(H, bounds=[UNIT] * 3),
    "warped, adaptive": KDE(H * 9, warp=["log", "logit", "logit"], adaptive=True),
    "warped with walls": KDE(H, warp=["log", None, "log"], bounds=[(0, 1), UNIT, (0, 1)]),
    "flat axes": KDE(np.diag([400, 0.04, 900]), bounds=[UNIT] * 3),
    "flat and tilted": KDE(H * np.outer([90, 1, 1], [90, 1, 1]), bounds=[UNIT] * 3),
}


@pytest.mark.parametrize("case", COMPOSED)
def test_they_are_the_integrals_of_the_fitted_model(case):
    model, point = COMPOSED[case].fit(X, sample_weight=WEIGHTS), np.array([0.2, 0.35, 0.9])
    divisor = integral(model, point, 1, 0, 1)
    assert model.marginal([2, 0]).pdf([[0.9, 0.2]]) == pytest.approx(divisor, rel=1e-5)
    line = model.conditional({0: 0.2, 2: 0.9})
    assert line.pdf([0.35]) == pytest.approx(model.pdf([point]) / divisor, rel=1e-5)
    assert line.cdf(0.4) == pytest.approx(integral(model, point, 1, 0, 0.4) / divisor, rel=1e-5)
    plane = model.conditional({0: 0.2})
    assert plane.conditional({1: 0.9}).cdf(0.4) == pytest.approx(line.cdf(0.4), rel=1e-5)
    ratio = model.marginal([0, 2]).pdf([[0.2, 0.9]]) / model.marginal(0).pdf([0.2])
    assert plane.marginal(1).pdf([0.9]) == pytest.approx(ratio, rel=1e-5)
    draws = plane.sample(4000, random_state=0)
    assert stats.kstest(draws[:, 1], plane.marginal(1).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "model",
    [GaussianMixtureDensity(3), AutoDensity(), AutoDensity(bounds=[ABOVE, ABOVE])],
    ids=repr,
)
def test_mixtures_and_stacks_inherit_every_question(model):
    random = np.random.default_rng(2)
    model.fit(np.exp(0.5 * random.normal(size=(300, 2)) @ [[1, 0.8], [0, 0.6]]))
    line, point = pickle.loads(pickle.dumps(model.conditional({0: 1.5}))), np.array([1.5, 1.2])
    divisor = model.marginal(0).pdf([1.5])[0]
    assert line.pdf([1.2]) == pytest.approx(model.pdf([point]) / divisor, rel=1e-5)
    share = integral(model, point, 1, 0.5, 2) / divisor
    assert line.probability(0.5, 2) == pytest.approx(share, rel=1e-5)
    assert line.probability(*line.hdi(0.9).T).sum() == pytest.approx(0.9, abs=1e-6)
    draws = model.sample(5000, random_state=0)
    assert model.pdf(model.modes()[:1])[0] >= model.pdf(draws).max()
    inside = shapely.contains_xy(shapely.geometry.shape(model.contours(0.9)), *draws.T)
    assert inside.mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("far", [1e2, -1e7])
def test_a_conditional_far_in_a_tail_has_mass_one(adaptive, far):
    line = KDE(H[:2, :2], adaptive=adaptive).fit(X[:, :2]).conditional({0: far})
    (axis,), density = line.grid()
    assert density.sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=1e-3)
    assert line.probability(None, None) == 1
    assert line.ppf(0.5) == pytest.approx(far * H[0, 1] / H[0, 0], abs=2)


def test_rows_whose_weights_underflow_still_count_in_a_tail():
    model = KDE(1).fit([[0, 0, 0], [50, 100, 0]])
    line = model.conditional({0: 0}).marginal(0)
    assert line.score_samples([100]) == pytest.approx(-1250 + stats.norm.logpdf(0))
    assert model.conditional({0: 0, 2: 0}).score_samples([100]) == pytest.approx(-1250.9189385)
    assert model.conditional({0: 0}).conditional({0: 100}).pdf([0]) == pytest.approx(0.39894228)


def test_a_gaussian_density_has_the_textbook_answers():
    model = GaussianDensity().fit(FRAME)
    mean, covariance = model.mean_, model.covariance_
    slope = covariance[1, 0] / covariance[0, 0]
    spread = np.sqrt(covariance[1, 1] - slope * covariance[1, 0])
    normal = stats.norm(mean[1] + slope * (3 - mean[0]), spread)
    line = model.conditional({"a": 3}).marginal("b")
    assert line.ppf([1e-9, 0.7]) == pytest.approx(normal.ppf([1e-9, 0.7]))
    assert line.hdi(0.9)[0] == pytest.approx(normal.interval(0.9), abs=1e-6)
    assert model.modes()[0] == pytest.approx(mean, abs=1e-4)
    model.partial_fit(FRAME + 1)
    assert model.marginal("a").ppf(0.5) == pytest.approx(mean[0] + 0.5)
    assert pickle.loads(pickle.dumps(line)).ppf(0.7) == pytest.approx(normal.ppf(0.7))


def test_other_kernels_answer_where_there_is_a_closed_form():
    sides, Q = np.diag([0.49, 0.36, 0.81]), np.random.default_rng(1).uniform(0.3, 0.7, (5, 3))
    Q[:, 0], bounds = 0.1, [ABOVE, None, UNIT]
    model = KDE(sides, kernel="hypercube", bounds=bounds).fit(X, sample_weight=WEIGHTS)
    expected = oracle(Q, sides, "hypercube", bounds) - oracle(
        Q, sides, "hypercube", bounds, axes=[0]
    )
    assert model.conditional({0: 0.1}).score_samples(Q[:, 1:]) == pytest.approx(expected)
    ball = KDE(H, kernel="epanechnikov").fit(X)
    assert ball.marginal([2, 0, 1]).pdf(X[:, [2, 0, 1]]) == pytest.approx(ball.pdf(X))
    share = np.mean(ball.sample(100_000, random_state=0)[:, 1] < 0.3)
    assert ball.marginal(1).cdf(0.3) == pytest.approx(share, abs=0.005)
    with pytest.raises(ValueError, match="marginal of this epanechnikov kernel"):
        ball.marginal([0, 1])
    with pytest.raises(ValueError, match="conditional of this epanechnikov kernel"):
        ball.conditional({0: 0.5})


def test_columns_go_by_name_or_position_and_keep_their_names():
    model = KDE(H).fit(FRAME)
    pair = model.marginal(["c", 0])
    assert pair.feature_names_in_.tolist() == ["c", "a"]
    assert pair.grid(4).names == ("c", "a")
    with pytest.raises(ValueError, match="same order"):
        pair.pdf(FRAME[["a", "c"]])
    line = model.conditional(FRAME.loc[0, ["c", "a"]])
    assert line.feature_names_in_.tolist() == ["b"]
    assert line.pdf(FRAME["b"][:1]) == pytest.approx(
        np.exp(model.conditional_score_samples(FRAME, ["a", "c"])[0]), rel=1e-5
    )
    assert repr(KDE(1).fit(FRAME).conditional({0: 2}).marginal(-1)) == (
        "KDE(bandwidth=1).conditional({'a': 2.0}).marginal(['c'])"
    )
    plain = KDE(H).fit(pd.DataFrame(X)).marginal([2, 0]).marginal(0)
    assert plain.pdf([0.5]) == model.marginal("c").pdf([0.5])


def test_a_derived_density_outlives_a_refit_and_a_pickle():
    model = KDE(H, warp="log", adaptive=True).fit(FRAME)
    derived = model.conditional({"b": 0.5}).marginal("c")
    expected = derived.pdf(X[:, 2]).tolist()
    model.set_params(bandwidth=5).fit(X[:3])
    copy = LastingNamesOnly(io.BytesIO(pickle.dumps(derived))).load()
    assert copy.pdf(X[:, 2]).tolist() == derived.pdf(X[:, 2]).tolist() == expected
    assert copy.feature_names_in_.tolist() == ["c"]


def test_a_row_outside_the_bounds_has_no_conditional_density():
    model = KDE(0.2, bounds=[UNIT] * 3).fit(X)
    Q = [[2, 0.5, 0.5], [0.5, 2, 0.5]]
    assert model.conditional_score_samples(Q, 0).tolist() == [-np.inf] * 2
    assert model.conditional_score_samples(np.empty((0, 3)), 0).shape == (0,)


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda m: m.marginal("d"), ValueError, r"'d', which is neither one of \['a', 'b', 'c'\]"),
        (lambda m: m.marginal(3), ValueError, "position below 3"),
        (lambda m: m.marginal([True, False]), ValueError, "True, which is neither"),
        (lambda m: m.marginal(["a", 0]), ValueError, "'a' more than once"),
        (lambda m: m.marginal([]), ValueError, "at least one"),
        (lambda m: m.conditional([0.5]), TypeError, "must map columns to values"),
        (lambda m: m.conditional({"a": np.nan}), ValueError, "one finite number for column 'a'"),
        (lambda m: m.conditional({"a": [1, 2]}), ValueError, "one finite number"),
        (lambda m: m.conditional({"a": -1}), ValueError, "density is 0 at the given values"),
        (lambda m: m.conditional({"b": -1}), ValueError, "density is 0 at the given values"),
        (lambda m: m.conditional({"c": 1e200}), ValueError, "density is 0 at the given values"),
        (lambda m: m.conditional(FRAME.iloc[0]), ValueError, "names every column"),
        (lambda m: m.conditional_score_samples(X, [0, 1, 2]), ValueError, "names every column"),
        (lambda m: m.marginal(0).fit(X), TypeError, "cannot be fitted"),
    ],
)
def test_bad_arguments_are_named(ask, error, message):
    model = KDE(H, bounds={"a": UNIT}, warp={"b": "log"}).fit(FRAME)
    with pytest.raises(error, match=message):
        ask(model)
