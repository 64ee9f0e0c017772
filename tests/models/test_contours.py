"""`contours` against closed forms and fresh draws, and `Grid.to_xarray`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import shapely
from shapely.geometry import shape

from fastkde import KDE


def ring(n=400):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    return 5 * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("mass", [0.1, 0.68, 0.99])
def test_a_normal_density_has_an_ellipse(mass):
    H = np.array([[4e6, 1.8], [1.8, 1e-6]])
    region = KDE(H).fit([[1e5, 3.0]]).contours(mass)
    area = -2 * np.pi * np.log1p(-mass) * np.sqrt(np.linalg.det(H))
    assert region.area == pytest.approx(area, rel=0.01)
    assert [len(rings) for rings in region.polygons] == [1]


def test_a_ring_keeps_its_hole_and_loads_in_mapping_tools():
    geopandas = pytest.importorskip("geopandas")
    region = KDE(0.5).fit(np.vstack([ring(), [[20, 0]] * 20])).contours(0.9)
    loaded = shape(json.loads(json.dumps(region.__geo_interface__)))
    assert loaded.is_valid
    assert loaded.area == pytest.approx(region.area, rel=1e-12)
    assert [len(part.interiors) for part in loaded.geoms] == [1, 0]
    assert loaded.geoms[0].exterior.is_ccw
    assert not loaded.geoms[0].interiors[0].is_ccw
    assert geopandas.GeoSeries([region]).area[0] == pytest.approx(region.area)
    assert repr(pickle.loads(pickle.dumps(region))) == repr(region)


def test_a_region_is_closed_along_bounds():
    region = KDE(1, bounds=[(0, None), (0, None)]).fit([[0, 0]]).contours(0.9)
    assert shape(region).bounds[:2] == (0, 0)
    assert region.area == pytest.approx(-np.pi / 2 * np.log(0.1), rel=0.01)


RANDOM = np.random.default_rng(0)
AWKWARD = {
    "heavy tails": (KDE(0.3), RANDOM.standard_cauchy((300, 2))),
    "adaptive": (KDE("scott", adaptive=True), RANDOM.standard_t(2, (300, 2))),
    "warped": (KDE(0.4, warp="log"), RANDOM.lognormal(0, 2, (300, 2))),
    "far apart": (KDE(0.5), RANDOM.normal(size=(300, 2)) + 1e5 * (np.arange(300) % 3)[:, None]),
    "cycle": (KDE(0.3, period=[6, None]), RANDOM.normal(size=(300, 2))),
    "compact": (KDE(0.8, kernel="epanechnikov"), RANDOM.normal(size=(300, 2))),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("mass", [0.5, 0.95])
def test_a_region_holds_its_mass(case, mass):
    model, X = AWKWARD[case]
    region, draws = shape(model.fit(X).contours(mass)), model.sample(40_000, 1)
    assert region.is_valid
    inside = shapely.contains_xy(region, *draws.T)
    assert inside.mean() == pytest.approx(mass, abs=0.008)
    assert (inside != (model.pdf(draws) >= model.levels(mass))).mean() < 0.003


def test_a_plateau_at_the_level_is_inside():
    region = KDE(1, kernel="tophat").fit([[0, 0]]).contours(0.5)
    assert region.area == pytest.approx(np.pi, rel=0.02)


def test_contours_refuses_other_widths_and_masses():
    with pytest.raises(ValueError, match="needs 2 columns"):
        KDE(1).fit([0, 1]).contours(0.5)
    with pytest.raises(ValueError, match=r"from 0\.0001 to 0\.9999"):
        KDE(1).fit([[0, 0]]).contours(1 - 1e-9)
    for mass in (0, 1, [0.5, 0.9]):
        with pytest.raises(ValueError, match="one number strictly between"):
            KDE(1).fit([[0, 0]]).contours(mass)


def test_a_grid_becomes_a_named_raster():
    pytest.importorskip("xarray")
    grid = KDE(1).fit(pd.DataFrame(ring(), columns=["east", "north"])).grid((5, 7))
    axes, density = pickle.loads(pickle.dumps(grid))
    raster = pickle.loads(pickle.dumps(grid)).to_xarray()
    assert raster.dims == ("east", "north")
    assert raster.sel(east=axes[0][1], north=axes[1][4]) == density[1, 4]
    assert KDE(1).fit(ring()).grid(4).to_xarray().dims == ("x0", "x1")
    assert KDE(1).fit(pd.Series([1.0, 2.0], name="age")).grid(4).to_xarray().dims == ("age",)
