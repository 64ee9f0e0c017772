import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastkde import KDE, Grid
from fastkde._grids import grid as engine
from fastkde._grids import lattice, patches
from fastkde._grids.default_axes import choose_axes
from fastkde._grids.task import GridTask
from fastkde._models.kernel import KernelModel
from tests.oracles.grid import density_on_grid
from tests.oracles.kernel_sum import KERNELS, log_volume

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "integers": lambda rng, shape: rng.integers(-2, 3, shape) * 1.0,
    "identical": lambda rng, shape: np.full(shape, 0.3),
    "outlier": lambda rng, shape: np.vstack([rng.normal(size=shape), np.full(shape[1], -1e12)]),
}
SIZES = {1: (301,), 2: (37, 41), 3: (13, 11, 14), 4: (4, 3, 5, 3)}


def grid_axes(sums, size, limits):
    model = KernelModel(sums)
    return choose_axes(*model.outline(), model.domain, size, limits)


def bandwidth_of(form, d, rng, length=0.8):
    if form == "number":
        return length
    scales = length * rng.uniform(0.7, 1.4, d)
    if form == "axes":
        return scales
    return (0.4 * np.eye(d) + 0.6) * scales * scales[:, None]


def check(X, bandwidth, kernel, size, limits=None, tol=1e-4, weights=None):
    model = KDE(bandwidth, kernel=kernel, rtol=0.1).fit(X, sample_weight=weights)
    axes, density = model.grid(size, limits=limits, tol=tol)
    expected = density_on_grid(X, axes, bandwidth, kernel, weights)
    assert density.shape == expected.shape
    assert np.abs(density - expected).max() <= (tol + 1e-11) * expected.max() + 1e-300
    assert density.min() >= 0
    if kernel not in ("gaussian", "exponential"):
        assert not density[expected == 0].any()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(
    ("shape", "form", "weighted"),
    [
        ("normal", "number", False),
        ("integers", "matrix", True),
        ("identical", "axes", False),
        ("outlier", "axes", True),
    ],
)
def test_fast_routes_keep_their_own_bounds(kernel, d, shape, form, weighted, monkeypatch):
    rng = np.random.default_rng(d)
    X, bandwidth = SHAPES[shape](rng, (300, d)), bandwidth_of(form, d, rng)
    weights = 10 ** rng.uniform(-3, 0, len(X)) if weighted else np.ones(len(X))
    model = KDE(bandwidth, kernel=kernel).fit(X, sample_weight=weights)._engine.sums
    axes = grid_axes(model, SIZES[d], [(-1.7, 2.1)] * d)
    task = GridTask(model, weights if weighted else np.empty(0), weights.sum(), axes, 1e-4)
    monkeypatch.setattr(lattice, "_NODES_PER_ITEM", 10**6)
    estimate = engine._route(model, axes, task.tol)(task)
    volume = np.exp(model.bandwidth.log_volume() + log_volume(kernel, d))
    expected = density_on_grid(X, axes, bandwidth, kernel, weights) * volume * weights.sum()
    sums, errors, share, amount = estimate
    errors = (errors if len(errors) else 0) + share * np.abs(sums) + amount
    assert (np.abs(sums - expected.ravel()) <= errors + 1e-13 * expected.ravel()).all()
    assert np.mean(errors > task.tol * expected.max()) < 0.01


@pytest.mark.parametrize("kernel", ["hypercube", "tophat", "epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize(("d", "stride"), [(2, 2), (2, 4), (3, 2)])
def test_patches_may_interleave(kernel, d, stride, monkeypatch):
    forced = mock.Mock(return_value=stride)
    monkeypatch.setattr(patches, "_stride", forced)
    rng = np.random.default_rng(stride)
    X = np.vstack([rng.normal(size=(60, d)), rng.normal(0, 0.01, (300, d))])
    H = 4 * (0.5 + 0.5 * np.eye(d))
    size, limits = (75, 53) if d == 2 else (17, 13, 21), [(-1.7, 2.1)] * d
    check(X, H, kernel, size, limits)
    forced.assert_called_once()
    model = KDE(H, kernel=kernel).fit(X)._engine.sums
    unsure = engine.bounded_density(model, grid_axes(model, size, limits), 1e-4)[1]
    assert len(unsure) < 0.05 * np.prod(size)  # or else the plain sum gave the values


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_line_coarser_than_the_kernel_finds_the_samples_at_its_edges(kernel, offset):
    points, random = np.linspace(0, 700, 101), np.random.default_rng(0)
    X = (
        offset
        + random.choice(points, 2000)
        + random.choice([-1, 1], 2000)
        * random.choice([0.0, 0.0625 - 1e-6, 0.125 - 1e-6, 0.125, 3.0], 2000)
    )
    check(X[:, None], 0.125, kernel, 101, (offset, offset + 700))


@given(
    kernel=st.sampled_from(KERNELS),
    d=st.integers(1, 4),
    n=st.integers(1, 70),
    shape=st.sampled_from(list(SHAPES)),
    form=st.sampled_from(["number", "axes", "matrix"]),
    length=st.sampled_from([0.013, 0.37, 1.3, 47.0]),
    limits=st.sampled_from([None, (-3.1, 2.9), (0.11, 0.12), (4.3, 7.7), (30.1, 33), (-9e3, 1e4)]),
    tol=st.sampled_from([1, 1e-2, 1e-4, 1e-6, 1e-9, 0]),
    orders=st.sampled_from([0, 3, 150]),
)
def test_within_tolerance_of_the_peak(kernel, d, n, shape, form, length, limits, tol, orders):
    rng = np.random.default_rng([d, n])
    X = SHAPES[shape](rng, (n, d))
    weights = 10 ** rng.uniform(-orders, orders, len(X))
    if limits is None and shape == "outlier":  # so far out, whitening alone rounds visibly
        limits = (-5.3, 5.9)
    check(X, bandwidth_of(form, d, rng, length), kernel, SIZES[d], [limits] * d, tol, weights)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2])
def test_many_samples_on_several_threads(kernel, d):
    X = np.random.default_rng(0).normal(size=(100_000, d))
    model = KDE(0.4, kernel=kernel, rtol=1e-8).fit(X)
    axes, density = model.grid(200 if d == 1 else 48)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    assert_allclose(density.ravel(), model.pdf(points), rtol=0, atol=1e-4 * density.max())
    assert_array_equal(model.grid(density.shape).density, density)
    assert len(engine.bounded_density(model._engine.sums, axes, 1e-4)[1]) <= 0.01 * density.size


@pytest.mark.parametrize("kernel", ["epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize("d", [2, 3])
def test_crowded_cells_under_a_wide_kernel(kernel, d):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(9, d)) * 0.3, rng.uniform(size=9)
    bandwidth, limits = bandwidth_of("matrix", d, rng), [(-1, 1)] * d
    model = KDE(bandwidth, kernel=kernel)
    model.fit(np.repeat(rows, 150, axis=0), sample_weight=np.repeat(weights, 150))
    axes = grid_axes(model._engine.sums, 150 if d == 2 else 40, limits)
    for tol in (1e-2, 1e-4):
        density, unsure = engine.bounded_density(model._engine.sums, axes, tol)
        expected = density_on_grid(rows, axes, bandwidth, kernel, weights).ravel()
        assert not len(unsure)
        assert_allclose(density, expected, rtol=0, atol=tol / 4 * expected.max())


@pytest.mark.parametrize("kernel", ["hypercube", "tophat"])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_samples_on_an_edge_count_as_in_pdf(kernel, d, unit):
    X = np.random.default_rng(0).integers(-12, 13, (500, d)) * unit
    model = KDE((10 if kernel == "hypercube" else 5) * unit, kernel=kernel).fit(X)
    axes, density = model.grid(41, limits=[(-20 * unit, 20 * unit)] * d)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    assert_allclose(density.ravel(), model.pdf(points), rtol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 1.7e9), (1e-140, 0), (1e40, 0), (1e140, 0)])
def test_units_do_not_matter(kernel, d, scale, offset):
    X = np.random.default_rng(0).normal(size=(50, d)) * scale + offset
    check(X, 0.7 * scale, kernel, SIZES[d], [(offset - 3 * scale, offset + 3 * scale)] * d)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [1e-300, 1, 1e308])
def test_extreme_magnitudes_give_no_nan(kernel, bandwidth):
    X = np.array([[-1.7e308, 0], [1.7e308, 1e-300], [0, 1]])
    if bandwidth < 1:  # a span of more than 1e289 bandwidths is refused
        X = X.clip(-1e-12, 1e-12)
    model = KDE(bandwidth, kernel=kernel).fit(X)
    for limits in (None, [(-1, 1)] * 2):
        axes, density = model.grid(5, limits=limits)
        assert np.isfinite(axes).all()
        assert (density >= 0).all()


def test_a_close_view_of_a_long_kernel_stays_on_the_fast_route():
    X = np.random.default_rng(0).normal(size=(300, 2)) * 10
    model = KDE(1, kernel="exponential").fit(X)._engine.sums
    axes = grid_axes(model, 64, [(0, 2)] * 2)
    density, unsure = engine.bounded_density(model, axes, 1e-4)
    expected = density_on_grid(X, axes, 1, "exponential").ravel()
    assert not len(unsure)
    assert_allclose(density, expected, rtol=0, atol=1e-4 * expected.max())


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
@pytest.mark.parametrize("d", [2, 3])
def test_a_grid_coarser_than_an_unbounded_kernel(kernel, d):
    X = np.random.default_rng(0).normal(size=(300, d))
    with mock.patch.object(patches, "sum_shape", wraps=patches.sum_shape) as by_patches:
        check(X, 0.04, kernel, SIZES[d], [(-4, 4)] * d)
    by_patches.assert_called_once()


def test_limits_inside_the_samples():
    grid = KDE(1).fit([-1, 0, 1]).grid(limits=(0, 0.5))
    assert isinstance(grid, Grid)
    assert_array_equal(grid.axes[0], np.linspace(0, 0.5, 1024))
    assert grid.density[0] == pytest.approx(0.29429458, rel=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2])
def test_the_default_grid_covers_the_samples_and_holds_the_mass(kernel, d):
    X = np.random.default_rng(0).normal(size=(200, d)) @ np.tri(d)
    axes, density = KDE("scott", kernel=kernel).fit(X).grid()
    assert all(axis[0] < x.min() and x.max() < axis[-1] for axis, x in zip(axes, X.T, strict=True))
    assert density.sum() * np.prod([a[1] - a[0] for a in axes]) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("weights", [None, np.linspace(2, 1, 100)])
def test_an_outlier_does_not_hide_the_rest(weights):
    model = KDE(5).fit([*range(1, 100), 1e6], sample_weight=weights)
    (axis,), density = model.grid()
    assert density.sum() * (axis[1] - axis[0]) == pytest.approx(0.99, abs=5e-3)


ON_ANY_THREADS = """
import numba, numpy as np
from fastkde import KDE
rng = np.random.default_rng(0)
X, weights = rng.normal(size=(300_000, 2)), rng.uniform(size=300_000)
for d, kernel in [(1, "gaussian"), (2, "gaussian"), (2, "hypercube"), (2, "tophat")]:
    model, grids = KDE(0.4, kernel=kernel).fit(X[:, :d], sample_weight=weights), set()
    for threads in (1, 2, 5):
        numba.set_num_threads(threads)
        grids.add(model.grid(100).density.tobytes())
    assert len(grids) == 1, (d, kernel)
"""


def test_the_same_bits_on_any_number_of_threads():
    environment = {**os.environ, "NUMBA_NUM_THREADS": "5"}
    subprocess.run([sys.executable, "-c", ON_ANY_THREADS], env=environment, check=True)


def test_open_ends_and_slices():
    model = KDE(1).fit([[0, 0], [1, 2]])
    (x, y), density = model.grid((5, 1), limits=[(None, 3), (2, 2)])
    assert (x[0], x[-1], y.tolist()) == (-4, 3, [2])
    assert_allclose(density[:, 0], model.pdf([[value, 2] for value in x]), rtol=1e-4)


def test_a_users_kernel():
    def lopsided(u):
        return np.exp(-u[0] - 0.5 * u[1] ** 2) / np.sqrt(2 * np.pi) if u[0] > 0 else 0.0

    X = np.random.default_rng(0).normal(size=(20, 2))
    axes, density = KDE(1, kernel=lopsided).fit(X).grid(9)
    expected = [[np.mean([lopsided([a, b] - x) for x in X]) for b in axes[1]] for a in axes[0]]
    assert_allclose(density, expected, rtol=1e-9)


def test_a_huge_grid_is_made_in_slabs(monkeypatch):
    monkeypatch.setattr(engine, "_MOST_POINTS_AT_ONCE", 400)
    with mock.patch.object(engine, "bounded_density", wraps=engine.bounded_density) as slabs:
        check(np.random.default_rng(0).normal(size=(50, 2)), 0.7, "gaussian", SIZES[2])
    assert slabs.call_count >= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 10**6}, "too large for memory"),
        ({"size": 0}, "size must be an integer"),
        ({"size": 2.5}, "size must be an integer"),
        ({"size": (4, 4, 4)}, "one for each of the 2 columns"),
        ({"limits": (0, 1)}, "for each of the 2 column"),
        ({"limits": [(0, 1), (1, 0)]}, "axis 1 has"),
        ({"limits": [(0, 1), (99, None)]}, "axis 1 has"),
        ({"limits": [(0, np.nan), (0, 1)]}, "limits must hold finite"),
        ({"limits": [(0, "1"), (0, 1)]}, "limits holds text"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        KDE(1).fit([[0, 0], [1, 2]]).grid(**options)


def test_needs_a_fit():
    with pytest.raises(NotFittedError):
        KDE().grid()
