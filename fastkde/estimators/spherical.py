"""The kernel density estimator for latitudes and longitudes."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.sphere import ring_area, unit_vectors
from fastkde._grids.axes import read_limits
from fastkde._grids.grid import Grid
from fastkde._grids.polygons import MultiPolygon
from fastkde._inputs.by_label import by_column
from fastkde._inputs.parameters import read_choice, read_fraction, read_lengths
from fastkde._inputs.places import check_places
from fastkde._inputs.tables import Table, read_samples
from fastkde._models.model import Model
from fastkde._models.sphere import GLOBE, NARROWEST, Sphere, SphereKernel
from fastkde._runtime.arrays import for_loops
from fastkde._selection.samples import Samples, read_weighted
from fastkde._selection.sphere import choose_angle
from fastkde.estimators.kernel_estimator import KernelEstimator
from fastkde.estimators.questions import SampledDensity


class SphericalKDE(SampledDensity, KernelEstimator):
    """Kernel density estimation on a sphere, for rows of (latitude, longitude) in degrees.

    The kernel is von Mises-Fisher, with ``κ = (radius / bandwidth)²``. For the angle θᵢ from a
    query to sample i, the density for each unit of area is::

        p(q) = Σ wᵢ exp(κ (cos θᵢ - 1)) / (2π bandwidth² (1 - exp(-2κ)) Σ wᵢ)

    Longitudes may have any value. Columns whose names put the longitude first are refused.

    Parameters
    ----------
    bandwidth : float or "auto", default "auto"
        A length in the unit of the radius. Well below the radius, it is the standard deviation of
        a Gaussian along the surface. "auto" maximises the leave-one-out likelihood.
    radius : float, default 6371.0088
        The Earth's mean radius in kilometres, so that densities are per square kilometre. With 1,
        lengths are in radians and densities are per steradian.
    rtol : float, default 1e-6
        Every log-density is within ``rtol + 1e-12 * max(1, abs(log p))`` of the plain sum, once
        places are rounded to about 1e-16 of the radius.
    weight_type : {"relative", "frequency"}, default "relative"
        Whether only the ratios of the weights matter, or a weight counts copies of its row.
    bw_adjust : float, default 1.0
        Multiplies the bandwidth.

    Attributes
    ----------
    bandwidth_ : float
        In the unit of the radius.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (2,)
        Present if X had named columns.

    Examples
    --------
    >>> model = SphericalKDE(bandwidth=100).fit([[-17.7, 178.1], [-16.8, -179.9]])
    >>> model.score_samples([[-17, 180], [90, 0]]).round(2)
    array([  -11.68, -5243.89])
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        radius: float = 6371.0088,
        rtol: float = 1e-6,
        weight_type: str = "relative",
        bw_adjust: float = 1.0,
    ) -> None:
        self.bandwidth = bandwidth
        self.radius = radius
        self.rtol = rtol
        self.weight_type = weight_type
        self.bw_adjust = bw_adjust

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the samples and choose the bandwidth.

        Parameters
        ----------
        X : array-like of shape (n, 2)
            Latitudes and longitudes in degrees.
        y : ignored
        sample_weight : array-like of shape (n,), optional
            A row of weight 0 counts as deleted.

        Returns
        -------
        self
        """
        rtol, frequencies = self._read_settings()
        table: Any = check_places(read_samples(X))
        samples, present = read_weighted(
            table, sample_weight, "sample_weight", frequencies=frequencies, copy=False
        )
        samples = samples._replace(points=unit_vectors(samples.points))
        fitted: dict[str, Any] = {
            "vectors": samples.points,
            "weights": samples.weights,
            "frequencies": frequencies,
            "present": present,  # which rows have weight, if not all
            "absent_points": None if present is None else for_loops(table.values[~present]),
            **self._choose_kernel(samples)._asdict(),
            "rtol": rtol,
            "early_calls": {},
        }
        return self._adopt(_model_of(fitted), fitted, samples.columns)

    @property
    def bandwidth_(self) -> float:
        self._require_fitted()
        return self._fitted["bandwidth"]

    def loo_score_samples(self) -> np.ndarray:
        """Compute the log-density at each training row, as the other rows estimate it.

        A frequency weight loses one copy, or all of it if it is under 1. A row of weight 0 was
        never in the model, and gets its plain log-density.

        Returns
        -------
        ndarray of shape (n,)
        """
        self._require_fitted()
        logs = self._engine.log_density_left_out(frequencies=self._fitted["frequencies"])
        return self._with_absent_rows(logs, self._fitted)

    def grid(self, size: Any = None, *, limits: Any = None, tol: float = 1e-4) -> Grid:
        """The density for each unit of area, on a regular grid of latitudes and longitudes.

        Cells shrink towards the poles, so a sum over the grid needs the cosine of the latitude.

        Parameters
        ----------
        size : int or pair of ints, optional
            The points on each axis. The default is 256, or more where that would not resolve the
            kernel.
        limits : ((south, north), (west, east)), optional
            In degrees, with None for the default, which covers the mass. Longitudes rise, so a
            grid across the date line runs from 170 to 190, or from -190 to -170.
        tol : float, default 1e-4
            The largest error, as a share of the largest true value on the grid.

        Returns
        -------
        Grid
            A named tuple ``(axes, density)``, with a row of the density for each latitude.
        """
        latitudes, longitudes = read_limits(by_column(limits, self._columns, "limits", None), 2)
        if any(abs(end or 0) > 90 for end in latitudes):
            raise ValueError(f"limits has the latitudes {latitudes}, outside -90 to 90.")
        grid = self._questions.grid(size, limits, tol)
        if longitudes == (None, None) and grid.axes[1].mean() < -180:
            grid.axes[1][:] += 360  # so that most of the places keep their usual longitudes
        return grid.named(grid.names or ("latitude", "longitude"))

    def contours(self, mass: float) -> MultiPolygon:
        """Outline the smallest region that holds a mass, which is where ``pdf >= levels(mass)``.

        Parameters
        ----------
        mass : float
            Strictly between 0 and 1.

        Returns
        -------
        MultiPolygon
            Its points are (longitude, latitude), as in GeoJSON, and it is cut at the date line.
            Its `area` is on the sphere, in the square of the radius's unit.

        Examples
        --------
        >>> round(SphericalKDE(bandwidth=10).fit([[60, 180]]).contours(0.95).area, -2)
        1900.0
        """
        # Swapping the coordinates mirrors a ring, so it must also run the other way.
        swapped = [
            [ring.clip(GLOBE.low, GLOBE.high)[::-1, ::-1].copy() for ring in polygon]
            for polygon in self._questions.contours(mass).polygons
        ]
        areas = np.array([sum(map(ring_area, polygon)) for polygon in swapped])
        polygons = [swapped[k] for k in np.argsort(-areas)]
        return MultiPolygon(polygons, float(areas.sum()) * self._fitted["radius"] ** 2)

    def _read_settings(self) -> tuple[float, bool]:
        """Check every parameter. Returns the tolerance, and whether weights are frequencies."""
        self._read_lengths()
        kind = read_choice(self.weight_type, ("relative", "frequency"), "weight_type")
        return read_fraction(self.rtol, "rtol"), kind == "frequency"

    def _read_lengths(self) -> tuple[float | None, float, float]:
        """The bandwidth, or None for "auto", the radius and the adjustment."""
        radius, adjustment = _length(self.radius, "radius"), _length(self.bw_adjust, "bw_adjust")
        if not isinstance(self.bandwidth, str):
            return _length(self.bandwidth, "bandwidth"), radius, adjustment
        read_choice(self.bandwidth, ["auto"], "A bandwidth that is not a number")
        return None, radius, adjustment

    def _choose_kernel(self, samples: Samples) -> SphereKernel:
        """For samples that are unit vectors."""
        given, radius, adjustment = self._read_lengths()
        bandwidth = (choose_angle(samples) * radius if given is None else given) * adjustment
        if not NARROWEST * radius <= bandwidth < math.inf:
            raise ValueError(
                f"The bandwidth is {bandwidth:.3g}, and must be finite and at least {NARROWEST} "
                "times the radius, since places are not known more finely."
            )
        return SphereKernel(bandwidth, radius)

    def _read_queries(self, Q: ArrayLike, argument: str = "Q") -> Table:
        return check_places(super()._read_queries(Q, argument))

    def _build_engine(self) -> Model:
        return _model_of(self._fitted)


def _length(value: Any, argument: str) -> float:
    if np.ndim(value):
        raise ValueError(f"{argument} must be one positive number, not {value!r}.")
    return read_lengths(value, 1, argument).item()


def _model_of(fitted: dict[str, Any]) -> Model:
    kernel = SphereKernel(fitted["bandwidth"], fitted["radius"])
    return Sphere(
        fitted["vectors"], fitted["weights"], kernel, fitted["rtol"], fitted["early_calls"]
    )
