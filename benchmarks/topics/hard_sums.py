"""Work that no other library does in a useful time, beside our own last release."""

import itertools

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import (
    Case,
    Data,
    absolute_error,
    checked_rows,
    last_release,
    spot_check,
    tail_check,
)
from benchmarks.topics.kernel_sums import normal, sum_case
from benchmarks.topics.neighbours import smallest
from tests.oracles.kernel_sum import log_density_left_out

TITLE, NOTE = "", ""  # every row is in the table of the last release
RELEASE = [last_release()]
LOOSE = {"rtol": 1e-2}


def gaussian_cases(size, d, targets, release_share, our_share=1):
    """We answer every query if we can, since a share of them may get a slower method."""
    work = f"Gaussian, {size} normal points in {d}-D"
    data = datasets.with_ordered_queries(normal(int(float(size)), d))
    for suffix, words, options, target in [
        ("", "", {}, targets[0]),
        ("-loose", ", `rtol=1e-2`", LOOSE, targets[1]),
    ]:
        row = {"options": options, "share": our_share, "release_target": target}
        peers = [last_release(release_share)]
        yield sum_case(f"{d}d-{size}{suffix}", work + words, data, peers, **row)


def own_rows(n, d):
    return lambda: Data(X := datasets.normal(n, d), X, extra=n ** (-1 / (d + 4)))


def left_out_case(d):
    def error(data, logs):
        rows = checked_rows(logs)
        return absolute_error(logs[rows], log_density_left_out(data.X, rows, data.extra))

    return Case(
        name=f"kde-{d}d-left-out",
        work=f"Gaussian, leave-one-out, 1e5 normal points in {d}-D",
        data=own_rows(100_000, d),
        ours=lambda data: fastkde.KDE(data.extra).fit(data.X).loo_score_samples(),
        peers=RELEASE,
        error=error,
        tolerance=1.001e-6,
        release_target=2,
    )


def diamonds_at_others():
    """Scott's matrix H, and each diamond moved by a tenth of a bandwidth or so."""
    X = datasets.diamonds()
    H = np.cov(X.T) * len(X) ** (-2 / 11)
    return Data(X, X + 0.1 * datasets.normal(*X.shape) @ np.linalg.cholesky(H).T, extra=H)


def importance_weights():
    X = 5 * datasets.normal(10**6, 3)
    return Data(X, X, weights=np.exp(-0.5 * np.square(X).sum(axis=1)), extra=0.255)


def kth_case(d, k, target, release_share, our_share=1):
    return Case(
        name=f"knn-kth-{d}d",
        work=f"Distance to neighbour {k:,}, 1e6 normal points in {d}-D",
        data=datasets.with_ordered_queries(datasets.normals(10**6, 10**6, d)),
        fit=lambda data: fastkde.KDTree(data.X),
        ours=lambda tree, data: tree.kth_distance(data.Q, k),
        share=our_share,
        peers=[last_release(release_share)],
        error=spot_check(lambda data: smallest(data, k)[:, -1], absolute_error, count=8),
        tolerance=1e-14,
        release_target=target,
    )


def domain_case(name, work, n, d, target, release_share=1, **domain):
    """A tilted H of width 0.12, on uniform points in the unit cube."""
    H = 0.12**2 * (0.8 * np.eye(d) + 0.2)

    def expected(data):
        """The images of a query, other than these, are over 8 bandwidths from every sample."""
        white = np.linalg.inv(np.linalg.cholesky(H)).T
        X = data.X @ white
        halves = np.square(X).sum(axis=1) / 2
        scale = np.log(len(X)) + np.linalg.slogdet(2 * np.pi * H)[1] / 2
        logs = []
        for q in data.Q:
            axes = [(x, x - 1, x + 1) if "period" in domain else (x, -x, 2 - x) for x in q]
            images = np.array(list(itertools.product(*axes)))
            images = images[np.linalg.norm(images - images.clip(0, 1), axis=1) < 1.1] @ white
            sums = [np.exp(X @ image - halves - image @ image / 2).sum() for image in images]
            logs.append(np.log(np.sum(sums)) - scale)
        return logs

    return Case(
        name=f"kde-{name}",
        work=f"Gaussian, a tilted H of width 0.12, {work}, at themselves",
        data=datasets.at_themselves(lambda: np.random.default_rng(0).random((n, d))),
        fit=lambda data: fastkde.KDE(H, **domain).fit(data.X),
        ours=lambda model, data: model.score_samples(data.Q),
        peers=[last_release(release_share)],
        error=tail_check(expected),
        tolerance=1.001e-6,
        release_target=target,
    )


DIAMONDS = "Gaussian, 54,000 diamonds in 7-D at other points"
CASES = [
    sum_case("diamonds-others", DIAMONDS, diamonds_at_others, RELEASE, release_target=1.7),
    sum_case(
        "diamonds-others-loose",
        f"{DIAMONDS}, `rtol=1e-2`",
        diamonds_at_others,
        RELEASE,
        options=LOOSE,
        release_target=2.5,
    ),
    domain_case("square", "1e6 points in a square", 10**6, 2, 8, bounds=[(0, 1)] * 2),
    domain_case("cube", "1e6 points in a cube", 10**6, 3, 6, bounds=[(0, 1)] * 3),
    domain_case("torus", "1e5 points with 4 periods", 10**5, 4, 25, 0.02, period=[1] * 4),
    sum_case(
        "3d-weighted",
        "Gaussian, 1e6 points 5 × normal in 3-D at themselves, weights exp(−r²/2), h = 0.255",
        importance_weights,
        RELEASE,
        release_target=2,
    ),
    kth_case(2, 1000, 7, 0.1),
    kth_case(4, 1000, 2.5, 0.05, 0.05),
    kth_case(8, 100, 2, 0.02, 0.02),
    *(
        sum_case(
            f"{d}d-themselves",
            f"Gaussian, 1e5 normal points in {d}-D at themselves",
            own_rows(100_000, d),
            RELEASE,
            release_target=2,
        )
        for d in (4, 10)
    ),
    *map(left_out_case, (5, 8)),
    *(
        case
        for d, share in [(4, 0.1), (6, 0.05), (10, 0.04)]
        for case in gaussian_cases("2e5", d, (2.2, 3.3), share)
    ),
    *gaussian_cases("1e6", 4, (5, 9), 0.016),
    *(
        case
        for d, share in [(5, 0.01), (6, 0.01), (8, 0.004), (10, 0.004)]
        for case in gaussian_cases("1e6", d, (3, 4), share, our_share=0.01)
    ),
]
