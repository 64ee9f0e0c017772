"""Estimators that choose their own smoothing, and the selectors. Their quality has its own page."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import OWN, RELEASE, Case, Data, Peer, absolute_error, checked_rows, tail_check
from tests.oracles import adaptive, sphere
from tests.oracles.bandwidth import likelihood_loss

TITLE = "Choosing the smoothing"
NOTE = """\
`KDE()` may warp the columns and adapt each kernel, and the first rows show what that costs over
our own plain estimate: 0.25x means four times as long. The sphere's rows also compare with our own
code, since it is far faster there than scikit-learn's. [Quality](quality.md) shows what the time
buys."""


def default_case(name, work, load, most):
    def scored(**options):
        return lambda data: (m := fastkde.KDE(**options).fit(data.X), m.score_samples(data.Q))

    def error(data, answer):
        """Against the naive sum, for the warp, matrix and factors that the model chose."""
        model, logs = answer
        rows, warp = checked_rows(logs, 4), model.warp_
        chosen = model.bandwidth_matrix_, model.bandwidth_factors_, warp, warp.log_slope
        return absolute_error(logs[rows], adaptive.log_density(data.X, data.Q[rows], *chosen))

    return Case(
        name=f"default-{name}",
        work=f"`KDE()`, {work} at themselves",
        data=datasets.at_themselves(load),
        ours=scored(),
        peers=[Peer("our plain estimate", scored(warp=None, adaptive=False), kind=OWN)],
        error=error,
        tolerance=1.001e-6,
        target=1 / most,
    )


def auto_case():
    """The queries are in spatial order, so that a share of them is as easy as the whole."""

    def data():
        X, Q = (datasets.clusters(10**6, 10, seed=seed)[0] for seed in (0, 1))
        return Data(X, datasets.in_spatial_order(Q))

    def shortfall(data, logs):
        step = max(1, len(logs) // 5000)
        return abs(np.mean(datasets.clusters_log_density(data.Q[::step]) - logs[::step]))

    scott = Peer(
        'its `KDE("scott")`',
        lambda model, data: model.score_samples(data.Q),
        lambda data: fastkde.KDE("scott").fit(data.X),
        kind=RELEASE,
        share=0.002,
    )
    return Case(
        name="auto-10d",
        work="`AutoDensity()`, 1e6 points in 10-D clusters, with 168 MB of input and output; "
        "the error is in nats from the truth",
        data=data,
        ours=lambda data: fastkde.AutoDensity().fit(data.X).score_samples(data.Q),
        peers=[scott],
        error=shortfall,
        tolerance=0.5,
        release_target=10,
    )


def sphere_case(kilometres, target, step=1):
    def haversine(data):
        """A Gaussian in the angle. It is not quite our kernel, and its error shows by how much."""
        X = np.radians(data.X)
        model = fastkde.KernelDensity(bandwidth=kilometres / sphere.EARTH, metric="haversine")
        return model.fit(X).score_samples(X) - 2 * np.log(sphere.EARTH)

    places = "the cities" if step == 1 else f"one city in {step}"
    return Case(
        name=f"sphere-{kilometres}km",
        work=f"`SphericalKDE`, {places} at themselves, h = {kilometres:,} km",
        data=datasets.at_themselves(lambda: datasets.cities()[::step, ::-1].copy()),
        ours=lambda data: fastkde.SphericalKDE(kilometres).fit(data.X).score_samples(data.Q),
        peers=[Peer("our haversine drop-in", haversine, kind=OWN)],
        error=tail_check(lambda data: sphere.log_density(data.X, data.Q, kilometres)),
        tolerance=1.001e-6,
        target=target,
    )


def chosen_by(name):
    return lambda data: fastkde.KDE(name).fit(data.X).bandwidth_matrix_


def statsmodels_cv(data):
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    return np.diag(KDEMultivariate(data.X, "c" * data.X.shape[1], bw="cv_ml").bw ** 2)


def diffusion_isj(data, bins=1024):
    from kde_diffusion import kde1d

    return np.array([[kde1d(data.X.ravel(), bins)[2] ** 2]])


def likelihood_shortfall(data, H):
    """The nats a sample that another width of one column would gain."""
    stretches = [multiple**axis for multiple in (0.7, 0.9, 1.1, 1.4) for axis in np.eye(len(H))]
    weights = np.ones(len(data.X))
    best = min(likelihood_loss(data.X, H * np.outer(s, s), weights) for s in stretches)
    return max(likelihood_loss(data.X, H, weights) - best, 0.0)


def distance_from_fine_isj(data, H):
    return abs(float(np.sqrt(H / diffusion_isj(data, 1 << 14))[0, 0]) - 1)


CASES = [
    default_case("normal", "1e6 normal points in 2-D", lambda: datasets.normal(10**6, 2), 1.5),
    default_case("cities", "235,000 cities", datasets.cities, 8),
    default_case("lognormal", "1e6 lognormal values", lambda: np.exp(datasets.normal(10**6, 1)), 8),
    auto_case(),
    sphere_case(5, 1),
    sphere_case(50, 1),
    sphere_case(400, 15),
    sphere_case(2000, 1, step=5),
    Case(
        name="selector-likelihood-cv",
        work="Likelihood cross-validation, 800 × 2",
        data=lambda: Data(datasets.clusters(800, 2)[0]),
        ours=chosen_by("likelihood_cv"),
        peers=[Peer("statsmodels", statsmodels_cv)],
        error=likelihood_shortfall,
        tolerance=1e-3,
    ),
    Case(
        name="selector-isj",
        work="Improved Sheather-Jones, 1e6 values",
        data=lambda: Data(datasets.clusters(10**6, 1)[0]),
        ours=chosen_by("isj"),
        peers=[Peer("kde-diffusion", diffusion_isj)],
        error=distance_from_fine_isj,
        tolerance=1e-2,
        target=2,
    ),
]
