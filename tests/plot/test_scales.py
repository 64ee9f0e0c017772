"""Plots of raw data, and on logarithmic axes."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastkde import KDE, AutoDensity, GaussianDensity, KNNDensity, plot
from tests.plot.test_plot import NAMES, ax, notes  # noqa: F401

# ruff: noqa: F811

NORMAL = np.random.default_rng(0).normal(size=(3000, 2))
SKEWED = np.exp(1.5 * NORMAL)


def test_data_are_fitted_by_the_default_estimator_and_name_the_axes(ax):
    series = pd.Series(NORMAL[:, 0], name=NAMES[0])
    plot.density(series, ax)
    plot.density(KDE().fit(series), ax)
    plot.density(series.tolist(), ax)
    for line in ax.lines[1:]:
        assert_array_equal(line.get_xydata(), ax.lines[0].get_xydata())
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale()) == (NAMES[0], "density", "linear")
    other = plot.density(pd.DataFrame(NORMAL, columns=NAMES), plt.subplots()[1])
    assert [other.get_xlabel(), other.get_ylabel()] == NAMES


@pytest.mark.parametrize(
    ("log_scale", "base"), [(None, 10), (True, 10), (2, 2), ((True, False), 10)]
)
def test_a_curve_on_a_log_axis_is_the_density_of_the_logarithm(log_scale, base, ax):
    model = KDE(0.3, warp="log").fit(pd.Series(SKEWED[:, 0], name=NAMES[0]))
    x, drawn = plot.density(model, ax, log_scale=log_scale).lines[0].get_data()
    logs = np.log(x)[::20, None]
    expected = stats.norm.pdf(logs, np.log(SKEWED[:, 0]), 0.3).mean(axis=1) * np.log(base)
    assert_allclose(drawn[::20], expected, rtol=1e-5)
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", f"density of log{base}({NAMES[0]})")
    assert not notes(ax)


def test_data_on_a_log_axis_are_smoothed_on_it(ax):
    x, drawn = plot.density(SKEWED[:, 0], ax, log_scale=True).lines[0].get_data()
    assert_allclose(drawn, stats.norm.pdf(np.log10(x), 0, 1.5 / np.log(10)), atol=0.05)


@pytest.mark.parametrize("model", [KDE(0.3), GaussianDensity()], ids=repr)
def test_mass_that_a_log_axis_cannot_reach_is_noted(model, ax):
    model.fit(np.append(NORMAL[:, 0], -NORMAL[:, 0]))
    x, drawn = plot.density(model, ax, log_scale=True).lines[0].get_data()
    assert np.trapezoid(drawn, np.log10(x)) == pytest.approx(0.5, abs=0.005)
    assert notes(ax) == ["50% of the mass is out of view"]


@pytest.mark.parametrize("data", [np.sinh(3 * NORMAL[:, 0]), NORMAL[:, 0] + 10, -SKEWED[:, 0]])
def test_signed_or_even_data_stay_on_a_linear_axis(data, ax):
    assert plot.density(data, ax).get_xscale() == "linear"


def test_zeros_are_out_of_view_and_make_no_mode(ax):
    counts = np.append(np.round(1000 * SKEWED[:, 0]) + 50, np.zeros(1000))
    x, drawn = plot.density(KDE(10).fit(counts), ax, log_scale=True).lines[0].get_data()
    assert x[0] > 50
    assert np.trapezoid(drawn, np.log10(x)) == pytest.approx(0.75, abs=0.02)
    assert notes(ax) == ["25% of the mass is out of view"]


@pytest.mark.parametrize("d", [1, 2])
def test_the_default_grid_of_a_warped_estimate_resolves_its_core(d):
    axes, mass = KDE(warp="log").fit(SKEWED[:500, :d]).grid()
    for axis in axes:
        mass = np.trapezoid(mass, axis, axis=0)
    assert mass == pytest.approx(1, abs=0.06)


def test_axes_in_use_keep_their_scale(ax):
    model = KDE(warp="log").fit(SKEWED[:, 0])
    ax.hist(SKEWED[:, 0], density=True)
    x, drawn = plot.density(model, ax).lines[0].get_data()
    assert ax.get_xscale() == "linear"
    assert_allclose(drawn, model.pdf(x), atol=1e-4)
    other = plt.subplots()[1]
    other.set_xscale("log")
    assert plot.density(KDE(0.2).fit(SKEWED[:, 0])).get_ylabel() == "density of log10(x)"


@pytest.mark.parametrize("log_scale", [None, (True, False)])
def test_contours_on_log_axes_enclose_their_mass(log_scale, ax):
    model = KDE(warp="log").fit(SKEWED)
    plot.density(model, ax, mass=[0.5, 0.9], log_scale=log_scale)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear" if log_scale else "log")
    draws = model.sample(10_000, random_state=0)
    heights = model.pdf(draws) * (draws * np.log(10))[:, : 1 if log_scale else 2].prod(axis=1)
    inside = [np.mean(heights >= level) for level in ax.collections[1].levels]
    assert_allclose(inside, [0.9, 0.5], atol=0.015)


@pytest.mark.parametrize("spread", [0.01, 0.3, 1, 4, 60])
def test_ticks_on_a_log_axis_do_not_collide(spread):
    _, small = plt.subplots(figsize=(3, 3))
    plot.density(np.exp(spread * NORMAL[:500, 0]), small, log_scale=True).figure.canvas.draw()
    low, high = small.get_xlim()
    labels = [own for own in small.get_xticklabels() if low <= own.get_position()[0] <= high]
    assert len(labels) >= 2
    for a, b in itertools.pairwise(labels):
        assert not a.get_window_extent().overlaps(b.get_window_extent())
    plt.close("all")


def test_a_log_axis_of_the_density_shows_true_tails(ax):
    model = KDE(0.1).fit(NORMAL[:, 0])
    x, drawn = plot.density(model, ax, log_scale=(False, True)).lines[0].get_data()
    assert ax.get_yscale() == "log"
    assert_allclose(drawn[drawn > 0], model.pdf(x[drawn > 0]), rtol=1e-5)


def test_a_neighbour_density_on_log_axes(ax):
    model = KNNDensity(50).fit(SKEWED[:, 0])
    x, drawn = plot.density(model, ax, log_scale=True, limits=(0.1, 10)).lines[0].get_data()
    assert_allclose(drawn, model.pdf(x) * x * np.log(10))
    assert_allclose(x[[0, -1]], [0.1, 10])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SKEWED, {"log_scale": "yes"}, "log_scale takes"),
        (SKEWED, {"log_scale": (True,) * 3}, "a pair"),
        (SKEWED[:, 0], {"log_scale": True, "limits": (0, 5)}, "must be positive"),
        (NORMAL[:, 0] - 50, {"log_scale": True}, "needs positive values"),
        ([1, np.nan], {}, "NaN at row 1"),
    ],
)
def test_what_cannot_be_drawn_says_why(data, options, message, ax):
    with pytest.raises(ValueError, match=message):
        plot.density(data, ax, **options)


def test_few_skewed_rows_lose_no_mass_below_zero(ax):
    x = np.exp(3 * np.random.default_rng(0).normal(size=60))
    assert KDE().fit(x).cdf(0) > 0.02
    plot.density(x, ax)
    u, heights = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert np.trapezoid(heights, np.log10(u)) > 0.99


def test_the_rows_of_a_stack_choose_its_scale_and_not_its_draws(ax):
    model = AutoDensity().fit(np.exp(3 * np.random.default_rng(0).normal(size=60)))
    assert plot.density(model, ax).get_xscale() == "log"


def test_counts_with_many_zeros_stay_on_a_linear_axis(ax):
    counts = np.random.default_rng(0).negative_binomial(1, 0.15, 4000)
    assert plot.density(counts, ax).get_xscale() == "linear"


@pytest.mark.parametrize(("bandwidth", "lined"), [(0.002, False), (0.1, True)])
def test_lines_go_where_they_would_hide_the_fills(bandwidth, lined, ax):
    plot.density(KDE(bandwidth).fit(np.random.default_rng(0).random((500, 2))), ax)
    assert (np.max(ax.collections[1].get_linewidth()) > 0) == lined
