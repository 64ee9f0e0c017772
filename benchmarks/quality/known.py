"""Densities whose truth is known, and the total variation of each estimate from it."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from benchmarks.quality.estimators import log_densities
from benchmarks.quality.mixtures import correlated_normal, marron_wand, on_a_line, random_mixture

DRAWS = {200: 6, 2000: 4, 20_000: 1}  # for each sample size
TEST_POINTS = 3000


class Known(NamedTuple):
    draw: Callable[[int, np.random.Generator], np.ndarray]
    log_density: Callable[[np.ndarray], np.ndarray]
    bounds: Any = None  # what the estimators are told


def normals(mixture):
    return Known(mixture.draw, mixture.log_density)


def joined(*margins, correlation=0.0, bounded=False):
    """SciPy's distributions as columns, joined by a normal copula."""
    d = len(margins)
    copula = stats.multivariate_normal(np.zeros(d), correlation + (1 - correlation) * np.eye(d))

    def draw(n, generator):
        shares = special.ndtr(copula.rvs(n, generator)).reshape(n, d)
        return np.column_stack([own.ppf(u) for own, u in zip(margins, shares.T, strict=True)])

    def log_density(Q):
        pairs = list(zip(margins, Q.T, strict=True))
        Z = np.column_stack([special.ndtri(own.cdf(q)) for own, q in pairs])
        own_logs = sum(own.logpdf(q) for own, q in pairs)
        return own_logs + copula.logpdf(Z) - stats.norm.logpdf(Z).sum(axis=1)

    ends = [tuple(float(x) if np.isfinite(x) else None for x in own.support()) for own in margins]
    return Known(draw, log_density, ends if bounded else None)


def ring(width=0.15):
    radius = stats.lognorm(width)

    def draw(n, generator):
        points = radius.rvs(n, generator) * np.exp(2j * np.pi * generator.random(n))
        return np.column_stack([points.real, points.imag])

    return Known(draw, lambda Q: radius.logpdf(r := np.hypot(*Q.T)) - np.log(2 * np.pi * r))


def waves(d):
    """Each column is a sine of the one before, plus noise."""

    def draw(n, generator):
        X = generator.standard_normal((n, d))
        for column in range(1, d):
            X[:, column] = 1.5 * np.sin(1.5 * X[:, column - 1]) + 0.5 * X[:, column]
        return X

    def log_density(Q):
        later = stats.norm.logpdf(Q[:, 1:], 1.5 * np.sin(1.5 * Q[:, :-1]), 0.5)
        return stats.norm.logpdf(Q[:, 0]) + later.sum(axis=1)

    return Known(draw, log_density)


def clusters(d, count):
    return normals(random_mixture(d, count, np.random.default_rng(d)))


_EDGES = {
    "half-normal": stats.halfnorm(),
    "Beta(0.7, 2)": stats.beta(0.7, 2),
    "Beta(4, 1.5)": stats.beta(4, 1.5),
    "truncated normal": stats.truncnorm(-0.5, 1.5),
}
_SKEWED = stats.fisk(3), stats.weibull_min(1.5), stats.t(4), stats.gumbel_r(), stats.gamma(3)

FAMILIES = {
    "1-D, normal": {"normal": joined(stats.norm())},
    "1-D, several modes": {
        "two unequal modes": normals(on_a_line([7, 3], [0, 3], [1, 0.4])),
        "trimodal": normals(marron_wand()[8]),
        "asymmetric claw": normals(marron_wand()[11]),
    },
    "1-D, skew or tails": {
        "log-logistic": joined(stats.fisk(3)),
        "Gumbel": joined(stats.gumbel_r()),
        "Student's t(2.5)": joined(stats.t(2.5)),
    },
    "1-D, edges not given": {name: joined(own) for name, own in _EDGES.items()},
    "1-D, bounds given": {f"bounded {k}": joined(own, bounded=True) for k, own in _EDGES.items()},
    "2-D, normal or clusters": {
        "2-D normal": normals(correlated_normal(2)),
        "2-D clusters": clusters(2, 4),
    },
    "2-D, curved or skewed": {
        "ring": ring(),
        "2-D waves": waves(2),
        "2-D skewed": joined(*_SKEWED[:2], correlation=0.6),
    },
    "2-D, bounds given": {
        "bounded 2-D": joined(stats.beta(1, 2), stats.halfnorm(), correlation=0.4, bounded=True)
    },
    "4 to 8-D": {
        "4-D waves": waves(4),
        "5-D skewed": joined(*_SKEWED, correlation=0.5),
        "8-D clusters": clusters(8, 5),
    },
}
DENSITIES = {name: known for family in FAMILIES.values() for name, known in family.items()}


def total_variation(true_logs, logs):
    """½ ∫ |p − q| = E max(0, 1 − q / p) under p, if q has mass 1. The logs are at draws from p."""
    return float(-np.expm1(np.minimum(logs - true_logs, 0)).mean())


def errors(name, n, tiny):
    """For each estimator, the total variation on each draw, or None where it failed."""
    known, found = DENSITIES[name], {}
    for draw in range(1 if tiny else DRAWS[n]):
        generator = np.random.default_rng([zlib.crc32(name.encode()), n, draw])
        X, Q = known.draw(n, generator), known.draw(TEST_POINTS, generator)
        truth = known.log_density(Q)
        for estimator, logs in log_densities(X, Q, known.bounds).items():
            error = None if logs is None else round(total_variation(truth, logs), 5)
            found.setdefault(estimator, []).append(error)
    return found
