"""`gaussian_kde` against SciPy's, and against plain sums where SciPy is wrong."""

import copy
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastkde import gaussian_kde
from tests.oracles.kernel_sum import assert_within_contract, log_density

ATTRIBUTES = "d n neff factor dataset weights covariance cho_cov inv_cov log_det".split()  # noqa: SIM905


def correlated(d, n, seed=0):
    rng = np.random.default_rng(seed)
    return (np.eye(d) + 0.4 * rng.uniform(-1, 1, (d, d))) @ rng.standard_normal((d, n)) + 3


def assert_same_answers(ours, theirs):
    d = theirs.d
    points = correlated(d, 7, seed=1)
    expected = theirs(points)  # its `logpdf` gives NaN if the first weight is 0
    for found in (
        ours(points),
        ours.evaluate(points),
        ours.pdf(points),
        np.exp(ours.logpdf(points)),
    ):
        assert_allclose(found, expected, 1e-10)
    normal = (points[:, 0], np.eye(d) + 0.3)
    assert_allclose(ours.integrate_gaussian(*normal), theirs.integrate_gaussian(*normal), 1e-11)
    assert_allclose(ours.integrate_kde(ours), theirs.integrate_kde(theirs), 1e-11)
    if d == 1:
        assert_allclose(ours.integrate_box_1d(2, 4), theirs.integrate_box_1d(2, 4), 1e-11)


@given(
    st.integers(1, 4),
    st.integers(8, 70),
    st.sampled_from([None, "scott", "silverman", 0.4, 2, lambda kde: kde.neff**-0.3]),
    st.booleans(),
)
def test_it_agrees_with_scipy(d, n, rule, weighted):
    data = correlated(d, n, seed=n)
    weights = np.arange(n) % 5 if weighted else None
    ours, theirs = (kind(data, rule, weights) for kind in (gaussian_kde, stats.gaussian_kde))
    assert isinstance(ours, stats.gaussian_kde)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-11, 1e-13, err_msg=name)
    assert_same_answers(ours, theirs)
    assert_allclose(ours.resample(seed=5), theirs.resample(seed=5), 1e-12)
    assert_allclose(ours(data[:, 0]), theirs(data[:, 0]), 1e-11)
    assert type(ours.marginal(-1)) is gaussian_kde
    assert_same_answers(ours.marginal(-1), theirs.marginal(-1))


@pytest.mark.parametrize("d", [1, 2])
def test_large_sums_are_exact_to_rounding(d):
    data = correlated(d, 30_000)
    model = gaussian_kde(data)
    logs = model.logpdf(data)
    rows = np.concatenate([np.arange(10), np.argsort(logs)[:10]])
    assert_within_contract(logs[rows], log_density(data.T, data.T[rows], model.covariance), 0)


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_many_draws_leave_the_generator_as_scipy_does(make):
    random = np.random.default_rng(0)
    points, weights = random.normal(size=(3, 2000)), random.integers(0, 4, 2000) ** 8
    seeds = make(3), make(3)
    for _ in range(2):
        found = gaussian_kde(points, weights=weights).resample(5000, seeds[0])
        assert_array_equal(
            found, stats.gaussian_kde(points, None, weights).resample(5000, seeds[1])
        )


def test_a_seed_gives_scipys_draws_on_uncorrelated_data():
    for seed in range(10):
        scores = np.linalg.svd((data := correlated(3, 50, seed)) - data.mean(1)[:, None], False)[2]
        for points in (scores, scores * [[3], [2], [1]]):
            draws = [
                kind(points).resample(5, np.random.default_rng(1))
                for kind in (gaussian_kde, stats.gaussian_kde)
            ]
            assert_array_equal(*draws)


def replace_dataset(kde):
    kde.dataset = kde.dataset * 1.1


def edit_dataset(kde):
    kde.dataset[0, 17] += 0.5


def shorten_dataset(kde):
    kde.dataset, kde.n = kde.dataset[:, :20], 20
    del kde._weights


def edit_weights(kde):
    kde.weights[:5] *= [0, 2, 3, 4, 5]


def scale_weights(kde):
    kde._weights = 3 * kde.weights


def replace_covariance(kde):
    kde.covariance = 0.3 * np.eye(kde.d)


def edit_covariance(kde):
    kde.covariance *= 2


def edit_cho_cov(kde):
    kde.cho_cov[-1, 0] *= 1.5


def replace_factor(kde):
    kde.factor = 2.0


def replace_rule(kde):
    kde.covariance_factor = lambda: 0.25
    kde._compute_covariance()


def set_bandwidth_after_editing(kde):
    edit_dataset(kde)
    assert kde.inv_cov.shape == (kde.d, kde.d)
    kde.set_bandwidth(kde.factor / 2)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    "change",
    [
        replace_dataset,
        edit_dataset,
        shorten_dataset,
        edit_weights,
        scale_weights,
        replace_covariance,
        edit_covariance,
        edit_cho_cov,
        replace_factor,
        replace_rule,
        set_bandwidth_after_editing,
    ],
)
def test_changed_attributes_act_as_in_scipy(d, change):
    models = gaussian_kde(correlated(d, 40)), stats.gaussian_kde(correlated(d, 40))
    assert_same_answers(*models)
    for model in models:
        change(model)
    assert_same_answers(*models)


def test_attributes_of_the_wrong_dimension_are_refused():
    points = np.random.default_rng(0).normal(size=(3, 20))
    model, other = gaussian_kde(points), gaussian_kde(points[:2])
    other.d = 3
    with pytest.raises(ValueError, match="dimension 3 and 2"):
        model.integrate_kde(other)
    model.covariance = np.ones((1, 1))
    with pytest.raises(ValueError, match="covariance must have shape"):
        model.resample(2)


def test_a_singular_covariance_can_be_drawn_from():
    points = np.random.default_rng(0).normal(size=(2, 20))
    models = gaussian_kde(points), stats.gaussian_kde(points)
    for model in models:
        model.covariance = np.ones((2, 2))
    assert_array_equal(*(model.resample(5, 0) for model in models))


def test_a_subclass_may_fix_its_own_covariance():
    def make(base):
        class Fixed(base):
            inv_cov = None  # SciPy's is read-only
            __hash__ = None

            def _compute_covariance(self):
                self.covariance = np.array([[0.5, 0.2], [0.2, 0.3]])
                self.cho_cov = np.linalg.cholesky(self.covariance)
                self.inv_cov = np.linalg.inv(self.covariance)

        return Fixed(correlated(2, 30))

    ours, theirs = make(gaussian_kde), make(stats.gaussian_kde)
    assert_same_answers(ours, theirs)
    assert_array_equal(ours.resample(4, 0), theirs.resample(4, 0))


def test_a_rule_may_give_a_factor_for_each_axis():
    data = correlated(2, 30)
    ours, theirs = (
        k(data, lambda _: np.array([0.2, 0.5])) for k in (gaussian_kde, stats.gaussian_kde)
    )
    assert_allclose(ours(data), theirs(data), 1e-12)
    assert_allclose(ours.covariance, theirs.covariance, 1e-12)


def test_the_callers_arrays_are_neither_kept_nor_edited():
    data, dimensions = correlated(2, 30), np.array([-1])
    model = gaussian_kde(data)
    before = model([3, 3])
    data += 1
    model.marginal(dimensions)
    assert_array_equal(model([3, 3]), before)
    assert dimensions == -1


def test_data_as_users_hold_it():
    data = np.round(10 * correlated(2, 30))
    expected, frame = gaussian_kde(data)(data), pd.DataFrame(data.T, columns=["a", "b"])
    frozen = data.copy()
    frozen.flags.writeable = False
    for form in (
        data.tolist(),
        data.astype(np.int16),
        data.astype(np.float32),
        data.astype(">f8"),
        np.repeat(data, 2, axis=1)[:, ::2],
        frozen,
        frame.T,
        [frame.a, frame.b.astype("Int64")],
    ):
        assert_allclose(gaussian_kde(form)(form), expected, 1e-13)
    assert gaussian_kde(data)(np.empty((2, 0))).shape == (0,)


def test_tail_values():
    angles = np.arange(100) * 2 * np.pi / 100
    circle = 10 * np.array([np.cos(angles), np.sin(angles)])
    model = gaussian_kde(circle, 0.5 / circle[0].std(ddof=1))
    assert model.logpdf([1, 0]) == pytest.approx(-165.21179584, abs=1e-8)
    assert gaussian_kde([-1, 0, 1], 1).logpdf(20) == pytest.approx(-182.517551, abs=1e-6)


@pytest.mark.parametrize(
    ("low", "high"), [(12, np.inf), (-np.inf, -30), (9, 10), (0.5, 0.5 + 1e-12)]
)
@pytest.mark.parametrize("copies", [1, 2000])
def test_small_integrals_keep_their_relative_accuracy(low, high, copies):
    with mpmath.workdps(300):
        a, b = mpmath.mpf(low), mpmath.mpf(high)
        expected = float(sum(mpmath.ncdf(b - x) - mpmath.ncdf(a - x) for x in (-1, 0, 1)) / 3)
    model = gaussian_kde([-1, 0, 1] * copies)
    model.covariance = np.ones((1, 1))
    assert_allclose(model.integrate_box_1d(low, high), expected, 1e-12)
    assert_allclose(model.integrate_box([high], [low]), -expected, 1e-12)


def test_boxes_in_several_dimensions():
    model = gaussian_kde(correlated(2, 20))
    halves = [model.integrate_box([12, a], [np.inf, b]) for a, b in [(-np.inf, 3), (3, np.inf)]]
    assert_allclose(sum(halves), model.marginal(0).integrate_box_1d(12, np.inf), 1e-10)
    assert 0 < sum(halves) < 1e-20
    data, box = correlated(3, 6), ([2, 2, 2], [4, 5, 3])
    expected = stats.gaussian_kde(data).integrate_box(*box)
    assert gaussian_kde(data).integrate_box(*box) == pytest.approx(expected, abs=1e-3)


def test_products_with_other_densities():
    first, second = correlated(2, 30), correlated(2, 50, seed=3)
    theirs = stats.gaussian_kde(second, weights=np.arange(50))
    expected = stats.gaussian_kde(first).integrate_kde(theirs)
    model = gaussian_kde(first)
    assert_allclose([model.integrate_kde(theirs), theirs.integrate_kde(model)], expected, 1e-12)
    assert_allclose(model.integrate_gaussian([3, 3], np.zeros((2, 2))), model([3, 3]), 1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        model.integrate_gaussian([3, 3], -np.eye(2))


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e3, 1e160, 1e300])
def test_units_do_not_matter(scale):
    data = correlated(2, 30)
    plain, scaled = gaussian_kde(data), gaussian_kde(data * scale)
    assert_allclose(scaled.logpdf(data * scale) + 2 * np.log(scale), plain.logpdf(data), 1e-11)
    assert not np.isnan(scaled.covariance).any()
    box = np.array([[2, 2], [4, 3]])
    assert_allclose(scaled.integrate_box(*box * scale), plain.integrate_box(*box), 1e-10)
    assert_allclose((scaled.resample(2000, 0) / scale).mean(axis=1), data.mean(axis=1), atol=0.1)
    plain, scaled = plain.marginal(0), scaled.marginal(0)
    assert_allclose(scaled.integrate_kde(scaled) * scale, plain.integrate_kde(plain), 1e-11)


@pytest.mark.parametrize("n", [50, 40_000])
@pytest.mark.parametrize(("noise", "offset"), [(1, 0), (1e-3, 1e4), (1e-5, 0), (1, 1e9)])
def test_the_covariance_is_right_near_collinearity_and_at_an_offset(n, noise, offset):
    first, second = np.random.default_rng(n).normal(size=(2, n))
    data, weights = np.array([first, first + noise * second]) + offset, np.arange(n) % 3
    expected = np.cov(data - offset, aweights=weights)
    assert_allclose(gaussian_kde(data, 1, weights).covariance, expected, 1e-12)


def test_known_bandwidths_and_weights():
    data = np.array([0, 1, 2, 4, 8])
    for scale, offset in [(1, 0), (1000, 0), (1, 1.7e9)]:
        assert_allclose(gaussian_kde(data * scale + offset).cho_cov, 2.29195 * scale, 1e-5)
    for scale in (1, 1e-310, 3e307):
        model = gaussian_kde([0, 1, 3], weights=np.array([5, 2, 1]) * scale)
        assert model(0) == pytest.approx(0.273897, abs=1e-6)
    padded = gaussian_kde([0, 1, 2, 100, 101, 102], weights=[1, 1, 1, 0, 0, 0])
    assert_allclose(padded.logpdf([0, 100]), gaussian_kde([0, 1, 2]).logpdf([0, 100]), 1e-13)


T = np.array([0, 1, 2, 4])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        *(([0.1] * m, "row 0 is constant") for m in range(2, 11)),
        ([T, [0.7] * 4], "row 1 is constant"),
        *(([T, slope * T + 1], "row 0, row 1 are collinear") for slope in (0.1, 0.3, 1 / 7, 1e5)),
    ],
)
def test_singular_data_always_raises(data, cause):
    with pytest.raises(np.linalg.LinAlgError, match=f"lower-dimensional.*{cause}.*principal"):
        gaussian_kde(data)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([5.0],), "multiple elements"),
        (([],), "multiple elements"),
        ((np.zeros((2, 3, 4)),), "must have shape"),
        (([[0, 1, 2], [3, 5, np.nan]],), "nan at row 1, column 2"),
        ((np.ma.array([0, 1, 9], mask=[0, 0, 1]),), "masked"),
        ((["1", "2"],), "text"),
        (([1j, 2],), "Complex"),
        ((T, None, [1, 1, -1, 1]), "weights is negative"),
        ((T, None, [0, 0, 0, 0]), "zero in every row"),
        ((T, None, [1, 2]), "weights has shape"),
        ((T, None, [1, 1e-30, 0, 0]), "one point"),
    ],
)
def test_bad_data_names_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gaussian_kde(*arguments)


@pytest.mark.parametrize(
    "rule", [0, -1, np.nan, np.inf, 1.5e308, "scot", [0.5], 1j, lambda _: None]
)
def test_a_bad_bandwidth_leaves_the_model_as_it_was(rule):
    model = gaussian_kde(T, 0.5)
    before = model(T)
    with pytest.raises(ValueError, match=r"bw_method|factor"):
        model.set_bandwidth(rule)
    model.set_bandwidth()
    assert_array_equal(model(T), before)


def test_bad_queries_name_the_cause():
    model = gaussian_kde(T)
    with pytest.raises(ValueError, match="inf at row 0, column 1"):
        model([0, np.inf])
    with pytest.raises(ValueError, match="high bound"):
        model.integrate_box_1d(0, np.nan)
    model.dataset = model.dataset[:, :3]
    with pytest.raises(ValueError, match="weights has shape"):
        model(0)


def half_of_scott(kde):
    return kde.scotts_factor() / 2


@pytest.mark.parametrize("rule", [None, "silverman", 0.5, half_of_scott, lambda kde: 3 / kde.n])
def test_pickles_and_copies(rule):
    data = correlated(2, 30)
    model = gaussian_kde(data, rule)
    expected = model(data)
    assert b"_engine" not in pickle.dumps(model)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model)):
        twin.set_bandwidth()
        assert_array_equal(twin(data), expected)
        twin.set_bandwidth(2)
    assert_array_equal(model(data), expected)
    replace_rule(model)
    assert pickle.loads(pickle.dumps(model)).covariance_factor() == 0.25


def test_a_pickle_from_a_later_release_is_refused():
    model = gaussian_kde(T)
    with pytest.raises(ValueError, match="newer fastkde"):
        model.__setstate__({**model.__getstate__(), "fastkde_format": 10**6})
