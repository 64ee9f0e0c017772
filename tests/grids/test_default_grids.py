"""A grid with default axes resolves the kernel where the mass is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid

from fastkde import KDE


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def mass_of(grid):
    mass = grid.density
    for axis in grid.axes:
        mass = trapezoid(mass, axis, axis=0)
    return mass


@pytest.mark.parametrize(("d", "size"), [(1, 1024), (2, 256), (3, 64)])
def test_ordinary_data_get_the_usual_grid(d, size):
    X = normal(20_000, d)
    axes, density = KDE(0.15).fit(X).grid()
    assert density.shape == (size,) * d
    assert_allclose([axis[[0, -1]] for axis in axes], np.c_[X.min(0) - 0.6, X.max(0) + 0.6])


@pytest.mark.parametrize(
    ("X", "mass", "peak"),
    [
        (np.append(normal(60), 1e4), 60 / 61, 0.40),
        (np.append(20 + normal(980), [-9999] * 20), 0.98, 0.39),
        (np.vstack([(-87.6, 41.9) + 0.05 * normal(2940, 2), np.zeros((60, 2))]), 0.98, 62),
        (np.vstack([(-87.6, 41.9) + 0.05 * normal(2400, 2), np.zeros((600, 2))]), 0.8, 51),
    ],
)
def test_outliers_and_codes_do_not_hide_the_rest(X, mass, peak):
    bandwidth = "auto" if mass > 0.9 else 0.012
    for model in (KDE(bandwidth, warp=None, adaptive=False).fit(X), KDE(bandwidth).fit(X)):
        grid, spread_far = model.grid(), np.mean(model.bandwidth_factors_ > 100)
        assert spread_far <= 1 / len(X)  # the guard against outliers
        assert mass_of(grid) == pytest.approx(mass - spread_far, abs=2e-3)
        assert grid.density.max() == pytest.approx(peak, rel=0.15)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize(("d", "distance"), [(1, 1e4), (2, 300), (3, 100)])
def test_distant_clusters_get_more_points(kernel, d, distance):
    X = normal(400, d)
    X[::2, 0] += distance
    assert mass_of(KDE(0.4, kernel=kernel).fit(X).grid()) == pytest.approx(1, abs=0.02)


def test_clusters_too_distant_for_any_grid_leave_the_heaviest():
    X = normal(1000, 2) + np.repeat([[0, 1e6], [1e6, 0], [0, 0]], [300, 450, 250], axis=0)
    grid = KDE(0.3).fit(X).grid()
    assert mass_of(grid) == pytest.approx(0.45, abs=1e-3)
    assert grid.density.shape == (256, 256)


def test_a_thin_tilted_kernel_is_resolved():
    grid = KDE([[1, 0.9999], [0.9999, 1]]).fit([[0, 0], [3, 3]]).grid()
    assert mass_of(grid) == pytest.approx(1, abs=1e-3)


def test_given_limits_get_enough_points_and_a_given_size_is_kept():
    model = KDE(0.1).fit([0, 1000])
    assert mass_of(model.grid(limits=(-500, 1500))) == pytest.approx(1, abs=1e-3)
    assert model.grid(50).density.shape == (50,)


@pytest.mark.parametrize("bounds", [None, (-180, 180)])
@pytest.mark.parametrize("centre", [0, 90, 180])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_narrow_cluster_on_a_cycle_is_in_one_piece(bounds, centre, weighted):
    X = normal(500, 2)
    X[:, 0] = (X[:, 0] + centre + 180) % 360 - 180
    model = KDE(0.2, period=[360, None], bounds=[bounds, None])
    grid = model.fit(X, sample_weight=np.linspace(1, 2, 500) if weighted else None).grid()
    assert mass_of(grid) == pytest.approx(1, abs=1e-3)
    assert np.ptp(grid.axes[0]) < 12
    assert grid.density[[0, -1]].max() < 1e-3 * grid.density.max()


def test_a_resolved_cycle_is_whole_and_cut_in_a_gap_only_if_a_cluster_is_across_its_ends():
    def ends(X):
        grid = KDE(3, period=360).fit(X).grid()
        assert mass_of(grid) == pytest.approx(1, abs=1e-3)
        return grid.axes[0][[0, -1]]

    assert_allclose(ends(100 + 10 * normal(300)), [0, 360])
    assert_allclose(ends(200 * normal(300)), [0, 360])
    assert_allclose(ends(10 * normal(300)), [-180, 180], atol=10)


def test_rows_of_negligible_weight_do_not_set_the_limits():
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-2, 3, 5000)
    with np.errstate(under="ignore"):
        grid = KDE().fit(x, sample_weight=np.exp(-x * x / 2)).grid()
    assert np.abs(grid.axes[0]).max() < 10
    assert mass_of(grid) == pytest.approx(1, abs=1e-3)


def test_bounds_far_from_the_mass_do_not_set_the_limits():
    grid = KDE(0.2, bounds=(0, 1e6)).fit(np.append(np.abs(normal(200)), 1e6)).grid()
    assert grid.axes[0][0] == 0
    assert grid.axes[0][-1] < 10
