"""Guessing a query's k-th measure from those of the queries just solved. It steers only speed.

The guess of its log is that of the nearest solved query, moved along a gradient that is learnt on
the way by normalised least mean squares. The `slope` is how that log usually grows with log k.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._neighbours.packets import PACKET
from fastkde._neighbours.rings import Edge
from fastkde._runtime.jit import helper
from fastkde._runtime.simd import bits, fma, load, lowest_bit, min_lanes, splat

_LEARNING_RATE = 0.1


class Guesses(NamedTuple):
    solved: np.ndarray  # (d + 1, PACKET): the latest queries, over the logs of their measures
    steps: np.ndarray  # (PACKET, d + 1): from the nearest of those to each query, and its log
    gradient: np.ndarray  # (d,)
    slope: float


@helper
def guess(guesses: Guesses, packet: np.ndarray, lane: int) -> float:
    """The log of the measure that is expected for a query of the packet."""
    solved, steps, gradient, slope = guesses
    d, squares, rise = len(packet), splat(0.0, PACKET), 0.0
    for axis in range(d):
        gaps = load(solved, axis * PACKET, PACKET) - packet[axis, lane]
        squares = fma(gaps, gaps, squares)
    nearest = lowest_bit(bits(squares == min_lanes(squares)))
    for axis in range(d):
        steps[lane, axis] = packet[axis, lane] - solved[axis, nearest]
        rise += gradient[axis] * steps[lane, axis]
    steps[lane, d] = solved[d, nearest]
    return steps[lane, d] + (rise if abs(rise) < 2 * slope else 0.0)


@helper
def learn(guesses: Guesses, packet: np.ndarray, lane: int, log: float, count: int) -> float:
    """Take in the answer for a guessed query, after `count` others, and give the guess's error."""
    solved, steps, gradient, _ = guesses
    d, square = len(packet), 0.0
    error = log - steps[lane, d]
    for axis in range(d):
        error -= gradient[axis] * steps[lane, axis]
        square += steps[lane, axis] * steps[lane, axis]
        solved[axis, count % PACKET] = packet[axis, lane]
    solved[d, count % PACKET] = log
    for axis in range(d if square > 0 else 0):
        gradient[axis] += _LEARNING_RATE * error * (steps[lane, axis] / square)
    return abs(error)


@helper
def next_bracket(
    low: Edge, high: Edge, goal: float, slope: float, misses: int
) -> tuple[float, float]:
    """The measures to try after these missed the `goal`, with bolder steps after more `misses`."""
    if 0 < low.weight < high.weight:
        seen = math.log(high.measure / low.measure) / math.log(high.weight / low.weight)
        slope = min(max(seen, slope * (1 << 2 * misses) / 256), slope * (2 + misses))
    else:
        slope *= 1 + misses
    spare = 1.15 + 0.25 * misses
    if high.weight < goal:
        growth = goal / max(high.weight, goal / 16) * spare
        return high.measure, high.measure * math.exp(slope * math.log(growth))
    return low.measure * math.exp(slope * math.log(goal / low.weight / spare)), low.measure
