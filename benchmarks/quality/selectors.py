"""How well the selectors choose one bandwidth, by integrated squared error (ISE).

Each function gives the cells of a table. Ratios are geometric means over the draws.
"""

import contextlib

import numpy as np
from scipy.stats import gmean

from benchmarks.quality.mixtures import correlated_normal, marron_wand, random_mixture
from fastkde import KDE

NAMES = "auto", "sheather_jones", "scott"


def chosen(X, *names):
    return [KDE(name, warp=None, adaptive=False).fit(X).bandwidth_matrix_ for name in names]


def one_dimension(tiny):
    from kde_diffusion import kde1d

    generator, rows = np.random.default_rng(100), []
    families = {
        "Marron-Wand": marron_wand(),
        "random": [random_mixture(1, 2 + i % 5, generator) for i in range(15)],
    }
    for label, mixtures in families.items():
        for n, draws in [(1000, 1)] if tiny else [(20, 6), (1000, 6), (100_000, 1)]:
            ratios = []
            for mixture in mixtures * draws:
                X = mixture.draw(n, generator)
                ours = chosen(X, *NAMES)
                with contextlib.suppress(ValueError), np.errstate(all="ignore"):
                    peer = np.array([[kde1d(X[:, 0], 1024 if n <= 1000 else 4096)[2] ** 2]])
                    errors = mixture.errors(X, [peer, *ours])
                    ratios.append(errors[1:] / errors[0])
            failed = f"{len(mixtures) * draws - len(ratios)} of {len(mixtures) * draws}"
            rows.append([label, f"{n:,}", *(f"{ratio:.2f}" for ratio in gmean(ratios)), failed])
    return [["Mixtures", "n", *(f"`{name}`" for name in NAMES), "kde-diffusion failed on"], *rows]


def more_dimensions(tiny):
    generator, rows = np.random.default_rng(101), []
    sizes = [(2, 1000), (3, 1000), (5, 1000), (5, 10_000), (10, 1000), (10, 10_000)]
    for d, n in sizes[:1] if tiny else sizes:
        single, several = [], []
        for count in range(2, 8):
            normal, mixture = correlated_normal(d), random_mixture(d, count, generator)
            X = normal.draw(n, generator)
            single.append(np.divide(*normal.errors(X, chosen(X, "auto", "scott"))))
            # A yardstick: the best of some multiples of the covariance of the tallest cluster.
            peaks = mixture.weights**2 / np.sqrt(np.linalg.det(mixture.covariances))
            shape = mixture.covariances[peaks.argmax()] * n ** (-2 / (d + 4))
            X = mixture.draw(n, generator)
            informed = [shape * multiple**2 for multiple in (1, 1.2, 1.45)]
            auto, scott, *known = mixture.errors(X, chosen(X, "auto", "scott") + informed)
            several.append((auto / scott, min(known) / scott))
        rows.append([str(d), f"{n:,}", *(f"{x:.2f}" for x in (gmean(single), *gmean(several)))])
    return [["d", "n", "Correlated normal", "2 to 7 clusters", "The same, truth known"], *rows]
