from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastkde import KDE, kde
from fastkde._geometry.domain_arguments import read_domain
from fastkde._kernels.catalogue import KERNELS
from fastkde._selection.samples import read_weighted
from fastkde._selection.search_sample import SearchSample
from fastkde._selection.selectors import choose
from tests.oracles import bandwidth as oracle

ANY_DIMENSION = ["auto", "likelihood_cv", "least_squares_cv"]
DATA_DRIVEN = [*ANY_DIMENSION, "sheather_jones", "isj"]
SELECTORS = [*DATA_DRIVEN, "scott", "silverman"]
SHAPES = [(name, 1) for name in DATA_DRIVEN[1:]] + [(name, 3) for name in ANY_DIMENSION]
FAITHFUL = np.loadtxt(
    Path(__file__).parents[2] / "examples/data/faithful.csv", delimiter=",", skiprows=1
)


def select(X, name="auto", weights=None, frequencies=False, bounds=None, period=None):
    samples, _ = read_weighted(X, weights, "weights", frequencies=frequencies)
    if domain := read_domain(bounds, period, samples.columns):
        samples = samples._replace(points=domain.unroll(samples.points, weights), domain=domain)
    return choose(name, samples, KERNELS["gaussian"])


def h(*args, **options):
    return select(*args, **options).scales


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def two_clusters(n, d, gap=6.0):
    return normal(n, d) + gap * (normal(n, 1, seed=1) > 0)


def within(found, expected, factor):
    return bool(np.all(np.abs(np.log(found / expected)) < np.log(factor)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sheather_jones", 0.13968), ("least_squares_cv", 0.10263), ("likelihood_cv", 0.10268)],
)
def test_old_faithful(name, expected):
    assert_allclose(h(FAITHFUL[:, 0], name), expected, rtol=2e-3)


CARS_SPEED = np.repeat(
    [4, *range(7, 21), 22, 23, 24, 25], [2, 2, 1, 1, 3, 2, 4, 4, 4, 3, 2, 3, 4, 3, 5, 1, 1, 4, 1]
)


@pytest.mark.parametrize(("x", "expected"), [(CARS_SPEED, 2.990484), (range(58, 73), 3.209992)])
def test_sheather_jones_follows_r_past_the_oversmoothed_bandwidth(x, expected):
    """R 4.6's `bw.SJ` of `cars$speed` and `women$height`, from its datasets package."""
    assert_allclose(h(np.array(x), "sheather_jones"), expected, rtol=5e-3)


@pytest.mark.parametrize("n", [5, 12, 40])
def test_sheather_jones_solves_its_equation_for_few_even_values(n):
    x = np.arange(n) + np.random.default_rng(n).uniform(-0.3, 0.3, n)
    assert_allclose(h(x, "sheather_jones"), oracle.sheather_jones(x), rtol=5e-3)


def test_sheather_jones_solves_its_equation():
    x = two_clusters(300, 1)[:, 0]
    assert_allclose(h(x, "sheather_jones"), oracle.sheather_jones(x), rtol=1e-3)


def test_isj_is_a_fixed_point():
    x = two_clusters(300, 1)[:, 0]
    assert_allclose(h(x, "isj"), oracle.isj_implied(x, h(x, "isj")[0]), rtol=2e-3)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "loss"),
    [("likelihood_cv", oracle.likelihood_loss), ("least_squares_cv", oracle.least_squares_loss)],
)
def test_cross_validation_reaches_the_plain_optimum(name, loss, d):
    X, weights = two_clusters(150, d), np.random.default_rng(2).uniform(0.5, 2, 150)
    H = select(X, name, weights).matrix()
    for multiple in (0.5, 0.8, 1.25, 2):
        for axes in (np.ones(d), np.eye(d)[-1]):
            stretch = multiple**axes
            assert loss(X, H, weights) < loss(X, H * np.outer(stretch, stretch), weights)


@pytest.mark.parametrize("n", [2, 33, 200])
def test_the_small_sums_of_auto_are_the_engines(n):
    samples, _ = read_weighted(normal(n, 2).round(1), 1 + normal(n, seed=1) ** 2, "weights")
    small, engine = (
        SearchSample(samples, 1000, use_engine=use_engine) for use_engine in (False, True)
    )
    for bandwidth in (small.reference, small.reference.times(0.01)):
        assert_allclose(small.left_out(bandwidth), engine.left_out(bandwidth), atol=1e-5)
        assert_allclose(small.at_rows(bandwidth), engine.at_rows(bandwidth), atol=1e-5)


def test_scott_follows_the_units():
    x = np.array([0, 1, 2, 4, 8])
    assert_allclose([h(x, "scott"), h(1000 * x, "scott")], [[2.29195], [2291.95]], rtol=3e-6)


def test_isj_follows_the_units():
    found = [h(normal(5000) * scale, "isj")[0] / scale for scale in (1e-3, 1, 1e3)]
    assert_allclose(found, found[1], rtol=1e-9)
    assert within(found[1], 0.19, 1.1)


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_each_column_has_its_own_units(name, d, digits):
    X = two_clusters(200, d).round(digits)
    expected = select(X, name)
    for units in ([1e-300, 1e300, 3.0], [1e300, 7.0, 1e-5]):
        found = select(X * units[:d], name)
        assert_allclose(found.scales / units[:d], expected.scales, rtol=1e-4)
        assert d == 1 or np.allclose(found.factor, expected.factor, atol=1e-4)
    assert_allclose(h(X + 1e9, name), expected.scales, rtol=2e-3)


@pytest.mark.parametrize("name", SELECTORS)
def test_one_sample_and_constant_columns_are_refused(name):
    with pytest.raises(ValueError, match=r"1 sample.*Pass a bandwidth"):
        select([5.0], name)
    for m in [*range(2, 11), 100_000]:
        with pytest.raises(ValueError, match=r"column 0 is constant.*Pass a bandwidth"):
            select([0.1] * m, name)


@pytest.mark.parametrize("name", ANY_DIMENSION)
def test_the_constant_column_is_named(name):
    with pytest.raises(ValueError, match="column 1 is constant"):
        select(normal(9000, 3) * [1, 0, 1], name)


def test_a_number_serves_where_a_selector_cannot():
    assert_allclose(kde([5.0], [5], bandwidth=1), 0.39894228)
    assert_allclose(kde([0.1] * 7, [0.1], bandwidth=1), 0.39894228)


def test_collinear_columns_stop_scott_but_not_auto():
    t = np.array([0.0, 1, 2, 4])
    with pytest.raises(ValueError, match=r"collinear.*Pass a bandwidth"):
        select(np.column_stack([t, 0.1 * t]), "scott")
    for x in (t, normal(500)):
        X = np.column_stack([x, 0.1 * x])
        H = KDE().fit(X).bandwidth_matrix_
        assert 0.1 < H[0, 1] / np.sqrt(H[0, 0] * H[1, 1]) < 0.999
        assert_allclose(kde(X, bandwidth=H), kde(X), rtol=1e-5)


@pytest.mark.parametrize("other", [lambda x: 0.1 * x, lambda x: 1.0 * (normal(len(x), seed=1) > 0)])
def test_a_column_with_no_local_spread_leaves_the_others_alone(other):
    x = normal(1000)
    assert within(h(np.column_stack([x, other(x)]))[0], h(x), 2)


def test_nearly_collinear_columns_get_a_thin_kernel():
    X = normal(500, 2) @ [[1, 1], [0, 1e-4]]
    assert within(
        np.linalg.eigvalsh(select(X).matrix()), np.linalg.eigvalsh(select(X, "scott").matrix()), 2
    )


@pytest.mark.parametrize("name", ["sheather_jones", "isj"])
def test_plug_in_rules_need_one_column(name):
    with pytest.raises(ValueError, match="is for one column, and X has 2"):
        select(normal(10, 2), name)


def test_weight_types_with_scott():
    for weight_type, expected in [("relative", 0.273897), ("frequency", 0.407660)]:
        model = KDE("scott", weight_type=weight_type).fit([0, 1, 3], sample_weight=[5, 2, 1])
        assert_allclose(model.pdf([0]), expected, rtol=3e-6)


@pytest.mark.parametrize("name", SELECTORS)
def test_a_zero_weight_deletes_its_row(name):
    found = KDE(name).fit([0, 1, 2, 100, 101, 102], sample_weight=[1, 1, 1, 0, 0, 0])
    expected = KDE(name).fit([0, 1, 2])
    assert_allclose(found.bandwidth_matrix_, expected.bandwidth_matrix_)
    assert_allclose(found.pdf([0.5, 3]), expected.pdf([0.5, 3]))


@pytest.mark.parametrize("digits", [0, 12])
@pytest.mark.parametrize(
    ("name", "d", "n"),
    [(*shape, 100) for shape in SHAPES] + [("auto", 1, 50_000), ("auto", 2, 3000)],
)
def test_frequencies_are_repeated_rows(name, d, n, digits):
    X, counts = (3 * two_clusters(n, d)).round(digits), np.random.default_rng(3).integers(1, 5, n)
    assert_allclose(h(X, name, counts, True), h(X.repeat(counts, axis=0), name), rtol=1e-5)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_relative_weights_have_no_scale_and_light_rows_no_say(name, d):
    X = np.vstack([two_clusters(200, d), 0.01 * normal(200, d)])
    weights = np.repeat([1, 1e-30], 200)
    assert_allclose(h(X, name, weights * 1e200), h(X, name, weights), rtol=1e-5)
    assert within(h(X, name, weights), h(X[:200], name), 1.1)


def test_sheather_jones_ignores_an_outlier():
    assert_allclose(h([*range(1, 100), 1e6], "sheather_jones"), 11.664, rtol=1e-3)


@pytest.mark.parametrize("far", [50, 1e6, 1e300])
@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_an_outlier_changes_little(name, d, far):
    X = two_clusters(400, d)
    assert within(h(np.vstack([X, far * np.eye(d)[0]]), name), h(X, name), 1.15)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_heavy_tails_leave_the_peak_resolved(name, d):
    assert within(h(normal(1000, d) / normal(1000, 1, seed=1), name), 0.4, 3)


@pytest.mark.parametrize(("name", "d"), [shape for shape in SHAPES if shape[0] != "sheather_jones"])
def test_far_clusters_get_the_width_of_one(name, d):
    assert within(h(two_clusters(600, d, gap=1e3), name), h(normal(300, d), "scott"), 1.6)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_rounding_changes_little(name, d):
    X = normal(1000, d)
    noisy = (X.round(1) + 7 * normal(1000, d, seed=1).round(1)) - 7 * normal(1000, d, seed=1).round(
        1
    )
    assert within(h(X.round(1), name), h(X, name), 1.5)
    assert within(h(noisy, name), h(X, name), 1.5)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_duplicated_rows_add_nothing(name, d):
    X = two_clusters(200, d)
    assert_allclose(h(np.tile(X, (3, 1)), name), h(X, name), rtol=1e-4)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_a_heap_does_not_collapse_the_bandwidth(name, d):
    X = normal(600, d)
    X[:500, 0] = 0
    assert within(h(X, name), 0.35, 3)


@pytest.mark.parametrize(("name", "d"), [*SHAPES[:4], ("auto", 2)])
@pytest.mark.parametrize("stray", [0, 0.02])
def test_integers_give_no_comb(name, d, stray):
    generator = np.random.default_rng(0)
    X = generator.poisson(4, (200_000, d)).astype(float)
    X += generator.integers(10, size=X.shape) / 10 * (generator.random(X.shape) < stray)
    line = np.linspace(0, 10, 201)[:, None] + np.array([0, 4][:d])
    line[:, 1:] = 4
    slopes = np.diff(kde(X[:20_000], line, bandwidth=select(X, name).matrix()))
    assert np.count_nonzero(np.diff(np.sign(slopes))) == 1
    assert h(X, name).max() < 1


def test_clumped_integers_give_no_comb():
    x = (300 * normal(3000)).round()
    clumped = x.repeat(np.random.default_rng(1).geometric(0.05, len(x)))
    assert within(h(clumped), h(x), 1.5)


@pytest.mark.parametrize("name", ["likelihood_cv", "least_squares_cv"])
@pytest.mark.parametrize("kernel", ["hypercube", "tophat", "epanechnikov"])
def test_an_empty_window_picks_no_arbitrary_winner(name, kernel):
    x = np.array([0, 0.1, 0.2, 0.3, 0.4, 9])
    found = np.sqrt(KDE(name, kernel=kernel).fit(x).bandwidth_matrix_[0])
    assert_allclose(found * KERNELS[kernel].spread(1), h(x, name))
    assert within(h(x, name), h(x[:-1], name), 1.1)


@pytest.mark.parametrize("d", [1, 2])
def test_large_data_in_any_order(d):
    X = two_clusters(200_000, d, gap=12)
    expected = h(X)
    assert within(expected, 100_000 ** (-1 / (d + 4)), 1.3)
    assert (h(X) == expected).all()
    ordered = X[np.argsort(X[:, 0])]
    alternating = ordered.reshape(2, -1, d).transpose(1, 0, 2).reshape(-1, d)
    assert within(h(ordered), expected, 1.25)
    assert within(h(alternating), expected, 1.25)
    assert within(h(X, weights=np.random.default_rng(0).uniform(1, 2, len(X))), expected, 1.25)


@pytest.mark.parametrize("d", [1, 2])
def test_a_column_that_differs_in_one_row(d):
    X = normal(100_000, d)
    X[:, 0] = np.arange(len(X)) == 777
    assert within(h(X)[0], 0.4, 3)


@pytest.mark.parametrize(("n", "d"), [(2, 1), (2, 2), (3, 10), (10, 30), (30, 200)])
def test_few_rows(n, d):
    X = normal(n, d)
    assert within(np.median(h(X) / X.std(axis=0, ddof=1)), 1, 3)
    assert np.isfinite(KDE().fit(X).score_samples(X + 1)).all()


def test_auto_learns_the_shape_of_clusters():
    inside = np.array([[1, -0.8], [-0.8, 1]])
    X = normal(2000, 2) @ np.linalg.cholesky(inside).T + 8 * (normal(2000, 1, seed=1) > 0)
    assert_allclose(select(X).matrix() / h(X)[0] ** 2, inside, atol=0.2)


@pytest.mark.parametrize("X", [FAITHFUL, two_clusters(600, 5)])
def test_auto_predicts_better_than_scott(X):
    assert KDE().fit(X[::2]).score(X[1::2]) > KDE("scott").fit(X[::2]).score(X[1::2]) + 10


def test_sheather_jones_on_a_domain_counts_images():
    x = np.abs(two_clusters(200, 1, gap=3)[:, 0])
    found = h(x, "sheather_jones", bounds=(0, None))
    assert_allclose(found, oracle.sheather_jones(x, np.r_[x, -x]), rtol=1e-3)
    found = h(x, "sheather_jones", bounds=(0, 7))
    assert_allclose(found, oracle.sheather_jones(x, np.r_[x, -x, 14 - x]), rtol=1e-3)
    x = normal(200).clip(-2.4, 2.4) + 1e-3 * normal(200, seed=1)
    found = h(x, "sheather_jones", period=5)
    assert_allclose(found, oracle.sheather_jones(x, np.r_[x - 5, x, x + 5]), rtol=3e-3)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_a_bound_is_not_a_feature_to_resolve(name, d):
    X = normal(1000, d)
    X[:, 0] = np.abs(X[:, 0])
    bounds = [(0, None)] + [None] * (d - 1)
    assert h(X, name, bounds=bounds)[0] > 1.1 * h(X, name)[0]
    far = [(-1e300, 1e300)] * d
    assert_allclose(h(X, name, bounds=far), h(X, name), rtol=1e-3)


@pytest.mark.parametrize(("name", "d"), SHAPES)
def test_the_start_of_a_cycle_does_not_matter(name, d):
    X, period = 50 * normal(300, d), [360] + [None] * (d - 1)
    turned = X.copy()
    turned[:, 0] = (X[:, 0] + 123) % 360
    assert_allclose(h(turned, name, period=period), h(X, name, period=period), rtol=1e-3)


COLUMNS = [
    lambda z: z,
    lambda z: z.round(),
    lambda z: z * (z > 1),
    lambda z: 1.0 * (z > 0),
    lambda z: np.exp(60 * z) * 1e-200,
    lambda z: z + 1e7 * (z > 0),
    lambda z: np.arange(len(z)) * 1e298,
    lambda z: np.arange(len(z)) % 3 * 1e-300,
]


@given(
    st.integers(2, 70),
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=4),
    st.sampled_from([0, 1, 30, 300]),
    st.booleans(),
    st.sampled_from(ANY_DIMENSION),
)
def test_usable_data_always_gets_a_bandwidth(n, columns, orders, frequencies, name):
    X = np.column_stack([column(normal(n, seed=n + j // 2)) for j, column in enumerate(columns)])
    X[0] += np.ptp(X, axis=0) == 0
    weights = 10 ** np.random.default_rng(n).uniform(-orders, orders, n)
    found = select(X, name, weights, frequencies)
    assert ((found.scales > 0) & (found.scales / 2 < np.ptp(X, axis=0))).all()
    assert np.isfinite(found.log_volume())
