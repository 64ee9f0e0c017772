"""The steps from cleaned rows to a warp and rungs, and how they meet the estimator's options."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from fastkde import KDE
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain_arguments import read_domain
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._selection.cleaning import clean
from fastkde._selection.estimate import select
from fastkde._selection.factors import Law, Spacing
from fastkde._selection.gate import is_clear_gain
from fastkde._selection.ladder import ladder_scores
from fastkde._selection.samples import read_weighted
from fastkde._selection.sizing import Size, Sizing
from fastkde._selection.warped_rows import WarpedRows


def mixed(n, d, seed=0):
    """A tight cluster in a broad one, with a skewed first column if there are several."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * np.where(rng.random((n, 1)) < 0.5, 1, 0.05)
    X[:, 0] = np.exp(1.5 * X[:, 0]) if d > 1 else X[:, 0]
    return X


def rows_of(X, weights=None, bounds=None, period=None, most=8192):
    samples = read_weighted(X, weights, "weights")[0]
    samples = samples._replace(domain=read_domain(bounds, period, samples.columns))
    return WarpedRows(samples, clean(samples, most), None)


def lengths(model):
    return np.sqrt(model.bandwidth_matrix_.diagonal()) * model.bandwidth_factors_[:, None]


@pytest.mark.parametrize("edge", [{}, {"bounds": [(0, None), None]}, {"period": [1, None]}])
def test_the_ladder_is_a_leave_one_out_sum(edge):
    rng = np.random.default_rng(0)
    rows = rows_of(rng.random((150, 2)), rng.uniform(1, 3, 150), **edge)
    X, w, rungs = rows.points, rows.shares, rng.integers(-2, 3, 150)
    found = ladder_scores(rows, Bandwidth(np.array([0.2, 0.4])), rungs, 100)
    images = [X, X * [-1, 1]] if "bounds" in edge else [X]
    images += [X + np.array([lap, 0]) for lap in (-1, 1) if "period" in edge]
    for size in (3, 4):
        h = np.array([0.2, 0.4]) * 2 ** ((rungs[:, None] - size) / 2)
        terms = np.array([stats.norm.logpdf(Q[:, None], X, h).sum(axis=2) for Q in images])
        expected = logsumexp(terms, b=w * (1 - np.eye(150)), axis=(0, 2)) - np.log(1 - w)
        assert_allclose(found[size], expected[:100], atol=1e-4)


@pytest.mark.parametrize("edge", [{}, {"bounds": (0, None)}])
@pytest.mark.parametrize("outlier", [1.0, 1e25])
def test_pooling_the_rows_of_one_column_hardly_changes_the_ladder(edge, outlier):
    rng = np.random.default_rng(0)
    x = np.append(rng.exponential(size=799), outlier if edge else -outlier)
    rows = rows_of(x, rng.uniform(1, 3, 800), **edge)
    x, w, rungs = rows.points[:, 0], rows.shares, rng.integers(-1, 2, 800)
    rungs[np.abs(x).argmax()] = -2
    found = ladder_scores(rows, Bandwidth(np.array([0.4])), rungs, 800)[3]
    h = 0.4 * 2 ** ((rungs - 3) / 2)
    terms = np.array([stats.norm.logpdf(q[:, None], x, h) for q in ([x, -x] if edge else [x])])
    expected = logsumexp(terms, b=w * (1 - np.eye(800)), axis=(0, 2)) - np.log(1 - w)
    assert np.abs(found - expected)[np.abs(x) < 3].mean() < 0.015


def test_many_rows_take_their_factors_from_known_rows_nearby():
    X = mixed(40_000, 2)
    factors = KDE(0.05, adaptive=True).fit(X).bandwidth_factors_
    rows = rows_of(X, most=32_768)
    rule, own = Spacing(rows, Bandwidth(np.full(2, 0.05))).factors(Law(0.5))
    assert_array_equal(rule.rungs(rows.points), own)
    assert np.corrcoef(rule.rungs(X), np.log(factors))[0, 1] > 0.9
    assert rule.rungs(np.array([[-1e3, 1e3]])) > own.mean() + 8


@pytest.mark.parametrize("start", [0.01, 0.3, 20.0])
def test_sizing_finds_the_best_likelihood_from_any_start(start):
    rows = rows_of(np.random.default_rng(0).normal(size=(500, 3)))
    sizing, rungs = Sizing(rows, 500), np.zeros(500, np.int8)
    best = sizing.best(Bandwidth(np.full(3, start)), rungs)
    means = [sizing.at(best.bandwidth.times(t), rungs).scores.mean() for t in (0.9, 1, 1.1)]
    assert np.argmax(means) == 1
    assert best.scores.mean() == pytest.approx(means[1], abs=0.005)


def test_the_gate_wants_a_gain_that_is_both_large_and_sure():
    shares, noise = np.full(100, 0.01), np.tile([-1.0, 1.0], 50)

    def wins(gains):
        return is_clear_gain(Size(None, gains), Size(None, 0 * gains), shares, 0.05)

    assert wins(0.3 + noise)
    assert not wins(0.1 + noise)
    assert not wins(0.04 + 0 * noise)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_factors_follow_the_square_root_law(d):
    X = np.random.default_rng(0).normal(size=(2000, d))
    X[1000:] = 100 + X[1000:] / 16
    model = KDE(0.1, adaptive=True).fit(X)
    logs = np.log2(model.bandwidth_factors_)
    assert logs[:1000].mean() - logs[1000:].mean() == pytest.approx(2, abs=0.1)
    assert logs.mean() == pytest.approx(0, abs=0.1)
    assert_allclose(model.bandwidth_matrix_, 0.01 * np.eye(d))


def test_no_kernel_shows_the_rounding():
    x = np.random.default_rng(0).lognormal(1.5, 1, 3000).round()
    model = KDE().fit(x)
    assert model.warp_
    assert (lengths(model)[:, 0] / np.exp(model.warp_.log_slope(x))).min() > 0.6


@pytest.mark.parametrize("d", [1, 3])
def test_the_guard_keeps_a_gross_outlier_to_tens_of_nats(d):
    X = mixed(1000, d)
    far = 3 * X.max(axis=0, keepdims=True)
    assert KDE().fit(X).score(far) > -40 * d
    assert KDE(warp=None, adaptive=False).fit(X).score(far) < -1000


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("d", [1, 2, 4])
def test_units_and_the_order_of_rows_change_nothing(d, digits):
    X = (10 * mixed(600, d)).round(digits)
    scales, shifts = np.array([1e-120, 3.0, 7e100, 0.1])[:d], np.array([5e-120, -70, 0, 1])[:d]
    order = np.random.default_rng(0).permutation(600)
    model, moved = KDE().fit(X), KDE().fit((X * scales + shifts)[order])
    assert len(set(model.bandwidth_factors_)) > 1
    assert_array_equal(moved.bandwidth_factors_, model.bandwidth_factors_[order])
    found = moved.score_samples(X * scales + shifts) + np.log(scales).sum()
    assert_allclose(found, model.score_samples(X), atol=1e-4)


@pytest.mark.parametrize("d", [1, 2])
def test_frequency_weights_give_the_estimate_of_repeated_rows(d):
    X, counts = mixed(500, d), np.random.default_rng(0).integers(0, 4, 500)
    weighted = KDE(weight_type="frequency").fit(X, sample_weight=counts)
    repeated = KDE().fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-4)


def test_relative_weights_give_the_weighted_density():
    rng = np.random.default_rng(0)
    x, new, truth = (
        np.exp(rng.uniform(-7, 7, 4000)),
        rng.lognormal(0, 1.5, 2000),
        stats.lognorm(1.5),
    )
    model = KDE().fit(x, sample_weight=1e200 * x * truth.pdf(x))
    assert model.warp_
    assert (truth.logpdf(new) - model.score_samples(new)).mean() < 0.02


def test_bounds_periods_and_named_warps_mix_with_auto():
    def draw(seed):
        rng = np.random.default_rng(seed)
        angles = rng.vonmises(0, np.where(rng.random(800) < 0.5, 1, 400)) % (2 * np.pi)
        return np.c_[rng.lognormal(size=(800, 2)), rng.beta(0.5, 2, 800), angles]

    domain = {"bounds": [None, (0, None), (0, 1), None], "period": [None] * 3 + [2 * np.pi]}
    model = KDE(warp=["log", "auto", "auto", "auto"], **domain).fit(draw(0))
    first, *middle, last = model.warp_.formulas
    assert (first, last) == ("log(x)", "x") and all("asinh" in own for own in middle)
    plain = KDE(warp=["log", None, None, None], adaptive=False, **domain).fit(draw(0))
    assert model.score_samples(draw(1)).mean() > plain.score_samples(draw(1)).mean() + 0.3
    assert model.score_samples([[1, -0.01, 0.5, 1]]) == -np.inf
    assert np.isfinite(model.score_samples([[1, 0, 0, 0], [1, 0, 1, 0]])).all()


@pytest.mark.parametrize("bandwidth", [0.3, "scott", "likelihood_cv"])
def test_only_an_automatic_gaussian_bandwidth_brings_warps_and_factors(bandwidth):
    X = mixed(300, 2)
    for options in ({"bandwidth": bandwidth}, {"kernel": "epanechnikov"}):
        plain = KDE(warp=None, adaptive=False, **options).fit(X)
        assert_array_equal(KDE(**options).fit(X).score_samples(X), plain.score_samples(X))
        adaptive = KDE(adaptive=True, **options).fit(X)
        assert not adaptive.warp_ and len(set(adaptive.bandwidth_factors_)) > 3
    assert (KDE(adaptive=False).fit(X).bandwidth_factors_ == 1).all()
    assert not KDE(warp=None).fit(X).warp_


@pytest.mark.parametrize("adaptive", ["auto", True])
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 2), (12, 1), (25, 3), (25, 40), (30, 101)])
def test_few_rows_many_columns_and_ties(n, d, adaptive):
    X = mixed(n, d)
    for rows in (X, np.vstack([X.round(), X.round()[:1] + 1]), X.repeat(15, axis=0)):
        assert np.isfinite(KDE(adaptive=adaptive).fit(rows).score_samples(X)).all()


def test_factors_about_a_number_need_no_spread():
    for X in ([[1.0, 2.0]], np.ones((50, 2)), np.c_[np.ones(50), np.arange(50)]):
        assert np.isfinite(KDE(1, adaptive=True).fit(X).score_samples([[0, 0]]))
    with pytest.raises(ValueError, match="Rescale X"):
        KDE(1e300, adaptive=True).fit([0, 1e300, 1e301])


@pytest.mark.parametrize("d", [1, 2])
def test_a_pickled_choice_gives_rungs_to_rows_that_it_never_saw(d):
    X, new = mixed(2000, d), mixed(2000, d, seed=1)
    samples = read_weighted(X, None, "weights")[0]
    choice = pickle.loads(pickle.dumps(select(samples, GAUSSIAN, "auto", ["auto"] * d, True)))
    own, unseen = choice.rungs(X), choice.rungs(new)
    assert_allclose(2 ** (own / 2), KDE(adaptive=True).fit(X).bandwidth_factors_)
    assert unseen.mean() == pytest.approx(own.mean(), abs=0.3) and unseen.std() > 0.5
    assert_array_equal(np.concatenate([choice.rungs(part) for part in np.split(new, 4)]), unseen)


@pytest.mark.parametrize(("n", "d"), [(200, 30), (500, 2)])
def test_left_out_scores_stay_honest_with_rungs(n, d):
    def flagged(seed):
        X = np.random.default_rng(seed).standard_normal((n + 1000, d))
        X /= np.sqrt(np.random.default_rng([seed, 1]).chisquare(5, (n + 1000, 1)))
        model = KDE(adaptive=True).fit(X[:n])
        return np.mean(model.score_samples(X[n:]) < np.quantile(model.loo_score_samples(), 0.05))

    assert 0.035 < np.mean([flagged(seed) for seed in range(4)]) < 0.07


@pytest.mark.parametrize("d", [1, 3])
def test_left_out_scores_stay_honest_with_a_warp(d):
    def flagged(seed):
        X = np.random.default_rng(seed).lognormal(size=(1500, d))
        model = KDE().fit(X[:500])
        assert model.warp_
        return np.mean(model.score_samples(X[500:]) < np.quantile(model.loo_score_samples(), 0.05))

    assert 0.035 < np.mean([flagged(seed) for seed in range(6)]) < 0.07
