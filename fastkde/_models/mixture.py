"""A weighted mean of any models, p = Σ sₖ pₖ."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastkde._distribution.sections import DEPTH
from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.task import Axes
from fastkde._inputs.weights import log_sum
from fastkde._models.model import Detail, Model, Section
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.log_sums import add_logs
from fastkde._runtime.slices import Progress

_MOST_BACKGROUND = 0.025  # of the mass


class Mixture(Model):
    """The `parts` have one width and the same periods. Their shares are scaled to add up to 1.

    A part may spend its tolerance on its own density, and once more on an equal share of the sum.
    So a log-density is within twice the parts' tolerance, and is quickest if wide parts come first.
    """

    def __init__(self, parts: Sequence[Model], log_shares: np.ndarray) -> None:
        self.parts, self.log_shares = parts, log_shares - log_sum(log_shares)
        lows, highs, periods = zip(*(part.domain for part in parts), strict=True)
        self.domain = Domain(np.min(lows, axis=0), np.max(highs, axis=0), periods[0])
        self.rtol = 2 * max(part.rtol for part in parts)

    @property
    def shares(self) -> np.ndarray:
        with np.errstate(under="ignore"):
            shares = np.exp(self.log_shares)
        return shares / shares.sum()

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        total, spared = np.full(len(queries), -np.inf), math.log(len(self.parts))
        with Progress(len(self.parts)) as progress:
            for k, (part, log_share) in enumerate(zip(self.parts, self.log_shares, strict=True)):
                progress.reach(k)
                floors = total if log_floors is None else np.maximum(total, log_floors)
                known = k > 0 or log_floors is not None
                logs = part.log_density(queries, floors - (spared + log_share) if known else None)
                add_logs(total, logs, log_share)
        return total

    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._mean(operator.methodcaller("mass", low, high))

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return self._mean(operator.methodcaller("mass_below", x))

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self._mean(operator.methodcaller("mass_above", x))

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        counts = generator.multinomial(n, self.shares).tolist()
        seeds = generator.integers(2**63, size=len(counts)).tolist()
        calls = {k: (count, seeds[k]) for k, count in enumerate(counts) if count}
        if not calls:
            return np.empty((0, self.width))
        return self._combine(_draw, None, calls, np.concatenate)[generator.permutation(n)]

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        for part, own in self._shared_out(count):
            yield from part.typical_points(own)

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        return self._grid_of(range(len(self.log_shares)), axes, tol, floor)

    def detail(self, count: int) -> Detail:
        details = [part.detail(own) for part, own in self._shared_out(count)]
        points, margins, widths, costly = zip(*details, strict=True)
        joined = np.vstack(points), np.vstack(margins), np.vstack(widths)
        return without_background(Detail(*joined, any(costly)))

    def support(self) -> tuple[float, float]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return min(lows), max(highs)

    def knots(self, count: int) -> np.ndarray:
        counts = (1 + self.shares * count).astype(np.int64).tolist()
        return np.concatenate(
            [part.knots(own) for part, own in zip(self.parts, counts, strict=True)]
        )

    def folded(self, domain: Domain) -> Model:
        return Mixture([part.folded(domain) for part in self.parts], self.log_shares)

    def marginal(self, axes: np.ndarray) -> Model:
        return Mixture([part.marginal(axes) for part in self.parts], self.log_shares)

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        sections = zip(
            (part.section(axes, values) for part in self.parts), self.log_shares, strict=True
        )
        return sum_of(
            [Section(own.model, own.log_weight + share) for own, share in sections if own]
        )

    def _combine(
        self,
        term: Callable[..., Any],
        shared: Any,
        calls: Mapping[int, tuple[Any, ...]],
        add: Callable[[list[Any]], Any],
    ) -> Any:
        """`add` up `term(parts[k], shared, *calls[k])`. Parts that lie elsewhere override this."""
        terms = (term(self.parts[k], shared, *arguments) for k, arguments in calls.items())
        return functools.reduce(lambda total, other: add([total, other]), terms)

    def _grid_of(self, indices: Sequence[int], axes: Axes, tol: float, floor: float) -> np.ndarray:
        """The sum of some parts, each of which gets an equal share of the floor."""
        shares = self.shares.tolist()
        calls = {k: (shares[k], tol, floor / len(indices)) for k in indices}
        return np.require(self._combine(_grid_term, axes, calls, _add_fields)[0], requirements="W")

    def _shared_out(self, count: int) -> list[tuple[Model, int]]:
        """The parts that get any of so many points, and how many."""
        counts = np.diff(np.rint(np.cumsum(self.shares) * count), prepend=0)
        return [(part, int(own)) for part, own in zip(self.parts, counts, strict=True) if own]

    def _mean(self, question: Callable[[Model], np.ndarray]) -> np.ndarray:
        calls = {k: (share,) for k, share in enumerate(self.shares.tolist())}
        # The shares add up to 1 only to rounding, and a certain event must have a mass of 1.
        masses, total = self._combine(_weighted, question, calls, _add_fields)
        return masses / total


def without_background(detail: Detail) -> Detail:
    """The points of a few kernels that reach far beyond the bulk, moved into the others' range.

    Such kernels keep an outlier's score finite, and are too faint to be worth any room on a grid.
    """
    points, margins, *_ = detail
    low, high = np.quantile(points, [0.05, 0.95], axis=0, method="nearest")
    broad = (margins / 4 > high / 2 - low / 2).all(axis=1)
    if 0 < broad.mean() <= _MOST_BACKGROUND:
        points.clip(*column_ranges(points[~broad]), out=points)
    return detail


def sum_of(sections: list[Section]) -> Section | None:
    """Their sum, less those whose weights underflow beside the heaviest. None if there are none."""
    if not sections:
        return None
    top = max(own.log_weight for own in sections)
    parts, logs = zip(
        *((model, log - top) for model, log in sections if log >= top - DEPTH), strict=True
    )
    model = parts[0] if len(parts) == 1 else Mixture(parts, np.array(logs))
    return Section(model, top + float(log_sum(np.array(logs))))


def _draw(part: Model, shared: None, n: int, seed: int) -> np.ndarray:
    return part.draw(n, np.random.default_rng(seed))


def _grid_term(
    part: Model, axes: Axes, share: float, tol: float, floor: float
) -> tuple[np.ndarray]:
    """sₖ pₖ on a grid, within `tol` (sₖ pₖ + `floor`)."""
    floor = min(floor / max(share, sys.float_info.min), sys.float_info.max)
    density = part.grid_with_floor(tuple(map(for_loops, axes)), tol, floor)
    with np.errstate(under="ignore"):
        density *= share
    return (density,)


def _weighted(
    part: Model, question: Callable[[Model], np.ndarray], share: float
) -> tuple[np.ndarray, float]:
    with np.errstate(under="ignore"):
        return share * question(part), share


def _add_fields(terms: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    with np.errstate(over="ignore"):
        return tuple(functools.reduce(operator.add, field) for field in zip(*terms, strict=True))
