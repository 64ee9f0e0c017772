"""Mixtures of unlike models answer every question, and fold onto a domain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._inputs.columns import Columns
from fastkde._kernels.catalogue import KERNELS
from fastkde._models.folded import kernel_model
from fastkde._models.mixture import Mixture
from fastkde._models.questions import Questions
from tests.oracles import kernel_sum as oracle
from tests.oracles.masses import interval_mass

RANDOM = np.random.default_rng(0)
PARTS = [
    (0.2, RANDOM.uniform(0, 4, 30), 1.5, "gaussian"),
    (0.5, RANDOM.uniform(1, 2, 50), 0.05, "gaussian"),
    (0.3, RANDOM.uniform(0, 1, 20), 0.4, "biweight"),
]
BOUNDED = Domain(np.zeros(1), np.full(1, np.inf), np.full(1, np.inf))


def mixture():
    """The last two parts are a mixture of their own."""
    parts = [
        kernel_model(None, x[:, None], None, KERNELS[name], Bandwidth(np.array([h])), 5e-7)
        for _, x, h, name in PARTS
    ]
    return Mixture([parts[0], Mixture(parts[1:], np.log([5, 3]))], np.log([1, 4]))


def density(x):
    return sum(s * np.exp(oracle.log_density(own, x, h, name)) for s, own, h, name in PARTS)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_every_question(bounds):
    model = mixture() if bounds is None else mixture().folded(BOUNDED)
    ask = Questions(model, Columns(1), "the mixture")

    def expected(x):
        return density(x) if bounds is None else (density(x) + density(-x)) * (x >= 0)

    x = np.linspace(-3, 30, 400)
    assert_allclose(np.exp(model.log_density(x[:, None])), expected(x), rtol=2e-6)

    (axis,), values = ask.grid(None, None, 1e-4)
    assert_allclose(values, expected(axis), atol=1e-4 * values.max())
    assert values.sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=3e-3)

    for low, high in [(0.5, 1.5), (20, 21)]:
        masses = [s * interval_mass(own, low, high, h, k, None, bounds) for s, own, h, k in PARTS]
        assert ask.probability(low, high) == pytest.approx(sum(masses), rel=2e-6)
    assert ask.probability(None, None) == 1

    shares = np.array([1e-12, 0.1, 0.5, 0.99])
    assert_allclose(ask.cdf(ask.ppf(shares)), shares, rtol=1e-6)
    assert ask.ppf([0, 1]).tolist() == [-np.inf if bounds is None else 0, np.inf]

    draws = ask.sample(20_000, 0)[:, 0]
    assert stats.kstest(draws, ask.cdf).pvalue > 1e-3
    inside = np.exp(model.log_density(draws[:, None])) >= ask.levels(0.8)
    assert inside.mean() == pytest.approx(0.8, abs=0.01)
