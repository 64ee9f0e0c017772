"""What the plots draw."""

import itertools

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend
from matplotlib.offsetbox import AnchoredOffsetbox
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
    yield plt.subplots()[1]
    plt.close("all")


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


@pytest.mark.parametrize("labels", [(2019, 2020), ("a", "b"), (("a", 1), ("a", 2))])
@pytest.mark.parametrize("wrap", [lambda classifier: classifier, make_pipeline])
def test_regions_check_labels_of_any_type(labels, wrap, ax):
    frame, y = pd.DataFrame(dict(zip(labels, X.T, strict=True))), X[:, 0] > 0
    classifier = wrap(KNNClassifier(1)).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        plot.decision_regions(classifier, frame.iloc[:, ::-1], y, ax, size=10)
    assert plot.decision_regions(classifier, frame, y, ax, size=10).get_ylabel() == str(labels[1])


def test_the_view_closes_in_on_the_contours(ax):
    plot.density(KDE(0.3).fit(np.vstack([X[:, :1] * [1, 0] + X[::-1] * [0, 1 / 3], [9, 0]])), ax)
    assert 3 < ax.get_xlim()[1] < 5


def test_what_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match="1 or 2 columns"):
        plot.density(KDE(1).fit(np.eye(3)))
    with pytest.raises(ValueError, match="not fitted"):
        plot.density(KDE())
    with pytest.raises(ValueError, match="mass"):
        plot.density(KDE(1).fit(X), mass=[95])
    with pytest.raises(TypeError, match="not a KNNClassifier"):
        plot.density(KNNClassifier())
    with pytest.raises(ValueError, match="2 columns, not 1"):
        plot.scatter(X[:, 0])


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_densities_beyond_the_floats_are_refused(unit):
    X = np.random.default_rng(0).normal(size=(30, 2)) * unit
    with pytest.raises(ValueError, match="Rescale X"):
        plot.scatter(X)
    with pytest.raises(ValueError, match="Rescale X"):
        plot.density(KDE().fit(X))


def notes(ax):
    ax.figure.canvas.draw()
    boxes = [artist for artist in ax.artists if isinstance(artist, AnchoredOffsetbox)]
    return [box.get_child().get_children()[0].get_text() for box in boxes]


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("model", [KDE(), KDE(0.4, kernel="cosine"), GaussianDensity()], ids=repr)
def test_ordinary_data_are_in_view_without_a_note(model, d, ax):
    assert not notes(plot.density(model.fit(X[:, :d]), ax))


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("percent", [2, 10])
@pytest.mark.parametrize(("model", "whole"), [(KDE(0.3), "mass"), (KNNDensity(300), "data")])
def test_codes_are_out_of_view_and_the_plot_says_so(model, whole, percent, d, ax):
    coded = X[:, :d].copy()
    coded[: 20 * percent] = -9999
    plot.density(model.fit(coded), ax)
    assert notes(ax) == [f"{percent}% of the {whole} is out of view"]
    assert -6 < ax.get_xlim()[0] < ax.get_xlim()[1] < 6


def test_plots_of_samples_leave_codes_out_of_view(ax):
    coded, y = X.copy(), X[:, 0] > 0
    coded[:40] = -9999
    plot.scatter(coded, ax)
    other = plot.decision_regions(KNNClassifier().fit(coded, y), coded, y, plt.subplots()[1])
    for drawn in (ax, other):
        assert notes(drawn) == ["2% of the data is out of view"]
        assert np.abs(drawn.get_xlim()).max() < 6


def test_a_third_of_codes_do_not_hide_the_rest(ax):
    plot.density(KDE(0.3).fit(np.append(X[:700, 0], [-9999] * 300)), ax)
    assert notes(ax) == ["30% of the mass is out of view"]


def test_a_small_second_mode_nearby_stays_in_view(ax):
    plot.density(KDE().fit(X[:, 0] + 20 * (np.arange(len(X)) < 100)), ax)
    assert ax.get_xlim()[1] > 22
    assert not notes(ax)


@pytest.mark.parametrize("model", [KDE(0.3), GaussianDensity()], ids=repr)
def test_limits_that_cut_the_mass_are_noted(model, ax):
    plot.density(model.fit(np.append(X[:, 0], -X[:, 0])), ax, limits=(0, None))
    assert notes(ax) == ["50% of the mass is out of view"]


def test_contours_take_the_styles_of_a_curve(ax):
    plot.density(KDE().fit(X), ax, color="r", label="mine", lw=2, linestyle="--")
    bands, lines = ax.collections
    assert_allclose(bands.get_facecolor()[:, :3], [to_rgb("r")] * 6)
    assert_allclose(lines.get_linewidth(), 2)
    assert [text.get_text() for text in ax.legend().get_texts()] == ["mine"]


@pytest.mark.parametrize("correlation", [0, 0.9, 0.9995])
def test_every_contour_is_named_and_no_labels_collide(correlation, ax):
    samples = np.random.default_rng(0).multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], 1000
    )
    plot.density(KDE("scott").fit(samples), ax).figure.canvas.draw()
    keys = [artist for artist in ax.artists if isinstance(artist, Legend)]
    assert len(keys) == (correlation > 0.99)
    texts = keys[0].get_texts() if keys else ax.texts
    assert sorted(text.get_text() for text in texts) == ["25%", "50%", "68%", "80%", "95%", "99%"]
    for a, b in itertools.combinations(texts, 2):
        assert not a.get_window_extent().overlaps(b.get_window_extent())
