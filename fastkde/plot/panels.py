"""The numbers behind a corner plot: each column's view, and each panel's grid and levels."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._grids.floors import within_peak
from fastkde._grids.grid import Grid
from fastkde._grids.uneven import Places, blended_axis, interpolate, places_on
from fastkde._inputs.weights import Weights
from fastkde._models.model import Model
from fastkde._models.warped import Warped
from fastkde._runtime.arrays import scattered
from fastkde._runtime.slices import Progress
from fastkde._selection.margins import Margins
from fastkde._selection.samples import Samples
from fastkde.plot.view import refuse_undrawable

_POINTS = 1 << 15  # that set the levels, to about 0.003 in mass
_LINE_SIZE, _SIZES = 512, (96, 192, 384, 768)
_WIDTHS_IN_A_STEP = 1.5  # of a kernel, across a cell of a grid
_FINEST_SHARE = 1 / 600  # of the view, which is under a pixel
_TOLERANCE, _PROBES = 1e-3, 4
_ROOM, _MARGIN = 0.2, 0.07  # of the view, on each side: for tails that have values, and beyond them

Limits = list[tuple[float | None, float | None]]


class CornerDensities(NamedTuple):
    limits: np.ndarray  # (d, 2)
    lines: list[Grid]
    pairs: dict[tuple[int, int], tuple[Grid, np.ndarray]]  # with a level for each mass


def panels_of_samples(samples: Samples, masses: np.ndarray, limits: Limits) -> CornerDensities:
    """The region above a level holds that share of the samples' weight."""
    margins, n = Margins(samples), len(samples.points)
    domain = samples.domain or Domain.free(samples.columns.width)
    order = np.random.default_rng(0).permutation(n)  # a stride could follow one walker of several
    rows = order[Weights(samples.weights, n).take(order).even_rows(_POINTS)]
    points = domain.wrap(samples.points.take(np.sort(rows), axis=0))

    def pair(axes: list[int], lengths: np.ndarray) -> tuple[Model, list[float]]:
        model = margins.pair(axes, _FINEST_SHARE * lengths)
        # An automatic warp keeps the units, so the kernel's own widths will do.
        plain = model.inner if isinstance(model, Warped) else model
        return model, _finest_widths(plain)

    return _panels(margins.curve, pair, points, domain, masses, limits)


def panels_of_model(model: Model, masses: np.ndarray, limits: Limits) -> CornerDensities:
    """The region above a level holds that share of the model's mass."""

    def curve(axis: int, x: np.ndarray) -> np.ndarray:
        return model.marginal(np.array([axis])).on_grid((x,), _TOLERANCE / 10)

    def pair(axes: list[int], lengths: np.ndarray) -> tuple[Model, list[float]]:
        own = model.marginal(np.array(axes))
        return own, _finest_widths(own)

    points = np.nan_to_num(np.concatenate(list(model.typical_points(2 * _POINTS))))
    return _panels(curve, pair, points, model.domain, masses, limits)


def _finest_widths(model: Model) -> list[float]:
    footprint = model.outline().footprint
    return footprint.finest or footprint.widths


def _panels(
    curve: Callable[[int, np.ndarray], np.ndarray],
    model_of_pair: Callable[[list[int], np.ndarray], tuple[Model, list[float]]],
    points: np.ndarray,
    domain: Domain,
    masses: np.ndarray,
    given: Limits,
) -> CornerDensities:
    """The (n, d) `points` stand for equal shares of the mass.

    `curve` gives a column's density along an axis. `model_of_pair` takes two columns and the
    lengths of their views, and gives their model and the widths of its finest detail.
    """
    columns, d = np.sort(points.T), points.shape[1]
    views = np.array([_view(values, masses.max()) for values in columns])
    views = views.clip(domain.low[:, None], domain.high[:, None])
    limits = np.array(given, np.float64)
    limits = np.where(np.isnan(limits), views, limits)
    for low, high in limits[limits[:, 0] >= limits[:, 1]]:
        raise ValueError(f"limits must have low < high, not ({low}, {high}).")
    lengths = limits[:, 1] - limits[:, 0]

    @functools.cache
    def axis_of(column: int, size: int) -> np.ndarray:
        """It runs on past the view, since levels need that mass and another chain may widen it."""
        (low, high), (first, last) = limits[column], views[column]
        axis = blended_axis(columns[column], low, high, size)
        beyond = (last - first) * np.linspace(0, 1, size // 8) ** 2
        whole = blended_axis(columns[column], first, last, size)
        whole = np.concatenate([first - beyond, whole, last + beyond])
        axis = np.append(axis, whole[(whole < low) | (whole > high)])
        return np.unique(axis.clip(domain.low[column], domain.high[column]))

    @functools.cache
    def places_of(column: int, size: int) -> Places:
        return places_on(axis_of(column, size), points[:, column])

    lines, pairs, ranks = [], {}, ((1 - masses) * (len(points) - 1)).astype(np.intp)
    probes = scattered(points, _PROBES)  # the highest of them is a quick guess at a panel's peak
    with Progress(d * (d + 1) // 2) as progress:
        for column in range(d):
            progress.reach(column)
            axis = axis_of(column, _LINE_SIZE)
            lines.append(Grid((axis,), curve(column, axis)))
        for number, pair in enumerate(itertools.combinations(range(d), 2)):
            progress.reach(d + number)
            model, widths = model_of_pair(list(pair), lengths[list(pair)])
            needed = lengths[list(pair)] / widths / _WIDTHS_IN_A_STEP
            sizes = np.take(_SIZES, np.searchsorted(_SIZES, needed), mode="clip").tolist()
            axes = tuple(map(axis_of, pair, sizes, strict=True))
            with np.errstate(over="ignore", under="ignore"):
                guess = np.exp(model.log_density(probes.take(pair, axis=1)).max())
            density = within_peak(model.grid_with_floor, axes, _TOLERANCE, np.nan_to_num(guess))
            refuse_undrawable(density.max(), lengths[list(pair)].tolist())
            heights = interpolate(density, *map(places_of, pair, sizes, strict=True))
            pairs[pair] = Grid(axes, density), np.sort(heights)[ranks]
    return CornerDensities(limits, lines, pairs)


def _view(values: np.ndarray, mass: float) -> tuple[float, float]:
    """Limits that show a region of this mass with room to spare, from a column's sorted values.

    They take in the densest values, however far apart, and leave out thin tails.
    """
    n, rest = len(values), min(1 - mass, 0.05)
    distinct = 1 + np.count_nonzero(np.diff(values))
    reach = int(n * np.clip(3 / distinct, rest / 20, rest / 2)) + 1
    spacings = values[2 * reach :] - values[: -2 * reach]
    dense = values[reach:-reach][spacings <= np.quantile(spacings, 1 - rest / 2)]
    inner, outer = (
        values[[int(n * share), -1 - int(n * share)]] for share in (rest / 2, rest / 50)
    )
    first, last = min(dense[0], inner[0]), max(dense[-1], inner[1])
    if first == last:
        first, last = outer = values[[0, -1]]
    room = _ROOM * (last - first)
    first, last = max(first - room, outer[0]), min(last + room, outer[1])
    margin = _MARGIN * (last - first or abs(first) or 1.0)
    return first - margin, last + margin
