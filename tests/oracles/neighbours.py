"""Nearest neighbours by measuring every pair, and the rules that follow from them."""

import math

import numpy as np

ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


def all_distances(X, Q, metric="euclidean"):
    return np.array([np.linalg.norm(X - q, ORDERS[metric], axis=1) for q in Q]).reshape(-1, len(X))


def nearest(X, Q, k, metric="euclidean"):
    distances = all_distances(X, Q, metric)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def kth_distance(X, Q, k, metric="euclidean"):
    return np.array([np.partition(all_distances(X, [q], metric)[0], k - 1)[k - 1] for q in Q])


def log_density(X, Q, k, metric="euclidean"):
    n, d = X.shape
    ball = {
        "euclidean": math.pi ** (d / 2) / math.gamma(d / 2 + 1),
        "manhattan": 2**d / math.factorial(d),
        "chebyshev": 2**d,
    }[metric]
    values = []
    for q in Q:
        distances = all_distances(X, [q], metric)[0]
        others = distances[distances > 0]
        if n - len(others) >= k:
            values.append((n - len(others)) / n / (others.min() if len(others) else 1.0) ** d)
        else:
            values.append(k / (n * ball * np.partition(distances, k - 1)[k - 1] ** d))
    return np.log(values)


def vote(X, y, Q, k, metric="euclidean", by_distance=False, priors=None):
    """Posteriors and winners, for the labels 0, 1, ..."""
    counts = np.bincount(y)
    posteriors, winners = [], []
    for distances, rows in zip(*nearest(X, Q, k, metric), strict=True):
        shares = np.ones(k)
        if by_distance:
            shares = 1 / distances if distances[0] > 0 else distances == 0
        votes = np.bincount(y[rows], shares, len(counts))
        if priors is not None:
            votes = votes * priors / counts
        posteriors.append(votes / votes.sum())
        winners.append(next(c for c in y[rows] if math.isclose(votes[c], votes.max())))
    return np.array(posteriors), np.array(winners)
