"""Bayes' rule over Gaussians and over kernel densities, and the k-NN rule."""

import numpy as np
from scipy.special import logsumexp, softmax

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, share_wrong, spot_check
from benchmarks.topics.gaussian import plain_log_density
from benchmarks.topics.neighbour_peers import import_faiss
from benchmarks.topics.neighbours import naive_distances
from benchmarks.topics.sum_peers import log_scale, matrix_product

TITLE = "Classifiers"
NOTE = "Fitting is timed. The error of labels is the share that are not the naive rule's."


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
        work=f"Quadratic discriminant, {work}",
        data=data,
        ours=ours,
        peers=[qda("eigen"), qda("svd")],
        target=3,
        error=spot_check(plain_quadratic_rule, share_wrong, count=1000),
        tolerance=0,
    )


def plain_kernel_posteriors(data):
    def log_sum(own, query):
        return logsumexp(-np.square(own - query).sum(axis=1) / (2 * data.extra**2))

    return softmax([[log_sum(own, query) for query in data.Q] for own in by_class(data)], axis=0).T


def posteriors_by_products(data):
    classes = [Data(own, data.Q, extra=data.extra) for own in by_class(data)]
    return softmax([matrix_product(own) + log_scale(own) for own in classes], axis=0).T


def kernel_case(name, work, data):
    def ours(data):
        model = fastkde.BayesClassifier(fastkde.KDE(data.extra))
        return model.fit(data.X, data.y).predict_proba(data.Q)

    return Case(
        name=f"bayes-kde-{name}",
        work=f"Kernel classifier's posteriors, {work}",
        data=data,
        ours=ours,
        peers=[Peer("NumPy matrix product", posteriors_by_products)],
        error=spot_check(plain_kernel_posteriors, absolute_error, count=20),
        tolerance=2e-6,
    )


def neighbours_case(name, work, data):
    def fit_sklearn(data):
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(n_jobs=-1).fit(data.X, data.y)

    def with_faiss(data):
        rows = import_faiss().knn(data.Q.astype(np.float32), data.X.astype(np.float32), 5)[1]
        labels = data.y[rows]
        votes = (labels[:, :, None] == labels[:, None]).sum(axis=2)
        return labels[np.arange(len(labels)), votes.argmax(axis=1)]

    def vote_naively(data):
        nearest = (data.y[np.argsort(row, kind="stable")[:5]] for row in naive_distances(data))
        return [max(labels, key=list(labels).count) for labels in nearest]

    return Case(
        name=f"knn-classifier-{name}",
        work=f"5-NN rule, {work}",
        data=data,
        ours=lambda data: fastkde.KNNClassifier().fit(data.X, data.y).predict(data.Q),
        peers=[
            Peer("FAISS, in float32", with_faiss),
            Peer("scikit-learn", lambda model, data: model.predict(data.Q), fit_sklearn),
        ],
        error=spot_check(vote_naively, share_wrong, count=20),
        tolerance=0,
    )


CASES = [
    quadratic_case("16d", "20,000 × 16, 26 classes", lambda: clusters(20_000, 16, 26)),
    kernel_case("16d", "20,000 × 16, 26 classes, h = 0.5", lambda: clusters(20_000, 16, 26, 0.5)),
    kernel_case("diamonds", "the cut of 27,000 diamonds, h = 0.15", lambda: diamond_cuts(0.15)),
    neighbours_case("16d", "20,000 × 16, 26 classes", lambda: clusters(20_000, 16, 26)),
]
