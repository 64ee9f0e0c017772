"""Data larger than memory, on local worker processes: `python -m benchmarks.large_data`.

Each worker has one thread, and 1 GB or, for data that is to fit, 4 GB. Every answer is checked.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastkde.dask
from fastkde import KDE, GaussianDensity, KNNDensity

ROWS_PER_PARTITION = 2_500_000  # 40 MB
BANDWIDTH = 0.05
QUERIES = np.random.default_rng(1).standard_normal((100_000, 2))

Fit = Callable[[Any, Any], Any]
JOBS: dict[str, Callable[[Fit, Any], np.ndarray]] = {
    "Gaussian fit": lambda fit, X: fit(GaussianDensity(), X).covariance_,
    "KDE fit, 256 × 256 grid": lambda fit, X: fit(KDE(BANDWIDTH), X).grid().density,
    "KDE fit, 1e5 queries": lambda fit, X: fit(KDE(BANDWIDTH), X).score_samples(QUERIES),
    "10-NN fit, 1e4 queries": lambda fit, X: fit(KNNDensity(10), X).score_samples(QUERIES[:10_000]),
}
LARGE_JOBS = list(JOBS)[:2]


def normal_rows(n: int) -> da.Array:
    return da.random.default_rng(0).standard_normal((n, 2), chunks=(ROWS_PER_PARTITION, 2))


def fit_in_memory(estimator: Any, X: Any) -> Any:
    """A Dask array is first computed whole, on this process's threads."""
    return estimator.fit(X.compute(scheduler="threads") if isinstance(X, da.Array) else X)


def timed(job: str, fit: Fit, X: Any, repeats: int = 1) -> tuple[float, np.ndarray]:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        answer = JOBS[job](fit, X)
        seconds.append(time.perf_counter() - started)
    return min(seconds), answer


@contextmanager
def workers(count: int, memory: str, jobs: list[str]) -> Iterator[Client]:
    """A cluster on loopback whose workers have imported and loaded all that these jobs need."""
    options = {"threads_per_worker": 1, "memory_limit": memory, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=count, host="127.0.0.1", **options)
    with cluster, Client(cluster) as client:
        few = normal_rows(1_000_000).rechunk((250_000, 2))
        for job in jobs:
            timed(job, fastkde.dask.fit, few)
        yield client


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 ** (sys.platform != "darwin"))


def larger_than_memory(client: Client, n: int) -> dict[str, tuple[float, np.ndarray]]:
    before = set(client.nthreads())
    results = {job: timed(job, fastkde.dask.fit, normal_rows(n)) for job in LARGE_JOBS}
    assert set(client.nthreads()) == before, "a worker ran out of memory"
    (_, covariance), (_, density) = results.values()
    assert np.abs(covariance - np.eye(2)).max() < 10 / n**0.5
    assert abs(density.max() * 2 * np.pi * (1 + BANDWIDTH**2) - 1) < 2e-3 + 60 / n**0.5
    peak = max(client.run(peak_bytes).values())
    print(f"{len(before)} worker(s): the largest peak resident memory is {peak / 1e6:.0f} MB")
    return results


def beside_memory(n: int) -> None:
    lazy = normal_rows(n)
    array = lazy.compute(scheduler="threads")
    print(f"\n| {n:.0e} rows | Rows | In memory | 2 workers | Ratio |\n|---|---|---|---|---|")
    for job in JOBS:
        JOBS[job](fit_in_memory, array[:1_000_000])
    for start in ("made in the call", "loaded already"):
        if start == "loaded already":
            lazy = lazy.persist()
            wait(lazy)
        for job in JOBS:
            repeats = 1 if "NN" in job else 2
            given = array if start == "loaded already" else lazy
            alone, expected = timed(job, fit_in_memory, given, repeats)
            shared, found = timed(job, fastkde.dask.fit, lazy, repeats)
            allowed = 2e-4 * expected.max() if "grid" in job else 2e-6
            assert np.abs(found - expected).max() <= allowed, job
            print(f"| {job} | {start} | {alone:.3f} s | {shared:.3f} s | {shared / alone:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=3e8, help="that do not fit in the workers")
    parser.add_argument("--fitting-rows", type=float, default=4e7, help="that do")
    arguments = parser.parse_args()
    n = int(arguments.rows)
    with workers(1, "1GB", LARGE_JOBS) as client:
        one = larger_than_memory(client, n)
    with workers(2, "1GB", LARGE_JOBS) as client:
        two = larger_than_memory(client, n)
        print(f"\n| {n:.0e} rows | 1 worker | 2 workers | Speed-up |\n|---|---|---|---|")
        for job in LARGE_JOBS:
            (slow, first), (fast, second) = one[job], two[job]
            assert np.array_equal(first, second), job
            print(f"| {job} | {slow:.2f} s | {fast:.2f} s | {slow / fast:.2f} |")
    with workers(2, "4GB", list(JOBS)):
        beside_memory(int(arguments.fitting_rows))


if __name__ == "__main__":
    main()
