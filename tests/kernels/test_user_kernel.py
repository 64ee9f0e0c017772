"""A user's kernel must have unit mass, and one that has is never refused."""

import math
import pickle
import re
from unittest import mock

import numpy as np
import pytest

from fastkde import KDE, kde


def bare_bell(u):
    return np.exp(-(u * u).sum() / 2)


def bare_parabola(u):
    return max(1 - (u * u).sum(), 0.0)


def half_laplace(u):
    return np.exp(-np.abs(u).sum()) / 2 ** (len(u) + 1)


def student(u):
    """With one degree of freedom, so it has no variance."""
    power = (len(u) + 1) / 2
    return math.gamma(power) / (np.pi * (1 + (u * u).sum())) ** power


def box(u):
    return 1.0 * (np.abs(u).max() < 0.5)


def needle(u):
    """10,000 times narrower along the first axis."""
    return 1e4 * np.exp(-((u * u).sum() + (1e8 - 1) * u[0] ** 2) / 2) / (2 * np.pi) ** (len(u) / 2)


def half_in_one_orthant(u):
    bell = np.exp(-(u * u).sum() / 2) / (2 * np.pi) ** (len(u) / 2)
    return bell / 2 + (np.exp(-u.sum()) / 2 if u.min() > 0 else 0.0)


def logistic(u):
    """Far out, this is inf / inf."""
    return (np.exp(u) / (1 + np.exp(u)) ** 2).prod()


def slow_tail(u):
    """Half of its mass is beyond 1e6."""
    return (0.025 / (1 + np.abs(u)) ** 1.05).prod()


@pytest.mark.parametrize("kernel", [student, box, needle, half_in_one_orthant, logistic, slow_tail])
def test_a_density_is_accepted(kernel):
    for d in (1, 2, 3, 6, 16):
        origin = np.zeros((1, d))
        assert kde(origin, bandwidth=1, kernel=kernel) == pytest.approx(kernel(origin[0]))


@pytest.mark.parametrize(
    ("kernel", "d", "mass"),
    [
        *[(bare_bell, d, (2 * np.pi) ** (d / 2)) for d in (1, 2, 30)],
        (bare_parabola, 1, 4 / 3),
        (bare_parabola, 3, 8 * np.pi / 15),
        *[(half_laplace, d, 0.5) for d in (1, 2, 5)],
    ],
)
def test_another_mass_is_refused_and_named(kernel, d, mass):
    X = np.random.default_rng(0).normal(size=(40, d))
    for call in (KDE(1, kernel=kernel).fit, lambda X: kde(X, bandwidth="scott", kernel=kernel)):
        with pytest.raises(ValueError, match="must integrate to 1") as error:
            call(X)
        named, doubt = re.search(r"about (\S+)(?: \(\D+(\d+)%\))?\. ", str(error.value)).groups("1")
        assert float(named) == pytest.approx(mass, rel=int(doubt) / 100)


def test_a_mass_that_diverges_is_refused():
    with pytest.raises(ValueError, match="mass is at least"):
        KDE(1, kernel=lambda u: 1 / (1 + abs(u[0]))).fit([0])


def test_a_stored_model_opens_whatever_its_kernels_mass():
    with mock.patch("fastkde._selection.selectors.check_unit_mass"):
        stored = pickle.dumps(KDE(1, kernel=bare_bell).fit([0]))
    assert pickle.loads(stored).pdf([0]) == pytest.approx(1)
