"""The public KD-tree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._inputs.parameters import read_choice, read_count
from fastkde._inputs.pickles import stamp, unstamp
from fastkde._inputs.tables import Table, check_total_weight, read_queries, read_samples
from fastkde._inputs.weight_loops import weight_sums
from fastkde._neighbours.counting import ROUNDING
from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.arrays import for_loops
from fastkde._tree.build import METRICS


class KDTree:
    """Exact nearest-neighbour and radius searches among fixed samples.

    Parameters
    ----------
    X : array-like of shape (n, d) or (n,)
        The samples. They are copied.
    metric : {"euclidean", "manhattan", "chebyshev"}, default "euclidean"

    Attributes
    ----------
    n, d : int
        The shape of the samples.
    metric : str

    Examples
    --------
    >>> KDTree([0, 3, 7]).query([6], k=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """

    __module__ = "fastkde"  # pickles name the public path, so this file can move

    def __init__(self, X: ArrayLike, *, metric: str = "euclidean") -> None:
        read_choice(metric, METRICS, "metric")
        samples = read_samples(X)
        self._build(samples.points(copy=True), metric, samples.columns)

    def _build(self, points: np.ndarray, metric: str, columns: Columns) -> None:
        self._search, self._columns = NeighbourSearch(points, metric), columns
        self._search.prepare()
        self.metric = metric
        self.n, self.d = points.shape

    def query(self, Q: ArrayLike, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Find the k nearest samples of each query.

        Parameters
        ----------
        Q : array-like of shape (m, d), or (m,) for one variable
        k : int, default 1

        Returns
        -------
        distances : ndarray of shape (m, k)
        indices : ndarray of int64, of shape (m, k)
            Rows of `X`, nearest first. Among equal distances, lower rows come first.
        """
        return self._search.nearest(self._read(Q).points(), self._read_k(k))

    def kth_distance(self, Q: ArrayLike, k: int) -> np.ndarray:
        """Find the distance from each query to its k-th nearest sample, in memory of order m.

        Parameters
        ----------
        Q : array-like of shape (m, d), or (m,) for one variable
        k : int

        Returns
        -------
        ndarray of shape (m,)
        """
        k = self._read_k(k)
        return self._read(Q).map(lambda points: self._search.kth_distance(points, k))

    def query_radius(self, Q: ArrayLike, r: ArrayLike, *, count_only: bool = False) -> np.ndarray:
        """Find the samples whose distance, as `query` returns it, is at most `r`.

        Parameters
        ----------
        Q : array-like of shape (m, d), or (m,) for one variable
        r : float or array-like of shape (m,)
            One radius, or one for each query.
        count_only : bool, default False

        Returns
        -------
        ndarray of shape (m,)
            The counts as int64, or else objects: for each query, an array of rising rows of `X`.
        """
        points = self._read(Q).points()
        find = self._search.count_within if count_only else self._search.rows_within
        return find(points, _read_radii(r, len(points)))

    def _read(self, Q: ArrayLike) -> Table:
        return read_queries(Q, self._columns, "KDTree")

    def _read_k(self, k: int) -> int:
        return read_neighbour_count(k, "k", self.n)

    def __repr__(self) -> str:
        return f"KDTree(<{self.n} × {self.d}>, metric={self.metric!r})"

    def __getstate__(self) -> dict[str, Any]:
        points, names = self._search.points, self._columns.names
        return stamp({"points": points, "metric": self.metric, "names": names})

    def __setstate__(self, stored: dict[str, Any]) -> None:
        state = unstamp(stored)
        points = for_loops(state["points"])
        self._build(points, state["metric"], Columns(points.shape[1], state["names"]))


def total_weight(weights: np.ndarray | None, n: int) -> float:
    """How many samples n rows stand for."""
    if weights is None:
        return n
    total = weight_sums(weights, 1.0)[0]
    check_total_weight(total)
    return total


def read_neighbour_count(value: Any, argument: str, total: float, weighted: bool = False) -> int:
    """A number of neighbours that samples with this `total` count or weight can supply."""
    k = read_count(value, argument)
    if k > (total + total * ROUNDING if weighted else total):
        supply = (
            f"sample_weight adds up to only {total:g}. Weights count as repeats of a row, "
            "so scale relative weights to a mean of 1"
            if weighted
            else f"X has only {total:.0f} sample{'s' * (total != 1)}"
        )
        raise ValueError(f"{argument} is {k}, but {supply}.")
    return k


def _read_radii(r: ArrayLike, m: int) -> np.ndarray:
    radii = real_array(r, "r")
    if radii.shape not in ((), (m,)):
        raise ValueError(f"r must be a number or one for each query, ({m},), not {radii.shape}.")
    if np.count_nonzero(valid := radii >= 0) < radii.size:
        place = f" at row {valid.argmin()}" if radii.ndim else ""
        raise ValueError(f"r is {radii.flat[valid.argmin()]}{place}; a radius must be at least 0.")
    return np.full(m, radii, np.float64)
