"""`sample` and `levels`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from fastkde import KDE
from fastkde._inputs.weights import rows_at
from tests.oracles.kernel_sum import KERNELS, LOG_PROFILES

TILTED = np.array([[0.09, 0.05], [0.05, 0.06]])
LEAST_P_VALUE = 1e-4


@pytest.mark.parametrize("kernel", LOG_PROFILES)
@pytest.mark.parametrize("d", [1, 2, 7])
def test_radii_follow_the_kernel(kernel, d):
    points = KDE(2, kernel=kernel).fit(np.zeros((1, d))).sample(40_000, 0)
    r = np.linspace(0, 50 if kernel in ("gaussian", "exponential") else 1, 20_000)
    with np.errstate(divide="ignore"):
        below = integrate.cumulative_trapezoid(np.exp(LOG_PROFILES[kernel](r)) * r ** (d - 1), r)
    shares = np.interp(np.linalg.norm(points, axis=1) / 2, r[1:], below / below[-1])
    assert stats.kstest(shares, "uniform").pvalue > LEAST_P_VALUE


@pytest.mark.parametrize("kernel", KERNELS)
def test_draws_follow_a_tilted_weighted_density_on_a_domain(kernel):
    model = KDE(TILTED * 3, kernel=kernel, bounds=[(0, 1), None], period=[None, 1], rtol=1e-3)
    model.fit([[0.1, 0.9], [0.8, 0.3], [0.5, 0.5]], sample_weight=[3, 1, 0])
    points = model.sample(30_000, 1)
    assert ((points >= 0) & (points <= 1)).all()
    centres = (np.arange(100) + 0.5) / 100
    density = model.pdf(np.stack(np.meshgrid(centres, centres, indexing="ij"), -1).reshape(-1, 2))
    assert density.mean() == pytest.approx(1, abs=0.01)
    expected = density.reshape(4, 25, 4, 25).mean(axis=(1, 3)) / 16
    found = np.histogram2d(*points.T, 4, [(0, 1)] * 2)[0] / len(points)
    assert_allclose(found, expected, atol=0.008)


@pytest.mark.parametrize("h", [0.1, 3, 1e30])
@pytest.mark.parametrize("domain", [{"bounds": (2, 3)}, {"period": 1}], ids=str)
def test_draws_follow_the_cdf_however_wide_the_kernel(h, domain):
    model = KDE(h, **domain).fit([2.05, 2.9])
    assert stats.kstest(model.sample(5000, 2)[:, 0], model.cdf).pvalue > LEAST_P_VALUE


def test_draws_stay_within_vast_bounds_under_the_widest_kernel():
    points = KDE(1.7e308, bounds=(0, 1e302)).fit([1]).sample(2000, 0)[:, 0]
    assert stats.kstest(points / 1e302, "uniform").pvalue > LEAST_P_VALUE


def test_seeds_and_counts():
    model = KDE(1).fit([[0, 0], [100, 100]], sample_weight=[1, 2])
    assert_array_equal(model.sample(5, 7), model.sample(5, np.random.default_rng(7)))
    assert model.sample(0).shape == (0, 2)
    second = model.sample(3000, 0)[:, 0] > 50
    assert abs(np.corrcoef(second[1:], second[:-1])[0, 1]) < 0.06  # the order is random too
    with pytest.raises(ValueError, match="n_samples"):
        model.sample(-1)
    with pytest.raises(ValueError, match="built-in kernel"):
        KDE(1, kernel=lambda u: 1.0 * (abs(u[0]) < 0.5)).fit([0]).sample()


@pytest.mark.parametrize(("d", "error"), [(1, 1e-4), (2, 1e-3), (5, 3e-3)])
def test_levels_of_one_normal(d, error):
    masses = np.array([0.1, 0.68, 0.95])
    model = KDE(2).fit(np.zeros((1, d)))
    squared_radii = -2 * np.log(model.levels(masses) / model.pdf(np.zeros((1, d))))
    assert_allclose(stats.chi2(d).cdf(squared_radii), masses, atol=error)
    assert model.levels(1) == 0


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_levels_enclose_their_mass_on_a_domain(kernel):
    random = np.random.default_rng(3)
    model = KDE(TILTED / 4, kernel=kernel, bounds=[(0, 1), None], period=[None, 1])
    model.fit(random.beta(0.6, 2, (200, 2)), sample_weight=random.random(200))
    centres = (np.arange(300) + 0.5) / 300
    density = model.pdf(np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2))
    for mass in (0.68, 0.95):
        enclosed = density[density >= model.levels(mass)].sum() / len(density)
        assert enclosed == pytest.approx(mass, abs=3e-3)
    with pytest.raises(ValueError, match="mass must be from 0 to 1"):
        model.levels(68)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize("domain", [{}, {"bounds": (0, None)}, {"period": 3}], ids=str)
@pytest.mark.parametrize("kind", ["lognormal", "uniform", "tied"])
def test_levels_on_a_line_enclose_their_mass(kernel, domain, kind):
    random, masses = np.random.default_rng(4), np.array([0.05, 0.5, 0.9, 0.999])
    X = random.lognormal(size=300) if kind == "lognormal" else random.uniform(0, 3, 3000)
    model = KDE(0.1, kernel=kernel, **domain).fit(X.round() if kind == "tied" else X)
    limits = (0, 3) if "period" in domain else (0 if domain else -2, X.max() + 2)
    (x,), density = model.grid(400_000, limits=limits, tol=1e-7)
    enclosed = [density[density >= level].sum() * (x[1] - x[0]) for level in model.levels(masses)]
    assert_allclose(enclosed, masses, atol=1e-3)


@pytest.mark.parametrize("far", [0, 1e7])
def test_levels_of_many_samples(far):
    X = np.random.default_rng(5).normal(size=(100_000, 2))
    X[0] = far
    for d in (1, 2):
        model = KDE(0.3).fit(X[:, :d])
        axes, density = model.grid((40_000, 700)[d - 1], limits=[(-6, 6)] * d, tol=1e-6)
        enclosed = density[density >= model.levels(0.68)].sum() * (axes[0][1] - axes[0][0]) ** d
        assert enclosed == pytest.approx(0.68, abs=1.5e-3)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e290])
def test_rows_are_found_as_numpy_finds_them(scale):
    random = np.random.default_rng(6)
    for n in (1, 2, 3000):
        weights = random.integers(0, 3, n) * 10.0 ** random.integers(-12, 3, n)
        totals = np.cumsum(np.append(weights[1:], 1)) * scale
        values = np.concatenate([random.random(2000) * totals[-1], totals, [0]])
        assert_array_equal(rows_at(totals, values), totals[:-1].searchsorted(values, "right"))
