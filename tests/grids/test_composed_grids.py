"""Grids of warped and adaptive estimates and of mixtures, whose parts share a floor."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid

from fastkde import KDE, AutoDensity, GaussianMixtureDensity
from fastkde._grids import grid as engine
from fastkde._models import regions
from tests.grids.test_default_grids import mass_of, normal
from tests.oracles.grid import density_on_grid


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize("d", [1, 2])
def test_errors_are_within_the_tolerance_of_the_density_plus_the_floor(kernel, d):
    X, axes = normal(100, d), (np.linspace(-6, 6, 400 if d == 1 else 40),) * d
    model = KDE(0.4, kernel=kernel).fit(X)._engine
    expected = density_on_grid(X, axes, 0.4, kernel)
    for floor in (0.0, 1e-9, 1e-5, 0.1, 1e3, 1e6):
        errors = np.abs(model.grid_with_floor(axes, 1e-4, floor) - expected)
        assert (errors <= 1e-4 * (expected + floor)).all()


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-7, 0])
@pytest.mark.parametrize("limits", [None, [(30, 40), (0.01, 0.02)], [(-9, -8), (0, 1)]])
def test_a_warped_adaptive_grid_is_within_the_tolerance_of_its_peak(tol, limits):
    model = KDE(adaptive=True, rtol=1e-12).fit(np.exp(1.5 * normal(300, 2)))
    assert model.warp_
    axes, density = model.grid(50, limits=limits, tol=tol)
    expected = model.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2))
    assert np.abs(density.ravel() - expected).max() <= (tol + 1e-11) * expected.max()


def test_a_skewed_pair_keeps_its_mass_and_stays_on_the_fast_route():
    model = KDE().fit(np.exp(1.2 * normal(3000, 2)))
    with mock.patch.object(engine, "density_at", wraps=engine.density_at) as slow:
        grid = model.grid()
    assert sum(len(call.args[2]) for call in slow.call_args_list) < 0.01 * grid.density.size
    corners = np.array([axis[[0, -1]] for axis in grid.axes]).T
    assert mass_of(grid) == pytest.approx(model.probability(*corners), abs=3e-3)
    assert mass_of(grid) > 0.99


def test_one_very_wide_kernel_does_not_set_the_limits():
    x = normal(200) + np.repeat([0, 30], 100)
    model = KDE().fit(x)
    assert model.bandwidth_factors_.max() > 20
    grid = model.grid()
    assert -8 < grid.axes[0][0] < grid.axes[0][-1] < 38
    assert mass_of(grid) == pytest.approx(1, abs=1 / len(x))


def test_a_wide_tilted_kernel_does_not_set_the_limits():
    X = np.exp(normal(100, 2) @ [[1, 1], [0, 0.1]])
    for axis in KDE().fit(X).grid().axes:
        assert axis[0] > -2


@pytest.mark.parametrize(
    ("X", "mass", "peak"),
    [
        (np.append(20 + normal(980), [-9999] * 20), 0.98, 0.39),
        (np.vstack([(-87.6, 41.9) + 0.05 * normal(980, 2), np.zeros((20, 2))]), 0.98, 62),
    ],
)
def test_a_heavy_background_does_not_hide_the_rest(X, mass, peak):
    grid = AutoDensity().fit(X).grid()
    assert mass_of(grid) == pytest.approx(mass, abs=0.02)
    assert grid.density.max() == pytest.approx(peak, rel=0.15)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("given", [{1: 20.0, 2: 0.0}, {2: 1.0, 0: 30.0}])
def test_a_conditional_of_gaussians_is_the_joint_over_the_marginal(covariance_type, given):
    X = normal(400, 3) @ [[1, 0.5, 0], [0, 100, 30], [0, 0, 5]] + [[0], [3]] * 200
    model, fixed = GaussianMixtureDensity(3, covariance_type=covariance_type).fit(X), sorted(given)
    (axis,), density = (conditional := model.conditional(given)).grid()
    points = np.column_stack([np.broadcast_to(given.get(j, axis), len(axis)) for j in range(3)])
    logs = model.score_samples(points) - model.marginal(fixed).score_samples(points[:, fixed])
    assert_allclose(density, np.exp(logs), atol=1e-4 * density.max())
    below = cumulative_trapezoid(np.exp(logs), axis)
    assert_allclose(conditional.cdf(axis[1:]), below, atol=5e-4)


def test_a_region_spends_the_last_of_its_points_before_it_is_refused(monkeypatch):
    monkeypatch.setattr(regions, "_MOST_POINTS", 1 << 19)
    centres = np.random.default_rng(0).uniform(0, 400, (600, 2))
    area = KDE(0.55).fit(centres).contours(0.9).area
    assert area == pytest.approx(-600 * 2 * np.pi * 0.55**2 * np.log(0.1), rel=0.05)
