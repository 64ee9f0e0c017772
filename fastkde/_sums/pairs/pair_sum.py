"""Direct and tree-pruned sums of a radial kernel over the points of a tree."""

import math
import sys

import numpy as np

from fastkde._kernels.base import RadialKernel, Shape
from fastkde._kernels.polynomial import PolynomialKernel
from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.elementary import ROUGH_EXP2_ERROR
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums import costs
from fastkde._sums.pairs.loops import ONE_SIDED, Sources, Targets, sum_pairs
from fastkde._sums.pairs.whole_nodes import (
    fill_exponential_moments,
    fill_polynomial_moments,
    fill_quadratic_moments,
)
from fastkde._sums.profile import Profile
from fastkde._tree.tree import EUCLIDEAN, LEAF, MANHATTAN, Tree

ROUNDING_ALLOWANCE = 4e-13  # the part of the contract's 1e-12 that approximations may use
_NO_POSITIONS = np.empty(0, np.int64)
_NOTHING = np.empty(0)
_NO_MOMENTS = np.empty((0, 0))
_LN2 = math.log(2)
# A symmetric sum has products of two weights and no shifts, so it needs weights in a range.
_SYMMETRIC_WEIGHT_LIMIT = 2.0**150
_LOWEST_FLOOR = -10.0  # log₂, relative to the lightest weight


def tolerance_for(rtol: float) -> float:
    """The relative error that keeps a logarithm within `rtol`."""
    return 0.99 * min(rtol, 0.1) / (1 + rtol) + ROUNDING_ALLOWANCE


def make_profile(shape: Shape, metric: int, on_sphere: bool, radius: float, rtol: float) -> Profile:
    tolerance = tolerance_for(rtol)
    rough = tolerance > 2 * ROUGH_EXP2_ERROR
    # The support is `distance < radius`, whichever way the square of the radius rounds.
    edge = radius * radius
    while math.sqrt(math.nextafter(edge, 0)) >= radius:
        edge = math.nextafter(edge, 0)
    droppable = math.log2(tolerance - rough * ROUGH_EXP2_ERROR)
    return Profile(shape, metric, on_sphere, radius, edge, rough, droppable)


class PairSum:
    """log Σ w k(q − x) over a tree's points. Rows and weights are those of the original points."""

    def __init__(
        self,
        tree: Tree,
        weights: np.ndarray | None,
        kernel: RadialKernel,
        profile: Profile,
        *,
        prune: bool,
    ) -> None:
        self.tree, self._weights, self._profile, self._prune = tree, weights, profile, prune
        self._kernel, self._compact = kernel, kernel.compact
        n, (n_leaves, d, _) = len(tree.order), tree.leaves.shape
        if weights is None:
            strengths = np.ones(LEAF) if self._compact else np.zeros(LEAF)
        else:
            strengths = aligned_empty((n_leaves * LEAF,))
            np.take(weights, tree.order, out=strengths[:n], mode="clip")
            strengths[n:] = 0.0
        log2_loads = self._log2_loads(strengths) if prune else _NOTHING
        if weights is not None and not self._compact:
            np.log2(strengths[:n], out=strengths[:n])
        moments = _NO_MOMENTS
        if prune and costs.adds_whole_nodes(profile, d):
            moments = _node_moments(tree, strengths, kernel, profile.radius)
        size = costs.compact_node_size(profile, d) if prune else math.inf
        self._sources = Sources(
            tree, strengths, log2_loads, moments, *costs.leaves_per_run(d), size
        )

    def log_sums(
        self,
        queries: np.ndarray,
        order: np.ndarray,
        extra: np.ndarray | None = None,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """The sum at the queries `order`, in that order, which should keep neighbours together.

        If they are given, query `order[i]` starts from `extra[order[i]]`, and skips the sample at
        position `own[i]` in the tree.
        """
        m, n_leaves = len(order), len(self.tree.leaves)
        n_blocks = task_count(m, LEAF)
        n_roots, blocks_per_task = costs.split_pairs(m, self.tree.leaves.size, self._prune)
        n_roots = min(n_roots, len(self.tree.low) // 2)
        rows = task_count(n_leaves, len(self.tree.low) // 2 // n_roots)
        sums, shifts = np.zeros((2, rows, n_blocks * LEAF))
        start = None if extra is None else extra[order]
        if self._compact:
            shifts[:] = 1.0
            sums[0, :m] = 0.0 if start is None else start
        elif start is not None:
            sums[0, :m] = start > 0
            shifts[0, :m] = -np.log2(np.where(start > 0, start, 1.0))
        own = _NO_POSITIONS if own is None else np.append(own, np.full(-m % LEAF, -1))
        targets = Targets(queries, order, own, sums, shifts, _NOTHING)
        n_tasks = rows * task_count(n_blocks, blocks_per_task)
        arguments = (self._profile, self._sources, targets, n_roots, blocks_per_task, ONE_SIDED)
        run(sum_pairs, n_tasks, *arguments)
        logs = self._logs(sums, shifts)[:, :m]
        logs = logs[0] if rows == 1 else np.logaddexp.reduce(logs)
        if not self._compact and logs.min() == -np.inf:
            for i in np.flatnonzero(logs == -np.inf):
                logs[i] = self._beyond_squares(queries[order[i]], own[i] if len(own) else -1)
        return logs

    def _beyond_squares(self, query: np.ndarray, own: int) -> float:
        """The sum where every squared distance overflows: only the nearest distance has digits."""
        combine = {EUCLIDEAN: np.hypot, MANHATTAN: np.add}.get(self._profile.metric, np.maximum)
        with np.errstate(over="ignore"):
            gaps = np.abs(self.tree.leaves - query[:, None]) / self._profile.radius
            distances = combine.reduce(gaps, axis=1).ravel()
            r = float(np.delete(distances, [own] if own >= 0 else []).min())
        return max(-self._kernel.depth(r), -sys.float_info.max)

    def log_sums_at_samples(
        self, points: np.ndarray, kept: np.ndarray | None, *, symmetric: bool
    ) -> np.ndarray:
        """The sum at each sample, whose own weight counts as `kept` if that is given."""
        order = self.tree.order
        if symmetric and self._weights_allow_symmetry():
            logs = self._symmetric(points, kept)
        else:
            logs = self.log_sums(
                points, order, kept, None if kept is None else np.arange(len(order))
            )
        result = np.empty(len(order))
        result[order] = logs
        return result

    def _weights_allow_symmetry(self) -> bool:
        weights, limit = self._weights, _SYMMETRIC_WEIGHT_LIMIT
        return weights is None or 1 / limit < weights.min() <= weights.max() < limit

    def _symmetric(self, points: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
        """The sums in the tree's order. Each pair's wᵢ wⱼ k is computed once, for both."""
        tree, n = self.tree, len(points)
        weights = np.ones(n) if self._weights is None else self._weights[tree.order]
        first_leaf = len(tree.low) // 2
        sums, shifts = np.zeros((2, 1, len(tree.leaves) * LEAF))
        sums[0, :n] = weights * (weights if kept is None else kept[tree.order])
        shifts[0, :n] = weights if self._compact else np.log2(weights)
        # Pruning assumes that no sum is below its node's floor. Those that are get done again.
        lowest = math.log2(weights.min()) + _LOWEST_FLOOR
        floors = np.full(len(tree.low), 0.0 if self._compact else lowest)
        targets = Targets(points, tree.order, _NO_POSITIONS, sums, shifts, floors)
        # A dropped pair is lost to both its samples, and a node's own level says nothing of what a
        # heavy query would have given it. So every node takes the root's: shares by weight alone.
        log2_loads = self._sources.log2_loads
        log2_loads = np.full(len(log2_loads), log2_loads[1]) if self._prune else log2_loads
        sources = self._sources._replace(log2_loads=log2_loads, moments=_NO_MOMENTS)
        width = min(costs.leaves_per_root(tree.leaves.shape, self._prune), first_leaf)
        n_roots, n_tasks = first_leaf // width, task_count(len(tree.leaves), width)
        with Progress(n_roots) as progress:
            for round_number in range(n_roots):
                progress.reach(round_number)
                run(
                    sum_pairs,
                    n_tasks,
                    self._profile,
                    sources,
                    targets,
                    n_roots,
                    width,
                    round_number,
                )
                if round_number == 0 and n_roots > 1 and self._prune and not self._compact:
                    reached = np.maximum(self._logs(sums[0, :n], shifts[0, :n]) / _LN2, lowest)
                    floors[:] = _over_nodes(np.minimum, reached, np.inf, len(floors))
        if self._compact:
            return self._logs(sums[0, :n] / weights, shifts)
        logs = self._logs(sums[0, :n], shifts[0, :n])
        again = np.flatnonzero(logs < lowest * _LN2)
        if len(again):
            logs[again] = self.log_sums(points, tree.order[again], kept, again)
        return logs

    def _logs(self, sums: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = np.log(sums)
        if not self._compact:
            logs -= shifts * _LN2
        return logs

    def _log2_loads(self, weights: np.ndarray) -> np.ndarray:
        """A node's share of the error is the mean of its shares of the weight and of the count.

        By weight alone, a few heavy samples would keep every light node near them from pruning.
        """
        n, n_nodes = len(self.tree.order), len(self.tree.low)
        if self._compact:
            return np.zeros(n_nodes)
        if self._weights is None:
            return np.append(0.0, np.full(n_nodes - 1, math.log2(n)))
        totals = _over_nodes(np.add, weights, 0.0, n_nodes)
        counts = _over_nodes(np.add, np.ones(n), 0.0, n_nodes)
        with np.errstate(divide="ignore", under="ignore"):
            shares = (totals / totals[1] + np.maximum(counts, 1) / n) / 2
            log2_loads = np.log2(totals) - np.log2(shares)
        log2_loads[0] = math.log2(totals[1] / n)
        return log2_loads


def _node_moments(
    tree: Tree, strengths: np.ndarray, kernel: RadialKernel, radius: float
) -> np.ndarray:
    """What `add_whole_node` needs of each node."""
    n_nodes, d = tree.low.shape
    if not isinstance(kernel, PolynomialKernel):
        fill_exponential_moments(tree, strengths, radius, moments := np.zeros((n_nodes, 2)))
    elif kernel.shape.quadratic:
        fill_quadratic_moments(tree, strengths, moments := np.zeros((n_nodes, d + 2)))
    else:
        moments = np.zeros((n_nodes, 2 * len(kernel.taylor)))
        fill_polynomial_moments(tree, strengths, radius, kernel.taylor, moments)
    return moments


def _over_nodes(combine: np.ufunc, values: np.ndarray, empty: float, n_nodes: int) -> np.ndarray:
    """Combine values, given in the tree's order, over each node's samples."""
    nodes = np.full(n_nodes, empty)
    level = n_nodes // 2
    leaves = combine.reduceat(values, np.arange(0, len(values), LEAF))
    nodes[level : level + len(leaves)] = leaves
    while level > 1:
        children = nodes[level : 2 * level]
        level //= 2
        nodes[level : 2 * level] = combine(children[::2], children[1::2])
    return nodes
