"""The drop-ins with nothing compiled. Each test has an interpreter and an empty cache."""

import pytest

from tests.compat.test_accelerate import python

SMALL_JOBS = """if True:
    import numpy as np, pandas as pd, seaborn, scipy.stats, sklearn.neighbors
    from matplotlib.figure import Figure
    import fastkde
    from fastkde._runtime import patience

    patience.COMPILING_SECONDS *= 100  # the machine may be busy
    fastkde.accelerate()
    X = np.random.default_rng(0).normal(size=(500, 2))
    frame = pd.DataFrame({"x": X[:, 0], "y": X.sum(axis=1), "w": X[:, 1] ** 2, "g": X[:, 1] > 0})
    seaborn.kdeplot(frame, x="x", hue="g", weights="w", cumulative=True, ax=Figure().subplots())
    seaborn.kdeplot(frame, x="x", y="y", ax=Figure().subplots())
    seaborn.violinplot(frame, x="g", y="x", ax=Figure().subplots())
    frame[["x", "y"]].plot.kde(ax=Figure().subplots())
    sklearn.neighbors.KernelDensity().fit(X).score(X)
    try:
        scipy.stats.gaussian_kde(np.arange(1e6))(np.arange(1e6) / 2)
    except RuntimeError as error:
        assert "lacks this loop" in str(error)
    else:
        raise AssertionError("a large job must compile")
"""


@pytest.fixture(autouse=True)
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("FASTKDE_FORBID_COMPILING", "1")


def test_small_jobs_compile_nothing_and_large_ones_do():
    python("-c", SMALL_JOBS)


def test_the_drop_ins_own_tests_pass_with_nothing_compiled():
    script = """if True:
        import sys, pytest
        from fastkde._runtime import patience
        patience.COMPILING_SECONDS = float("inf")
        sys.exit(pytest.main(sys.argv[1:]))
    """
    files = ["tests/compat/test_gaussian_kde.py", "tests/compat/test_kernel_density.py"]
    small = "not large_sums and not tolerances_hold"
    python("-c", script, "-q", "-p", "no:cacheprovider", "--noconftest", "-k", small, *files)
