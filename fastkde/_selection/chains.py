"""Rows that follow one another, as in a Markov chain or in repeated readings."""

import math

import numpy as np

from fastkde._selection.nearest_rows import nearest_rows

_FEWEST_ROWS, _FEWEST_LEFT = 64, 16
_PAIRS, _PROBES, _MOST_COLUMNS = 4096, 512, 16
_LEAST_TURNS = 0.2  # the share of a column's steps that go its less usual way, unless it is sorted
_DRIFT = 1.3  # the distance after four steps over that after one; a random walk has 2
_CLOSE = 0.05  # the share of random pairs that count as close
_CLOSE_IN_A_CHAIN = 5.0  # times that share, among neighbours; less does a bandwidth little harm
_STILL_CLOSE = 2.0  # times that share, among pairs a lag apart
_ROWS_FOR_RETURNS, _IN_ORDER = 256, 0.45


def independent_lag(points: np.ndarray) -> int:
    """The lag at which (n, d) rows are hardly closer than random pairs.

    It is 1 if they are independent, even if they were sorted, grouped or put in an order in space.
    """
    n, d = points.shape
    if n < _FEWEST_ROWS:
        return 1
    points = points[:, :: -(-d // _MOST_COLUMNS)]
    starts = np.random.default_rng(1).integers(n - 1, size=_PROBES)
    if np.mean((points[starts] == points[starts + 1]).all(axis=1)) > _CLOSE:
        # Runs of one row are copies, which frequency weights could as well have counted.
        points = points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    lag = _lag_of_moves(points)
    # On a line a chain passes each value many times, and so shows more detail than its lag says.
    fewest = max(_FEWEST_LEFT, 2 * math.isqrt(n) if d == 1 else 0)
    return 1 if lag == 1 else max(1, min(round(lag * n / len(points)), n // fewest))


def _lag_of_moves(points: np.ndarray) -> int:
    n = len(points)
    if n < _FEWEST_ROWS:
        return 1
    longest = n // _FEWEST_LEFT
    generator = np.random.default_rng(0)
    starts = generator.integers(n - longest, size=min(_PAIRS, 4 * n))
    first, others = points[starts], points[generator.integers(n, size=len(starts))]
    steps, scales = points[starts + 1] - first, np.abs(others - first).mean(axis=0)
    up, down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    unsorted = (np.minimum(up, down) > _LEAST_TURNS * (up + down)) & (scales > 0)
    if not unsorted.any():
        return 1
    scales = np.where(unsorted, scales, np.inf)

    def distances(rows: np.ndarray) -> np.ndarray:
        offsets = (rows - first) / scales
        return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    # The rows of a group are exchangeable, so they drift no further in four steps than in one.
    after_one, after_four = (np.median(distances(points[starts + lag])) for lag in (1, 4))
    if after_four <= _DRIFT * after_one:
        return 1
    at_random = distances(others)
    close = np.quantile(at_random, _CLOSE) * (1 + 1e-9)  # rounding must not split equal distances
    chance, lag = np.mean(at_random <= close), 1
    if np.mean(distances(points[starts + 1]) <= close) < min(_CLOSE_IN_A_CHAIN * chance, 0.5):
        return 1
    while np.mean(distances(points[starts + lag]) <= close) >= _STILL_CLOSE * chance:
        lag = max(lag + 1, int(1.2 * lag))
        if lag > longest:  # they never part, as in a trend
            return 1
    thinned = points[:: lag * max(1, n // lag // _ROWS_FOR_RETURNS)]
    return lag if _returns((thinned - thinned[0]) / scales) else 1


def _returns(points: np.ndarray) -> bool:
    """Whether the rows come back to where they were. A chain does, and an order in space not."""
    nearest = nearest_rows(points, points, 2)[1][:, 1]
    return bool(np.mean(np.abs(nearest - np.arange(len(points))) <= 2) < _IN_ORDER)
