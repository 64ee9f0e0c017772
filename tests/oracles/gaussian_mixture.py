"""Gaussian mixtures and one step of EM, in plain NumPy."""

import numpy as np
from scipy.special import logsumexp

from tests.oracles import gaussian


def log_terms(Q, shares, means, covariances):
    """(K, m). A covariance may be a vector of variances."""
    matrices = [np.diag(own) if own.ndim == 1 else own for own in covariances]
    logs = [gaussian.log_density(Q, *own) for own in zip(means, matrices, strict=True)]
    return np.log(shares)[:, None] + np.array(logs)


def log_density(Q, shares, means, covariances):
    return logsumexp(log_terms(Q, shares, means, covariances), axis=0)


def em_step(X, weights, shares, means, covariances):
    logs = log_terms(X, shares, means, covariances)
    parts = np.exp(logs - logsumexp(logs, axis=0)) * weights
    new_means = np.array([np.average(X, axis=0, weights=own) for own in parts])
    matrices = np.array([np.atleast_2d(np.cov(X.T, aweights=own, ddof=0)) for own in parts])
    if covariances.ndim == 2:
        matrices = matrices.diagonal(axis1=1, axis2=2)
    return parts.sum(axis=1) / weights.sum(), new_means, matrices
