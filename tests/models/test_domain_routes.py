"""The routes of a sum on a domain, each against the plain sum over images."""

import numpy as np
import pytest

from fastkde._folding.copied_samples import CopiedSamples
from fastkde._folding.domain_sum import DomainSum
from fastkde._folding.images import Batch
from fastkde._geometry.bandwidth import read_bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import EXPONENTIAL, GAUSSIAN
from fastkde._sums.kernel_sum import KernelSum
from tests.oracles.domain import folded_log_terms
from tests.oracles.kernel_sum import log_mean
from tests.routes import watched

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
