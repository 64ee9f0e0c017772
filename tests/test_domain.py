"""Densities with bounds and periods."""

import numpy as np
import pytest

from fastkde._engine.domain import read_domain
from fastkde._engine.domain_sum import kernel_sum_on
from fastkde._engine.inputs import Columns
from fastkde._engine.kernels import read_kernel
from fastkde._engine.whitening import read_bandwidth
from tests.oracles.domain import folded_log_terms
from tests.oracles.kernel_sum import KERNELS, assert_within_contract, log_mean

TILTED = np.array([[1.0, 0.8], [0.8, 1.5]])
# Bounds and periods, for samples in the unit cube.
DOMAINS = {
    "half-line": ([(0, None)], [None]),
    "interval": ([(0, 1)], [None]),
    "circle": ([None], [1]),
    "quadrant": ([(0, None), (None, 1)], [None, None]),
    "square": ([(0, 1), (0, 1)], [None, None]),
    "cylinder": ([None, None], [1, None]),
    "tube": ([None, (0, 1)], [1, None]),
}


def engine(X, bandwidth, kernel, bounds, period, weights=None, rtol=0.0):
    d = X.shape[1]
    domain = read_domain(bounds, period, Columns(d))
    shape, bandwidth = read_kernel(kernel), read_bandwidth(bandwidth, d)
    return kernel_sum_on(domain, X, weights, shape, bandwidth, rtol)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("h", [0.004, 0.11, 1.3])
def test_density_and_left_out_match_the_sum_over_images(kernel, name, h):
    bounds, period = DOMAINS[name]
    d, random = len(bounds), np.random.default_rng(0)
    if kernel == "exponential" and d == 2:
        h = min(h, 0.25)
    X, Q = random.beta(0.3, 0.6, (9, d)), random.uniform(-0.2, 1.2, (8, d))
    Q[0], Q[1] = 0.0, 1.0
    weights = 10 ** random.uniform(-3, 3, len(X))
    turns = 2 + int(h * {"gaussian": 12, "exponential": 50}.get(kernel, 2))
    for bandwidth in [h] + [TILTED * h * h] * (d - 1):
        setting = (bandwidth, kernel, bounds, period)
        terms = [folded_log_terms(X, q, *setting, turns) for q in np.vstack([X, Q])]
        expected = np.array([log_mean(row, weights) for row in terms])
        for rtol in (0.0, 1e-6):
            density = engine(X, *setting, weights, rtol)
            assert_within_contract(density.log_density_at_samples(), expected[: len(X)], rtol)
            assert_within_contract(density.log_density(Q), expected[len(X) :], rtol)
            for frequencies in (False, True):
                removed = np.diag(np.minimum(weights, 1) if frequencies else weights)
                others = [log_mean(terms[i], weights - removed[i]) for i in range(len(X))]
                found = density.log_density_left_out(frequencies=frequencies)
                assert_within_contract(found, np.array(others), rtol)
