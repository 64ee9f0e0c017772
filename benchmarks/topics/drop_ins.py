"""The drop-ins against the classes that they replace, all at their default settings."""

import functools

import numpy as np
from scipy.special import logsumexp

import fastkde
from benchmarks import datasets
from benchmarks.case import (
    Case,
    Data,
    Peer,
    absolute_error,
    checked_rows,
    last_release,
    one_at_a_time,
)
from tests.oracles.kernel_sum import log_density

TITLE = "Drop-ins"
NOTE = """\
These rows show what changing an import gains, so the peer is the original class and not the fastest
method. The originals sum every pair. The rows above compare the same sums with faster peers."""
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
    rows = checked_rows(logs)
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


def case(name, label, work, data, target, error=None, **options):
    library, usual_error = LIBRARIES[name]
    return Case(
        name=f"drop-in-{name}-{label}",
        work=f"`{name}`, {work}",
        data=data,
        ours=lambda data: evaluate(fit(getattr(fastkde, name), data, **options), data),
        peers=[
            Peer(library, evaluate, lambda data: fit(original(name), data, **options)),
            last_release(),
        ],
        target=target,
        error=error or usual_error,
        tolerance=1e-10,
    )


def single_queries_case():
    def asking(kind):
        return one_at_a_time(lambda data: kind()(data.X.T), lambda model, q: model(q.T))

    return Case(
        name="drop-in-gaussian_kde-single",
        work="`gaussian_kde`, one call for each query, 10,000 points in 2-D",
        data=datasets.normals(10**4, 1000, 2),
        ours=asking(lambda: fastkde.gaussian_kde),
        peers=[Peer("SciPy", asking(lambda: original("gaussian_kde"))), last_release()],
        error=scipy_error,
        tolerance=1e-10,
        warm=True,
    )


def cities():
    places = np.radians(datasets.cities()[:, ::-1])
    return Data(places, places)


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


LARGE = (
    "2e5 points in 2-D at themselves",
    datasets.at_themselves(lambda: datasets.normal(200_000, 2)),
)
CASES = [
    case("gaussian_kde", "2d", *LARGE, 2000),
    case("KernelDensity", "2d", *LARGE, 10_000),
    case(
        "KernelDensity",
        "haversine",
        "cities at themselves, haversine, h = 0.01",
        cities,
        500,
        functools.partial(log_error, on_the_sphere),
        **HAVERSINE,
    ),
    case("gaussian_kde", "10d", "10,000 points in 10-D", datasets.normals(10**4, 10**4, 10), 20),
    single_queries_case(),
    Case(
        name="drop-in-seaborn",
        work="`seaborn.kdeplot` of 327,000 flight times, under `accelerate`",
        data=lambda: Data(datasets.flights(("air_time",))),
        ours=functools.partial(accelerated, seaborn_curve),
        peers=[Peer("seaborn on SciPy", seaborn_curve)],
        error=curve_error,
        grid_points=200,
        tolerance=1e-10,
    ),
]
