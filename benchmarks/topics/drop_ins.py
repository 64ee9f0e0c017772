"""The drop-ins against the classes that they replace, all at their default settings."""

import functools

import numpy as np
from scipy.special import logsumexp

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error
from tests.oracles.kernel_sum import log_density

TITLE = "Drop-ins"
HAVERSINE = {"metric": "haversine", "bandwidth": 0.01}


@functools.cache
def original(name):
    from scipy.stats import gaussian_kde
    from sklearn.neighbors import KernelDensity

    return {"gaussian_kde": gaussian_kde, "KernelDensity": KernelDensity}[name]


def scotts_matrix(X):
    return np.atleast_2d(np.cov(X.T)) * len(X) ** (-2 / (X.shape[1] + 4))


def on_the_sphere(X, Q):
    from sklearn.metrics.pairwise import haversine_distances

    h = HAVERSINE["bandwidth"]
    terms = -0.5 * (haversine_distances(Q, X) / h) ** 2
    return logsumexp(terms, axis=1) - np.log(len(X) * 2 * np.pi * h * h)


def log_error(reference, data, logs):
    """At evenly spread queries, and at those where the answer is lowest."""
    rows = np.union1d(np.linspace(0, len(logs) - 1, 10).astype(int), np.argsort(logs)[:10])
    return absolute_error(logs[rows], reference(data.X, data.Q[rows]))


def scipy_error(data, densities):
    return log_error(lambda X, Q: log_density(X, Q, scotts_matrix(X)), data, np.log(densities))


def sklearn_error(data, logs):
    return log_error(lambda X, Q: log_density(X, Q, 1.0), data, logs)


def fit(kind, data, **options):
    return kind(data.X.T) if kind.__name__ == "gaussian_kde" else kind(**options).fit(data.X)


def evaluate(model, data):
    return model(data.Q.T) if callable(model) else model.score_samples(data.Q)


LIBRARIES = {
    "gaussian_kde": ("SciPy", scipy_error),
    "KernelDensity": ("scikit-learn", sklearn_error),
}


def case(name, label, work, data, target, share=1.0, error=None, **options):
    library, usual_error = LIBRARIES[name]
    return Case(
        name=f"drop-in-{name}-{label}",
        work=f"`{name}`, {work}",
        data=data,
        ours=lambda data: evaluate(fit(getattr(fastkde, name), data, **options), data),
        peers=[Peer(library, evaluate, lambda data: fit(original(name), data, **options), share)],
        target=target,
        error=error or usual_error,
        tolerance=1e-10,
    )


def one_query(name, n):
    def data():
        given = Data(datasets.normal(n, 2), datasets.normal(1, 2, seed=1))
        models = fit(getattr(fastkde, name), given), fit(original(name), given)
        return Data(given.X, given.Q, extra=models)

    library, error = LIBRARIES[name]
    return Case(
        name=f"drop-in-{name}-one-{n}",
        work=f"`{name}`, one query on a model of {n:,} 2-D points",
        data=data,
        ours=lambda data: evaluate(data.extra[0], data),
        peers=[Peer(library, lambda data: evaluate(data.extra[1], data))],
        target=1,
        error=error,
        tolerance=1e-10,
    )


def at_themselves(n):
    return lambda: Data(X := datasets.normal(n, 2), X)


def cities():
    places = np.radians(datasets.cities()[:, ::-1])
    return Data(places, places)


def ten_dimensions():
    return Data(datasets.normal(10**4, 10), datasets.normal(10**4, 10, seed=1))


def overlap(kind, data):
    return kind(data.X.T).integrate_kde(kind(data.Q.T))


def overlap_error(data, answer):
    logs = log_density(data.X, data.Q, scotts_matrix(data.X) + scotts_matrix(data.Q))
    return abs(np.log(answer) - logsumexp(logs, b=1 / len(logs)))


def accelerated(call, data):
    with fastkde.accelerate():
        return call(data)


def seaborn_curve(data):
    import seaborn
    from matplotlib.figure import Figure

    return seaborn.kdeplot(x=data.X[:, 0], ax=Figure().subplots()).lines[0].get_xydata()


def curve_error(data, curve):
    drawn = curve[curve[:, 1] > 1e-300]
    return scipy_error(Data(data.X, drawn[:, :1]), drawn[:, 1])


LARGE, SMALL = "2e5 2-D points at themselves", "50 2-D points at themselves"
CASES = [
    case("gaussian_kde", "2d", LARGE, at_themselves(200_000), 2000, 0.002),
    case("KernelDensity", "2d", LARGE, at_themselves(200_000), 10_000, 0.0005),
    case(
        "KernelDensity",
        "haversine",
        "GeoNames cities at themselves, haversine, h = 0.01",
        cities,
        500,
        0.0005,
        functools.partial(log_error, on_the_sphere),
        **HAVERSINE,
    ),
    *(case(name, "10d", "1e4 × 1e4 in 10-D", ten_dimensions, 20, 0.1) for name in LIBRARIES),
    case("gaussian_kde", "300", "300 2-D points at themselves", at_themselves(300), 3),
    *(case(name, "50", SMALL, at_themselves(50), 1) for name in LIBRARIES),
    *(one_query(name, n) for name in LIBRARIES for n in (50, 100_000)),
    Case(
        name="drop-in-integrate_kde",
        work="`integrate_kde`, 3,000 × 3,000 in 2-D",
        data=lambda: Data(datasets.normal(3000, 2), datasets.normal(3000, 2, seed=1)),
        ours=lambda data: overlap(fastkde.gaussian_kde, data),
        peers=[Peer("SciPy", lambda data: overlap(original("gaussian_kde"), data))],
        target=2,
        error=overlap_error,
        tolerance=1e-10,
    ),
    Case(
        name="drop-in-seaborn",
        work="`seaborn.kdeplot` of 327,000 flight times, under `accelerate`",
        data=lambda: Data(datasets.flights(("air_time",))),
        ours=functools.partial(accelerated, seaborn_curve),
        peers=[Peer("seaborn on SciPy", seaborn_curve)],
        target=2,
        error=curve_error,
        tolerance=1e-10,
    ),
]
