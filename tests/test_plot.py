"""What the plots draw."""

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from fastkde import KDE, GaussianDensity, KNNClassifier, KNNDensity, plot

matplotlib.use("Agg")
X = np.random.default_rng(0).normal(size=(2000, 2)) * [1, 3]
NAMES = ["price in $ or $\\frac", "_50% of x^"]


@pytest.fixture
def ax():
    yield plot.plt.subplots()[1]
    plot.plt.close("all")


@pytest.mark.parametrize("model", [KDE(0.3), GaussianDensity(), KNNDensity(50)])
def test_a_curve_is_the_density_and_takes_the_name_of_a_series(model, ax):
    model.fit(pd.Series(X[:, 0], name=NAMES[0]))
    assert plot.density(model) is ax
    x, drawn = ax.lines[0].get_data()
    assert_allclose(drawn, model.pdf(x), atol=1e-4)
    assert ax.get_xlabel() == NAMES[0]
    ax.figure.canvas.draw()


@pytest.mark.parametrize("limits", [None, [(0, 4), (-12, 12)]])
@pytest.mark.parametrize("model", [KDE(0.5), GaussianDensity()])
def test_contours_enclose_the_mass_that_labels_them(model, limits, ax):
    model.fit(pd.DataFrame(X, columns=NAMES))
    plot.density(model, ax, mass=[0.5, 0.9], limits=limits)
    draws = model.pdf(model.sample(20_000, random_state=0))
    inside = [np.mean(draws >= level) for level in ax.collections[1].levels]
    assert_allclose(inside, [0.9, 0.5], atol=0.015)
    assert {text.get_text() for text in ax.texts} == {"90%", "50%"}
    assert [ax.get_xlabel(), ax.get_ylabel()] == NAMES
    ax.figure.canvas.draw()


def test_contours_of_a_plateau_and_of_an_empty_view(ax):
    model = KDE(1, kernel="hypercube").fit([[0, 0]])
    plot.density(model, ax)
    assert_allclose(ax.collections[1].levels, [1])
    plot.density(model, ax, limits=[(5, 6), (5, 6)])
    ax.figure.canvas.draw()


@pytest.mark.parametrize("n", [500, 50_000])
def test_scatter_draws_every_point_with_the_densest_last(n, ax):
    points = np.random.default_rng(1).normal(size=(n, 2))
    assert plot.scatter(points, ax, bandwidth=0.5) is ax
    drawn = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert_allclose(np.sort(drawn, axis=0), np.sort(points, axis=0))
    assert stats.spearmanr(np.arange(n), np.hypot(*drawn.T)).statistic < -0.95


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_regions_show_the_predicted_class(frame, ax):
    samples = frame(dict(zip(NAMES, X.T, strict=True)))
    y = np.where(X[:, 0] > 0, NAMES[0], NAMES[1])
    by_name = make_column_transformer(("passthrough", NAMES[:1]))
    classifier = make_pipeline(by_name, KNNClassifier(1)).fit(samples, y)
    assert plot.decision_regions(classifier, samples, y, ax, size=40) is ax
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    regions = ax.collections[0].get_array().reshape(40, 40)
    assert {legend[code] for code in regions[:, -1]} == {NAMES[0]}
    assert {legend[code] for code in regions[:, 0]} == {NAMES[1]}
    ax.figure.canvas.draw()


def test_what_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match="1 or 2 columns"):
        plot.density(KDE(1).fit(np.eye(3)))
    with pytest.raises(ValueError, match="not fitted"):
        plot.density(KDE())
    with pytest.raises(ValueError, match="mass"):
        plot.density(KDE(1).fit(X), mass=[95])
    with pytest.raises(TypeError, match="not a ndarray"):
        plot.density(X)
    with pytest.raises(ValueError, match="2 columns, not 1"):
        plot.scatter(X[:, 0])


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_densities_beyond_the_floats_are_refused(unit):
    X = np.random.default_rng(0).normal(size=(30, 2)) * unit
    with pytest.raises(ValueError, match="Rescale X"):
        plot.scatter(X)
    with pytest.raises(ValueError, match="Rescale X"):
        plot.density(KDE().fit(X))
