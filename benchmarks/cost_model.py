"""How close `algorithm="auto"` comes to the best forced method, over a random sweep of problems.

python -m benchmarks.cost_model [--count 150] [--seed 1] [--cpu-time]

Each line lists the times of the methods, with their estimates in brackets and a star on the choice.
"""

import argparse
import time
from typing import NamedTuple
from unittest import mock

import numpy as np

import fastkde
from benchmarks import datasets
from fastkde._sums.planner import Planner

MOST_TERMS = 2e9  # in a problem of more than three columns
HOPELESS = 10  # a method whose estimate is this many times the lowest is not run
LONG = 0.01  # seconds
DIMENSIONS = [1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12, 16, 32, 128, 784]
SHAPES = {
    "normal": datasets.normal,
    "clusters": lambda n, d, seed: datasets.clusters(n, d, seed=seed)[0],
    "lognormal": lambda n, d, seed: np.exp(datasets.normal(n, d, seed)),
    "tied": lambda n, d, seed: (4 * datasets.normal(n, d, seed)).round() / 4,
}


class Job(NamedTuple):
    shape: str
    n: int
    m: int  # 0 for the samples themselves
    d: int
    factor: float  # on Scott's bandwidth
    rtol: float

    def prepared(self):
        """A function that fits and scores."""
        X = SHAPES[self.shape](self.n, self.d, 0)
        Q = SHAPES[self.shape](self.m, self.d, 1) if self.m else X
        bandwidth = self.factor * X.std() * self.n ** (-1 / (self.d + 4))
        return lambda: fastkde.KDE(bandwidth, rtol=self.rtol).fit(X).score_samples(Q)


def draw(random):
    """A problem that some method can do within about a second."""
    shape, d = str(random.choice(list(SHAPES))), int(random.choice(DIMENSIONS))
    factor, rtol = 10 ** random.uniform(-2, 1), float(random.choice([1e-6, 1e-6, 1e-2, 0]))
    at_samples = random.random() < 0.25
    while True:
        n, m = round(10 ** random.uniform(3, 6)), round(10 ** random.uniform(1, 6))
        m = n if at_samples else m
        if n * m * (1 + d / 8) > 1e7 and (
            d <= 3 or (n * m * (1 + d / 8) < MOST_TERMS and max(n, m) * d < 1e7)
        ):
            return Job(shape, n, 0 if at_samples else m, d, factor, rtol)


def seconds(call, clock):
    """The best of a few runs. There are at least two, since the first may compile."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.05 and len(times) < 10):
        started = clock()
        call()
        times.append(clock() - started)
    return min(times)


def estimates(call):
    """The estimated cost of each method that could serve the call, and the one that is chosen."""
    costs, chosen, choose = {}, [None], Planner.choose

    def recorded(planner, request):
        costs.update({type(method): sum(method.cost(request)) for method in planner.methods})
        chosen[0] = type(method := choose(planner, request))
        return method

    with mock.patch.object(Planner, "choose", recorded):
        call()
    return costs, chosen[0]


def forced(kind):
    def choose(planner, request):
        return next(method for method in planner.methods if type(method) is kind)

    return mock.patch.object(Planner, "choose", choose)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    random, results = np.random.default_rng(options.seed), []
    for _ in range(options.count):
        call = (job := draw(random)).prepared()
        costs, chosen = estimates(call)
        auto, times = seconds(call, clock), {}
        for kind, cost in costs.items():
            if cost < HOPELESS * min(costs.values()):
                with forced(kind):
                    times[kind] = seconds(call, clock)
        results.append((auto / min(times.values(), default=auto), auto))
        listed = "  ".join(
            f"{'*' * (kind is chosen)}{kind.__name__.removesuffix('Method')} {1e3 * value:.3g}"
            f" ({costs[kind] / 1e6:.3g})"
            for kind, value in times.items()
        )
        print(
            f"{results[-1][0]:5.2f}  {job.shape:9} n={job.n:<7} m={job.m or 'n':<7} d={job.d:<3} "
            f"h={job.factor:<6.2g} rtol={job.rtol:<5g} ms: auto {1e3 * auto:.3g}  {listed}",
            flush=True,
        )
    ratios, autos = np.array(results).T
    for name, some in [("all", ratios), (f"over {LONG} s", ratios[autos > LONG])]:
        if len(some):
            print(
                f"{name}: {len(some)} problems, median {np.median(some):.2f}, "
                f"worst {some.max():.2f}, within 1.5x: {np.mean(some <= 1.5):.0%}"
            )


if __name__ == "__main__":
    main()
