"""Every way of scoring walks a memory-mapped query set in slices, and never converts it whole."""

import tracemalloc

import numpy as np
import pytest

import fastkde
from fastkde import KDE, BayesClassifier, GaussianDensity, KNNClassifier, KNNDensity

X = np.random.default_rng(0).normal(size=(40, 12))
Y = X[:, 0] > 0
SCORERS = {
    "KDE": lambda: KDE(1.0).fit(X).score_samples,
    "bounded KDE": lambda: KDE(1.0, bounds=[(-9, None)] + [None] * 11).fit(X).score_samples,
    "KNNDensity": lambda: KNNDensity(3).fit(X).score_samples,
    "GaussianDensity": lambda: GaussianDensity().fit(X).score_samples,
    "BayesClassifier": lambda: BayesClassifier(KDE(1.0)).fit(X, Y).predict,
    "KNNClassifier": lambda: KNNClassifier().fit(X, Y).predict,
    "KernelDensity": lambda: fastkde.KernelDensity().fit(X).score_samples,
    "gaussian_kde": lambda: lambda Q: fastkde.gaussian_kde(X.T).logpdf(Q.T),
    "kde": lambda: lambda Q: fastkde.kde(X, Q, bandwidth=1.0),
}


@pytest.mark.parametrize("name", SCORERS)
def test_queries_are_walked_in_slices(name, tmp_path, monkeypatch):
    monkeypatch.setattr("fastkde._runtime.slices.VALUES_PER_SLICE", 1 << 14)
    np.save(tmp_path / "Q.npy", np.random.default_rng(1).standard_normal((60_000, 12), np.float32))
    Q, score = np.load(tmp_path / "Q.npy", mmap_mode="r"), SCORERS[name]()
    expected = score(Q[-3000:])  # this also compiles
    tracemalloc.start()
    found = score(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Q.nbytes
    np.testing.assert_allclose(found[-3000:], expected, rtol=2e-6)
