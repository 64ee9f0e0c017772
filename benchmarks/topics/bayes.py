"""Bayes' rule over Gaussians and over kernel densities."""

import numpy as np
from scipy.special import logsumexp, softmax

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, share_wrong, spot_check
from benchmarks.topics.gaussian import plain_log_density

TITLE = "Bayes classifiers"


def clusters(n, d, count, bandwidth=None):
    X, y = datasets.clusters(n, d, count)
    return Data(X=X, y=y, Q=datasets.clusters(n, d, count, seed=1)[0], extra=bandwidth)


def diamond_cuts(bandwidth):
    cuts = datasets.frame("ggplot2", "diamonds")["cut"].to_numpy()
    X = datasets.standardised(datasets.diamonds())
    return Data(X=X[::2].copy(), y=cuts[::2], Q=X[1::2].copy(), extra=bandwidth)


def by_class(data):
    return [data.X[data.y == label] for label in np.unique(data.y)]


def plain_quadratic_rule(data):
    joint = [np.log(len(own)) + plain_log_density(Data(own, data.Q)) for own in by_class(data)]
    return np.unique(data.y)[np.argmax(joint, axis=0)]


def quadratic_case(name, work, data):
    def qda(solver):
        def predict(data):
            from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

            return QuadraticDiscriminantAnalysis(solver=solver).fit(data.X, data.y).predict(data.Q)

        return Peer(f"scikit-learn QDA, {solver}", predict)

    def ours(data):
        model = fastkde.BayesClassifier(fastkde.GaussianDensity())
        return model.fit(data.X, data.y).predict(data.Q)

    return Case(
        name=f"bayes-gaussian-{name}",
        work=f"Quadratic discriminant, fit + predict, {work}",
        data=data,
        ours=ours,
        peers=[qda("svd"), qda("eigen")],
        target=3,
        error=spot_check(plain_quadratic_rule, share_wrong, count=1000),
        tolerance=0,
    )


def plain_kernel_posteriors(data):
    def log_sum(own, query):
        return logsumexp(-np.square(own - query).sum(axis=1) / (2 * data.extra**2))

    return softmax([[log_sum(own, query) for query in data.Q] for own in by_class(data)], axis=0).T


def fit_kernel_densities(data):
    from sklearn.neighbors import KernelDensity

    return [
        (np.log(len(own)), KernelDensity(bandwidth=data.extra, rtol=1e-6).fit(own))
        for own in by_class(data)
    ]


def kernel_density_posteriors(models, data):
    return softmax([prior + model.score_samples(data.Q) for prior, model in models], axis=0).T


def kernel_case(name, work, data):
    def ours(data):
        model = fastkde.BayesClassifier(fastkde.KDE(data.extra))
        return model.fit(data.X, data.y).predict_proba(data.Q)

    return Case(
        name=f"bayes-kde-{name}",
        work=f"Kernel classifier, fit + posteriors, {work}",
        data=data,
        ours=ours,
        peers=[Peer("KernelDensity", kernel_density_posteriors, fit_kernel_densities, share=0.04)],
        target=50,
        error=spot_check(plain_kernel_posteriors, absolute_error, count=50),
        tolerance=2e-6,
    )


CASES = [
    quadratic_case("16d", "2e4 × 16, 26 classes", lambda: clusters(20_000, 16, 26)),
    quadratic_case("1e6", "1e6 × 8, 3 classes", lambda: clusters(10**6, 8, 3)),
    kernel_case("16d", "2e4 × 16, 26 classes, h = 0.5", lambda: clusters(20_000, 16, 26, 0.5)),
    kernel_case("diamonds", "the cut of 27,000 diamonds, h = 0.15", lambda: diamond_cuts(0.15)),
]
