"""The von Mises-Fisher estimate, by the haversine formula, one pair at a time."""

import numpy as np
from scipy.special import cosdg, logsumexp, sindg

EARTH = 6371.0088


def haversines(Q, X):
    """(m, n): sin²(θ / 2) for the angles θ between places in degrees."""
    Q, X = np.asarray(Q, float)[:, None], np.asarray(X, float)
    north, east = sindg(np.moveaxis(Q - X, -1, 0) / 2) ** 2
    return north + cosdg(Q[..., 0]) * cosdg(X[:, 0]) * east


def log_density(X, Q, bandwidth, weights=None, radius=EARTH):
    """`weights` is (n,), or (m, n) to give each query its own."""
    kappa = (radius / bandwidth) ** 2
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    shares = weights / weights.sum(axis=-1, keepdims=True)
    log_peak = np.log(kappa / (2 * np.pi * -np.expm1(-2 * kappa)) / radius**2)
    return log_peak + logsumexp(-2 * kappa * haversines(Q, X), axis=1, b=shares)


def uniform(n, seed=0):
    z, longitudes = np.random.default_rng(seed).uniform([-1, -180], [1, 180], (n, 2)).T
    return np.column_stack([np.degrees(np.arcsin(z)), longitudes])


def cluster(centre, spread, n, seed=0):
    """Places at normal offsets of `spread` kilometres from a centre, which may be a pole."""
    north, east = np.random.default_rng(seed).normal(0, spread / EARTH, (2, n, 1))
    (up, side), (out, ahead) = sindg(centre), cosdg(centre)
    x, y, z = (
        np.array([out * ahead, out * side, up])
        + north * [-up * ahead, -up * side, out]
        + east * [-side, ahead, 0]
    ).T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
