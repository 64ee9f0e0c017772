"""The selectors' criteria, from all pairs of samples."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import eval_hermitenorm, logsumexp


def _log_kernels(X, H):
    gaps = X[:, None] - X
    squares = np.einsum("ijk,kl,ijl->ij", gaps, np.linalg.inv(H), gaps)
    return -(squares + np.linalg.slogdet(2 * np.pi * H)[1]) / 2


def _left_out(X, H, weights):
    others = weights * (1 - np.eye(len(X)))
    return logsumexp(_log_kernels(X, H), b=others / others.sum(axis=1, keepdims=True), axis=1)


def likelihood_loss(X, H, weights):
    return -np.average(_left_out(X, H, weights), weights=weights)


def least_squares_loss(X, H, weights):
    shares = weights / weights.sum()
    square = shares @ np.exp(_log_kernels(X, 2 * H)) @ shares
    return square - 2 * shares @ np.exp(_left_out(X, H, weights))


def roughness(x, order, pilot, images=None):
    """The estimate of ∫ (f⁽ˢ⁾)². `images` are the samples together with their mirror images."""
    u = (x[:, None] - (x if images is None else images)) / pilot
    terms = eval_hermitenorm(2 * order, u) * np.exp(-u * u / 2) / np.sqrt(2 * np.pi)
    return (-1) ** order * terms.sum() / len(x) ** 2 / pilot ** (2 * order + 1)


def sheather_jones(x, images=None):
    n = len(x)
    scale = min(x.std(ddof=1), np.subtract(*np.quantile(x, [0.75, 0.25])) / 1.349)
    second = roughness(x, 2, 1.24 * scale * n ** (-1 / 7), images)
    third = roughness(x, 3, 1.23 * scale * n ** (-1 / 9), images)

    def excess(h):
        pilot = 1.357 * (second / third) ** (1 / 7) * h ** (5 / 7)
        return (2 * np.sqrt(np.pi) * n * n / (n - 1) * roughness(x, 2, pilot, images)) ** -0.2 - h

    return brentq(excess, scale / 100, 3 * scale)


def isj_implied(x, h):
    """The map whose fixed point is the improved Sheather-Jones bandwidth."""
    estimate = roughness(x, 7, np.sqrt(2) * h)
    for s in range(6, 1, -1):
        moment = np.prod(np.arange(1, 2 * s, 2)) / np.sqrt(2 * np.pi)
        time = (2 * (1 + 0.5 ** (s + 0.5)) / 3 * moment / len(x) / estimate) ** (2 / (3 + 2 * s))
        estimate = roughness(x, s, np.sqrt(2 * time))
    return (2 * len(x) * np.sqrt(np.pi) * estimate) ** -0.2
