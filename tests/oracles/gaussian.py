"""The Gaussian model in exact fractions and in plain NumPy."""

from fractions import Fraction

import numpy as np


def exact_moments(X, weights=None):
    """The mean and the covariance as arrays of fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    X = exact(np.asarray(X, dtype=float))
    weights = exact(np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float))
    mean = weights @ X / weights.sum()
    return mean, (X - mean).T * weights @ (X - mean) / weights.sum()


def mahalanobis(Q, mean, covariance):
    centred = Q - mean
    return np.sum(centred * np.linalg.solve(covariance, centred.T).T, axis=1)


def log_density(Q, mean, covariance):
    return -(mahalanobis(Q, mean, covariance) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
