"""Sums and differences of numbers held as logarithms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkde._runtime.log_sums import add_logs, subtract_logs

EDGES = np.array(list(itertools.product([-np.inf, -1e300, -800, -1, 0, 1e-9, 35, 800], repeat=2))).T


@pytest.mark.parametrize("n", [0, 1, 31, 70_001])
def test_sums_agree_with_numpy(n):
    a, b = np.hstack([EDGES, np.random.default_rng(n).normal(0, 20, (2, n))]).copy()
    with np.errstate(under="ignore"):
        expected = np.logaddexp(a, b - 2)
    add_logs(a, b, -2)
    assert_allclose(a, expected, rtol=1e-15, atol=2e-15)


def test_a_difference_is_never_negative_or_nan():
    a, b = np.hstack([EDGES, np.random.default_rng(0).normal(0, 20, (2, 1000))]).copy()
    found = a.copy()
    subtract_logs(found, b)
    assert (found[a <= b] == -np.inf).all()
    left = a > b
    with np.errstate(under="ignore"):
        assert_allclose(np.exp(found[left] - a[left]), -np.expm1(b[left] - a[left]), atol=1e-13)
