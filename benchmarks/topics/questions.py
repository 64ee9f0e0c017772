"""Probabilities, quantiles, draws, and densities on a domain. Every side's fit is timed."""

import numpy as np
from scipy import special, stats

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, spot_check

TITLE = "Questions of a fitted density"
H = 0.05


def ours(data, **options):
    return fastkde.KDE(H, **options).fit(data.X)


def scipy_kde(data):
    return stats.gaussian_kde(data.X.T, H / data.X.std(ddof=1))


def sklearn_kde(data, kernel="gaussian"):
    from sklearn.neighbors import KernelDensity

    return KernelDensity(bandwidth=H, kernel=kernel, leaf_size=len(data.X)).fit(data.X)


def statsmodels_kde(data):
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    return KDEMultivariate(data.X, "c", bw=[H], rng=0)


def relative_error(found, expected):
    return absolute_error(np.log(found), np.log(expected))


def naive_cdf(data):
    return np.array([special.ndtr((x - data.X) / H).mean() for x in data.Q.ravel()])


def line(n, m=0):
    return lambda: Data(X=datasets.normal(n, 1), Q=datasets.normal(m, 1, seed=1))


def cdf_case(name, work, data, share):
    def by_boxes(model, data):
        return np.array([model.integrate_box_1d(-np.inf, x) for x in data.Q.ravel()])

    return Case(
        name=f"questions-cdf-{name}",
        work=work,
        data=data,
        ours=lambda data: ours(data).cdf(data.Q),
        peers=[
            Peer("SciPy", by_boxes, fit=scipy_kde, share=share),
            Peer("statsmodels", lambda model, data: model.cdf(data.Q), statsmodels_kde, share),
        ],
        target=2,
        error=spot_check(naive_cdf, relative_error, count=20),
        tolerance=1e-12,
    )


def interval_case(name, work, n):
    def error(data, mass):
        below = naive_cdf(Data(X=data.X, Q=np.array([-1, 0.5])))
        return relative_error(mass, below[1] - below[0])

    return Case(
        name=f"questions-interval-{name}",
        work=work,
        data=line(n),
        ours=lambda data: ours(data).probability(-1, 0.5),
        peers=[Peer("SciPy", lambda data: scipy_kde(data).integrate_box_1d(-1, 0.5))],
        target=2,
        error=error,
        tolerance=1e-12,
    )


def box_case(d, n):
    low, high = np.full(d, -1.0), np.full(d, 0.5)

    def scipy_box(data):
        return stats.gaussian_kde(data.X.T).integrate_box(low, high)

    def error(data, mass):
        """Against Gauss-Legendre cubature of the density."""
        nodes, weights = np.polynomial.legendre.leggauss(20)
        points = np.stack(np.meshgrid(*[0.75 * nodes - 0.25] * d)).reshape(d, -1)
        products = np.prod(np.meshgrid(*[0.75 * weights] * d), axis=0).ravel()
        return relative_error(mass, products @ stats.gaussian_kde(data.X.T)(points))

    return Case(
        name=f"questions-box-{d}d",
        work=f"Probability of a box, {n:,} × {d}, correlated",
        data=lambda: Data(X=datasets.clusters(n, d, count=1)[0]),
        ours=lambda data: fastkde.KDE("scott").fit(data.X).probability(low, high),
        peers=[Peer("SciPy", scipy_box)],
        target=2,
        error=error,
        tolerance=1e-6,
    )


def sample_case(name, work, data, kernel="gaussian"):
    n = 10**6

    def error(data, points):
        """The variance against that of the samples plus the kernel's."""
        d = data.X.shape[1]
        spread = H**2 if kernel == "gaussian" else H**2 / (d + 2)
        return relative_error(points.var(axis=0), data.X.var(axis=0) + spread)

    peers = [Peer("scikit-learn", lambda data: sklearn_kde(data, kernel).sample(n, 0))]
    if kernel == "gaussian":
        peers.append(Peer("SciPy", lambda data: scipy_kde(data).resample(n, 0).T))
    return Case(
        name=f"questions-sample-{name}",
        work=work,
        data=data,
        ours=lambda data: ours(data, kernel=kernel).sample(n, 0),
        peers=peers,
        target=2,
        error=error,
        tolerance=0.01,
    )


def mirrored(data):
    return np.concatenate([data.X, -data.X])


def bounded_by_scipy(model, data):
    return model.logpdf(data.Q.T) + np.log(2)


def naive_bounded(data):
    logs = [special.logsumexp(stats.norm.logpdf(q, mirrored(data), H)) for q in data.Q.ravel()]
    return np.array(logs) - np.log(len(data.X))


CASES = [
    cdf_case("large", "cdf of 1e6 values at 1e6 points", line(10**6, 10**6), 2e-5),
    cdf_case("small", "cdf of 1,000 values at 200 points", line(1000, 200), 1),
    cdf_case(
        "flights",
        "cdf of the flight delays at 1,000 points",
        lambda: Data(X=datasets.flights(("dep_delay",)), Q=np.linspace(-43, 300, 1000)[:, None]),
        0.05,
    ),
    interval_case("large", "Probability of an interval, 1e6 values", 10**6),
    interval_case("small", "Probability of an interval, 1,000 values", 1000),
    box_case(2, 5000),
    box_case(3, 1000),
    sample_case("1d", "Draw 1e6 points from 1e5 values", line(10**5)),
    sample_case("cities", "Draw 1e6 points from the cities", lambda: Data(X=datasets.cities())),
    sample_case(
        "tophat",
        "Draw 1e6 points, tophat, 1e5 × 3",
        lambda: Data(X=datasets.normal(10**5, 3)),
        "tophat",
    ),
    Case(
        name="questions-bounds",
        work="Density of 1e6 values at 1e6 points, reflected at 0",
        data=lambda: Data(X=abs(datasets.normal(10**6, 1)), Q=abs(datasets.normal(10**6, 1, 1))),
        ours=lambda data: ours(data, bounds=(0, None)).score_samples(data.Q),
        peers=[Peer("SciPy", bounded_by_scipy, lambda data: scipy_kde(Data(mirrored(data))), 2e-5)],
        target=2,
        error=spot_check(naive_bounded, absolute_error, count=10),
        tolerance=1e-6,
    ),
]
