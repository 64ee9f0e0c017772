"""The routes of a sum on a domain, each against the plain sum over images."""

import contextlib
import math
from unittest import mock

import numpy as np
import pytest

from fastkde import KDE
from fastkde._folding import route_costs
from fastkde._folding.copied_samples import CopiedSamples
from fastkde._folding.domain_sum import DomainSum
from fastkde._folding.gridded import SampleGrid
from fastkde._folding.images import Batch
from fastkde._folding.series import FoldedSeries
from fastkde._folding.spectrum import Spectrum
from fastkde._geometry.bandwidth import read_bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import EXPONENTIAL, GAUSSIAN
from fastkde._sums import costs
from fastkde._sums.kernel_sum import KernelSum
from tests.oracles.domain import folded_log_terms
from tests.oracles.kernel_sum import assert_within_contract, log_mean
from tests.routes import reaches, watched

SQUARE = Domain(np.zeros(2), np.ones(2), np.full(2, np.inf))


@pytest.mark.parametrize(("kernel", "tilt"), [(GAUSSIAN, 0), (GAUSSIAN, 0.6), (EXPONENTIAL, 0.6)])
def test_floors_spare_work_and_keep_the_tolerance(kernel, tilt):
    random, rtol = np.random.default_rng(0), 1e-3
    X, Q = random.beta(1, 9, (2000, 2)), random.uniform(-0.05, 1, (600, 2))
    Q[:20] **= 4
    H = 0.01**2 * np.array([[1, tilt], [tilt, 1]])
    sums = DomainSum(SQUARE, X, None, kernel, read_bandwidth(H, 2), rtol)
    floors = random.uniform(-9, 5, len(Q))
    floors[::7] = -np.inf

    def work(*floors):
        with watched(Batch, "log_density") as batches, watched(KernelSum, "log_density") as free:
            logs = sums.log_density(Q, *floors)
        return logs, sum(len(call["self"].points) for call in batches), free[0].get("log_floors")

    with watched(CopiedSamples, "log_density") as copies:
        found, images, passed_on = work(floors)
    assert bool(copies) == (tilt == 0)
    assert passed_on is not None and images < 0.7 * work()[1]
    terms = (folded_log_terms(X, q, H, kernel.name, [(0, 1)] * 2, [None] * 2, 1) for q in Q[:60])
    expected = np.array([log_mean(row, np.ones(len(X))) for row in terms])
    raised = np.logaddexp([found[:60], expected], floors[:60])
    np.testing.assert_allclose(*raised, rtol=0, atol=rtol)


@contextlib.contextmanager
def by_series(*, gridded=False):
    """Take the series wherever it fits. Yields a list of masks: which queries it answered."""
    original, answered = FoldedSeries._logs, []

    def logs(self, *args):
        found = original(self, *args)
        answered.append(~np.isnan(found))
        return found

    always = dict.fromkeys(["series_may_pay", "series_pays"], lambda *_: True)
    with (
        mock.patch.multiple(route_costs, **always, grid_pays=lambda *_: gridded),
        mock.patch.object(costs, "is_small", lambda *_: False),
        mock.patch.object(FoldedSeries, "_logs", logs),
    ):
        yield answered


def series_case(case, d, random):
    """Samples in the unit cube, their weights, and an offset."""
    X, weights = random.beta(0.7, 1.5, (400, d)), np.ones(400)
    if case == "weights":
        weights = 10 ** random.uniform(-15, 15, len(X))
    elif case == "one heavy row":
        weights[1] = 1e30
    elif case == "ties":
        X, weights = X.round(1), random.integers(1, 4, len(X)).astype(float)
    elif case == "outliers":
        X = X * 0.03
        X[:3], weights[:3] = [[0.5], [0.99], [0.75]], [1, 1e-12, 1 + 1e-4]
    offset = 1e9 * (case == "offset")
    return X + offset - offset, weights, offset


@pytest.mark.parametrize("case", ["weights", "one heavy row", "offset", "ties", "outliers"])
@pytest.mark.parametrize(
    ("axes", "h", "tilt"),
    [
        ("b", 0.02, 0),
        ("p", 0.03, 0),
        ("bb", 0.06, 0),
        ("bb", 0.1, -0.9),
        ("pb", 0.06, 0.5),
        ("bbb", 0.12, 0.3),
        ("bpb", 0.12, 0),
        ("pppp", 0.17, -0.2),
    ],
)
def test_the_series_matches_the_sum_over_images(case, axes, h, tilt):
    check_series(case, axes, h, tilt)


def check_series(case, axes, h, tilt, gridded=False):
    d, random = len(axes), np.random.default_rng(len(case))
    X, weights, offset = series_case(case, d, random)
    Q = np.vstack([np.zeros(d), np.ones(d), X[1], X[5], random.random((100, d))]) + offset - offset
    scales = h * np.linspace(1, 1.2, d)
    H = ((1 - tilt) * np.eye(d) + tilt) * scales * scales[:, None]
    period = [1 if axis == "p" else None for axis in axes]
    plain = (H, "gaussian", [None if p else (0, 1) for p in period], period, 2 - (axes == "bbb"))
    rows, places = [0, 1, 2, 399], [0, 1, 2, 3, 4, 103]
    at_rows = [folded_log_terms(X, X[row], *plain) for row in rows]
    expected = np.array([log_mean(folded_log_terms(X, q, *plain), weights) for q in Q[places]])
    bounds = [None if p else (offset, offset + 1) for p in period]
    for rtol, weight_type in [(1e-2, "relative"), (1e-6, "relative"), (1e-7, "frequency")]:
        model = KDE(H, rtol=rtol, weight_type=weight_type, bounds=bounds, period=period)
        with by_series(gridded=gridded) as answered:
            found = model.fit(X + offset, None, weights).score_samples(Q + offset)
            left_out = model.loo_score_samples()
        assert answered[0][3 - (case == "one heavy row")] or case == "weights"
        assert answered[0].any() and answered[1].any()
        assert_within_contract(found[places], expected, rtol)
        removed = np.diag(weights if weight_type == "relative" else np.minimum(weights, 1))
        others = [log_mean(t, weights - removed[row]) for t, row in zip(at_rows, rows, strict=True)]
        assert_within_contract(left_out[rows], np.array(others), rtol)
        if case == "outliers" and d < 4 and rtol < 1e-2:  # the fallbacks ran too
            assert not answered[0].all() and 0.9 < answered[1].mean() < 1


@pytest.mark.parametrize(
    ("case", "axes", "tilt"),
    [
        ("weights", "bbb", 0.3),
        ("one heavy row", "bpb", 0),
        ("offset", "bpb", 0.3),
        ("ties", "bbb", 0),
        ("outliers", "bbb", 0.3),
    ],
)
def test_a_grid_may_stand_for_the_samples(case, axes, tilt):
    with reaches(SampleGrid, "moments", times=2):
        check_series(case, axes, 0.15, tilt, gridded=True)


@pytest.mark.parametrize("side", [40, 64, 120])
def test_a_grid_bounds_its_error_for_a_lone_sample(side):
    """With one sample no errors cancel. The second lies on the domain's edges."""
    box = Domain(np.zeros(3), np.array([1.0, 2, 1]), np.array([np.inf, 2, np.inf]))
    spectrum = Spectrum(read_bandwidth([0.3, 0.35, 0.4], 3), box, 1e-8)
    grid = SampleGrid(spectrum, side, 1)
    for x in np.array([[0.31, 1.77, 0.52], [1, 2, 0]]):
        angles = [
            2 * np.pi * k * turns for k, turns in zip(spectrum.frequencies, x / 2, strict=True)
        ]
        right = math.prod(
            np.where(k < 0, np.sin(-angle), np.cos(angle))
            for k, angle in zip(spectrum.frequencies, angles, strict=True)
        )
        errors = spectrum.smoothed(grid.moments(x[None], np.empty(0), box.low) - right)
        assert np.abs(errors).sum() < grid.error < 1e-3


def test_the_series_uses_floors():
    random, rtol = np.random.default_rng(1), 1e-6
    X, Q = random.random((300, 2)) * 0.05, random.random((200, 2))
    setting = (SQUARE, X, None, GAUSSIAN, read_bandwidth([[4e-3, 2e-3], [2e-3, 4e-3]], 2))
    floors = np.where(np.arange(len(Q)) % 2, -3.0, -40.0)
    with by_series() as answered:
        found = DomainSum(*setting, rtol).log_density(Q, floors)
    assert answered[0][1::2].all() and answered[0][::2].mean() < 0.5
    raised = np.logaddexp([found, DomainSum(*setting, 0.0).log_density(Q)], floors)
    np.testing.assert_allclose(*raised, rtol=0, atol=rtol)


@pytest.mark.parametrize(("h", "rtol", "taken"), [(0.12, 1e-6, 1), (0.12, 1e-13, 0), (2e-3, 1, 0)])
def test_the_series_is_chosen_for_a_wide_kernel_that_it_can_sum(h, rtol, taken):
    X = np.random.default_rng(2).random((20_000 if taken else 1500, 2))
    H, options = h * h * np.array([[1, 0.4], [0.4, 1]]), {"bounds": [(0, 1)] * 2}
    with watched(FoldedSeries, "log_density") as calls:
        found = KDE(H, rtol=rtol, **options).fit(X).score_samples(X)
    assert len(calls) == taken
    assert_within_contract(found[:9], KDE(H, rtol=0, **options).fit(X).score_samples(X[:9]), rtol)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_the_series_ignores_units(unit):
    X = np.random.default_rng(3).random((200, 2))

    def answers(unit):
        model = KDE(0.2 * unit, bounds=[(0, unit), None], period=[None, unit]).fit(X * unit)
        return np.array([model.score_samples(X * unit), model.loo_score_samples()])

    with by_series() as answered, np.errstate(all="raise"):
        np.testing.assert_allclose(answers(unit) + 2 * np.log(unit), answers(1), 0, 1e-8)
    assert len(answered) == 4 and np.all(answered)
