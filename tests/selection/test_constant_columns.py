"""A column that varies by rounding alone is constant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkde import KDE, BayesClassifier, GaussianDensity

NEARLY = np.array([0.3] * 6 + [0.1 + 0.2] * 4)


@pytest.mark.parametrize(
    "model", [KDE(), KDE("scott"), KDE("likelihood_cv"), GaussianDensity()], ids=repr
)
@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize("d", [1, 2])
def test_it_is_refused(model, copies, d):
    column = np.tile(NEARLY, copies)
    X = np.column_stack([column, np.arange(len(column))])[:, :d]
    with pytest.raises(ValueError, match="is constant"):
        model.fit(X).score_samples(X[:1])


def test_it_is_treated_as_an_exact_constant_where_those_are_allowed():
    nearly = np.column_stack([NEARLY, np.random.default_rng(0).normal(size=10)])
    exact, y = nearly.round(12), np.arange(10) > 5
    shrunk = [GaussianDensity(shrinkage=0.1).fit(X).score_samples(X) for X in (nearly, exact)]
    assert_allclose(np.diff(shrunk, axis=0), 0, atol=1e-6)
    assert_allclose(*(BayesClassifier().fit(X, y).predict_proba(X) for X in (nearly, exact)))


def test_a_small_spread_at_a_large_offset_is_not_rounding():
    X = 1.7e15 + np.arange(10.0)
    assert GaussianDensity().fit(X).covariance_.item() == pytest.approx(8.25)
    assert KDE().fit(X).bandwidth_matrix_.item() > 0.1
