"""The warped, adaptive kernel estimate, term by term."""

import itertools

import numpy as np
from scipy import special

from tests.oracles.kernel_sum import log_mean, log_terms

WARPS = {  # g and its slope
    None: (lambda x: x, np.ones_like),
    "log": (np.log, lambda x: 1 / x),
    "logit": (special.logit, lambda x: 1 / (x * (1 - x))),
}


def named(warps):
    """g and log |g′| on (m, d) points, for the default ends."""

    def g(X):
        return np.column_stack([WARPS[name][0](x) for name, x in zip(warps, X.T, strict=True)])

    def log_slope(X):
        return sum(np.log(WARPS[name][1](x)) for name, x in zip(warps, X.T, strict=True))

    return g, log_slope


def log_density(X, Q, H, factors, g, log_slope, kernel="gaussian", weights=None, images=None):
    """`weights` is (n,), or (m, n) to give each query its own. `images` lists, for each column,
    the functions that give a warped coordinate's images."""
    Y, d = g(X), X.shape[1]
    weights = np.broadcast_to(np.ones(len(X)) if weights is None else weights, (len(Q), len(X)))
    logs = []
    for y, own in zip(g(Q), weights, strict=True):
        terms = []
        for moves in itertools.product(*(images or [[lambda v: v]] * d)):
            image = np.array([move(v) for move, v in zip(moves, y, strict=True)])
            offsets = (Y - image) / factors[:, None]
            terms.append(log_terms(offsets, np.zeros(d), H, kernel) - d * np.log(factors))
        logs.append(log_mean(np.logaddexp.reduce(terms), own))
    return np.array(logs) + log_slope(Q)
