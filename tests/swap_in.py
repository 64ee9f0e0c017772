"""A pytest plugin that runs SciPy's and scikit-learn's own tests on fastkde.

    python -m pytest -p tests.swap_in --drop-in=subclass --noconftest --pyargs \\
        scipy.stats.tests.test_kdeoth sklearn.neighbors.tests.test_kde

It fails the run unless both suites reach the engine.
"""

import collections

import pytest
import scipy.stats
import sklearn.neighbors

import fastkde
from fastkde._runtime import patience
from fastkde._sums.kernel_sum import KernelSum

calls = collections.Counter()


def pytest_addoption(parser):
    parser.addoption("--drop-in", choices=["subclass", "accelerate"], default="subclass")


def pytest_configure(config):
    patience.COMPILING_SECONDS = 0.0
    config.addinivalue_line("markers", "xslow: SciPy's mark for the tests that it seldom runs")
    if config.getoption("--drop-in") == "accelerate":
        fastkde.accelerate()
    else:
        scipy.stats.gaussian_kde = fastkde.gaussian_kde
        sklearn.neighbors.KernelDensity = fastkde.KernelDensity


@pytest.fixture(autouse=True)
def count_calls(request, monkeypatch):
    log_density, library = KernelSum.log_density, request.module.__name__.partition(".")[0]

    def counted(*args, **kwargs):
        calls[library] += 1
        return log_density(*args, **kwargs)

    monkeypatch.setattr(KernelSum, "log_density", counted)


def pytest_sessionfinish(session):
    print(f"\nengine calls: scipy {calls['scipy']}, sklearn {calls['sklearn']}")
    if min(calls["scipy"], calls["sklearn"]) < 100:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
