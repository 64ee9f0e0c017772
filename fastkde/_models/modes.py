"""The local maxima of a density in a few variables, from its logarithm alone.

Typical points that lead up to a higher neighbour are dropped, the others climb, and those that
arrive at one peak are merged. No step depends on a length, so warps and heavy tails do not matter.
"""

import numpy as np

from fastkde._models.model import Model

_NEIGHBOURS = {1: 4, 2: 10, 3: 16}
# Where the way to a higher point is probed for a dip, as shares of its length.
_FEW_PROBES = np.array([0.5])
_MANY_PROBES = np.append(0.5 ** np.arange(1, 15), [0.375, 0.625, 0.75, 0.875])
_FIRST_FALL = 0.004  # nats, at most, across a first simplex
_LAST_FALL = 1e-11
_MOST_STEPS = 400


def find_modes(model: Model, points: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """(k, d), highest first, given (n, d) typical points and the log-density there."""
    order = np.argsort(-logs, kind="stable")
    order = order[logs[order] > -np.inf]
    points, logs, columns = points[order], logs[order], np.sort(points, axis=0).T
    rows = _unconnected(model, points, logs, _FEW_PROBES, 0.0, 1)
    points, logs = points[rows], logs[rows]
    lengths = _usual_lengths(columns, points)
    for _ in range(2):  # a simplex can collapse on a slope, and a fresh one then moves on
        points, logs = _climb(
            model, points, logs, steps := _first_steps(model, points, logs, lengths)
        )
        order = np.argsort(-logs, kind="stable")
        while True:
            rows = _unconnected(model, points[order], logs[order], _MANY_PROBES, 2 * model.rtol, 3)
            if len(rows) == len(order):
                break
            order = order[rows]
        points, logs, lengths, steps = points[order], logs[order], lengths[order], steps[order]
    return _onto_bounds(model, points, logs, steps)


def _unconnected(
    model: Model, points: np.ndarray, logs: np.ndarray, probes: np.ndarray, slack: float, tries: int
) -> np.ndarray:
    """The rows that have a dip on the way to each of their `tries` nearest higher neighbours.

    Rows are in order of falling density. A dip is more than `slack` nats deep.
    """
    from scipy.spatial import KDTree

    n, d = points.shape
    if n == 1:
        return np.arange(1)
    places = _normal_scores(points)
    neighbours = KDTree(places).query(places, min(n, 1 + _NEIGHBOURS[d]))[1]
    higher = neighbours < np.arange(n)[:, None]
    rows, slots = np.nonzero(higher & (higher.cumsum(axis=1) <= tries))
    ways = points[neighbours[rows, slots]] - points[rows]
    for axis in np.flatnonzero(model.domain.periodic):
        ways[:, axis] -= model.domain.period[axis] * np.rint(
            ways[:, axis] / model.domain.period[axis]
        )
    for share in probes:
        level = _heights(model, points[rows] + share * ways) >= logs[rows] - slack - 1e-12
        rows, ways = rows[level], ways[level]
    return np.delete(np.arange(n), rows)


def _normal_scores(points: np.ndarray) -> np.ndarray:
    """Coordinates in which each column is normal, and the columns are uncorrelated."""
    from scipy.special import ndtri

    scores = np.empty(points.shape)
    ladder = ndtri(np.arange(0.5, len(points)) / len(points))[:, None]
    np.put_along_axis(scores, points.argsort(axis=0), ladder, axis=0)
    variances, directions = np.linalg.eigh(scores.T @ scores / len(points))
    return scores @ (directions / np.sqrt(variances + 1 / len(points)))


def _usual_lengths(columns: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(k, d): about how far apart the typical points are near these, from their sorted columns."""
    d, n = columns.shape
    lengths, reach = np.empty(points.shape), 2 + int(n ** (1 - 1 / d) / 2)
    for axis, values in enumerate(columns):
        places = values.searchsorted(points[:, axis])
        ahead, behind = (values.take(places + way * reach, mode="clip") for way in (1, -1))
        lengths[:, axis] = ahead - behind
    return lengths


def _first_steps(
    model: Model, points: np.ndarray, logs: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """(k, d): the lengths, shortened until a step along an axis hardly changes the density."""
    steps, (rows, axes) = lengths.copy(), np.indices(points.shape).reshape(2, -1)
    for _ in range(40):
        moves = np.eye(model.width)[axes] * steps[rows]
        ends = _heights(model, points[rows] + np.multiply.outer([1, 0.382], moves))
        steep = (np.abs(ends - logs[rows]) > _FIRST_FALL).any(axis=0)
        if not steep.any():
            break
        rows, axes = rows[steep], axes[steep]
        steps[rows, axes] /= 4
    return steps


def _climb(
    model: Model, points: np.ndarray, logs: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Nelder and Mead's method from all the points at once. Returns the peaks and their logs."""
    d = model.width
    simplices = points[:, None] + np.eye(d + 1, d, -1) * steps[:, None]  # (k, d + 1, d)
    values, rows = _heights(model, simplices), np.arange(len(points))
    peaks, heights = points.copy(), logs.copy()
    for _ in range(_MOST_STEPS):
        order = np.argsort(-values, axis=1, kind="stable")
        values = np.take_along_axis(values, order, 1)
        simplices = np.take_along_axis(simplices, order[..., None], 1)
        peaks[rows], heights[rows] = simplices[:, 0], values[:, 0]
        apart = np.ptp(simplices, axis=1) > 1e-9 * steps[rows]
        moving = (values[:, -1] < values[:, 0] - _LAST_FALL) & apart.any(axis=1)
        if not moving.any():
            break
        rows, simplices, values = rows[moving], simplices[moving], values[moving]
        centres = simplices[:, :-1].mean(axis=1)
        away = centres - simplices[:, -1]
        mirrored = _heights(model, centres + away)
        cases = [mirrored > values[:, 0], mirrored > values[:, -2], mirrored > values[:, -1]]
        strides = np.select(cases, [2.0, 1.0, 0.5], -0.5)
        tried, again = mirrored.copy(), strides != 1
        tried[again] = _heights(model, (centres + strides[:, None] * away)[again])
        strides[cases[0] & (tried < mirrored)] = 1.0
        stuck = ~cases[1] & (tried <= np.maximum(mirrored, values[:, -1]))
        simplices[~stuck, -1] = (centres + strides[:, None] * away)[~stuck]
        values[~stuck, -1] = np.maximum(tried, mirrored)[~stuck]
        simplices[stuck] = (simplices[stuck] + simplices[stuck, :1]) / 2
        values[stuck, 1:] = _heights(model, simplices[stuck, 1:])
    return model.domain.fold(peaks), heights


def _onto_bounds(
    model: Model, points: np.ndarray, logs: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """A reflected density is flat at a bound, so a climb stops just short of it."""
    for axis, walls in enumerate(zip(*model.domain.walls, strict=True)):
        for wall in walls:
            rows = np.flatnonzero(np.abs(points[:, axis] - wall) < steps[:, axis])
            moved = points[rows]
            moved[:, axis] = wall
            points[rows[_heights(model, moved) >= logs[rows] - model.rtol], axis] = wall
    return points


def _heights(model: Model, points: np.ndarray) -> np.ndarray:
    """The log-density at points of shape (..., d), continued past each bound as in a mirror."""
    if not points.size:
        return np.empty(points.shape[:-1])
    inside = model.domain.fold(np.nan_to_num(points.reshape(-1, model.width)))
    return model.log_density(inside).reshape(points.shape[:-1])
