"""Corner plots, checked through the paths and texts that they draw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.path import Path
from scipy import stats

from fastkde import KDE, GaussianDensity, KNNDensity, plot

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(3000, 3))
CHAIN = pd.DataFrame({"a": Z[:, 0], "b": Z[:, 0] ** 2 + 0.3 * Z[:, 1], "c": np.abs(Z[:, 2])})


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def panel(fig, row, column):
    return fig.axes[row * round(len(fig.axes) ** 0.5) + column]


def enclosed(ax, points, weights=None, chain=0):
    """The share of the points inside each of a chain's filled contours, smallest first."""
    fills = [own for own in ax.collections if isinstance(own, ContourSet) and own.filled][chain]
    bands = [
        sum(Path(ring).contains_points(points) for ring in rings) % 2 for rings in fills.allsegs
    ]
    return np.cumsum([np.average(band, weights=weights) for band in bands[::-1]])


@pytest.mark.parametrize("weighted", [False, True])
def test_contours_enclose_their_share_of_the_chain(weighted):
    weights = np.exp(0.7 * Z[:, 0]) if weighted else None
    fig = plot.corner(CHAIN, weights=weights, bounds={"c": (0, None)})
    for row, column in [(1, 0), (2, 0), (2, 1)]:
        found = enclosed(panel(fig, row, column), CHAIN.to_numpy()[:, [column, row]], weights)
        assert found == pytest.approx([0.68, 0.95], abs=0.012)
    x, density = panel(fig, 0, 0).lines[0].get_data()
    assert density == pytest.approx(stats.norm.pdf(x, 0.7 * weighted), abs=0.04)
    x, density = panel(fig, 2, 2).lines[0].get_data()
    assert x[0] == panel(fig, 2, 2).get_xlim()[0] == panel(fig, 2, 0).get_ylim()[0] == 0
    assert density[0] == pytest.approx(0.8, abs=0.1)
    assert not panel(fig, 0, 1).get_visible()


def test_awkward_columns_keep_their_shares():
    X = np.column_stack(
        [Z[:, 0], 1e-9 * Z[:, 0] + 1e-6, Z[:, 1] / Z[:, 2], RANDOM.poisson(3, len(Z))]
    )
    fig = plot.corner(X, mass=0.9)
    for row, column in [(1, 0), (2, 0), (3, 0), (3, 2)]:
        assert enclosed(panel(fig, row, column), X[:, [column, row]]) == pytest.approx(
            0.9, abs=0.02
        )
    assert panel(fig, 2, 2).get_xlim()[1] < 60


def test_a_model_is_drawn_by_its_marginals_even_in_a_close_view():
    model = GaussianDensity().fit(CHAIN)
    draws = model.sample(20_000, random_state=0)
    fig = plot.corner(model, mass=[0.5, 0.9], limits={"a": (0, 1)})
    assert enclosed(panel(fig, 1, 0), draws[:, :2]) == pytest.approx([0.5, 0.9], abs=0.012)
    x, density = panel(fig, 1, 1).lines[0].get_data()
    assert density == pytest.approx(model.marginal("b").pdf(x), abs=1e-4)
    assert panel(fig, 2, 0).get_xlim() == (0, 1)


def test_a_second_chain_is_matched_by_name_and_widens_the_view():
    fig = plot.corner(CHAIN, label="_first $x$", truths={"b": -9})
    other = CHAIN[["c", "a"]] + [0, 20]
    assert plot.corner(other, fig=fig, label="second") is fig
    found = enclosed(panel(fig, 2, 0), other[["a", "c"]].to_numpy(), chain=1)
    assert found == pytest.approx([0.68, 0.95], abs=0.012)
    low, high = panel(fig, 1, 0).get_xlim()
    assert low < -2.5
    assert high > 22.5
    assert panel(fig, 1, 0).get_ylim()[0] < -9
    assert [line.get_xdata()[0] for line in panel(fig, 2, 1).lines] == [-9]
    assert [line.get_ydata()[0] for line in panel(fig, 1, 0).lines] == [-9]
    (legend,) = fig.legends
    assert [text.get_text() for text in legend.get_texts()] == ["_first $x$", "second"]
    first, second = (line.get_color() for line in panel(fig, 0, 0).lines)
    assert first != second


def test_text_stays_text_and_inside_the_figure():
    names = [r"$\frac{$", "a rather long name for the second column"]
    fig = plot.corner(pd.DataFrame(Z[:300, :2] * 1e4 + 1e8, columns=names), label=r"$\oops$")
    fig.canvas.draw()
    assert panel(fig, 1, 0).get_xlabel() == names[0]
    assert panel(fig, 1, 0).get_ylabel().split() == names[1].split()
    for ax in (panel(fig, 1, 0), panel(fig, 1, 1)):
        assert ax.get_tightbbox().min.min() >= 0
    fig = plot.corner(Z[:300, 0], labels=r"$\mu$", parse_math=True)
    assert fig.axes[0].xaxis.label.get_parse_math()


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (CHAIN.assign(b=2.0), {}, ValueError, "one value throughout column 'b'"),
        (CHAIN, {"bounds": {"a": (0, None)}}, ValueError, "outside the bounds"),
        (CHAIN, {"bounds": {"z": (0, None)}}, ValueError, "names the column 'z'"),
        (CHAIN, {"truths": [1, 2]}, ValueError, "truths needs 3 entries"),
        (CHAIN, {"weights": [1, 2]}, ValueError, "weights has shape"),
        (Z[:3], {"weights": [1, 1e-9, 0]}, ValueError, "amount to 1 sample"),
        (CHAIN, {"mass": 1}, ValueError, "mass must"),
        (CHAIN, {"limits": {"a": (50, None)}}, ValueError, "low < high"),
        (CHAIN, {"fig": "paper"}, TypeError, "Matplotlib figure"),
        (np.eye(31), {}, ValueError, "at most 30 columns"),
        (KDE(1).fit(CHAIN), {"bounds": {"c": (0, 9)}}, ValueError, "A model has its own"),
        (KNNDensity(), {}, TypeError, "no marginals"),
        (KDE(), {}, ValueError, "not fitted"),
    ],
)
def test_bad_arguments_are_named_and_open_no_figure(data, options, error, message):
    with pytest.raises(error, match=message):
        plot.corner(data, **options)
    assert not plt.get_fignums()


def test_a_figure_takes_only_chains_that_fit_it():
    fig = plot.corner(CHAIN[:300])
    with pytest.raises(ValueError, match="'z' must match"):
        plot.corner(CHAIN.rename(columns={"a": "z"}), fig=fig)
    with pytest.raises(ValueError, match="has 3 columns, and X has 2"):
        plot.corner(Z[:, :2], fig=fig)
    with pytest.raises(ValueError, match="must be empty"):
        plot.corner(CHAIN, fig=plt.subplots()[0])


ODD = {
    "few rows": (Z[:8, :2], {}),
    "nearly constant": (np.column_stack([Z[:, 0], np.arange(len(Z)) == 7]), {}),
    "vast weights": (Z[:50, :2], {"weights": np.repeat([1e300, 1e-300], 25)}),
    "angle": (Z[:500, :2], {"period": [6, None]}),
    "limits past a bound": (CHAIN[["a", "c"]], {"bounds": {"c": (0, 9)}, "limits": {"c": (-2, 9)}}),
}


@pytest.mark.parametrize("case", ODD)
def test_odd_samples_give_curves_of_mass_one(case):
    fig = plot.corner(ODD[case][0], **ODD[case][1])
    x, density = panel(fig, 0, 0).lines[0].get_data()
    assert np.diff(x) @ (density[1:] + density[:-1]) / 2 == pytest.approx(1, abs=0.05)
    assert panel(fig, 1, 0).collections
