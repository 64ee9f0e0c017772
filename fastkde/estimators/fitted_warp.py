"""The `warp_` of a fitted estimator."""

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.warp import Identity, Warp
from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import read_queries


class FittedWarp:
    """The map g under which a density was estimated. It is false if it leaves every column as is.

    Call it on points of shape (m, d), or (m,) for one variable, to get g in the same shape.

    Attributes
    ----------
    formulas : list of d strings
        g for each column, as a function of x.
    """

    def __init__(self, warp: Warp | None, columns: Columns) -> None:
        self._warp, self._columns = warp or Warp([Identity()] * columns.width), columns
        self.formulas = [own.describe() for own in self._warp.columns]

    def __call__(self, X: ArrayLike) -> np.ndarray:
        return self._shaped(self._warp(self._read(X)), X)

    def inverse(self, X: ArrayLike) -> np.ndarray:
        """The points whose images under g these are."""
        return self._shaped(self._warp.inverse(self._read(X)), X)

    def log_slope(self, X: ArrayLike) -> np.ndarray:
        """log |g′| at each point, summed over the columns. Returns shape (m,)."""
        return self._warp.log_slope(self._read(X))

    def __bool__(self) -> bool:
        return bool(self._warp.axes)

    def __repr__(self) -> str:
        names = self._columns.names or range(self._columns.width)
        terms = (f"{names[axis]!r}: {self.formulas[axis]}" for axis in self._warp.axes)
        return f"Warp({', '.join(terms)})"

    def _read(self, X: ArrayLike) -> np.ndarray:
        return read_queries(X, self._columns, "warp_", "X").points()

    def _shaped(self, points: np.ndarray, X: ArrayLike) -> np.ndarray:
        return points.ravel() if np.ndim(X) < 2 else points
