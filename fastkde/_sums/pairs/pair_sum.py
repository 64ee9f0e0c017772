"""Direct and tree-pruned sums of a radial kernel over the points of a tree."""

import math
import sys

import numpy as np

from fastkde._kernels.base import RadialKernel
from fastkde._kernels.polynomial import PolynomialKernel
from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums import costs
from fastkde._sums.pairs.direct_loops import sum_directly, sum_directly_both_ways
from fastkde._sums.pairs.leaves import Sources, Targets
from fastkde._sums.pairs.pruned_loops import Pruning, sum_pruned, sum_pruned_both_ways
from fastkde._sums.pairs.whole_nodes import (
    fill_exponential_moments,
    fill_polynomial_moments,
    fill_quadratic_moments,
)
from fastkde._sums.profile import Profile
from fastkde._tree.tree import EUCLIDEAN, LEAF, MANHATTAN, Tree

_NO_POSITIONS = np.empty(0, np.int64)
_LN2 = math.log(2)
# A symmetric sum has products of two weights and no shifts, so it needs weights in a range.
_SYMMETRIC_WEIGHT_LIMIT = 2.0**150
_LOWEST_FLOOR = -10.0  # log₂, relative to the lightest weight


class PairSum:
    """log Σ w k(q − x) over a tree's points, term by term, with or without pruning.

    `weights`, (n,) or None, are indexed as the rows that `tree.order` names.
    """

    def __init__(
        self,
        tree: Tree,
        weights: np.ndarray | None,
        kernel: RadialKernel,
        profile: Profile,
        *,
        prune: bool,
    ) -> None:
        self.tree, self._weights, self._profile = tree, weights, profile
        self._kernel, self._compact = kernel, kernel.compact
        n, (n_leaves, d, _) = len(tree.order), tree.leaves.shape
        if weights is None:
            strengths = np.ones(LEAF) if self._compact else np.zeros(LEAF)
        else:
            strengths = aligned_empty((n_leaves * LEAF,))
            np.take(weights, tree.order, out=strengths[:n], mode="clip")
            strengths[n:] = 0.0
        most_leaves, fewest_leaves = costs.leaves_per_run(d)
        self._pruning = self._moments = None
        if prune:
            log2_mean = 0.0 if weights is None else math.log2(strengths.sum() / n)
            smallest = costs.smallest_box(profile, d)
            self._pruning = Pruning(self._log2_loads(strengths), log2_mean, fewest_leaves, smallest)
        if weights is not None and not self._compact:
            np.log2(strengths[:n], out=strengths[:n])
        if prune and costs.adds_whole_nodes(profile, d):
            self._moments = _node_moments(tree, strengths, kernel, profile.radius)
        self._sources = Sources(tree, strengths, most_leaves)

    def log_sums(
        self,
        queries: np.ndarray,
        order: np.ndarray,
        extra: np.ndarray | None = None,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """(m,) log sums at the rows `order` of `queries`, which should keep neighbours together.

        If they are given, query `order[i]` starts from `extra[order[i]]`, and skips the sample at
        position `own[i]` in the tree.
        """
        m, n_leaves = len(order), len(self.tree.leaves)
        n_blocks = task_count(m, LEAF)
        pruned = self._pruning is not None
        n_parts, blocks_per_task = costs.split_pairs(m, self.tree.leaves.size, pruned)
        leaves_per_part = max(1, len(self.tree.low) // 2 // n_parts)
        n_parts = task_count(n_leaves, leaves_per_part)
        sums, shifts = np.zeros((2, n_parts, n_blocks * LEAF))
        start = None if extra is None else extra[order]
        if self._compact:
            shifts[:] = 1.0
            sums[0, :m] = 0.0 if start is None else start
        elif start is not None:
            sums[0, :m] = start > 0
            shifts[0, :m] = -np.log2(np.where(start > 0, start, 1.0))
        own = _NO_POSITIONS if own is None else np.append(own, np.full(-m % LEAF, -1))
        profile, sources = self._profile, self._sources
        targets = Targets(queries, order, own, sums, shifts)
        n_tasks = n_parts * task_count(n_blocks, blocks_per_task)
        if self._pruning is None:
            run(sum_directly, n_tasks, profile, sources, targets, leaves_per_part, blocks_per_task)
        else:
            pruning, moments = self._pruning, self._moments
            run(sum_pruned, n_tasks, profile, sources, pruning, moments, targets, blocks_per_task)
        logs = self._logs(sums, shifts)[:, :m]
        logs = logs[0] if n_parts == 1 else np.logaddexp.reduce(logs)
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
        """(n,) log sums at the samples, whose own weights count as `kept` if that is given."""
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
        """(n,) log sums in the tree's order. Each pair's wᵢ wⱼ k is computed once, for both."""
        tree, n = self.tree, len(points)
        weights = np.ones(n) if self._weights is None else self._weights[tree.order]
        first_leaf = len(tree.low) // 2
        sums, shifts = np.zeros((2, 1, len(tree.leaves) * LEAF))
        sums[0, :n] = weights * (weights if kept is None else kept[tree.order])
        shifts[0, :n] = weights if self._compact else np.log2(weights)
        # Pruning assumes that no sum is below its node's floor. Those that are get done again.
        lowest = math.log2(weights.min()) + _LOWEST_FLOOR
        floors = np.full(len(tree.low), 0.0 if self._compact else lowest)
        profile, sources, pruning = self._profile, self._sources, self._pruning
        targets = Targets(points, tree.order, _NO_POSITIONS, sums, shifts)
        width = min(costs.leaves_per_part(tree.leaves.shape, pruning is not None), first_leaf)
        n_rounds, n_tasks = first_leaf // width, task_count(len(tree.leaves), width)
        with Progress(n_rounds) as progress:
            for number in range(n_rounds):
                progress.reach(number)
                if pruning is None:
                    run(sum_directly_both_ways, n_tasks, profile, sources, targets, width, number)
                    continue
                arguments = (profile, sources, pruning, floors, targets, width, number)
                run(sum_pruned_both_ways, n_tasks, *arguments)
                if number == 0 and n_rounds > 1 and not self._compact:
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
        """(n_nodes,) log₂ of each node's weight over its share of the error.

        That share is the mean of its shares of the weight and of the count. By weight alone,
        a few heavy samples would keep every light node near them from pruning.
        """
        n, n_nodes = len(self.tree.order), len(self.tree.low)
        if self._compact:
            return np.zeros(n_nodes)
        if self._weights is None:
            return np.full(n_nodes, math.log2(n))
        totals = _over_nodes(np.add, weights, 0.0, n_nodes)
        counts = _over_nodes(np.add, np.ones(n), 0.0, n_nodes)
        with np.errstate(divide="ignore", under="ignore"):
            shares = (totals / totals[1] + np.maximum(counts, 1) / n) / 2
            return np.log2(totals) - np.log2(shares)


def _node_moments(
    tree: Tree, strengths: np.ndarray, kernel: RadialKernel, radius: float
) -> np.ndarray:
    """(n_nodes, any): what `add_whole_node` needs of each node."""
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
    """(n_nodes,): `values`, (n,) in the tree's order, combined over each node's samples."""
    nodes = np.full(n_nodes, empty)
    level = n_nodes // 2
    leaves = combine.reduceat(values, np.arange(0, len(values), LEAF))
    nodes[level : level + len(leaves)] = leaves
    while level > 1:
        children = nodes[level : 2 * level]
        level //= 2
        nodes[level : 2 * level] = combine(children[::2], children[1::2])
    return nodes
