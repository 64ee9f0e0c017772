"""Windows, one pair at a time."""

import math

import numpy as np


def membership(X, Q, side):
    with np.errstate(over="ignore"):
        return (np.abs(Q[:, None, :] - X[None, :, :]) < np.asarray(side) / 2).all(axis=2)


def total_weights(inside, weights):
    return np.array([math.fsum(weights[row]) for row in inside])
