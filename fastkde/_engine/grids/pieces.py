"""Every built-in kernel in one dimension: the samples in each short piece act at their centroid.

No kernel has a jump or a kink within a piece. So by Taylor's theorem, a piece of weight W and
length at most δ moves a sum by at most W δ² max|k″| / 8.
"""

import math

import numpy as np

from fastkde._core.kernels import COSINE, EPANECHNIKOV, EXPONENTIAL, GAUSSIAN, LINEAR, TOPHAT
from fastkde._core.pieces import Cells, find_edges, index_breaks, merge_samples, sum_pieces
from fastkde._core.tree import EUCLIDEAN, LEAF
from fastkde._engine.grids.task import Estimate, GridTask, tally
from fastkde._engine.kernels import RadialKernel
from fastkde._engine.slices import run, task_count
from fastkde._engine.sums.pair_sum import make_profile

# max|k″|. The exponential has k″ = k, so its error is relative to the sum instead of the weight.
_CURVATURES = {GAUSSIAN: 1, EXPONENTIAL: 1, TOPHAT: 0, LINEAR: 0, EPANECHNIKOV: 2, COSINE: 2.47}
_WEIGHT_OVER_PEAK = {GAUSSIAN: 7, EXPONENTIAL: 1}  # usual, within reach of a point; otherwise 2
_TAIL = 1e-8  # the kernel where it is cut off, as a share of the tolerance
_CELLS_PER_BREAK = 8  # so that few samples need more than one comparison
_MOST_CELLS = 1 << 22
_TERMS_PER_TASK = 1 << 18


def sum_by_pieces(task: GridTask) -> Estimate | None:
    (axis,), kernel, samples = task.axes, task.model.kernel, task.model.points.reshape(-1)
    radius = float(task.model.bandwidth.scales[0])
    shape, radius = (
        (kernel.shape, radius) if isinstance(kernel, RadialKernel) else (TOPHAT, radius / 2)
    )
    tail = _TAIL * task.tol if shape < TOPHAT else 0.0
    reach = radius
    if tail:
        reach *= math.sqrt(-2 * math.log(tail)) if shape == GAUSSIAN else -math.log(tail)
    breaks, limits = _breaks(axis, shape, radius)

    span = float(axis[-1] - axis[0]) + 2 * reach
    sharpness = _CURVATURES[shape] * _WEIGHT_OVER_PEAK.get(shape, 2) / (4 * min(task.tol, 1e-2))
    n_cells = max(span / radius * math.sqrt(sharpness), 1)
    if n_cells > min(_MOST_CELLS, 64 * len(axis) + 4 * len(samples) + 2**16):
        return None
    per_unit = max(n_cells, min(_CELLS_PER_BREAK * len(breaks), len(samples) / 64)) / span
    # The two ends take all that is out of reach, so they are kept clear of it, rounding included.
    margin = reach + 2 / per_unit + 4 * math.ulp(max(-axis[0], axis[-1]) + reach)
    last = math.ceil((axis[-1] - axis[0] + 2 * margin) * per_unit)
    if last > 2 * _MOST_CELLS:
        return None
    cells = Cells(float(axis[0] - margin), per_unit, float(last))

    earlier, first_pieces = (
        np.full(last + 1, len(breaks) - 1, np.uint32),
        np.empty(len(breaks) - 1, np.int64),
    )
    index_breaks(cells, breaks[:-1], earlier, first_pieces)
    arguments = (samples, task.weights, cells, breaks, earlier)
    tallies = tally(merge_samples, len(samples), 2, 2 * (last + len(breaks)), *arguments)
    used = np.flatnonzero(tallies[::2] > 0)
    ranks = first_pieces.searchsorted(used, "right")
    masses, centroids = np.zeros((2, len(used) + LEAF))
    masses[:-LEAF] = tallies[::2][used]
    centroids[:-LEAF] = tallies[1::2][used] / masses[:-LEAF] + (used - ranks)

    centres = (axis - cells.start) * per_unit
    if limits is None:
        half_span = reach * per_unit + 0.5
        spans = centroids[:-LEAF].searchsorted(np.add.outer([-half_span, half_span], centres))
    else:
        spans = ranks.searchsorted(breaks.searchsorted(limits, "right"))
    profile = make_profile(shape, EUCLIDEAN, False, radius * per_unit, 0.0)
    out = np.empty((2, len(axis)))
    per_task = 1 + _TERMS_PER_TASK * len(axis) // (
        int((spans[1] - spans[0]).sum()) + LEAF * len(axis)
    )
    run(
        sum_pieces,
        task_count(len(axis), per_task),
        profile,
        centroids,
        masses,
        centres,
        spans,
        per_task,
        out,
    )

    sums, within_reach = out
    length = 1 / profile.radius
    merging = _CURVATURES[shape] * length**2 / 8
    # Places are rounded on the scale of the whole line, and centroids on that of one cell.
    rounding = 0.0 if shape == TOPHAT else 2e-15 * (last + len(samples)) * length
    if shape == EXPONENTIAL:
        errors = sums * ((merging + rounding) * math.exp(length))
    else:
        errors = within_reach * (merging + rounding)
    return Estimate(sums, errors + tail * task.total)


def _breaks(axis: np.ndarray, shape: int, radius: float) -> tuple[np.ndarray, np.ndarray | None]:
    """All the breaks in order, then infinity; and (2, m) limits low ≤ x < high of each support."""
    parts, limits = [np.array([np.inf])], None
    if shape in (EXPONENTIAL, LINEAR):
        parts.append(axis)
    if shape >= TOPHAT:
        limits = np.empty((2, len(axis)))
        find_edges(axis, math.nextafter(-radius, 0), limits[0])
        find_edges(axis, radius, limits[1])
        parts.extend(limits)
    return np.sort(np.concatenate(parts)), limits
