"""How close `algorithm="auto"` comes to the best forced method, over a random sweep of problems.

python -m benchmarks.cost_model [--count 150] [--seed 1]
"""

import argparse
import math
import time

import numpy as np

import fastkde
from benchmarks import datasets

METHODS = ("transform", "tree", "direct")
MOST_TERMS = 6e9  # a forced method that might need more, which takes seconds, is not run
SHAPES = {
    "normal": datasets.normal,
    "clusters": lambda n, d, seed: datasets.clusters(n, d, seed=seed)[0],
    "lognormal": lambda n, d, seed: np.exp(datasets.normal(n, d, seed)),
    "tied": lambda n, d, seed: (4 * datasets.normal(n, d, seed)).round() / 4,
}


def draw(random):
    """A problem that some method can do in about a second."""
    while True:
        n, m = round(10 ** random.uniform(2, 6)), round(10 ** random.uniform(0, 6))
        d, factor = int(random.choice([1, 2, 2, 3, 3, 5, 8, 32])), 10 ** random.uniform(-2, 1)
        at_samples = random.random() < 0.25
        m = n if at_samples else m
        if d <= 3 or (n * m * (1 + d / 8) < MOST_TERMS and max(n, m) * d < 1e7):
            return str(random.choice(list(SHAPES))), n, m, d, factor, at_samples


def seconds(X, Q, bandwidth, algorithm):
    """The best of a few runs of fit and scoring. The first, which may compile, is dropped."""
    times = []
    while len(times) < 4 or (sum(times[1:]) < 0.02 and len(times) < 20):
        started = time.perf_counter()
        fastkde.KDE(bandwidth, algorithm=algorithm).fit(X).score_samples(Q)
        times.append(time.perf_counter() - started)
    return min(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    random, ratios = np.random.default_rng(options.seed), []
    for _ in range(options.count):
        shape, n, m, d, factor, at_samples = draw(random)
        X = SHAPES[shape](n, d, 0)
        Q = X if at_samples else SHAPES[shape](m, d, 1)
        bandwidth = factor * X.std() * n ** (-1 / (d + 4))
        auto = seconds(X, Q, bandwidth, "auto")
        # At most this many terms are needed, and at least the kernel's share of a normal's volume.
        terms = {"transform": 0 if d <= 3 else math.inf, "direct": n * m}
        terms["tree"] = n * m * min(1, 3 * bandwidth / X.std()) ** d
        limit = min(MOST_TERMS, 3e10 * auto)
        forced = {name: seconds(X, Q, bandwidth, name) for name in METHODS if terms[name] <= limit}
        ratios.append(auto / min(forced.values(), default=auto))
        times = "  ".join(f"{name} {1e3 * value:.3g}" for name, value in forced.items())
        print(
            f"{ratios[-1]:5.2f}  {shape:9} n={n:<7} m={'n' if at_samples else m:<7} d={d:<2} "
            f"h={factor:<6.2g} ms: auto {1e3 * auto:.3g}  {times}",
            flush=True,
        )
    within = np.mean(np.array(ratios) <= 1.5)
    print(f"median {np.median(ratios):.2f}, worst {max(ratios):.2f}, within 1.5x: {within:.0%}")


if __name__ == "__main__":
    main()
