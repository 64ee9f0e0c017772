import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import GaussianDensity
from tests.oracles import gaussian as oracle

TYPES = ["full", "diag", "spherical"]
SIZES = [40, 40_000]  # one task, and several


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d)) @ (np.eye(d) + rng.random((d, d)) / d) + rng.random(d)


def assert_same_model(found, expected, tolerance=1e-12):
    assert found.n_samples_seen_ == pytest.approx(expected.n_samples_seen_)
    assert_allclose(found.mean_, expected.mean_, rtol=tolerance)
    assert_allclose(found.covariance_, expected.covariance_, rtol=0, atol=tolerance)


@parametrize_with_checks(
    [GaussianDensity(shrinkage=0.1), GaussianDensity(covariance_type="diag", ddof=1)],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "d"), [(7, 1), (50, 3), (70001, 1), (30011, 3), (5003, 6), (2049, 33), (600, 130)]
)
def test_fit_and_scores_match_the_formulas(n, d, weighted, covariance_type):
    X, Q = correlated(n, d), 3 * correlated(min(n, 531), d, seed=1)
    weights = np.random.default_rng(2).integers(0, 4, n) if weighted else None
    model = GaussianDensity(covariance_type=covariance_type, ddof=1).fit(X, sample_weight=weights)
    mean = np.average(X, axis=0, weights=weights)
    full = np.atleast_2d(np.cov(X.T, fweights=weights))
    covariance = {
        "full": full,
        "diag": np.diag(full.diagonal()),
        "spherical": np.eye(d) * full.trace() / d,
    }[covariance_type]
    assert model.n_samples_seen_ == (weights.sum() if weighted else n)
    assert_allclose(model.mean_, mean, atol=1e-13)
    assert_allclose(model.covariance_, covariance, atol=1e-13)
    assert_array_equal(model.covariance_, model.covariance_.T)
    assert_allclose(model.mahalanobis(Q), oracle.mahalanobis(Q, mean, covariance), rtol=1e-11)
    assert_allclose(model.score_samples(Q), oracle.log_density(Q, mean, covariance), rtol=1e-11)


def test_defaults_are_scikit_learns_empirical_covariance():
    X = correlated(100, 4)
    ours, theirs = GaussianDensity().fit(X), EmpiricalCovariance().fit(X)
    assert_allclose(ours.covariance_, theirs.covariance_)
    assert_allclose(ours.mahalanobis(X), theirs.mahalanobis(X))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("covariance_type", TYPES)
def test_one_row_at_a_time_is_the_same_model(covariance_type, offset):
    X = correlated(300, 3) + offset
    streamed = GaussianDensity(covariance_type=covariance_type)
    for row in X:
        streamed.partial_fit(row[None])
    whole = GaussianDensity(covariance_type=covariance_type).fit(X)
    assert_same_model(streamed, whole)
    assert_allclose(streamed.score_samples(X), whole.score_samples(X), rtol=1e-12)


@pytest.mark.parametrize("n", SIZES)
def test_an_offset_changes_nothing(n):
    X = (correlated(n, 3) + 1e9) - 1e9  # so that the shift is exact
    near, far = GaussianDensity().fit(X), GaussianDensity().fit(X + 1e9)
    assert_allclose(far.covariance_, near.covariance_, atol=1e-13)
    assert_allclose(far.score_samples(X + 1e9), near.score_samples(X), rtol=1e-12)


@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("scales", [[1e-300, 1, 1e300], [1e-200, 1e-160, 1], [1e307, 1e160, 1]])
def test_units_do_not_matter(scales, n, shrinkage):
    X = correlated(n, 3)
    expected = GaussianDensity(shrinkage=shrinkage).fit(X).score_samples(X) - np.log(scales).sum()
    X *= scales
    model = GaussianDensity(shrinkage=shrinkage).fit(X[:9]).partial_fit(X[9:])
    assert_allclose(model.score_samples(X), expected, rtol=1e-12)
    assert not np.isnan(model.covariance_).any()


def test_a_tiny_sparse_column_is_not_taken_for_a_constant():
    x = np.zeros(10000)
    x[[1, 2]] = -1e-300, 1e-300
    assert_allclose(GaussianDensity().fit(x).mahalanobis([1e-300]), 5000)


def test_a_bad_guess_at_the_centre_costs_no_digits():
    X = correlated(30000, 2)
    weights = np.ones(len(X))
    X[::100], weights[::100] = 1e7, 0  # every row that the guess looks at
    model = GaussianDensity().fit(X, sample_weight=weights)
    assert_same_model(model, GaussianDensity().fit(X[weights > 0]))


@given(st.data(), st.integers(1, 20), st.integers(1, 3), st.sampled_from([1, 1000]))
def test_any_split_matches_exact_arithmetic(data, n, d, copies):
    def array(elements, size):
        return np.array(data.draw(st.lists(elements, min_size=size, max_size=size)))

    X = array(st.integers(-3, 3), n * d).reshape(n, d) * array(
        st.sampled_from([1e-90, 0.1, 1e90]), d
    )
    X += array(st.sampled_from([0, 1e9]), d)
    weights = array(st.sampled_from([0, 1e-30, 0.5, 1, 1e30]), n)
    weights[-1] += 1
    cut = data.draw(st.integers(0, n))
    model = GaussianDensity()
    for part in (slice(cut), slice(cut, None)):
        rows, repeated = X[part].repeat(copies, axis=0), weights[part].repeat(copies)
        model.merge(GaussianDensity().partial_fit(rows, sample_weight=repeated))
    mean, covariance = (exact.astype(float) for exact in oracle.exact_moments(X, weights))
    std = np.sqrt(covariance.diagonal())
    assert (abs(model.mean_ - mean) <= 1e-13 * std + 1e-15 * abs(mean)).all()
    assert (abs(model.covariance_ - covariance) <= 1e-12 * np.outer(std, std)).all()


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("n", SIZES)
def test_weights_of_any_size(n, scale):
    X, weights = correlated(n, 2), np.random.default_rng(0).random(n)
    model = GaussianDensity().fit(X, sample_weight=weights * scale)
    assert_allclose(model.covariance_, np.cov(X.T, aweights=weights, ddof=0), rtol=1e-12)


def test_a_total_weight_that_overflows_is_refused():
    model = GaussianDensity().fit([0, 1], sample_weight=[8e307, 8e307])
    with pytest.raises(ValueError, match="sample_weight adds up"):
        model.partial_fit([5], sample_weight=[1e308])
    assert model.mean_ == 0.5


def test_merge_leaves_the_other_model_alone():
    X = correlated(100, 3)
    first, second = GaussianDensity().fit(X[:30]), GaussianDensity().fit(X[30:])
    assert first.merge(second).merge(GaussianDensity()) is first
    assert_same_model(first, GaussianDensity().fit(X))
    assert_same_model(second, GaussianDensity().fit(X[30:]))
    diagonal = GaussianDensity(covariance_type="diag").merge(first)
    assert_same_model(diagonal, GaussianDensity(covariance_type="diag").fit(X))


def test_merge_refuses_what_does_not_fit():
    frame = pd.DataFrame(correlated(9, 2), columns=["a", "b"])
    model = GaussianDensity().fit(frame)
    for other, message in [
        (GaussianDensity().fit(frame[["b", "a"]]), "same order"),
        (GaussianDensity().fit([1, 2]), "other has the wrong width"),
        (GaussianDensity(covariance_type="diag").fit(frame), "needs correlations"),
        (GaussianDensity(covariance_type="diag").fit(frame, sample_weight=9), "needs correlations"),
        (frame, "must be a GaussianDensity"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.merge(other)
    assert model.n_samples_seen_ == 9


@pytest.mark.parametrize("n", [*range(1, 11), 9000])
def test_a_constant_column_is_named_when_a_density_is_asked_for(n):
    frame = pd.DataFrame({"varies": np.arange(n), "level": 0.1})
    for covariance_type in ("full", "diag"):
        model = GaussianDensity(covariance_type=covariance_type).fit(frame).partial_fit(frame[:3])
        assert model.covariance_[1, 1] == 0
        for ask, argument in [(model.pdf, frame), (model.mahalanobis, frame), (model.sample, 1)]:
            with pytest.raises(np.linalg.LinAlgError, match=r"'level' \w+ constant.*shrinkage"):
                ask(argument)


@pytest.mark.parametrize("offset", [0, 1e9, 1e12])
@pytest.mark.parametrize("factor", [0.1, 0.3, -7, 1e-200])
@pytest.mark.parametrize("copies", [1, 3001])
def test_collinear_columns_are_named(copies, factor, offset):
    t = np.tile([0, 1, 2, 4], copies) + offset
    X = np.column_stack([t, np.tile([1, 0, 0, 3], copies), factor * t])
    with pytest.raises(np.linalg.LinAlgError, match=r"column 0, column 2 are collinear.*shrinkage"):
        GaussianDensity().fit(X).score_samples(X)
    assert np.isfinite(GaussianDensity(shrinkage=1e-3).fit(X).score_samples(X)).all()


def test_a_thin_sheet_is_not_singular():
    t, noise = np.random.default_rng(0).standard_normal((2, 1000))
    X = np.column_stack([t, t + 1e-5 * noise])
    assert GaussianDensity().fit(X).mahalanobis(X).mean() == pytest.approx(2, rel=1e-4)


def test_more_rows_mend_a_singular_stream():
    model = GaussianDensity(ddof=1).partial_fit([0.0])
    with pytest.raises(ValueError, match="more than ddof=1"):
        model.pdf([0])
    assert_allclose(model.partial_fit([-1, 1]).pdf([0]), 0.3989422804)


def test_shrinkage_scales_correlations_and_fills_constant_columns():
    X = np.column_stack([[-1, 1], [-3, 3], [5, 5]])
    model = GaussianDensity(shrinkage=0.2).fit(X)
    assert_allclose(model.covariance_, [[1, 2.4, 0], [2.4, 9, 0], [0, 0, 1]])


def test_far_queries_stay_finite():
    model = GaussianDensity().fit(correlated(50, 2))
    Q = [[1e100, 0], [1e300, 1e300], [1.7e308, -1.7e308]]
    assert np.isfinite(model.score_samples(Q)).all()
    assert_array_equal(model.pdf(Q), 0)
    assert_array_equal(model.mahalanobis(Q)[1:], np.inf)


@pytest.mark.parametrize("covariance_type", TYPES)
def test_samples_follow_the_model(covariance_type):
    model = GaussianDensity(covariance_type=covariance_type).fit(correlated(50, 3) * [1, 2, 3])
    drawn = model.sample(100_000, random_state=0)
    assert_allclose(drawn.mean(axis=0), model.mean_, atol=0.05)
    assert_allclose(np.cov(drawn.T), model.covariance_, rtol=0.02, atol=0.08)
    assert_array_equal(model.sample(5, random_state=1), model.sample(5, np.random.default_rng(1)))
    assert model.sample(0).shape == (0, 3)


def test_draws_are_the_box_muller_transform_of_the_generators_numbers():
    drawn = GaussianDensity().fit([-1, 1]).sample(64_000, random_state=0).reshape(-1, 2, 16)
    u, v = np.random.default_rng(0).random((2000, 2, 16)).transpose(1, 0, 2)
    expected = np.sqrt(-2 * np.log1p(-u)) * np.exp(1j * np.pi * (2 * v - 1))
    assert_allclose(drawn[:, 0] + 1j * drawn[:, 1], expected, atol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 7])
def test_draws_are_normal_and_independent_from_row_to_row(d):
    model = GaussianDensity().fit(correlated(50, d))
    distances = model.mahalanobis(model.sample(100_001, random_state=d))
    assert stats.kstest(distances, stats.chi2(d).cdf).pvalue > 1e-3
    for lag in (1, 16, 32):
        assert abs(np.corrcoef(distances[lag:], distances[:-lag])[0, 1]) < 0.015


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda X: X[::2, 1:4],
        lambda X: X[::-1],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: (100 * X).astype(np.int16),
    ],
)
def test_large_arrays_in_any_layout(view):
    X = view(correlated(20001, 5))
    flags = repr(X.flags)
    plain = np.array(X, dtype=float, order="C")
    model, expected = GaussianDensity().fit(X), GaussianDensity().fit(plain)
    assert_array_equal(model.score_samples(X), expected.score_samples(plain))
    assert repr(X.flags) == flags


def test_a_float32_file_is_streamed(tmp_path):
    piece = correlated(100_000, 4).astype(np.float32)
    np.save(tmp_path / "rows.npy", np.tile(piece, (25, 1)))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    expected = GaussianDensity().fit(piece, sample_weight=25)
    tracemalloc.start()
    model = GaussianDensity().fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 50
    assert_same_model(model, expected)
    assert_array_equal(model.mahalanobis(mapped)[-len(piece) :], model.mahalanobis(piece))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_in_a_large_array_is_located(value):
    X = correlated(50000, 2)
    model = GaussianDensity().fit(X)
    X[43210, 1] = value
    weightless = np.arange(len(X)) != 43210
    for call in (model.fit, model.pdf, lambda X: model.partial_fit(X, sample_weight=weightless)):
        with pytest.raises(ValueError, match="row 43210, column 1"):
            call(X)
    assert model.n_samples_seen_ == len(X)


def test_a_pickle_holds_plain_data_and_goes_on_streaming():
    X = correlated(60, 3) + 1e9
    model = GaussianDensity(shrinkage=0.1).fit(X[:30])
    stored = pickle.dumps(model)
    assert b"_engine" not in stored
    copy = pickle.loads(stored).partial_fit(X[30:])
    assert_array_equal(copy.score_samples(X), model.partial_fit(X[30:]).score_samples(X))


@pytest.mark.parametrize(
    "parameter", [{"covariance_type": "tied"}, {"ddof": -1}, {"shrinkage": 1.5}, {"ddof": "1"}]
)
def test_bad_parameters_are_named(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        GaussianDensity(**parameter).fit([1, 2])


def test_a_covariance_too_wide_for_the_compiled_loop():
    X = np.random.default_rng(0).random((20, 1030))
    assert_allclose(GaussianDensity().fit(X).covariance_, np.cov(X.T, ddof=0), atol=1e-15)


def test_very_wide_data_needs_a_diagonal_covariance():
    X = np.random.default_rng(0).random((3, 20000))
    with pytest.raises(ValueError, match="covariance_type='diag'"):
        GaussianDensity().fit(X)
    assert_allclose(GaussianDensity(covariance_type="diag").fit(X).mahalanobis(X).mean(), 20000)


def test_a_spread_that_ddof_makes_overflow_is_refused():
    with pytest.raises(ValueError, match="Rescale X"):
        GaussianDensity(ddof=1).fit([-1.7e308, 1.7e308]).pdf([0])
