"""Gaussian kernels in two and three dimensions, for any bandwidth matrix.

A Gaussian of width c is one of width a convolved with one of width b, where c² = a² + b². The
samples are spread over a lattice with the first, and the lattice is filtered with the second at the
grid's points. Whitening by a triangular matrix lets that filter go axis by axis. With widths in
lattice steps, all terms positive, and S the true sum, there are two errors on each axis:

- Summing over nodes in place of integrating changes every term by a factor within
  2 exp(−2π² (ab/c)²) of 1 (Poisson's formula).
- A Gaussian cut off where it has fallen to ρ loses at most ρ times a shifted copy of itself on each
  side, so at most 2ρ sup S in all.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import inverse_factor
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.lattice_loops import STENCIL, TAPS, convolve_axis, spread_samples
from fastkde._grids.patches import grid_steps, sum_by_patches
from fastkde._grids.task import NO_ERRORS, Axes, BoundedSums, GridTask, accumulate
from fastkde._runtime.elementary import LOG2_E
from fastkde._runtime.slices import run, task_count

_GAUSSIAN_REACH = 9.0
_COARSE_STEP = 1.5  # bandwidths: on a coarser grid, the kernel covers fewer points than nodes
_TOLERANCE_OF_PATCHES = 5e-5
_HEADROOM = 100  # how far the density may rise above the grid's peak before the bound fails
_LEAST_CUTOFF = 1e-300
_MOST_FILTER_SHARE = 0.95
_MOST_NODES = 1 << 24
_NODES_PER_ITEM = 32  # for each sample and grid point; a sparser lattice is slower than a tree
_TERMS_PER_TASK = 1 << 19
_HIGHER_ORDERS = 1.1  # covers the products of errors, and later terms of their series


class Box(NamedTuple):
    """The (d,) corners of a box that holds every sample within `reach` bandwidths of the grid."""

    low: np.ndarray
    high: np.ndarray
    reach: float


class SpreadSamples(NamedTuple):
    """Σ w exp(−|t − t(x)|² / 2 width²) at the nodes t, with t(x) = matrix (x − origin) + centre."""

    values: np.ndarray  # each side is a multiple of TAPS
    origin: np.ndarray
    matrix: np.ndarray  # lower triangular
    centre: np.ndarray
    width: float
    step: float  # in bandwidths
    relative_error: float
    cuts: int  # how many Gaussians were cut off on each axis to make it
    reach: float  # in bandwidths: samples farther than this from the grid may be left out

    def add_sums(
        self, task: GridTask, deviation: float, height: float, out: np.ndarray
    ) -> tuple[float, float]:
        """Add the sums of a Gaussian whose standard deviation is so many bandwidths.

        Returns the two parts of their error: a share of each sum, and an amount.
        """
        offsets = tuple(axis - start for axis, start in zip(task.axes, self.origin, strict=True))
        aliasing = self._widen(
            deviation / self.step, height, self.matrix, self.centre, offsets, out
        )
        far = task.total * max(math.exp(-0.5 * (self.reach / deviation) ** 2), 1e-280)
        return _HIGHER_ORDERS * (self.relative_error + aliasing), height * (
            self.lost(deviation) + far
        )

    def lost(self, deviation: float) -> float:
        """A bound on what cutting off the Gaussians takes from a sum."""
        cuts = 2 * self.values.ndim * (self.cuts + 1)
        return cuts * _cutoff(self.width) * self.highest(deviation)

    def highest(self, deviation: float) -> float:
        """A bound on the sum of that Gaussian over the lattice's samples, anywhere in space."""
        widening = deviation / self.step / self.width
        return _HIGHER_ORDERS * float(self.values.max()) * widening**self.values.ndim

    def coarsened(self) -> SpreadSamples:
        """The lattice of a Gaussian twice as wide, on nodes twice as far apart."""
        margin = STENCIL // 2
        sizes = [TAPS * task_count(size // 2 + STENCIL, TAPS) for size in self.values.shape]
        nodes = tuple(np.arange(float(size)) - margin for size in sizes)
        d = len(nodes)
        values = np.zeros(sizes)
        aliasing = self._widen(2 * self.width, 1.0, 2 * np.eye(d), np.zeros(d), nodes, values)
        return self._replace(
            values=values,
            matrix=self.matrix / 2,
            centre=self.centre / 2 + margin,
            step=2 * self.step,
            relative_error=self.relative_error + aliasing,
            cuts=self.cuts + 1,
        )

    def _widen(
        self,
        width: float,
        height: float,
        matrix: np.ndarray,
        centre: np.ndarray,
        axes: Axes,
        out: np.ndarray,
    ) -> float:
        """Add sums of this `width` at t = matrix q + centre on a grid. Returns the aliasing."""
        blur = math.sqrt(width**2 - self.width**2)
        joint = self.width * blur / width
        n_taps = TAPS * math.ceil(STENCIL * blur / self.width / TAPS)
        values, d = self.values, len(axes)
        # A shear fixes the order. Without one, the last and largest pass can go along whole rows.
        sheared = np.count_nonzero(matrix) > d
        order = list(range(d)) if sheared else list(reversed(range(d)))
        for k in order:
            before, length, after = values.shape[:k], values.shape[k], values.shape[k + 1 :]
            shifts = np.full(before, centre[k])
            for earlier in range(k if sheared else 0):
                shifts += (matrix[k, earlier] * axes[earlier]).reshape(-1, *[1] * (k - 1 - earlier))
            source = values.reshape(shifts.size, length, -1)
            values = out if k == order[-1] else np.zeros((*before, len(axes[k]), *after))
            scale = (height if k == 0 else 1.0) / (math.sqrt(2 * math.pi) * joint)
            taps = min(n_taps, length)
            per_task = 1 + _TERMS_PER_TASK // (taps * (source.shape[2] + 4))
            arguments = (
                shifts.reshape(-1),
                matrix[k, k] * axes[k],
                _decay(blur),
                scale,
                taps,
                per_task,
            )
            n_tasks = task_count(shifts.size * len(axes[k]), per_task)
            run(convolve_axis, n_tasks, source, *arguments, values.reshape(-1))
        return _aliasing(joint, d)


def sum_gaussians(task: GridTask) -> BoundedSums | None:
    """The sums of a Gaussian kernel, or None if no lattice of a usable size meets the tolerance."""
    steps = grid_steps(task)
    log_volume = task.model.bandwidth.log_volume()
    coarse = steps is not None and np.log(steps / _COARSE_STEP).sum() > log_volume
    if coarse and task.tol >= _TOLERANCE_OF_PATCHES and (found := sum_by_patches(task)):
        return found
    box = box_in_reach(task, _GAUSSIAN_REACH)
    if box is None or (lattice := spread_on_lattice(task, 1.0, box)) is None:
        return None
    # Narrower Gaussians lose less where they are cut off. Half of the allowance is left as slack.
    if task.floor is not None and (lost := lattice.lost(1.0)) > task.tol * task.floor / 2:
        cutoff = _cutoff(lattice.width) * task.tol * task.floor / (4 * lost)
        lattice = spread_on_lattice(task, 1.0, box, max(cutoff, _LEAST_CUTOFF)) or lattice
    sums = np.zeros([len(axis) for axis in task.axes])
    share, amount = lattice.add_sums(task, 1.0, 1.0, sums)
    return BoundedSums(sums.ravel(), NO_ERRORS, share, amount)


def box_in_reach(task: GridTask, reach: float) -> Box | None:
    """The box of the samples within `reach` bandwidths of the grid, or None if it is empty."""
    ends = np.array([(axis[0], axis[-1]) for axis in task.axes]).T
    margins = reach * task.model.bandwidth.scales
    low, high = column_ranges(task.model.points)
    low = np.maximum(low, np.nextafter(ends[0] - margins, -np.inf))
    high = np.minimum(high, np.nextafter(ends[1] + margins, np.inf))
    return None if (low > high).any() else Box(low, high, reach)


def spread_on_lattice(
    task: GridTask, deviation: float, box: Box, cutoff: float | None = None
) -> SpreadSamples | None:
    """Spread the samples for Gaussians of at least this `deviation`, in bandwidths.

    They are cut off as near to a height of `cutoff` as the tolerance allows. Returns None if the
    lattice would be too large, or could not meet the tolerance.
    """
    points, d, tol = task.model.points, len(task.axes), min(task.tol, 1e-3)
    width = STENCIL / 2 / math.sqrt(-2 * math.log(cutoff or tol / (2 * d * _HEADROOM)))
    joint = math.sqrt(math.log(5 * d / tol) / 2) / math.pi  # ab / c
    if (least := joint / math.sqrt(_MOST_FILTER_SHARE)) > width and cutoff is None:
        return None
    width = max(width, least)
    filter_share = (joint / width) ** 2  # b² / c²
    step = deviation * math.sqrt(1 - filter_share) / width
    matrix = inverse_factor(task.model.bandwidth.root()) / step

    low, high, reach = box
    origin = low + (high - low) / 2
    extents = loose = np.abs(matrix) @ np.maximum(high - origin, origin - low)
    if task.model.bandwidth.factor is not None and np.prod(2 * extents) > 4 * len(points) + 2**16:
        # Correlated samples fill little of their box.
        with np.errstate(over="ignore", invalid="ignore"):
            farthest = np.abs(column_ranges((points - origin) @ matrix.T)).max(axis=0)
        extents = np.fmin(extents, farthest)
    sizes = TAPS * np.ceil((2 * extents + STENCIL + 4) / TAPS)
    lengths = [len(axis) for axis in task.axes]
    grown = np.array(lengths) / sizes  # by each pass of the filter, which may go in either order
    largest = np.prod(sizes) * max(1, *np.cumprod(grown[:-1]), *np.cumprod(grown[:0:-1]))
    if not largest <= min(
        _MOST_NODES, _NODES_PER_ITEM * (len(points) + math.prod(lengths)) + 2**16
    ):
        return None

    shape = tuple(map(int, sizes))
    arguments = (points, task.weights, origin, matrix, shape, _decay(width))
    values = accumulate(spread_samples, len(points), STENCIL**d // 4, math.prod(shape), *arguments)
    rounding = 1e-14 * float(loose.sum())
    return SpreadSamples(
        values.reshape(shape), origin, matrix, sizes / 2, width, step, rounding, 1, reach
    )


def _decay(width: float) -> float:
    return -0.5 * LOG2_E / width**2


def _cutoff(width: float) -> float:
    """The height of the spreading Gaussian at the end of its stencil. Filters reach as low."""
    return math.exp(-0.5 * (STENCIL / 2 / width) ** 2)


def _aliasing(width: float, d: int) -> float:
    return 2 * d * math.exp(-2 * (math.pi * width) ** 2)
