"""Every public feature once, with checked values: `python -m tests.smoke`.

It is for platforms that are too slow or too bare for the whole suite, and needs only the `plot` and
`dask` extras. `.ci/platforms` runs it on some.
"""

import importlib.metadata
import pickle
import platform
import sys
import time

import numpy as np
import scipy.stats
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

import fastkde
from tests.oracles import kernel_sum, neighbours, sphere, window
from tests.oracles.grid import density_on_grid

X = np.random.default_rng(0).normal(size=(400, 2))
Q = np.array([[0.0, 0.0], [0.5, -1.0], [2.0, 1.0], [9.0, 9.0]])
LABELS = (X[:, 0] > 0).astype(int)
APART = X + 12 * LABELS[:, None]  # two clusters, which no estimate can confuse


def check_sums():
    for kernel in kernel_sum.KERNELS:
        found = fastkde.kde(X, Q, bandwidth=0.7, kernel=kernel, log=True)
        assert_allclose(found, kernel_sum.log_density(X, Q, 0.7, kernel), atol=1e-6)
    expected = kernel_sum.log_density(X, X, 0.3, weights=LABELS + 1)
    for algorithm in ("direct", "tree", "transform"):
        model = fastkde.KDE(0.3, algorithm=algorithm).fit(X, sample_weight=LABELS + 1)
        assert_allclose(pickle.loads(pickle.dumps(model)).score_samples(X), expected, atol=1e-6)
    wide = np.random.default_rng(1).normal(size=(3000, 40))
    found = fastkde.kde(wide, wide + 0.1, bandwidth=1.0, log=True)[:5]
    assert_allclose(found, kernel_sum.log_density(wide, wide[:5] + 0.1, 1.0), atol=1e-6)


def check_grids():
    for kernel, d in [("gaussian", 1), ("gaussian", 2), ("epanechnikov", 2)]:
        grid = fastkde.KDE(0.5, kernel=kernel).fit(X[:, :d]).grid(64)
        assert isinstance(grid, fastkde.Grid)
        expected = density_on_grid(X[:, :d], grid.axes, 0.5, kernel)
        assert_allclose(grid.density, expected, atol=1e-4 * expected.max())


def check_questions():
    model, normals = fastkde.KDE(0.5).fit(X), scipy.stats.norm(X, 0.5)
    mass = (normals.cdf([1, 2]) - normals.cdf([-1, 0])).prod(axis=1).mean()
    assert_allclose(model.probability([-1, 0], [1, 2]), mass, rtol=1e-6)
    left_out = kernel_sum.log_density_left_out(X, range(5), 0.5)
    assert_allclose(model.loo_score_samples()[:5], left_out, atol=1e-6)
    draws = model.sample(4000, random_state=0)
    assert_allclose(draws.var(axis=0), X.var(axis=0) + 0.25, rtol=0.1)
    assert_allclose(np.mean(model.pdf(draws) > model.levels(0.8)), 0.8, atol=0.03)
    line, given = model.marginal([0]), model.conditional({1: 0.0})
    assert isinstance(given, fastkde.DerivedDensity)
    assert_allclose(line.cdf(0.3), normals.cdf(0.3)[:, 0].mean(), rtol=1e-6)
    assert_allclose(line.ppf(line.cdf(0.3)), 0.3, atol=1e-5)
    ratio = model.pdf(Q[:1]) / normals.pdf(0.0)[:, 1].mean()
    assert_allclose(given.pdf([[0.0]]), ratio, rtol=1e-5)
    assert_allclose(np.exp(model.conditional_score_samples(Q[:1], [1])), ratio, rtol=1e-5)


def check_bounds_and_warps():
    x = np.abs(X[:, :1])
    mirrored = 2 * np.exp(kernel_sum.log_density(np.vstack([x, -x]), x[:5], 0.3))
    assert_allclose(fastkde.KDE(0.3, bounds=(0, None)).fit(x).pdf(x[:5]), mirrored, rtol=2e-6)
    cycle = fastkde.KDE(0.3, period=2.0).fit(x)
    assert_allclose(cycle.pdf([[0.1]]), cycle.pdf([[4.1]]), rtol=2e-6)
    logged = np.exp(kernel_sum.log_density(np.log(x), np.log(x[:5]), 0.3)) / x[:5, 0]
    assert_allclose(fastkde.KDE(0.3, warp="log").fit(x).pdf(x[:5]), logged, rtol=2e-6)


def check_defaults():
    truth = scipy.stats.norm.logpdf(X).sum(axis=1).mean()
    for model in fastkde.KDE(), fastkde.KDE(adaptive=True), fastkde.AutoDensity():
        assert_allclose(model.fit(X[:200]).score_samples(X).mean(), truth, atol=0.2)
    detector = fastkde.OutlierDetector().fit(X[:200])
    assert detector.predict(Q[[0, 3]]).tolist() == [1, -1]


def check_gaussians():
    model = fastkde.GaussianDensity().fit(X)
    normal = scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0))
    assert_allclose(model.score_samples(Q), normal.logpdf(Q))
    assert_allclose(model.modes(), [normal.mean], atol=1e-3)
    contour = model.contours(0.5)
    assert isinstance(contour, fastkde.MultiPolygon)
    assert_allclose(contour.area, np.pi * np.log(4) * np.linalg.det(normal.cov) ** 0.5, rtol=0.02)
    interval = scipy.stats.norm(X[:, 0].mean(), X[:, 0].std()).interval(0.9)
    assert_allclose(model.marginal([0]).hdi(0.9), [interval], atol=0.01)
    means = fastkde.GaussianMixtureDensity(2).fit(APART).means_
    expected = [APART[label == LABELS].mean(axis=0) for label in (0, 1)]
    assert_allclose(np.sort(means, axis=0), expected, atol=0.01)


def check_sphere():
    places = sphere.cluster((60.0, 179.0), 3.0, 300)
    found = fastkde.SphericalKDE(200.0).fit(places).score_samples(places[:5])
    assert_allclose(found, sphere.log_density(places, places[:5], 200.0), atol=2e-6)


def check_neighbours_and_windows():
    tree, (distances, rows) = fastkde.KDTree(X), neighbours.nearest(X, Q, 5)
    assert_array_equal(tree.query(Q, 5)[1], rows)
    assert_allclose(tree.kth_distance(Q, 5), distances[:, -1])
    within = (neighbours.all_distances(X, Q) <= 0.5).sum(axis=1)
    assert_array_equal(tree.query_radius(Q, 0.5, count_only=True), within)
    expected = neighbours.log_density(X, Q, 5)
    assert_allclose(fastkde.knn_density(X, Q, 5), np.exp(expected))
    assert_allclose(fastkde.KNNDensity(5).fit(X).score_samples(Q), expected)
    assert_array_equal(fastkde.window_count(X, Q, 0.8), window.membership(X, Q, 0.8).sum(axis=1))


def check_classifiers():
    posteriors, _ = neighbours.vote(X, LABELS, Q, 5)
    assert_allclose(fastkde.KNNClassifier(5).fit(X, LABELS).predict_proba(Q), posteriors)
    assert fastkde.BayesClassifier(fastkde.KDE(0.3)).fit(APART, LABELS).score(APART, LABELS) == 1
    assert fastkde.bayes_error_bounds(APART, LABELS) == (0, 0)


def check_drop_ins():
    expected = scipy.stats.gaussian_kde(X.T).logpdf(Q.T)
    assert_allclose(fastkde.gaussian_kde(X.T).logpdf(Q.T), expected, rtol=1e-11)
    expected = kernel_sum.log_density(X, Q, 0.3)
    assert_allclose(fastkde.KernelDensity(bandwidth=0.3).fit(X).score_samples(Q), expected)
    with fastkde.accelerate():
        model = sklearn.neighbors.KernelDensity(bandwidth=0.3).fit(X)
        assert_allclose(model.score_samples(Q), expected)


def check_plots():
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    model, (_, axes) = fastkde.KDE(0.5).fit(X[:, 0]), plt.subplots(1, 3)
    fastkde.plot.density(model, axes[0])
    x, y = axes[0].lines[0].get_data()
    assert_allclose(y, model.pdf(np.c_[x]), atol=0.01 * max(y))
    fastkde.plot.scatter(X, axes[1], bandwidth=0.5)
    assert_allclose(np.sort(axes[1].collections[0].get_offsets(), axis=0), np.sort(X, axis=0))
    fastkde.plot.decision_regions(
        fastkde.KNNClassifier().fit(X, LABELS), X, LABELS, axes[2], size=20
    )
    assert axes[2].has_data()
    assert len(fastkde.plot.corner(fastkde.GaussianDensity().fit(X)).axes) >= 3
    plt.close("all")


def check_dask():
    import dask.array

    parts, labels = dask.array.from_array(X, (150, 2)), dask.array.from_array(LABELS, 150)
    model = fastkde.dask.fit(fastkde.KDE(0.3), parts)
    found = fastkde.dask.score_samples(model, dask.array.from_array(Q))
    assert_allclose(found, kernel_sum.log_density(X, Q, 0.3), atol=1e-6)
    counts = window.membership(X, Q, 0.8).sum(axis=1)
    assert_array_equal(fastkde.dask.window_count(parts, Q, 0.8), counts)
    local = fastkde.BayesClassifier(fastkde.GaussianDensity())
    spread, local = fastkde.dask.fit(local, parts, labels), local.fit(X, LABELS)
    assert_array_equal(fastkde.dask.predict(spread, parts), local.predict(X))
    assert_allclose(fastkde.dask.predict_proba(spread, parts), local.predict_proba(X), atol=1e-9)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]

if __name__ == "__main__":
    libraries = ("numba", "numpy", "scipy", "scikit-learn")
    print(platform.machine(), sys.version)
    print(*(f"{name} {importlib.metadata.version(name)}" for name in libraries), sep=", ")
    for check in CHECKS:
        started = time.monotonic()
        check()
        print(f"{check.__name__} passed in {time.monotonic() - started:.0f} s", flush=True)
    print("All passed, with the GIL", "on." if sys._is_gil_enabled() else "off.")
