"""Mixtures that are reflected at bounds, as free mixtures of their components' mirror images."""

import itertools

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._mixtures.components import Components, joined
from fastkde._mixtures.em import Gather, Statistics
from fastkde._moments.loops import PRODUCTS, SUM

_REACH = 10.0  # standard deviations
# For the images of one component at one query. Beyond it, finding each query's own is quicker.
_MOST_PRODUCTS = 13_000


class Mirrors:
    """The maps x → signs·x + offsets, both (I, d), onto the copies of a domain without periods.

    They are those within the (d,) `reaches` of the domain, and always those next to it.
    """

    def __init__(self, domain: Domain, reaches: np.ndarray) -> None:
        maps = []
        for axis, reach in enumerate(reaches):
            cells = domain.cells(axis, reach)
            offsets = domain.images(axis, np.zeros(1), cells)[:, 0]
            maps.append(list(zip(1.0 - 2 * (cells % 2), offsets, strict=True)))
        self.signs, self.offsets = np.moveaxis(np.array(list(itertools.product(*maps))), 2, 0)

    def images(self, components: Components) -> Components:
        """Each of K components is followed by its other I − 1 images."""
        (log_shares, means, roots, unit), signs = components, self.signs
        flips = np.ones((len(signs), 1, 1))
        if not components.diagonal:
            flips = signs[:, :, None] * signs[:, None]
        return Components(
            log_shares.repeat(len(signs)),
            (means[:, None] * signs + self.offsets * unit).reshape(-1, len(unit)),
            (roots[:, None] * flips).reshape(-1, *roots.shape[1:]),
            unit,
        )

    def through(self, gather: Gather) -> Gather:
        """A pass that gives each component the statistics of all its images, mirrored back."""
        count, d = self.signs.shape

        def mirrored(components: Components) -> Statistics:
            sums, likelihoods = gather(self.images(components))
            sums = sums.reshape(len(sums), -1, count, *sums.shape[2:])
            sums[..., SUM, :d] *= self.signs
            if not components.diagonal:
                sums[..., PRODUCTS : PRODUCTS + d, :d] *= (
                    self.signs[:, :, None] * self.signs[:, None]
                )
            return Statistics(sums.sum(axis=2), likelihoods)

        return mirrored


def all_images(components: Components, domain: Domain) -> Components | None:
    """The images that reach into the domain, or None if there may be too many to list."""
    low, high = domain.low * components.unit, domain.high * components.unit
    with np.errstate(over="ignore"):
        reaches = _REACH * components.deviations() / components.unit
        closed = domain.lengths < np.inf
        laps = np.floor(
            np.divide(reaches, domain.lengths, where=closed, out=np.zeros(reaches.shape))
        )
        counts = 1 + np.isfinite([low, high]).sum(axis=0) + 2 * laps
        if not counts.prod(axis=1).mean() * components.cost <= _MOST_PRODUCTS:
            return None
    # Components that cross the domain equally often share their mirrors, so a wide one costs alone.
    parts, groups = [], np.unique(laps, axis=0, return_inverse=True)[1]
    for group in range(groups.max() + 1):
        own = groups == group
        images = Mirrors(domain, reaches[own].max(axis=0)).images(components.take(own))
        beyond = np.maximum(low - images.means, images.means - high)
        parts.append(images.take((beyond < _REACH * images.deviations()).all(axis=1)))
    return joined(parts)


def moved_inside(components: Components, domain: Domain) -> Components:
    """The same reflected mixture, by those images whose means are in the domain."""
    log_shares, means, roots, unit = components
    means, signs = means.copy(), np.ones(means.shape)
    low, high = domain.low * unit, domain.high * unit
    for wall, side in ((low, -1), (high, 1)):
        crossed = side * (means - wall) > 0
        means, signs = np.where(crossed, 2 * wall - means, means), np.where(crossed, -signs, signs)
    if not components.diagonal:
        roots = roots * signs[:, :, None] * signs[:, None]
    return Components(log_shares, means.clip(low, high), roots, unit)
