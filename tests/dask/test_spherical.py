"""`SphericalKDE` on partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastkde import BayesClassifier, SphericalKDE
from fastkde.dask import fit, predict, score_samples
from tests.oracles.sphere import cluster, log_density, uniform

X = np.vstack([cluster(centre, 300, 200) for centre in [(90, 0), (-17, 180), (45, 5)]])
WEIGHTS = np.arange(len(X)) % 3.0
Q = np.vstack([X[::10], uniform(40)])


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("persist", [True, False])
def test_partitions_give_the_estimate_of_the_whole(persist):
    parts = da.from_array(X, chunks=((200, 0, 250, 150), 2))
    model = fit(SphericalKDE(), parts, sample_weight=WEIGHTS, persist=persist)
    whole = SphericalKDE().fit(X, sample_weight=WEIGHTS)
    assert model.bandwidth_ == pytest.approx(whole.bandwidth_)
    expected, lazy = log_density(X, Q, model.bandwidth_, WEIGHTS), da.from_array(Q, chunks=(30, 2))
    for logs in (model.score_samples(Q), score_samples(model, lazy), score_samples(whole, lazy)):
        assert_allclose(logs, expected, rtol=1e-12, atol=1e-6)


def test_the_other_questions():
    model, whole = (
        fit(SphericalKDE(500), da.from_array(X, chunks=(200, 2))),
        SphericalKDE(500).fit(X),
    )
    expected = whole.grid(40).density
    assert_allclose(model.grid(40).density, expected, atol=2e-4 * expected.max())
    inside = whole.pdf(model.sample(4000, random_state=0)) >= model.levels(0.8)
    assert inside.mean() == pytest.approx(0.8, abs=0.02)
    with pytest.raises(NotImplementedError, match="fitted on Dask"):
        model.loo_score_samples()


def test_the_bandwidth_is_for_all_the_rows():
    many = cluster((0, 180), 10, 300_000)
    model = fit(SphericalKDE(), da.from_array(many, chunks=(100_000, 2)))
    assert model.bandwidth_ == pytest.approx(10 * len(many) ** (-1 / 6), rel=0.3)


def test_a_classifier():
    parts, y = da.from_array(X, chunks=(250, 2)), np.arange(len(X)) // 200
    assert (predict(fit(BayesClassifier(SphericalKDE()), parts, y), parts).compute() == y).all()


def test_places_are_checked():
    swapped = dd.from_pandas(pd.DataFrame(X, columns=["lon", "lat"]), npartitions=2)
    model, beyond = fit(SphericalKDE(50), da.from_array(X)), da.from_array(X[:, ::-1])
    for call in (lambda: fit(SphericalKDE(), swapped), lambda: score_samples(model, swapped)):
        with pytest.raises(ValueError, match="latitude must come before"):
            call()
    for call in (lambda: fit(SphericalKDE(), beyond), score_samples(model, beyond).compute):
        with pytest.raises(ValueError, match="outside -90 to 90"):
            call()
