"""Warps, factors and `bw_adjust` on partitions."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkde import KDE
from fastkde._partitions.terms import PartitionTerms
from fastkde.dask import fit, plans, score_samples
from tests.oracles.kernel_sum import assert_within_contract
from tests.routes import watched


def skewed(n, seed=0):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.lognormal(0, 1.5, n), random.standard_t(2, n)])
    return X[np.argsort(X[:, 0])]  # so that most partitions are far from most queries


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bw_adjust": 1.7, "bounds": [(0, None), None]},
        {"bandwidth": 0.3, "warp": ["log", None]},
        {"bandwidth": "scott", "adaptive": True, "period": [None, 5]},
        {"bandwidth": 0.5, "adaptive": True, "kernel": "epanechnikov"},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_rows_that_are_seen_whole_give_the_estimate_in_memory(options, weighted):
    X, Q = skewed(2000), np.vstack([skewed(300, 1), [[1e5, -1e4], [-1, 0]]])
    weights = np.random.default_rng(2).uniform(0, 2, len(X)) if weighted else None
    model = fit(KDE(**options), da.from_array(X, ((900, 0, 1, 1099), 2)), sample_weight=weights)
    exact = KDE(**options, rtol=0).fit(X, sample_weight=weights)
    assert exact.warp_ or np.ptp(exact.bandwidth_factors_)
    assert_allclose(model.warp_(X), exact.warp_(X))
    assert_within_contract(model.score_samples(Q), exact.score_samples(Q), 1e-6)
    lazy = score_samples(model, da.from_array(Q, (100, 2)))
    assert_within_contract(lazy.compute(), exact.score_samples(Q), 1e-6)
    axes, density = model.grid(16, limits=[(0.1, 3), (0, 2)])
    expected = exact.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2))
    assert_allclose(density.ravel(), expected, rtol=0, atol=1e-4 * expected.max())


@pytest.mark.parametrize("period", [None, [None, 5]])
def test_scotts_rule_takes_the_moments_of_all_the_warped_rows(period):
    X, estimator = skewed(40_000), KDE("scott", warp=["log", None], period=period)
    found = fit(estimator, da.from_array(X, (9000, 2))).bandwidth_matrix_
    assert_allclose(found.diagonal(), estimator.fit(X).bandwidth_matrix_.diagonal(), rtol=2e-3)


def test_a_survey_chooses_about_as_well_as_all_the_rows(monkeypatch):
    monkeypatch.setattr(plans, "_MOST_DRAWN_VALUES", 10_000)
    X, Q = skewed(40_000), skewed(3000, 1)
    found = fit(KDE(), da.from_array(X, (9000, 2))).score_samples(Q)
    assert found.mean() > KDE().fit(X).score_samples(Q).mean() - 0.03


def test_a_row_that_a_warp_cannot_take_is_found_in_any_partition():
    X = np.append(np.arange(1.0, 50_000), 0)
    with pytest.raises(ValueError, match=r"In partition 4: .*strictly between"):
        fit(KDE(1.0, warp="log"), da.from_array(X, 10_000))


def test_a_default_that_stays_plain_still_skips_far_partitions():
    X = np.sort(np.random.default_rng(0).normal(size=4000))
    model = fit(KDE(), da.from_array(X, 500))
    with watched(PartitionTerms, "log_terms") as asked:
        model.score_samples([-2.5])
    assert 0 < len(asked) < 8
