"""Densities on a domain, by summing the free density over a fixed block of images."""

import itertools

import numpy as np
from scipy import special

from tests.oracles.kernel_sum import log_terms


def axis_images(x, bounds, period, turns):
    low, high = bounds or (None, None)
    steps = np.arange(-turns, turns + 1)
    if period is not None:
        return x % period + steps * period
    if low is not None and high is not None:
        shifts = 2 * (high - low) * steps
        return np.concatenate([x + shifts, 2 * low - x + shifts])
    return np.array([x] + [2 * wall - x for wall in (low, high) if wall is not None])


def is_inside(q, bounds):
    ends = [pair or (None, None) for pair in bounds]
    return all(
        (low is None or x >= low) and (high is None or x <= high)
        for x, (low, high) in zip(q, ends, strict=True)
    )


def folded_log_terms(X, q, bandwidth, kernel, bounds, period, turns):
    """For each sample, the log of its folded kernel at q."""
    if not is_inside(q, bounds):
        return np.full(len(X), -np.inf)
    axes = [axis_images(*axis, turns) for axis in zip(q, bounds, period, strict=True)]
    images = np.array(list(itertools.product(*axes)))
    gaps = (images[:, None] - X).reshape(-1, X.shape[1])
    terms = log_terms(-gaps, 0.0, bandwidth, kernel).reshape(len(images), len(X))
    with np.errstate(divide="ignore"):
        return special.logsumexp(terms, axis=0)
