"""Corner plots of a posterior's samples, beside getdist's."""

import itertools

import numpy as np
from scipy import stats
from scipy.interpolate import interpn

import fastkde
from benchmarks.case import Case, Data, Peer, absolute_error
from benchmarks.quality.known import joined

MASSES = np.array([0.68, 0.95])
MARGINS = [stats.norm(), stats.gamma(4), stats.t(6), stats.gumbel_r()] * 2
PAIRS = list(itertools.combinations(range(len(MARGINS)), 2))


def posterior():
    return Data(joined(*MARGINS, correlation=0.5).draw(100_000, np.random.default_rng(0)))


def getdist_samples(data):
    from getdist import MCSamples

    names = [f"x{column}" for column in range(len(MARGINS))]
    return MCSamples(samples=data.X, names=names, sampler="uncorrelated")


def our_regions(data):
    """The numbers that `plot.corner` draws, which have no public call of their own."""
    from fastkde._selection.samples import read_weighted
    from fastkde.plot.panels import panels_of_samples

    samples, _ = read_weighted(data.X, None, "weights", copy=False)
    panels = panels_of_samples(samples, MASSES, [(None, None)] * len(MARGINS))
    return [(*panels.pairs[pair][0], panels.pairs[pair][1]) for pair in PAIRS]


def getdist_regions(data):
    samples = getdist_samples(data)
    for column in range(len(MARGINS)):
        samples.get1DDensity(column)
    grids = (samples.get2DDensity(*pair) for pair in PAIRS)
    return [((grid.x, grid.y), grid.P.T, grid.getContourLevels(MASSES)) for grid in grids]


def coverage_error(data, regions):
    """How far the share of the samples inside a contour is from its mass, in some of the panels."""
    shares = []
    for pair, (axes, density, levels) in list(zip(PAIRS, regions, strict=True))[::4]:
        heights = interpn(axes, density, data.X[:, pair], bounds_error=False, fill_value=0)
        shares.append([np.mean(heights >= level) for level in levels])
    return absolute_error(shares, np.tile(MASSES, (len(shares), 1)))


def rendered(figure, diagonal):
    import matplotlib.pyplot as plt

    figure.canvas.draw()
    plt.close(figure)
    return [ax.lines[0].get_data() for ax in diagonal]


def our_figure(data):
    figure = fastkde.plot.corner(data.X)
    return rendered(figure, figure.axes[:: len(MARGINS) + 1])


def getdist_figure(data):
    from getdist import plots

    plotter = plots.get_subplot_plotter()
    plotter.triangle_plot(getdist_samples(data), filled=True)
    return rendered(plotter.fig, plotter.subplots.diagonal())


def curve_error(data, curves):
    """Against the true margins, with each curve scaled to a peak of 1."""
    truths = (margin.pdf(x) for margin, (x, _) in zip(MARGINS, curves, strict=True))
    pairs = zip(curves, truths, strict=True)
    return max(absolute_error(y / y.max(), truth / truth.max()) for (_, y), truth in pairs)


CASES = [
    Case(
        name="corner-numbers",
        work="A corner plot's densities and levels, 1e5 × 8; the error is in the mass enclosed",
        data=posterior,
        ours=our_regions,
        peers=[Peer("getdist", getdist_regions)],
        error=coverage_error,
        tolerance=0.01,
        target=2,
    ),
    Case(
        name="corner-figure",
        work="A corner plot, rendered, 1e5 × 8; the error is that of the curves from the truth",
        data=posterior,
        ours=our_figure,
        peers=[Peer("getdist", getdist_figure)],
        error=curve_error,
        tolerance=0.2,
        target=1,
    ),
]
