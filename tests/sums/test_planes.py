"""The transform by planes, and what the transforms do with steep weights."""

import tracemalloc

import numba
import numpy as np
import pytest

from fastkde import KDE
from fastkde._sums import costs
from fastkde._sums.mixed.tree import MixedTreeMethod
from fastkde._sums.planes import sweep
from fastkde._sums.planes.design import stencil_for, survey_weight
from fastkde._sums.planes.method import PlanesMethod
from fastkde._sums.planes.sweep import sums_by_planes
from fastkde._sums.transform.gauss_transform import GaussTransform
from tests.oracles import kernel_sum as oracle
from tests.routes import planned_as, reaches, watched


@pytest.mark.parametrize("tolerance", [0.09, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 3e-7])
def test_the_bound_holds_for_a_lone_sample(tolerance):
    """With one sample no errors cancel. Queries along an axis meet the edge of its stencil."""
    random, stencil, cells = np.random.default_rng(0), stencil_for(tolerance), np.full(4, 36)
    sample = random.uniform(12, 15, (1, 4))
    offsets = random.normal(size=(3000, 4)) * random.choice([0.3, 8], (3000, 4), p=[0.7, 0.3])
    queries = np.clip(sample + offsets, 0, 35.9)
    found = sums_by_planes(stencil, cells, sample, np.ones(1), queries.copy())
    errors, _ = survey_weight(stencil, cells, sample, None, np.ones(1, bool), queries)
    right = np.exp(-0.5 * (((queries - sample) * stencil.spacing) ** 2).sum(axis=1))
    assert (np.abs(found - right) <= stencil.aliasing * right + errors).all()
    assert (np.abs(found - right) > 2 * stencil.aliasing * right).any()


def test_it_answers_most_queries_with_the_same_bits_on_any_threads():
    random = np.random.default_rng(0)
    X, Q = 1e9 + random.normal(size=(2, 6000, 4))
    Q[:3] += [[10], [1e3], [1e200]]
    model, before = KDE(0.6), numba.get_num_threads()
    with planned_as(PlanesMethod), watched(MixedTreeMethod, "log_sums") as missed:
        found = model.fit(X).score_samples(Q)
    assert 3 <= len(missed[0]["rows"]) < 0.1 * len(Q)
    rows = np.r_[0:2, 3:80]
    oracle.assert_within_contract(found[rows], oracle.log_density(X, Q[rows], 0.6), 1e-6)
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(model.score_samples(Q), found)
    finally:
        numba.set_num_threads(before)


def test_queries_too_scattered_for_a_box_go_to_the_tree():
    X, Q = np.random.default_rng(0).normal(size=(2, 300, 4))
    with planned_as(PlanesMethod), reaches(MixedTreeMethod, "log_sums"):
        found = KDE(1e-2).fit(X).score_samples(Q)
    oracle.assert_within_contract(found, oracle.log_density(X, Q, 1e-2), 1e-6)


def test_the_planner_picks_it_for_a_large_job():
    X, Q = np.random.default_rng(0).normal(size=(2, 100_000, 4))
    with reaches(PlanesMethod, "evaluate"):
        found = KDE(0.4, rtol=1e-2).fit(X).score_samples(Q)
    oracle.assert_within_contract(found[:20], oracle.log_density(X, Q[:20], 0.4), 1e-2)


def test_memory_grows_by_less_than_four_times_the_rows(monkeypatch):
    def accept_all(loop, n_tasks, spreading, stencil, blocks, *_):
        blocks.values[:] = 1e9

    def peak(n):
        X = np.random.default_rng(0).random((n, 4))
        tracemalloc.start()
        try:
            with planned_as(PlanesMethod):
                KDE(1.0, rtol=1e-2).fit(X).score_samples(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(sweep, "run", accept_all)
    peak(1000)  # imports take memory too
    assert (peak(200_000) - peak(100_000)) / 100_000 < 4 * 8 * (4 + 1)


def test_steep_weights_skip_the_tiles_that_would_miss(monkeypatch):
    monkeypatch.setattr(costs, "tile_gain", lambda queries, around, *_: 1.0 * (around > 0))
    X, Q = 3 * np.random.default_rng(0).normal(size=(2, 30_000, 3))
    weights = np.exp(-0.5 * (X * X).sum(axis=1))
    with watched(GaussTransform, "_field") as fields:
        found = KDE(0.4, algorithm="transform").fit(X, sample_weight=weights).score_samples(Q)
    assert 8 <= len(fields[0]["tiles"]) <= 64 < fields[0]["self"].n_tiles / 4
    right = oracle.log_density(X, Q[:60], 0.4, weights=weights)
    oracle.assert_within_contract(found[:60], right, 1e-6)
