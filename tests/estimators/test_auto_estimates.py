"""`AutoDensity` on data that leads held-out likelihood astray, alone and as a classifier."""

import numpy as np
import pytest
from scipy import signal, stats
from sklearn.datasets import load_breast_cancer

from fastkde import KDE, AutoDensity, BayesClassifier
from tests.selection.test_default_estimates import FAITHFUL, REAL, curve, modes, r_data, summits


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(X, **options):
    return AutoDensity(**options).fit(X)


def test_skewed_data_have_one_mode_and_no_holes(rng):
    assert modes(fit(rng.exponential(size=5000)), -0.5, 8) == 1
    x, new = rng.lognormal(0, 2, (2, 5000))
    assert modes(model := fit(x), 0, 10) == 1
    assert (model.score_samples(new) > stats.lognorm(2).logpdf(new) - 10).all()


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_the_arcsine_density_has_two_modes(rng, bounds):
    assert modes(fit(rng.beta(0.5, 0.5, 5000), bounds=bounds), 0, 1) == 2


def test_a_spike_beside_a_slab(rng):
    model = fit(np.append(rng.normal(0, 0.01, 1000), rng.normal(3, 2, 2000)))
    assert modes(model, 1, 5) == 1
    assert model.pdf([0]).item() == pytest.approx(stats.norm.pdf(0, 0, 0.01) / 3, rel=0.1)


def test_the_claw_and_old_faithful_keep_their_modes(rng):
    fingers = rng.integers(5, size=2500) / 2 - 1 + rng.normal(0, 0.1, 2500)
    assert modes(fit(rng.permutation(np.append(rng.normal(size=2500), fingers))), -3, 3) == 5
    eruptions, waiting = np.loadtxt(FAITHFUL, delimiter=",", skiprows=1).T[-2:]
    assert modes(fit(eruptions), 1, 6) == modes(fit(waiting), 35, 105) == 2


@pytest.mark.parametrize("name", REAL)
def test_real_data_score_as_well_as_under_the_default_kernel_estimate(rng, name):
    X = rng.permutation(np.asarray(REAL[name](), float))[:3000]
    train, new = np.split(X, [min(1000, len(X) * 7 // 10)])
    gains = fit(train).score_samples(new) - KDE().fit(train).score_samples(new)
    assert gains.mean() > -2 * stats.sem(gains)


def test_a_slow_chain_is_not_taken_for_structure(rng):
    coverage = []
    for noise in rng.normal(size=(6, 3000, 2)) * np.sqrt(1 - 0.99**2):
        model = fit(signal.lfilter([1], [1, -0.99], noise, axis=0)[1000:])
        assert summits(model, (-4, 4), (-4, 4)) <= 3
        coverage.append(np.mean(model.pdf(rng.normal(size=(2000, 2))) > model.levels(0.95)))
    assert np.mean(coverage) >= 0.9


def test_zeros_beside_a_normal_column_leave_the_rest_smooth(rng):
    rain = np.where(rng.random(2000) < 0.6, 0, rng.gamma(3, size=2000))
    assert summits(fit(np.c_[rain, rng.normal(size=2000)]), (1, 10), (-3, 3)) <= 2


@pytest.mark.parametrize("decimals", [4, 15])
def test_copies_beside_a_rounded_column_grow_no_ridges(rng, decimals):
    X, Q = (np.c_[rng.beta(1, 3, 400).round(decimals), rng.integers(0, 6, 400)] for _ in range(2))
    counts = rng.integers(1, 4, 400)
    model = AutoDensity(bounds=[(0, 1), (0, 5)], weight_type="frequency")
    alone = model.fit(X).score_samples(Q).mean()
    assert model.fit(X, sample_weight=counts).score_samples(Q).mean() > alone - 0.05
    nodes = np.arange(0.5, 100) / 100
    density = model.pdf(np.stack(np.meshgrid(nodes, 5 * nodes), axis=-1).reshape(-1, 2))
    assert 5 * density.mean() == pytest.approx(1, abs=0.005)


def test_class_midpoints(rng):
    edges = np.array([0, 10, 20, 30, 40, 50, 75, 100, 150, 250, 500])
    truth = stats.lognorm(0.6, scale=45)
    classes = edges.searchsorted(truth.rvs(5000, rng)).clip(1, len(edges) - 1)
    model = fit((edges[classes] + edges[classes - 1]) / 2)
    x, density = curve(model, 0, 200)
    assert density.max() == pytest.approx(truth.pdf(x).max(), rel=0.15)
    assert model.cdf([0]).item() < 0.01 and modes(model, 0, 400) == 1


def test_heaped_wages_keep_their_second_bump():
    wages = r_data("ISLR", "Wage")["wage"].to_numpy()
    assert modes(model := fit(wages), 0, 350) <= 3
    assert curve(model, 250, 320)[1].max() >= curve(KDE("scott").fit(wages), 250, 320)[1].max()


def test_counts_and_the_funnel_have_no_speckle(rng):
    assert modes(fit(rng.poisson(3, 3000)), -2, 15) == 1
    assert summits(fit(rng.lognormal(2, 1, (2000, 2)).round()), (-1, 30), (-1, 30)) == 1
    z = rng.normal(size=(2000, 2))
    funnel = np.c_[3 * z[:, 0], z[:, 1] * np.exp(1.5 * z[:, 0])]
    assert summits(fit(funnel), (-9, 9), (-10, 10.2)) <= 3


def test_many_bounded_columns_can_be_scored():
    X = load_breast_cancer().data
    model = fit(X[::2], bounds=[(0, None)] * 30)
    assert np.isfinite(model.score_samples(np.vstack([X[1::2], 0 * X[0], 50 * X[0]]))).all()


@pytest.mark.parametrize("bounds", [None, [(-9, None), (0, None), None]])
def test_a_classifier_takes_rare_classes_and_constant_columns(rng, bounds):
    def draw(sizes):
        y = np.arange(4).repeat(sizes)
        second = np.where(y == 1, 0, rng.exponential(size=len(y)))  # constant in one class
        return np.c_[8 * y + rng.normal(size=len(y)), second, np.ones(len(y))], y

    model = BayesClassifier(AutoDensity(bounds=bounds)).fit(*draw([100, 100, 3, 1]))
    Q, y = draw(50)
    assert model.used_columns_.tolist() == [0, 1]
    assert np.isfinite(model.predict_log_proba(Q)).all()
    assert (model.predict(Q) == y).reshape(4, -1).mean(axis=1).min() >= 0.8
