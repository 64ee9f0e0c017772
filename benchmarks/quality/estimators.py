"""The estimators that are compared, each at its defaults.

Each is a function `(X, Q, bounds)` that gives the log-density at Q. `bounds` is None, or holds a
(low, high) pair for each column, in which an end may be None.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fastkde

MOST_COMPONENTS, PATIENCE = 40, 3


class Estimator(NamedTuple):
    log_density: Callable[[np.ndarray, np.ndarray, Any], np.ndarray]
    widest: float = np.inf
    takes_bounds: bool = True


def ours(name, **options):
    def log_density(X, Q, bounds):
        return getattr(fastkde, name)(bounds=bounds, **options).fit(X).score_samples(Q)

    return Estimator(log_density)


def from_grid(axes, density, Q):
    """A peer's grid, scaled to mass 1, interpolated, and 0 beyond its ends."""
    from scipy.integrate import trapezoid
    from scipy.interpolate import interpn

    density = mass = np.maximum(density, 0)
    for axis in axes:
        mass = trapezoid(mass, axis, axis=0)
    return np.log(interpn(axes, density / mass, Q, bounds_error=False, fill_value=0))


def with_ends(low, high, density, axis=0):
    """The centres of a histogram's cells and its two outer edges, with a value for each."""
    edges = np.linspace(low, high, density.shape[axis] + 1)
    widths = [(1, 1) if other == axis else (0, 0) for other in range(density.ndim)]
    return np.r_[low, (edges[1:] + edges[:-1]) / 2, high], np.pad(density, widths, "edge")


def limits_of(x, pair, margin):
    low, high = pair or (None, None)
    margin *= np.ptp(x)
    return x.min() - margin if low is None else low, x.max() + margin if high is None else high


def getdist(X, Q, bounds):
    from getdist import MCSamples

    names = [f"x{column}" for column in range(X.shape[1])]
    ranges = dict(zip(names, bounds or [], strict=False))
    samples = MCSamples(samples=X, names=names, ranges=ranges, sampler="uncorrelated")
    if len(names) == 1:
        found = samples.get1DDensity(*names)
        return from_grid([found.x], found.P, Q)
    found = samples.get2DDensity(*names)
    return from_grid([found.x, found.y], found.P.T, Q)


def kde1d(X, Q, bounds):
    from pyvinecopulib.core import Kde1d

    model = Kde1d(*(bounds[0] if bounds else ())).fit(X[:, 0].copy())
    return np.log(model.pdf(Q[:, 0].copy()))


def arviz(X, Q, bounds):
    import arviz

    low, high = limits_of(X[:, 0], bounds and bounds[0], 0)
    density = arviz.kde(X[:, 0], **{"custom_lims": [low, high]} if bounds else {})[1]
    axis, density = with_ends(low, high, density)
    return from_grid([axis], density, Q)


def kde_diffusion(X, Q, bounds):
    """Its cosine transform reflects at the limits, so the bounds are given as those."""
    import kde_diffusion

    d = X.shape[1]
    pairs = zip(X.T, bounds or [None] * d, strict=True)
    limits = [limits_of(x, pair, 0.1 if d == 1 else 0.25) for x, pair in pairs]  # its own margins
    if d == 1:
        density = kde_diffusion.kde1d(X[:, 0], limits=limits[0])[0]
    else:
        density = kde_diffusion.kde2d(*X.T, limits=tuple(limits))[0]
    axes = []
    for column, (low, high) in enumerate(limits):
        axis, density = with_ends(low, high, density, column)
        axes.append(axis)
    return from_grid(axes, density, Q)


def scipy(X, Q, bounds):
    from scipy.stats import gaussian_kde

    return gaussian_kde(X.T).logpdf(Q.T)


def mixture_by_bic(X, Q, bounds):
    """On standardised columns, with more components until three sizes in a row do no better."""
    from sklearn.mixture import GaussianMixture

    centre, scale = X.mean(axis=0), X.std(axis=0)
    Z, fits, k = (X - centre) / scale, [], 1
    while k <= MOST_COMPONENTS:
        model = GaussianMixture(k, random_state=0).fit(Z)
        fits.append((model.bic(Z), k, model))
        if min(fits) not in fits[-PATIENCE:]:
            break
        k += 1 + k // 6
    return min(fits)[2].score_samples((Q - centre) / scale) - np.log(scale).sum()


OURS = {
    "`KDE()`": ours("KDE"),
    "plain": ours("KDE", warp=None, adaptive=False),
    "`AutoDensity()`": ours("AutoDensity"),
}
PEERS = {
    "getdist": Estimator(getdist, 2),
    "kde1d": Estimator(kde1d, 1),
    "ArviZ": Estimator(arviz, 1),
    "kde-diffusion": Estimator(kde_diffusion, 2),
    "SciPy": Estimator(scipy, takes_bounds=False),
    "mixture by BIC": Estimator(mixture_by_bic, takes_bounds=False),
}


def log_densities(X, Q, bounds=None):
    """From each estimator that applies. A peer that fails gives None, and ours may not fail."""
    found = {name: own.log_density(X, Q, bounds) for name, own in OURS.items()}
    if any(np.isnan(logs).any() for logs in found.values()):
        raise ArithmeticError("One of our log-densities is NaN.")
    for name, peer in PEERS.items():
        if X.shape[1] <= peer.widest and (bounds is None or peer.takes_bounds):
            try:
                logs = peer.log_density(X, Q, bounds)
                found[name] = None if np.isnan(logs).any() else logs
            except ValueError, ArithmeticError, RuntimeError:
                found[name] = None
    return found
