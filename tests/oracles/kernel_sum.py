"""Kernel densities by the definition, with each kernel's volume found by quadrature."""

import functools

import numpy as np
from scipy import integrate, linalg, special

LOG_PROFILES = {
    "gaussian": lambda r: -0.5 * r**2,
    "exponential": lambda r: -r,
    "tophat": lambda r: np.log(1.0 * (r < 1)),
    "epanechnikov": lambda r: np.log(np.maximum(1 - r**2, 0)),
    "linear": lambda r: np.log(np.maximum(1 - r, 0)),
    "cosine": lambda r: np.log(np.cos(np.pi / 2 * np.minimum(r, 1)) * (r < 1)),
    "biweight": lambda r: 2 * np.log(np.maximum(1 - r**2, 0)),
    "triweight": lambda r: 3 * np.log(np.maximum(1 - r**2, 0)),
    "tricube": lambda r: 3 * np.log(np.maximum(1 - r**3, 0)),
}
KERNELS = [*LOG_PROFILES, "hypercube"]
SKLEARN_KERNELS = ["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]


@functools.cache
def log_volume(kernel, d):
    if kernel == "hypercube":
        return 0.0
    if kernel == "gaussian":
        return d / 2 * np.log(2 * np.pi)
    end = np.inf if kernel == "exponential" else 1
    radial = integrate.quad(
        lambda r: np.exp(LOG_PROFILES[kernel](r) + (d - 1) * np.log(r)),
        0,
        end,
        epsabs=0,
        epsrel=2e-14,
    )[0]
    return np.log(2 * radial) + d / 2 * np.log(np.pi) - special.gammaln(d / 2)


def log_terms(X, q, bandwidth, kernel):
    """log K(H^(-1/2) (q - x)) / |H|^½ for each sample x."""
    d = X.shape[1]
    if np.ndim(bandwidth) == 2:
        root = linalg.sqrtm(bandwidth).real
        u, log_size = np.linalg.solve(root, (q - X).T).T, np.linalg.slogdet(root)[1]
    else:
        u, log_size = (q - X) / bandwidth, np.log(np.broadcast_to(bandwidth, d)).sum()
    with np.errstate(divide="ignore"):
        if kernel == "hypercube":
            logs = np.log(1.0 * (np.abs(u) < 0.5).all(axis=1))
        else:
            logs = LOG_PROFILES[kernel](np.sqrt(np.einsum("ij,ij->i", u, u)))
    return logs - log_size - log_volume(kernel, d)


def log_mean(logs, weights):
    with np.errstate(divide="ignore", under="ignore"):
        log_weights = np.log(weights)
        logs = logs + log_weights
        top, heaviest = logs.max(), log_weights.max()
        if top == -np.inf:
            return top
        return (
            top - heaviest + np.log(np.exp(logs - top).sum() / np.exp(log_weights - heaviest).sum())
        )


def _prepared(X, weights):
    X = np.asarray(X, float).reshape(len(X), -1)
    return X, np.ones(len(X)) if weights is None else np.asarray(weights, float)


def log_density(X, Q, bandwidth, kernel="gaussian", weights=None):
    X, weights = _prepared(X, weights)
    Q = np.asarray(Q, float).reshape(-1, X.shape[1])
    return np.array([log_mean(log_terms(X, q, bandwidth, kernel), weights) for q in Q])


def log_density_left_out(X, rows, bandwidth, kernel="gaussian", weights=None, frequencies=False):
    X, weights = _prepared(X, weights)
    logs = []
    for row in rows:
        others = weights.copy()
        others[row] = max(others[row] - 1, 0) if frequencies else 0
        logs.append(log_mean(log_terms(X, X[row], bandwidth, kernel), others))
    return np.array(logs)


def assert_within_contract(found, expected, rtol):
    assert found.shape == expected.shape
    empty = expected == -np.inf
    np.testing.assert_array_equal(found == -np.inf, empty)
    allowed = rtol + 1e-12 * np.maximum(1, np.abs(expected[~empty]))
    excess = np.abs(found[~empty] - expected[~empty]) / allowed
    assert (excess <= 1).all(), f"the error is {excess.max():.3g} times what is allowed"
