"""The region of a 2-D grid that reaches a level, as polygons that mapping tools can read."""

from typing import Any

import numpy as np

from fastkde._grids.task import Axes

Polygon = list[np.ndarray]  # closed (k, 2) rings: the outline anticlockwise, then holes clockwise


class MultiPolygon:
    """A region made of polygons, which may have holes.

    ``shapely.geometry.shape(region)`` loads it, and so does any tool that reads GeoJSON.

    Attributes
    ----------
    polygons : list of lists of ndarrays of shape (k, 2)
        Each polygon's outline, anticlockwise, and then its holes, clockwise. The last point of
        every ring repeats the first. The largest polygon comes first.
    area : float
        Of all the polygons, less their holes.
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(self, polygons: list[Polygon], area: float | None = None) -> None:
        """The `area` is needed only if the coordinates are not those of a plane."""
        self.polygons = polygons
        self.area = float(sum(map(plane_area, polygons))) if area is None else area

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """The region as a GeoJSON geometry, which `json.dumps` can write."""
        coordinates = [[ring.tolist() for ring in polygon] for polygon in self.polygons]
        return {"type": "MultiPolygon", "coordinates": coordinates}

    def __repr__(self) -> str:
        count, holes = len(self.polygons), sum(len(rings) - 1 for rings in self.polygons)
        return f"MultiPolygon(polygons={count}, holes={holes}, area={self.area:.6g})"


def polygons_above(axes: Axes, values: np.ndarray, level: float) -> list[Polygon]:
    """Where finite `values[i, j]`, at `(axes[0][i], axes[1][j])`, reach a level; largest first.

    The axes ascend strictly, and may be uneven. Values are taken to be linear between the grid's
    points, and polygons are closed along its edges.
    """
    import contourpy

    heights = values.T - level
    # A point at or next to the level would put two vertices in one place, and make a ring invalid.
    least = 1e-6 * (abs(level) or np.abs(heights).max() or 1.0)
    close = np.abs(heights) < least
    heights[close] = np.where(heights[close] < -1e-3 * least, -least, least)
    tracer = contourpy.contour_generator(axes[0], axes[1], heights, fill_type="OuterOffset")
    traced: Any = tracer.filled(0.0, np.inf)
    polygons = []
    for points, offsets in zip(*traced, strict=True):
        outline, *holes = np.split(points, offsets[1:-1])
        if _signed_area(outline) > 0:
            polygons.append([outline, *(hole for hole in holes if _signed_area(hole) < 0)])
    return sorted(polygons, key=plane_area, reverse=True)


def plane_area(polygon: Polygon) -> float:
    return sum(map(_signed_area, polygon))


def _signed_area(ring: np.ndarray) -> float:
    """Positive for an anticlockwise ring."""
    x, y = (ring - ring[0]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
