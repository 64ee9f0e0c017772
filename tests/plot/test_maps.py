"""Maps of a `SphericalKDE`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.legend import Legend

from fastkde import SphericalKDE, plot
from tests.oracles.sphere import cluster, uniform
from tests.plot.test_plot import notes


@pytest.fixture(autouse=True)
def with_no_figure():
    plt.close("all")
    yield
    plt.close("all")


def key_of(ax):
    (key,) = (artist for artist in ax.artists if isinstance(artist, Legend))
    return [text.get_text() for text in key.get_texts()]


@pytest.mark.parametrize("spread", [0.01, 200])
def test_a_cluster_on_the_date_line_is_whole_and_round(spread):
    ax = plot.density(SphericalKDE(spread).fit([[60, 180]]), mass=[0.5, 0.9])
    assert not notes(ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), key_of(ax)) == (
        "longitude",
        "latitude",
        ["50%", "90%"],
    )
    (ring,) = ax.collections[1].allsegs[0]
    width, height = np.ptp(ax.transData.transform(ring), axis=0)
    assert width / height == pytest.approx(1, abs=0.02)
    assert np.ptp(ring[:, 1]) * 111.195 == pytest.approx(2 * 2.146 * spread, rel=0.01)
    ticks = [label.get_text() for label in ax.get_xticklabels()]
    assert "180°" in ticks and ticks[0].endswith("°E") and ticks[-1].endswith("°W")


@pytest.mark.parametrize("pole", [90, -90])
def test_a_pole_is_seen_from_above(pole):
    ax = plot.density(SphericalKDE(300).fit(cluster((pole, 0), 500, 300)))
    assert ax.name == "polar" and not notes(ax)
    centre, first, second = ax.transData.transform([(1, pole), (0, 0.9 * pole), (1, 0.9 * pole)])
    assert centre == pytest.approx(ax.transAxes.transform((0.5, 0.5)))
    (a, b), (c, d) = first - centre, second - centre
    assert np.sign(a * d - b * c) == np.sign(pole)  # east is anticlockwise about the north pole


def test_geographic_axes_get_radians():
    ax = plot.density(SphericalKDE(300).fit([[40, -100]]), plt.subplot(projection="mollweide"))
    (ring,) = ax.collections[1].allsegs[-1]
    assert np.degrees(ring.mean(axis=0)) == pytest.approx([-100, 40], abs=0.5)
    assert not notes(ax)


def test_an_even_density_looks_even():
    assert key_of(plot.density(SphericalKDE().fit(uniform(3000)))) == ["100%"]


def test_strays_and_limits_leave_mass_out_of_view_and_the_map_says_so():
    model = SphericalKDE().fit(np.vstack([cluster((50, 8), 1, 490), uniform(10)]))
    ax = plot.density(model)
    assert notes(ax) == ["2% of the mass is out of view"] and np.ptp(ax.get_xlim()) < 0.5
    half = plot.density(
        SphericalKDE(50).fit([[0, 180]]), plt.subplots()[1], limits=[None, (180, 185)]
    )
    assert notes(half) == ["50% of the mass is out of view"]
    with pytest.raises(ValueError, match="does not apply to a map"):
        plot.density(model, log_scale=True)
