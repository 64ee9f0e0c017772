"""`AutoDensity`: a true density, close to the truth, on awkward data too."""

import io
import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, signal, stats
from scipy.special import logsumexp
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KDE, AutoDensity
from fastkde._stacking import refit, search
from tests.test_saved_models import LastingNamesOnly


def rng(seed=0):
    return np.random.default_rng(seed)


def banana(n, seed=0):
    z = rng(seed).normal(size=(n, 2))
    return np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.4 * z[:, 1]])


def banana_logs(Q):
    return stats.norm.logpdf(Q[:, 0]) + stats.norm.logpdf(Q[:, 1], Q[:, 0] ** 2, 0.4)


def divergence(model, Q=banana(4000, 9)):  # noqa: B008
    return np.mean(banana_logs(Q) - model.score_samples(Q))


def count_modes(model, low, high):
    density = model.pdf(np.linspace(low, high, 4000))
    return len(signal.find_peaks(np.r_[0, density, 0], prominence=0.02 * density.max())[0])


@pytest.fixture(scope="module")
def curved():
    return AutoDensity().fit(banana(1000))


@pytest.mark.parametrize(
    "truth, most",
    [
        (stats.norm(), 0.025),
        (stats.uniform(), 0.025),
        (stats.expon(), 0.035),
        (stats.t(3), 0.035),
        (stats.lognorm(1), 0.035),
    ],
)
def test_one_variable_is_close_to_the_truth_and_has_mass_1(truth, most):
    model = AutoDensity().fit(truth.rvs(2000, random_state=1))
    x = truth.ppf(np.arange(0.5, 2000) / 2000)
    assert np.mean(np.maximum(1 - model.pdf(x) / truth.pdf(x), 0)) < most  # total variation
    x = np.linspace(*model.ppf([0.001, 0.999]), 100_001)
    assert integrate.trapezoid(model.pdf(x), x) == pytest.approx(0.998, abs=1e-4)
    assert model.probability(None, None) == 1
    assert stats.kstest(model.sample(2000, 0).ravel(), model.cdf).pvalue > 0.001
    assert model.probability(*model.hdi(0.9).T).sum() == pytest.approx(0.9, abs=1e-3)


def test_it_beats_the_kernel_estimate_on_a_curve(curved):
    assert divergence(curved) < min(0.06, divergence(KDE().fit(banana(1000))))


def test_the_density_is_the_weighted_mean_of_its_members(curved):
    Q, (weights, members) = banana(50, 1), zip(*curved.members_, strict=True)
    assert list(weights) == sorted(weights, reverse=True)
    assert sum(weights) == pytest.approx(1)
    logs = logsumexp(
        [own.score_samples(Q) for own in members], axis=0, b=np.array(weights)[:, None]
    )
    assert_allclose(curved.score_samples(Q), logs, atol=2e-6)
    assert repr(members[0]).split(": ")[1] in repr(curved)
    assert "mixture of" in repr(curved)


def test_it_answers_the_questions_in_two_columns(curved):
    axes, density = curved.grid(30)
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    assert_allclose(density.ravel(), curved.pdf(nodes), atol=1e-4 * density.max())
    draws = curved.sample(10_000, 0)
    assert np.mean(curved.pdf(draws) >= curved.levels(0.9)) == pytest.approx(0.9, abs=0.015)
    assert curved.probability(None, [0, 1]) == pytest.approx(
        (draws < [0, 1]).all(axis=1).mean(), abs=0.02
    )
    y = np.linspace(-6, 12, 2001)
    joint = curved.pdf(np.column_stack([np.ones(len(y)), y]))
    marginal = curved.marginal(0).pdf([1]).item()
    assert integrate.trapezoid(joint, y) == pytest.approx(marginal, rel=1e-3)
    assert_allclose(curved.conditional({0: 1}).pdf(y), joint / marginal, rtol=1e-5)


def test_no_point_has_an_absurd_score(curved):
    near, far, farthest = curved.score_samples([[0, -30], [1e6, 0], [1e100, -1e100]])
    assert near > -35 and far > -120 and farthest > -2000


@pytest.mark.parametrize("d", [1, 2, 5])
def test_bounds_hold_all_the_mass(d):
    X = rng().beta(1, 3, (400, d))
    X[:3, 0] = 0
    model = AutoDensity(bounds=[(0, 1)] * d).fit(X)
    assert_array_equal(model.score_samples(np.r_[X[:2] - 1, X[:2] + 1.5]), -np.inf)
    assert model.score_samples(X[:3]).min() > -4 * d
    assert np.isfinite(model.loo_score_samples()).all()
    draws = model.sample(2000, 0)
    assert draws.min() >= 0 and draws.max() <= 1
    Q = rng(1).beta(1, 2.5, (20_000, d))
    ratios = np.exp(model.score_samples(Q) - stats.beta(1, 2.5).logpdf(Q).sum(axis=1))
    assert ratios.mean() == pytest.approx(1, abs=0.03)


def test_weights_shape_the_density():
    x = rng().uniform(-30, 30, 20_000)
    weights = np.where(np.arange(len(x)) % 9, np.exp(-x * x / 2), 0) * 1e-200
    model = AutoDensity().fit(x, sample_weight=weights)
    assert_allclose(model.cdf([-2, 0, 1]), stats.norm.cdf([-2, 0, 1]), atol=0.03)
    assert_array_equal(model.loo_score_samples()[:90:9], model.score_samples(x[:90:9]))


def test_frequencies_count_as_rows():
    values, counts = np.unique(np.round(rng().gamma(9, 3, 10_000)), return_counts=True)
    model = AutoDensity(weight_type="frequency").fit(values, sample_weight=counts)
    x = np.arange(12.0, 50)
    assert_allclose(model.pdf(x), stats.gamma(9, scale=3).pdf(x), atol=0.002)
    common = counts > 100
    assert_allclose(
        model.loo_score_samples()[common], model.score_samples(values)[common], atol=0.02
    )


@pytest.mark.parametrize("scales, offset", [([1e-200, 1e200], 0), ([1, 1], 1e9)])
def test_units_and_offsets_do_not_matter(curved, scales, offset):
    Q = banana(500, 1)
    moved = AutoDensity().fit(banana(1000) * scales + offset)
    gaps = moved.score_samples(Q * scales + offset) - curved.score_samples(Q)
    assert np.abs(gaps).mean() < 0.02


def test_copies_and_rounding_grow_no_spikes(curved):
    X = banana(1000)
    assert divergence(AutoDensity().fit(np.r_[X, X, X.astype(np.float32)])) < 1.5 * divergence(
        curved
    )
    assert count_modes(AutoDensity().fit(np.round(rng().normal(0, 3, 3000))), -12, 12) == 1


def test_a_heap_keeps_its_share():
    x = np.where(rng().random(2000) < 0.6, 0, rng(1).gamma(3, size=2000))
    model = AutoDensity().fit(x)
    assert model.probability(-0.3, 0.3) == pytest.approx(0.6, abs=0.03)
    assert count_modes(model, 0.6, 10) == 1


def test_a_gross_outlier_does_not_blur_the_rest(monkeypatch):
    monkeypatch.setattr(search, "_FIRST_ROWS", 256)
    monkeypatch.setattr(search, "_MOST_ROWS", 512)
    for n in (60, 20_000):  # the search sees it, or does not
        model = AutoDensity().fit(np.append(rng().normal(size=n), 1e6))
        assert model.pdf([0]).item() == pytest.approx(0.4, abs=0.09)


def test_rows_that_the_search_never_sees_still_lower_the_error(monkeypatch):
    monkeypatch.setattr(search, "_FIRST_ROWS", 500)
    monkeypatch.setattr(search, "_MOST_ROWS", 2000)
    monkeypatch.setattr(refit, "_ROWS_TO_SHARE", 10_000)
    X = banana(20_000)
    errors = [
        divergence(AutoDensity().fit(np.array(sorted(X[:n].tolist())))) for n in (500, 2000, 20_000)
    ]
    assert errors[0] > 1.3 * errors[1] > 1.7 * errors[2]


@pytest.mark.parametrize("draw", [lambda n, seed: rng(seed).normal(size=(n, 30)), banana])
def test_a_quantile_of_the_held_out_scores_flags_that_share_of_new_rows(draw):
    shares = []
    for seed in range(4):
        model = AutoDensity().fit(draw(200, seed))
        threshold = np.quantile(model.loo_score_samples(), 0.1)
        shares.append(np.mean(model.score_samples(draw(2000, 99)) < threshold))
    assert np.mean(shares) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (5, 40), (30, 300)])
def test_very_few_rows_give_a_density(shape):
    model = AutoDensity().fit(rng().normal(size=shape))
    assert model.score_samples(rng(1).normal(size=(9, shape[1]))).min() > -12 * shape[1]
    assert np.isfinite(model.loo_score_samples()).all()


def test_the_same_bits_from_a_frame_a_pickle_and_one_thread():
    X = banana(3000)
    model, threads = AutoDensity().fit(X), numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        alone = AutoDensity().fit(pd.DataFrame(X))
    finally:
        numba.set_num_threads(threads)
    for other in (alone, LastingNamesOnly(io.BytesIO(pickle.dumps(model))).load()):
        assert_array_equal(other.score_samples(X[:99]), model.score_samples(X[:99]))
        assert repr(other) == repr(model)


@pytest.mark.parametrize(
    "options, X, message",
    [
        ({}, [1], "1 sample"),
        ({}, [[1, 0.3], [2, 0.1 + 0.2]], "column 1 is constant"),
        ({}, [0, 1e300], "Rescale X"),
        ({"bounds": (0, 1)}, [0.5, 2], "outside the bounds"),
        ({"weight_type": "counts"}, [1, 2], "weight_type must be one of"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(options, X, message):
    model = AutoDensity().fit([1, 2, 4])
    before = model.score([3])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X)
    assert model.score([3]) == before


@parametrize_with_checks(
    [AutoDensity()],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
