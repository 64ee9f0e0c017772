"""With a large k, partitions give their likely share first, and the rest only where it matters."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkde import KNNDensity
from fastkde._neighbours.bracketing import Bracketing
from fastkde._partitions.neighbours import PartitionSearch
from fastkde.dask import fit, score_samples
from tests.oracles import neighbours as naive
from tests.routes import reaches, watched

LENGTHS = (1200, 0, 3, 1500, 400, 897)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["shuffled", "sorted", "ties", "heaps", "one point"])
def test_two_rounds_match_the_oracle(layout, weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(4000, 2)), rng.integers(4, size=4000) if weighted else None
    X = {
        "shuffled": X,
        "sorted": X[X[:, 0].argsort()],
        "ties": (X * 4).round(),
        "heaps": np.where(X[:, :1] > 0, X, 0.0),
        "one point": X * 0,
    }[layout]
    Q = np.vstack([X[:20], rng.normal(size=(300, 2)) * 2])
    repeated = X.repeat(weights, axis=0) if weighted else X
    for k, queries in [(300, Q), (300, np.zeros((1, 2))), (len(repeated), Q[:40])]:
        model = fit(KNNDensity(k), da.from_array(X, (LENGTHS, 2)), sample_weight=weights)
        if layout in ("shuffled", "sorted"):
            assert model._engine._two_rounds == (layout == "shuffled")
        model._engine._two_rounds = True
        with reaches(PartitionSearch, "rest"), watched(PartitionSearch, "nearest") as again:
            found = model.score_samples(queries)
        assert_allclose(found[:40], naive.log_density(repeated, queries[:40], k), atol=1e-12)
        whole = KNNDensity(k).fit(X, sample_weight=weights)
        assert_allclose(found, whole.score_samples(queries), atol=1e-12)
        if layout == "shuffled" and k == 300:
            assert sum(len(call["queries"]) for call in again) < len(Q) / 100


def test_lazy_queries_are_bracketed():
    X = np.random.default_rng(1).normal(size=(4000, 2))
    with reaches(Bracketing, "distances", times=2):
        found = score_samples(KNNDensity(300).fit(X), da.from_array(X, (2000, 2))).compute()
    assert_allclose(found[::100], naive.log_density(X, X[::100], 300), atol=1e-12)
