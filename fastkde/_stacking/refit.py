"""Fitting the members that a search chose to all the samples, and to all but some of them."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._mixtures.em import Gather, Rows, improve
from fastkde._runtime.slices import Progress
from fastkde._stacking.compacting import DEPTH, nearby_order
from fastkde._stacking.kernel_ladders import affordable_rows
from fastkde._stacking.members import Kernels, Member, Mixtures
from fastkde._stacking.mixture_ladders import tolerance
from fastkde._stacking.observations import Blurred
from fastkde._stacking.search import Stack

_MOST_PASSES, _FEWEST_PASSES, _PRODUCTS = 10, 3, 1 << 32
_FEW_COMPONENTS = 4
_ROWS_TO_SHARE = 1 << 18  # observations
_ROWS_PER_BLOCK = 1 << 16


class Training:
    """(n, d) blurred points, ready for EM's passes. They may be any part of the samples.

    With very many observations, each of the member's fits gets only a share of the rows. The mean
    of such fits is as good as one fit to all, and costs no more.
    """

    def __init__(self, member: Mixtures, points: np.ndarray) -> None:
        self._member, n, F = member, len(points), member.n_fits
        self._spans = [(f, 0, n) for f in range(F)]
        if member.restraint.size < _ROWS_TO_SHARE:
            placed = member.frame.place(points)
            self._order = nearby_order(placed)
            self._placed = placed[self._order]
            return
        self._order, self._placed = np.random.default_rng(0).permutation(n), np.empty(points.shape)
        self._spans = [(f, n * f // F, n * (f + 1) // F) for f in range(F)]
        for start in range(0, n, _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            self._placed[block] = member.frame.place(points.take(self._order[block], axis=0))

    def gather(self, weights: np.ndarray | None) -> Gather:
        """The pass under (n,) weights of moderate size."""
        if weights is not None:
            weights = weights[self._order]
        rows = Rows(self._placed, weights, self._spans, self._member.log_floor, DEPTH)
        mirrors = self._member.frame.mirrors()
        return rows.statistics if mirrors is None else mirrors.through(rows.statistics)


def refitted(
    stack: Stack, samples: Blurred, passes: Callable[[Mixtures], Gather] | None = None
) -> list[Member]:
    """The stack's members on all the samples, or its mixtures on the rows that `passes` visit."""
    passes = passes or (lambda member: Training(member, samples.points).gather(samples.weights))
    members = []
    with Progress(len(stack.members)) as progress:
        for step, member in enumerate(stack.members):
            progress.reach(step)
            if isinstance(member, Mixtures):
                member = _for_all_rows(member, stack.observations.population)
                member = improved(member, passes(member))
            elif isinstance(member, Kernels):
                member = _on_all_rows(member, stack, samples)
            members.append(member)
    return members


def _for_all_rows(member: Mixtures, size: float) -> Mixtures:
    """The member, about to be fitted to so many observations.

    Fits of many components differ, and their mean is smooth enough with weaker priors.
    """
    restraint = member.restraint._replace(size=size)
    if member.n_components > _FEW_COMPONENTS:
        restraint = restraint._replace(widening=0.0, decorrelation=restraint.decorrelation / 2)
    return member._replace(restraint=restraint)


def improved(member: Mixtures, gather: Gather, share_of_work: float = 1.0) -> Mixtures:
    """The member after a few more passes of EM."""
    components, restraint = member.components, member.restraint
    products = restraint.size * len(components.means) * components.cost
    passes = max(_PRODUCTS / products, _FEWEST_PASSES) * share_of_work
    tol = tolerance(member.n_parameters, restraint.size)
    fit = improve(components, gather, restraint, min(math.ceil(passes), _MOST_PASSES), tol)
    return member._replace(components=fit.components)


def _on_all_rows(member: Kernels, stack: Stack, samples: Blurred) -> Kernels:
    """In many columns a kernel sum costs a term for each row, so it keeps to a limited number."""
    (n, d), seen = samples.points.shape, stack.observations
    if affordable_rows(member.frame, n, d) < n:
        return member
    size = min(seen.population, n)
    narrowing = (size / seen.size) ** (-1 / (d + 4))
    return Kernels(member.frame, member.bandwidth.times(narrowing), samples)
