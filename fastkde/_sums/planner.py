"""Choosing a method for each call of a sum."""

import zlib

import numpy as np

from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.mixed.product import MixedProductMethod, ProductMethod
from fastkde._sums.mixed.tree import MixedTreeMethod
from fastkde._sums.pairs.direct import DirectMethod
from fastkde._sums.pairs.pruned import TreeMethod
from fastkde._sums.planes.method import PlanesMethod
from fastkde._sums.problem import Problem, Request
from fastkde._sums.single import SingleSampleMethod
from fastkde._sums.transform.method import TransformMethod
from fastkde._sums.user import UserKernelMethod
from fastkde._sums.window.method import WindowMethod
from fastkde._tree.tree import LEAF

# Of those that support a problem, the first serves the calls that are too short to plan.
METHODS: list[type[SumMethod]] = [
    DirectMethod,
    TreeMethod,
    TransformMethod,
    PlanesMethod,
    MixedTreeMethod,
    ProductMethod,
    MixedProductMethod,
    SingleSampleMethod,
    WindowMethod,
    UserKernelMethod,
]

EarlyCalls = dict[int, float]  # the direct cost of each of a model's first calls, by its checksum


class Planner:
    """Gives each request to the cheapest method that supports the problem and the `algorithm`."""

    def __init__(self, problem: Problem, algorithm: str, early_calls: EarlyCalls) -> None:
        self.problem, self._early_calls = problem, early_calls
        self.methods = [
            method(problem)
            for method in METHODS
            if algorithm in ("auto", *method.algorithms)
            and method.supports(problem.kernel, problem.profile, problem.points.shape[1])
        ]

    def evaluate(self, request: Request) -> np.ndarray:
        """(m,) logs of the sums, as `SumMethod.evaluate` gives them."""
        return self.choose(request).evaluate(request)

    def choose(self, request: Request) -> SumMethod:
        simplest, *others = self.methods
        if not others or (plain := simplest.cost(request)).call < costs.TRIVIAL:
            return simplest
        calls = self._calls_to_come(request, plain.call)
        n, d = self.problem.points.shape
        # More columns than three lengthen the set-up of the direct sum as well.
        if plain.call * calls < costs.least_setup(n, min(d, 3), len(request.queries)):
            return simplest
        best, lowest = simplest, plain.per_call(calls)
        bounds = {method: method.least_cost(request).per_call(calls) for method in others}
        for method in sorted(others, key=bounds.__getitem__):
            if bounds[method] < lowest and (cost := method.cost(request).per_call(calls)) < lowest:
                best, lowest = method, cost
        return best

    def _calls_to_come(self, request: Request, direct_cost: float) -> int:
        """How many calls will share a set-up: this one alone, until calls have cost a set-up.

        Methods differ in the last digits, so the calls before that point are remembered by a
        checksum, and get the same method whenever they are repeated.
        """
        if request.at_samples:
            return 1
        m = len(request.queries)
        checksum = zlib.crc32(request.queries[:: 1 + m // LEAF].tobytes(), m)
        if checksum not in self._early_calls:
            if sum(self._early_calls.copy().values()) > costs.kd_build(*self.problem.points.shape):
                return costs.CALLS_IN_A_LOOP
            self._early_calls[checksum] = direct_cost
        return 1
