"""mlpack's dual-tree sum. It has no build for Python 3.15, so uv runs it in a Python 3.14.

That process starts in a peer's untimed first call, and stays. Passing it the arrays is timed, and
takes milliseconds where the sum takes seconds.
"""

import functools
import sys

import numpy as np

from benchmarks.worker import Worker

VERSION = "4.8.0"
_UV_RUN = "uv", "run", "--quiet", "--no-project", "--python=3.14", f"--with=mlpack=={VERSION}"


@functools.cache
def _worker() -> Worker:
    return Worker(None, python=[sys.executable, "-m", *_UV_RUN, "python"])


def log_density(X: np.ndarray, Q: np.ndarray, bandwidth: float, rtol: float) -> np.ndarray:
    return np.log(_worker().call(f"{__name__}:_density", X, Q, bandwidth, rtol, cap=600))


def _density(X: np.ndarray, Q: np.ndarray, bandwidth: float, rtol: float) -> np.ndarray:
    import mlpack

    # It takes over the memory of both arrays, so they must be two.
    options = {"bandwidth": bandwidth, "rel_error": rtol}
    return mlpack.kde(reference=X.copy(), query=Q.copy(), **options)["predictions"]
