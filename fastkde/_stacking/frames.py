"""The coordinates in which members are fitted: a warp of the columns, and walls that reflect."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Asinh, ColumnMap, Identity, Logit, Warp
from fastkde._mixtures.components import Components
from fastkde._mixtures.mirrors import Mirrors
from fastkde._models.estimate import warped_samples
from fastkde._models.gaussians import Gaussians
from fastkde._models.model import Model
from fastkde._models.warped import Warped
from fastkde._selection.warps import propose_warp
from fastkde._stacking.observations import Observations
from fastkde._stacking.tuned_warps import tuned

_MOST_WALLED_AXES = 2  # with more, a tilted Gaussian has too many images
_END_ROWS, _FEWEST_ROWS = 8, 40
_SHARP_END = 0.2  # the density there, times the interquartile range


class Frame(NamedTuple):
    warp: Warp | None
    domain: Domain | None  # before the warp

    @property
    def image(self) -> Domain | None:
        """The domain in these coordinates, if it has walls there."""
        if self.warp is None or self.domain is None:
            return self.domain
        image = self.warp.image(self.domain)
        return image if image.confined.any() else None

    @property
    def allows_tilt(self) -> bool:
        return (image := self.image) is None or int(image.confined.sum()) <= _MOST_WALLED_AXES

    @property
    def is_open(self) -> bool:
        """Whether logarithms send the bounds to infinity, so that the density is 0 on them."""
        return self.warp is not None and any(isinstance(own, Logit) for own in self.warp.columns)

    def describe(self, bounds: Domain | None) -> str:
        """How it differs from the columns as they are, within the user's `bounds`."""
        notes = ["warped"] * (self.warp is not None) + ["sharp ends"] * bool(self._ends(bounds))
        return f" ({', '.join(notes)})" if notes else ""

    def n_choices(self, bounds: Domain | None) -> int:
        """How many walls and terms of warps were fitted to the rows, all folds included."""
        maps = self.warp.columns if self.warp else ()
        return self._ends(bounds) + sum(len(own.centres) for own in maps if isinstance(own, Asinh))

    def _ends(self, bounds: Domain | None) -> int:
        if self.domain is None:
            return 0
        return int(np.not_equal(self.domain, bounds or Domain.free(len(self.domain.low))).sum())

    def mirrors(self) -> Mirrors | None:
        """The reflections in the walls, if there are some, and few enough for EM to follow."""
        image = self.image
        if image is None or not self.allows_tilt:
            return None
        return Mirrors(image, np.zeros(len(image.low)))

    def place(self, points: np.ndarray) -> np.ndarray:
        """(n, d) points in these coordinates, finite and within the walls, for fitting."""
        if self.domain is not None and self.domain.outside(points) is not None:
            points = self.domain.fold(points.copy())
        if self.warp is None:
            return points
        images = warped_samples(self.warp, self.domain, points)[1]
        for column in images.T if self.is_open else ():
            if len(finite := column[np.isfinite(column)]) < len(column):
                column.clip(finite.min(initial=0) - 1, finite.max(initial=0) + 1, out=column)
        return images

    def log_slopes(self, points: np.ndarray) -> np.ndarray:
        """(n,): log |g′|, or −inf where no model in this frame has any density."""
        if self.warp is None:
            return np.zeros(len(points))
        return np.nan_to_num(
            self.warp.log_slope(points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
        )

    def model(self, components: Components) -> Model:
        """A mixture in these coordinates, as a density of the original ones."""
        inner = Gaussians(components, self.image)
        return inner if self.warp is None else Warped(inner, self.warp, self.domain)

    def state(self) -> dict[str, Any]:
        return {
            "warp": None if self.warp is None else self.warp.state(),
            "domain": None if self.domain is None else self.domain._asdict(),
        }

    @staticmethod
    def from_state(state: dict[str, Any]) -> Frame:
        warp, domain = state["warp"], state["domain"]
        return Frame(warp and Warp.from_state(warp), domain and Domain(**domain))


def propose_frames(observations: Observations, domain: Domain | None) -> list[Frame]:
    """The columns as they are, and warped; within the user's `domain`, and within sharp ends."""
    domains = [domain]
    if (tight := _within_sharp_ends(observations, domain)) is not None:
        domains.append(tight)
    frames = []
    for own in domains:
        frames.append(Frame(None, own))
        if (warp := propose_warp(observations.cleaned, own)) is not None:
            frames.append(Frame(tuned(warp, observations.cleaned, own), own))
    if domain is not None and not frames[0].allows_tilt:
        frames.append(Frame(_without_walls(observations, domain), domain))
    return frames


def _without_walls(observations: Observations, domain: Domain) -> Warp:
    """Logarithms that send the bounds to infinity, and the usual warps of the other columns."""
    proposed = propose_warp(observations.cleaned, None, np.flatnonzero(~domain.confined).tolist())
    maps: list[ColumnMap] = list(proposed.columns) if proposed else [Identity()] * len(domain.low)
    for axis in np.flatnonzero(domain.confined):
        maps[axis] = Logit(domain.low.item(axis), domain.high.item(axis))
    return Warp(maps)


def _within_sharp_ends(observations: Observations, domain: Domain | None) -> Domain | None:
    """The domain with new walls just beyond the samples, where their density ends abruptly."""
    points, ranges = observations.points, observations.cleaned.ranges
    m, d = points.shape
    low, high, period = domain or Domain.free(d)
    walls = np.array([low, high])
    if m < _FEWEST_ROWS or d > _MOST_WALLED_AXES + 1:
        return None
    count = max(_END_ROWS, min(round(m**0.5), 64))
    ranked = np.sort(points, axis=0)
    ends = np.array([np.minimum(ranges[0], ranked[0]), np.maximum(ranges[1], ranked[-1])])
    gaps = np.abs(ranked[[count, -1 - count]] - ends) / count
    with np.errstate(all="ignore"):
        heights = (ranked[3 * m // 4] - ranked[m // 4]) / (gaps * m)
    # In a tail the outermost rows lie further apart than those next to them.
    inner_gaps = np.abs(ranked[[2 * count, -1 - 2 * count]] - ranked[[count, -1 - count]]) / count
    abrupt = gaps < (1 + 3 / count**0.5) * inner_gaps
    sharp = (heights > _SHARP_END) & abrupt & (gaps > 0) & np.isinf(walls)
    ranks = np.where(np.isfinite(walls).any(axis=0), np.inf, (heights * sharp).max(axis=0))
    sharp[:, np.argsort(-ranks, kind="stable")[_MOST_WALLED_AXES:]] = False
    if not sharp.any():
        return None
    for axis, own in enumerate(observations.blur.rounding):
        ends[:, axis] = (
            min(ends[0, axis], ranges[0, axis] - own.steps_at(ranges[0, axis, None]).item() / 2),
            max(ends[1, axis], ranges[1, axis] + own.steps_at(ranges[1, axis, None]).item() / 2),
        )
    # The true end lies one gap beyond the last row, on average.
    margins = gaps * (observations.size / observations.population) * [[-1], [1]]
    low, high = np.where(sharp, ends + margins, walls)
    return Domain(low, high, period)
