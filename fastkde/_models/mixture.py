"""A weighted mean of any models, p = Σ sₖ pₖ."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastkde._distribution.sections import DEPTH
from fastkde._geometry.domain import Domain
from fastkde._grids.default_axes import Footprint
from fastkde._grids.task import Axes
from fastkde._inputs.weights import log_sum
from fastkde._models.model import Model, Outline, Section, unresolved_share
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.log_sums import add_logs
from fastkde._runtime.slices import Progress

_USUAL_CROWDING = 4.0  # the sum of the parts' peaks over the peak of their sum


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
        counts = np.diff(np.rint(np.cumsum(self.shares) * count), prepend=0)
        for part, own in zip(self.parts, map(int, counts), strict=True):
            yield from part.typical_points(own) if own else ()

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        """Each part errs by a share of its own peak, and the peaks add up to at most their number
        times the peak of the sum. They are usually far less, so a looser tolerance is tried first.
        """
        indices, tol = self._parts_for_grid(axes, tol)
        shares = self.shares.tolist()
        hopeful = len(indices) > _USUAL_CROWDING and self._overlap(indices)
        for crowding in [_USUAL_CROWDING] * hopeful + [len(indices)]:
            calls = {k: (shares[k], tol / crowding) for k in indices}
            density, error = self._combine(_grid_term, axes, calls, _add_fields)
            if error <= tol * (float(density.max()) - error):
                break
        return np.require(density, requirements="W")

    def outline(self) -> Outline:
        footprints = [part.outline().footprint for part in self.parts]
        widths = np.array([footprint.widths for footprint in footprints])
        order = np.argsort(widths, axis=0)
        ranks = (np.cumsum(self.shares[order], axis=0) > unresolved_share(self.width)).argmax(
            axis=0
        )
        finest = np.take_along_axis(np.sort(widths, axis=0), ranks[None], axis=0)[0]
        costly = any(footprint.costly for footprint in footprints)
        return Outline(
            self.outline_points(), None, Footprint(finest.tolist(), finest.tolist(), costly)
        )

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

    def _parts_for_grid(self, axes: Axes, tol: float) -> tuple[list[int], float]:
        """The parts that matter to a grid, and the tolerance that leaving out the rest leaves."""
        return list(range(len(self.log_shares))), tol

    def _overlap(self, indices: list[int]) -> bool:
        """False if these parts are known to have their peaks apart."""
        return True

    def _mean(self, question: Callable[[Model], np.ndarray]) -> np.ndarray:
        calls = {k: (share,) for k, share in enumerate(self.shares.tolist())}
        # The shares add up to 1 only to rounding, and a certain event must have a mass of 1.
        masses, total = self._combine(_weighted, question, calls, _add_fields)
        return masses / total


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


def _grid_term(part: Model, axes: Axes, share: float, tol: float) -> tuple[np.ndarray, float]:
    """sₖ pₖ on a grid, and a bound on its error."""
    density = part.on_grid(tuple(map(for_loops, axes)), tol)
    with np.errstate(under="ignore"):
        density *= share
    return density, float(density.max()) * tol / (1 - tol)


def _weighted(
    part: Model, question: Callable[[Model], np.ndarray], share: float
) -> tuple[np.ndarray, float]:
    with np.errstate(under="ignore"):
        return share * question(part), share


def _add_fields(terms: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    with np.errstate(over="ignore"):
        return tuple(functools.reduce(operator.add, field) for field in zip(*terms, strict=True))
