"""What a new process waits for: the import, the first-ever compilation, and a later start.

python -m benchmarks.start_up [names]
"""

import os
import subprocess
import sys
import tempfile
import time

SETUP = "import numpy, fastkde; X = numpy.random.default_rng(0).normal(size=(100_000, 2))"
CALLS = {
    "kde": "fastkde.kde(X)",
    "window_count": "fastkde.window_count(X, X, 0.1)",
    "knn_density": "fastkde.knn_density(X, X, 10)",
    "KDE": "fastkde.KDE().fit(X).score_samples(X)",
    "KNNDensity": "fastkde.KNNDensity(10).fit(X).score_samples(X)",
    "GaussianDensity": "fastkde.GaussianDensity().fit(X).score_samples(X)",
    "BayesClassifier": "fastkde.BayesClassifier().fit(X, X[:, 0] > 0).predict(X)",
    "KNNClassifier": "fastkde.KNNClassifier().fit(X, X[:, 0] > 0).predict(X)",
    "gaussian_kde": "fastkde.gaussian_kde(X.T)(X.T)",
    "KernelDensity": "fastkde.KernelDensity(bandwidth=0.15).fit(X).score_samples(X)",
}


def seconds(code, cache, repeats=1):
    """The least time that a new interpreter takes to run the code."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        times.append(time.perf_counter() - started)
    return min(times)


def main(names):
    yardstick = seconds("import sklearn.neighbors", "", 3)
    importing = seconds("import fastkde", "", 5) - seconds("pass", "", 5)
    print(f"import fastkde: {1e3 * importing:.0f} ms; import sklearn.neighbors: {yardstick:.2f} s")
    print(f"{'call on 1e5 2-D points':24}{'first ever':>11}{'later':>9}  over that import")
    for name in names or CALLS:
        with tempfile.TemporaryDirectory() as cache:
            code = f"{SETUP}; {CALLS[name]}"
            first, later = seconds(code, cache), seconds(code, cache, 2)
        print(f"{name:24}{first:9.1f} s{later:7.2f} s  {later / yardstick:.2f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
