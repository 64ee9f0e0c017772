"""What scikit-learn's tools expect of an estimator: its arguments' names, and a cheap display."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import neighbors
from sklearn.utils import estimator_html_repr

from fastkde import KDE, GaussianDensity, KernelDensity, KNNDensity, accelerate
from fastkde._geometry.bandwidth import Bandwidth

X = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.parametrize("model", [KDE(1), KNNDensity(), GaussianDensity()])
def test_queries_are_called_x_or_q_and_are_not_metadata(model):
    model.fit(X)
    for method in (model.score_samples, model.score, model.pdf):
        assert_array_equal(method(X=X), method(X))
        assert_array_equal(method(Q=X), method(X))
        with pytest.raises(TypeError, match="as X or as Q"):
            method(X, Q=X)
    assert model.get_metadata_routing().score.requests == {}


def test_displaying_a_model_neither_raises_nor_computes(monkeypatch):
    wide = np.random.default_rng(0).normal(size=(2, 10_001))
    models = [
        KDE(1).fit(wide),
        KDE(pd.Series([1.0, 2.0])).fit(X),
        GaussianDensity(covariance_type="diag").fit(wide),
        GaussianDensity(ddof=1).fit(X[:1]),
        KernelDensity().fit(X),
    ]
    monkeypatch.setattr(Bandwidth, "matrix", lambda self: pytest.fail("H was computed."))
    with accelerate():
        for model in [*models, neighbors.KernelDensity().fit(X)]:
            assert type(model).__name__ in estimator_html_repr(model)
            assert {"fit", "n_features_in_"} <= set(dir(model))
            assert "tree_" not in vars(model)
