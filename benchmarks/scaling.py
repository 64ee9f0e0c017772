"""Growth of time from 1e6 to 1e7 points, and peak memory over input plus output.

python -m benchmarks.scaling
"""

import time

import fastkde
from benchmarks import datasets
from benchmarks.measure import peak_megabytes


def run(n, d):
    """The best time and the peak memory of scoring n queries, and the size of input and output."""
    X, Q = datasets.normal(n, d), datasets.normal(n, d, 1)

    def call():
        started = time.perf_counter()
        fastkde.KDE("scott").fit(X).score_samples(Q)
        return time.perf_counter() - started

    call()
    first, megabytes = peak_megabytes(call)
    return min(first, call()), megabytes, (X.nbytes + Q.nbytes + 8 * n) / 1e6


if __name__ == "__main__":
    for d in (1, 2, 3):
        runs = [run(n, d) for n in (10**6, 10**7)]
        for n, (seconds, peak, size) in zip(("1e6", "1e7"), runs, strict=True):
            print(f"d={d} n={n}: {seconds:.3f} s, {peak:.0f} MB for {size:.0f} MB in and out")
        print(f"d={d} growth {runs[1][0] / runs[0][0]:.1f}x", flush=True)
