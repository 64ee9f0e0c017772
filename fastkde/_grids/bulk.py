"""Where the bulk of some values lies on a line or a cycle. Values are sorted and weigh the same."""

import math

import numpy as np

# What may be left out at each end. Neighbouring shares are a quarter apart.
_TAIL_SHARES = np.append(0.0, np.geomspace(1e-4, 0.4, 38))
_SLACK = 0.5  # of a range's length: values so near it are not outliers
_LEAST_GAIN = 2.0  # a range that is not this many times shorter is not worth any mass


def bulk_range(
    values: np.ndarray, margin: float, ample: float, price: float
) -> tuple[float, float]:
    """The least and the greatest value, less the far ones that would hide the rest.

    It minimises log(length) + `price` × (the share left out), so at a price of 100, leaving out 1%
    must shorten the range e times. A length includes a `margin` at each end, and nothing is gained
    by making it shorter than `ample`.
    """

    def log_length(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(high / 2 - low / 2 + margin, ample / 2))  # halves cannot overflow

    skipped = np.ceil(_TAIL_SHARES * (len(values) - 1) - 0.5).astype(np.intp)
    lows, highs = values[skipped], values[-1 - skipped]
    with np.errstate(all="ignore"):
        costs = log_length(lows[:, None], highs)
        costs += price / len(values) * (skipped[:, None] + skipped)
        first, last = np.unravel_index(costs.argmin(), costs.shape)
        slack = _SLACK * (highs[last] - lows[first]) + margin
        kept = values[(values >= lows[first] - slack) & (values <= highs[last] + slack)]
        if log_length(values[0], values[-1]) - log_length(kept[0], kept[-1]) > math.log(
            _LEAST_GAIN
        ):
            values = kept
    return float(values[0]), float(values[-1])


def fullest_window(values: np.ndarray, length: float, anchor: float) -> tuple[float, float]:
    """The ends of the most values that fit in this length, with the value `anchor` among them."""
    with np.errstate(over="ignore"):
        stops = values.searchsorted(values + length, "right")
    counts = np.where((values <= anchor) & (values[stops - 1] >= anchor), stops, 0)
    first = int(np.argmax(counts - np.arange(len(values))))
    return float(values[first]), float(values[stops[first] - 1])


def crowded_row(rows: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """One of (n, d) rows, in any order, from the fullest of the boxes that have these sides."""
    with np.errstate(all="ignore"):
        boxes = np.rint((rows - rows[0]) / sides)
    _, firsts, counts = np.unique(boxes, axis=0, return_index=True, return_counts=True)
    return rows[firsts[counts.argmax()]]


def widest_gap(values: np.ndarray, period: float) -> tuple[float, float]:
    """The middle and the length of the longest empty arc, for values within one cycle."""
    gaps = np.diff(values, append=values[0] + period)
    widest = int(gaps.argmax())
    return float(values[widest] + gaps[widest] / 2), float(gaps[widest])
