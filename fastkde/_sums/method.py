"""The interface of a sum method. To add one, subclass `SumMethod` and list it in `planner.py`."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._sums.costs import Cost
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile


class SumMethod(ABC):
    """One way to compute the sums of a `Problem`.

    The planner makes an instance for every problem that the class supports, so the constructor does
    no work. Build trees and tables in cached properties, when `evaluate` first needs them.
    """

    algorithms: ClassVar[tuple[str, ...]]  # the values of `algorithm` that force this method

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @staticmethod
    @abstractmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        """Whether it can sum this kernel in d dimensions. Only a radial kernel has a `profile`."""

    @abstractmethod
    def cost(self, request: Request) -> Cost:
        """The expected time, in the units of `costs.py`.

        It may look at a few rows. It must not depend on a clock, on the number of threads or on
        what is already built, since the same call has to give the same bits every time.
        """

    def least_cost(self, request: Request) -> Cost:
        """A quick lower bound on `cost`, which is then asked for only if this method may win."""
        return Cost(0.0, 0.0)

    @abstractmethod
    def evaluate(self, request: Request) -> np.ndarray:
        """(m,) natural logs of the sums, `extra` included, in a new array.

        The relative error of each sum is at most `tolerance_for(problem.rtol)`, for any weights and
        however far out the query is. Only a sum that is truly 0 gives −inf.
        """
