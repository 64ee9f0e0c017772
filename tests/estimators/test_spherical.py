"""`SphericalKDE`, against the haversine formula and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import BayesClassifier, SphericalKDE
from fastkde._geometry.sphere import unit_vectors
from tests.oracles.sphere import EARTH, cluster, haversines, log_density, uniform

CENTRES = [(48.9, 2.4), (90, 0), (-90, 30), (-17, 180), (89.99, -179)]


def assert_contract(found, expected, rtol=1e-6):
    assert (np.abs(found - expected) <= rtol + 1e-12 * np.maximum(1, np.abs(expected))).all()


def mass_of(grid):
    (latitudes, longitudes), density = grid
    rows = np.trapezoid(density, np.radians(longitudes)) * np.cos(np.radians(latitudes))
    return np.trapezoid(rows, np.radians(latitudes)) * EARTH**2


@pytest.mark.parametrize("bandwidth", [0.003, 5, 400, 6000, 1e7, 1e300])
@pytest.mark.parametrize("centre", CENTRES)
def test_every_query_keeps_the_contract(centre, bandwidth):
    X, near = np.split(cluster(centre, min(3 * bandwidth, 9000), 800), [700])
    Q, weights = (
        np.vstack([near, uniform(30), CENTRES]),
        np.random.default_rng(0).lognormal(size=700),
    )
    model = SphericalKDE(bandwidth).fit(X, sample_weight=weights)
    assert_contract(model.score_samples(Q), log_density(X, Q, min(bandwidth, 1e12), weights))


@pytest.mark.parametrize(
    ("bandwidth", "rtol"), [(20, 1e-6), (1500, 1e-6), (1500, 1e-10), (300, 0.01)]
)
def test_many_places_at_themselves(bandwidth, rtol):
    X = np.vstack([uniform(10_000), cluster((60, 180), 500, 20_000)])
    logs = SphericalKDE(bandwidth, rtol=rtol).fit(X).score_samples(X)
    assert_contract(logs[::500], log_density(X, X[::500], bandwidth), rtol)


def test_every_name_of_a_place_is_the_same_place():
    model = SphericalKDE(1e-3).fit([[10, 180], [90, 17], [10.00001, -540]])
    assert np.ptp(model.score_samples([[10, -180], [10, 180], [10, 180 + 360e9]])) == 0
    assert np.ptp(model.score_samples([[90, -100], [90, 17], [90, 1e300]])) == 0


def test_unit_vectors_are_right_to_the_last_digit():
    places = uniform(5000) * [1, 5]
    (up, side), (out, ahead) = special.sindg(places.T), special.cosdg(places.T)
    expected = np.column_stack([out * ahead, out * side, up])
    assert_allclose(unit_vectors(places), expected, rtol=1e-15, atol=0)


def test_the_radius_sets_the_units():
    X = cluster((5, 5), 300, 200)
    kilometres, radians = SphericalKDE().fit(X), SphericalKDE(radius=1, bw_adjust=2).fit(X)
    assert radians.bandwidth_ == pytest.approx(2 * kilometres.bandwidth_ / EARTH)
    assert_contract(radians.score_samples(X), log_density(X, X, radians.bandwidth_, radius=1))


@pytest.mark.parametrize("weight_type", ["relative", "frequency"])
def test_leaving_one_out(weight_type):
    X, weights = cluster((80, 180), 900, 200), np.arange(200) % 4
    model = SphericalKDE(150, weight_type=weight_type).fit(X, sample_weight=weights)
    removed = weights if weight_type == "relative" else np.minimum(weights, 1)
    assert_contract(model.loo_score_samples(), log_density(X, X, 150, weights - np.diag(removed)))


@pytest.mark.parametrize("spread", [0.002, 300])
@pytest.mark.parametrize("n", [500, 60_000])
def test_the_automatic_bandwidth_suits_a_cluster_whatever_strays(n, spread):
    X = np.vstack([cluster((90, 0), spread, n), uniform(n // 100 if spread < 1 else 0)])
    assert 0.75 < SphericalKDE().fit(X).bandwidth_ / (spread * n ** (-1 / 6)) < 1.4


def test_uniform_places_look_uniform():
    density = SphericalKDE().fit(uniform(5000)).pdf(np.vstack([uniform(500, 1), CENTRES]))
    assert_allclose(density * 4 * np.pi * EARTH**2, 1, rtol=0.15)


def test_copies_do_not_shrink_the_bandwidth():
    X, counts = cluster((0, 0), 10, 400), 1 + np.arange(400) % 3
    repeated = SphericalKDE().fit(X.repeat(counts, axis=0)).bandwidth_
    counted = SphericalKDE(weight_type="frequency").fit(X, sample_weight=counts).bandwidth_
    assert repeated == pytest.approx(counted)
    assert repeated == pytest.approx(SphericalKDE().fit(X).bandwidth_, rel=0.3)


@pytest.mark.parametrize("copies", [200, 50_000])
def test_a_heap_at_one_place_does_not_blur_the_rest(copies):
    X = np.vstack([cluster((50, 8), 10, 500), np.zeros((copies, 2))])
    assert 2 < SphericalKDE().fit(X).bandwidth_ < 6


def test_a_grid_of_sparse_places_misses_none():
    X, limits = uniform(40), [(-90, 90), (-180, 180)]
    axes, density = SphericalKDE(60).fit(X).grid((96, 201), limits=limits)
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    expected = np.exp(log_density(X, mesh, 60))
    assert_allclose(density.ravel(), expected, rtol=0, atol=1e-4 * expected.max())


def test_second_readings_do_not_shrink_the_bandwidth():
    X = cluster((40, 180), 50, 500)
    twice = np.vstack([X, X + np.random.default_rng(0).normal(0, 1e-5, X.shape)])
    assert SphericalKDE().fit(twice).bandwidth_ == pytest.approx(
        SphericalKDE().fit(X).bandwidth_, rel=0.2
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_places_along_the_equator_or_a_meridian_get_a_bandwidth(axis):
    X = np.random.default_rng(0).normal(0, 5, (300, 2)) * np.eye(2)[axis]
    assert 5 < SphericalKDE().fit(X).bandwidth_ < 500


@pytest.mark.parametrize("bandwidth", [0.002, 3000, 1e6])
@pytest.mark.parametrize("centre", CENTRES[:4])
def test_draws_levels_and_regions_of_one_kernel(centre, bandwidth):
    model, kappa = SphericalKDE(bandwidth).fit([centre]), (EARTH / bandwidth) ** 2
    draws = model.sample(2000, random_state=0)
    shares = np.expm1(-2 * kappa * haversines(draws, [centre])[:, 0]) / np.expm1(-2 * kappa)
    assert stats.kstest(shares, "uniform").pvalue > 0.001
    assert np.abs(draws[:, 1]).max() <= 180
    drop = -np.log1p(0.9 * np.expm1(-2 * kappa)) / kappa  # 1 − cos θ at the edge of the cap
    level = model.pdf([centre])[0] * np.exp(-kappa * drop)
    assert model.levels(0.9) == pytest.approx(level, rel=2e-3)
    region = model.contours(0.9)
    assert region.area == pytest.approx(2 * np.pi * EARTH**2 * drop, rel=3e-3)
    shape = shapely.geometry.shape(region)
    assert shape.is_valid and all(part.exterior.is_ccw for part in shape.geoms)
    assert shapely.box(-180, -90, 180, 90).covers(shape)
    assert (shapely.intersects_xy(shape, *draws.T[::-1]) != (shares < 0.9)).mean() < 0.003


def test_a_region_is_cut_at_the_date_line_and_finds_every_cluster():
    X = np.vstack([cluster(centre, 0.01, 100) for centre in [(-17, 180), (50, 8), (-33, -70)]])
    model = SphericalKDE(0.01).fit(X)
    region = model.contours(0.8)
    assert len(region.polygons) == 4
    inside = shapely.intersects_xy(shapely.geometry.shape(region), *model.sample(4000, 0).T[::-1])
    assert inside.mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("spread", [0.005, 200, 5000])
@pytest.mark.parametrize("centre", CENTRES[:4])
def test_a_default_grid_holds_the_mass(centre, spread):
    X = cluster(centre, spread, 50)
    grid = SphericalKDE(spread / 2).fit(X).grid()
    assert mass_of(grid) == pytest.approx(1, abs=0.005)
    assert grid.names == ("latitude", "longitude")


@pytest.mark.parametrize("limits", [[(-30, 10), (170, 200)], [(20, 30), (0, 10)]])
def test_a_grid_is_within_its_tolerance_whatever_rtol(limits):
    X = cluster((-10, 180), 900, 500)
    axes, density = SphericalKDE(500, rtol=0.1).fit(X).grid((21, 30), limits=limits, tol=1e-6)
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    expected = np.exp(log_density(X, mesh, 500))
    assert_allclose(density.ravel(), expected, rtol=0, atol=1e-6 * expected.max())


@pytest.mark.parametrize(
    "names",
    [
        ("lon", "lat"),
        ("Longitude", "Latitude"),
        ("long", "lat"),
        ("LNG", "LAT"),
        ("x", "y"),
        ("slon", "slat"),
        ("decimalLongitude", "decimalLatitude"),
        ("pickup_longitude", "pickup_latitude"),
        ("flat_longitude", "flat_latitude"),
        ("INTPTLON10", "INTPTLAT10"),
        ("ra", "dec"),
        ("lon", "b"),
    ],
)
def test_columns_named_the_other_way_round_are_refused(names):
    frame = pd.DataFrame(cluster((10, 20), 100, 30), columns=names)
    with pytest.raises(ValueError, match="latitude must come before"):
        SphericalKDE().fit(frame)
    with pytest.raises(ValueError, match="latitude must come before"):
        SphericalKDE().fit(frame.to_numpy()).score_samples(frame)
    assert SphericalKDE().fit(frame[list(names[::-1])]).n_features_in_ == 2


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, [[0, 0], [120, 40]], "latitude 120 at row 1"),
        ({}, [[0, 0], [np.nan, 40]], "NaN at row 1"),
        ({}, [[0, 0], [1, np.inf]], "infinity at row 1"),
        ({}, [[0, 0, 1]], "needs 2 columns"),
        ({}, [[90, 0], [90, 50]], "1 place"),
        ({"bandwidth": "scott"}, [[0, 0]], "'auto'"),
        ({"bandwidth": [1, 2]}, [[0, 0]], "one positive number"),
        ({"bandwidth": 1e-20}, [[0, 0]], "at least 1e-12"),
        ({"radius": 0}, [[0, 0]], "radius must be positive"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(options, X, message):
    model = SphericalKDE().fit(uniform(20))
    before = model.score_samples(CENTRES)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X)
    assert_array_equal(model.score_samples(CENTRES), before)


def test_latitudes_beyond_the_poles_are_refused_everywhere():
    model = SphericalKDE(100).fit([[0, 0]])
    with pytest.raises(ValueError, match="outside -90 to 90"):
        model.pdf([[91, 0]])
    with pytest.raises(ValueError, match="outside -90 to 90"):
        model.grid(limits=[(-180, 180), (-90, 90)])


def test_pickles_and_other_types_give_the_same_answers():
    X = uniform(300).round()
    model = SphericalKDE().fit(X)
    expected, level = model.score_samples(X), model.levels(0.5)
    assert b"fastkde._" not in (saved := pickle.dumps(model))
    assert pickle.loads(saved).levels(0.5) == level
    for same in (X.astype(np.int16), X.astype(np.float32), X.tolist(), pd.DataFrame(X)):
        assert_array_equal(SphericalKDE().fit(same).score_samples(same), expected)
    assert model.score_samples([]).shape == (0,) and model.sample(0).shape == (0, 2)


def test_it_classifies_across_the_date_line():
    X = np.vstack([cluster((0, 180), 100, 50), cluster((0, 170), 100, 50)])
    classifier = BayesClassifier(SphericalKDE()).fit(X, np.arange(100) // 50)
    assert classifier.predict([[0, -178], [0, 168]]).tolist() == [0, 1]


@parametrize_with_checks([SphericalKDE(), SphericalKDE(500, weight_type="frequency")])
def test_scikit_learn_checks(estimator, check):
    """Most checks make up tables of other widths, for which the only right answer is to refuse."""
    try:
        check(estimator)
    except (ValueError, AssertionError) as error:
        causes = f"{error} {error.__cause__}"
        assert "needs 2 columns" in causes or "outside -90 to 90" in causes, causes
