"""Calls that together need every form of every loop.

A loop is compiled anew for each type of its arguments, and some take the dimension, the metric, the
kernel's degree or the absence of weights as a type. `.ci/run` forbids compiling, so a form that
these calls need and `precompile/signatures.txt` lacks is a failure. Add to them with each new
choice that a loop takes as a type.
"""

import itertools
import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastkde
from fastkde._neighbours import bracketing, search
from tests.oracles import kernel_sum, neighbours
from tests.oracles.grid import density_on_grid
from tests.routes import forced, reaches

METRICS = list(neighbours.ORDERS)


def normal(n, d):
    return np.random.default_rng(d).normal(size=(n, d))


@pytest.mark.parametrize("kernel", kernel_sum.KERNELS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_grids(kernel, d):
    X, tilted = normal(8, d), 0.7 * np.eye(d) + 0.3
    for matrix, weights in [(np.eye(d), None), (tilted, np.arange(1.0, 9))]:
        for length, tol in [(0.1, 1e-2), (0.1, 1e-4), (1.0, 1e-4), (1.0, 1e-8)]:
            model = fastkde.KDE(length**2 * matrix, kernel=kernel).fit(X, sample_weight=weights)
            axes, density = model.grid([400, 40, 14][d - 1], limits=[(-2, 2)] * d, tol=tol)
            expected = density_on_grid(X, axes, length**2 * matrix, kernel, weights)
            assert_allclose(density, expected, atol=tol * expected.max())


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 0])
def test_transforms(d, rtol):
    X = normal(300, d) / 4
    found = fastkde.KDE(1.0, rtol=rtol, algorithm="transform").fit(X).score_samples(X)
    assert_allclose(found[:3], kernel_sum.log_density(X, X[:3], 1.0), atol=rtol + 1e-12)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("route", ["packets", "sketched packets"])
def test_listed_neighbours(metric, route):
    X = normal(100, 3)
    with forced(route):
        found = fastkde.KDTree(X, metric=metric).kth_distance(X, 3)
    assert_allclose(found, neighbours.kth_distance(X, X, 3, metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [2, bracketing.SKETCHED_DIMENSION])
@pytest.mark.parametrize("copies", [1, 2])
def test_bracketed_neighbours(metric, d, copies):
    X = normal(200, d)
    counts = 1 + np.arange(200) % copies
    model = fastkde.KNNDensity(30, metric=metric)
    model.fit(X, sample_weight=counts if copies > 1 else None)
    with (
        mock.patch.object(search, "bracketing_pays", return_value=True),
        reaches(bracketing.Bracketing, "distances"),
    ):
        found = model.score_samples(X + 0.01)[:5]
    assert_allclose(found, neighbours.log_density(X.repeat(counts, 0), X[:5] + 0.01, 30, metric))


def read_only(values):
    values = np.array(values, float)
    values.flags.writeable = False
    return values


FORMS = {
    "int32": lambda values: np.array(values, np.int32),
    "int64": lambda values: np.array(values, np.int64),
    "uint8": lambda values: np.array(values, np.uint8),
    "float32": lambda values: np.array(values, np.float32),
    "big-endian": lambda values: np.array(values, ">f8"),
    "fortran": lambda values: np.array(values, float, order="F"),
    "strided": lambda values: np.stack([values, values], axis=-1).astype(float)[..., 0],
    "read-only": read_only,
}


def answers(form, d):
    """The results of many calls, whose every array and number is a whole number in this form."""
    rows = np.random.default_rng(0).integers(1, 250, (48, d))
    X, Q, weights = form(rows), form(rows[:6] + 1), form(1 + np.arange(48) % 3)
    labels, width = form(np.arange(48) % 2), form([40])[0]
    lengths, low, high = form([40] * d), form([0] * d), form([255] * d)
    ranges = form([(0, 255)] * d)
    densities = [
        fastkde.KDE(width),
        fastkde.KDE(lengths, kernel="epanechnikov", bounds=ranges),
        fastkde.KDE(form(200 * np.eye(d) + 20), kernel="hypercube"),
        fastkde.KDE(width, period=high),
        fastkde.GaussianDensity(),
        fastkde.GaussianMixtureDensity(2),
    ]
    for model, given in itertools.product(densities, [None, weights]):
        model = pickle.loads(pickle.dumps(model.fit(X, sample_weight=given)))
        yield from (model.pdf(Q), model.sample(2, 0))
        if d == 1 or (d == 2 and getattr(model, "kernel", "gaussian") == "gaussian"):
            yield from (model.probability(low, Q[0]), model.grid(20, limits=ranges).density)
            yield model.marginal([0]).cdf(Q[:, 0])
        if d == 1:
            yield model.ppf(form([0, 1]))
    for given in None, weights:
        yield fastkde.KNNDensity(3).fit(X, sample_weight=given).loo_score_samples()
        for classifier in fastkde.KNNClassifier(), fastkde.BayesClassifier(densities[4]):
            yield classifier.fit(X, labels, given).predict_proba(Q)
        yield fastkde.KernelDensity(bandwidth=width).fit(X, sample_weight=given).score_samples(Q)
        scipy_like = fastkde.gaussian_kde(X.T, form([1])[0], given)
        yield from (scipy_like(Q.T), scipy_like.integrate_gaussian(Q[0], form(np.eye(d))))
    tree = fastkde.KDTree(X)
    yield from (tree.query(Q, 2)[0], tree.query_radius(Q, form([30] * 6), count_only=True))
    yield from (tree.query_radius(Q, width, count_only=True), fastkde.window_count(X, Q, lengths))
    yield from (fastkde.kde(X, Q, weights=weights), fastkde.bayes_error_bounds(X, labels))
    if d == 2:
        places = form(rows % 90)
        yield fastkde.SphericalKDE(form([250])[0]).fit(places, sample_weight=weights).pdf(places)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_arrays_and_numbers_of_every_form(d):
    clean = list(answers(lambda values: np.array(values, float), d))
    for name, form in FORMS.items():
        for found, expected in zip(answers(form, d), clean, strict=True):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-300, err_msg=name)
