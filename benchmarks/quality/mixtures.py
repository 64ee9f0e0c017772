"""Normal mixtures, for which a Gaussian estimate's integrated squared error has a closed form."""

from typing import NamedTuple

import numpy as np
from scipy.stats import multivariate_normal

from fastkde import kde
from tests.oracles import gaussian_mixture


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d)

    def draw(self, n, generator):
        labels = generator.choice(len(self.weights), n, p=self.weights)
        noise = generator.standard_normal((n, self.means.shape[1]))
        roots = np.linalg.cholesky(self.covariances)
        return self.means[labels] + np.einsum("nij,nj->ni", roots[labels], noise)

    def log_density(self, Q):
        return gaussian_mixture.log_density(Q, *self)

    def blurred(self, points, H):
        """The mean at some points of the density convolved with N(0, H)."""
        return sum(
            weight * np.mean(multivariate_normal.pdf(points, mean, covariance + H))
            for weight, mean, covariance in zip(*self, strict=True)
        )

    def square(self):
        """∫ f²."""
        return sum(w * self.blurred(mean[None], C) for w, mean, C in zip(*self, strict=True))

    def errors(self, X, bandwidths):
        """The ISE ∫ p² − 2 ∫ p f + ∫ f² for each matrix H."""
        square = self.square()
        return np.array(
            [
                kde(X, bandwidth=2 * H, rtol=1e-8).mean() - 2 * self.blurred(X, H) + square
                for H in bandwidths
            ]
        )


def on_a_line(weights, means, deviations):
    weights = np.array(weights, float)
    variances = np.square(deviations).astype(float)
    return Mixture(weights / weights.sum(), np.array(means)[:, None], variances[:, None, None])


def marron_wand():
    """The 15 densities of Marron and Wand (1992)."""
    k, two = np.arange, [2 / 3, 2 / 3]
    return [
        on_a_line([1], [0], [1]),
        on_a_line([1, 1, 3], [0, 1 / 2, 13 / 12], [1, 2 / 3, 5 / 9]),
        on_a_line([1] * 8, 3 * ((2 / 3) ** k(8) - 1), (2 / 3) ** k(8)),
        on_a_line([2, 1], [0, 0], [1, 0.1]),
        on_a_line([1, 9], [0, 0], [1, 0.1]),
        on_a_line([1, 1], [-1, 1], two),
        on_a_line([1, 1], [-1.5, 1.5], [0.5, 0.5]),
        on_a_line([3, 1], [0, 1.5], [1, 1 / 3]),
        on_a_line([9, 9, 2], [-1.2, 1.2, 0], [0.6, 0.6, 0.25]),
        on_a_line([5] + [1] * 5, [0, *(k(5) / 2 - 1)], [1] + [0.1] * 5),
        on_a_line([171.5] * 2 + [1] * 7, [-1, 1, *k(-3, 4) / 2], two + [0.01] * 7),
        on_a_line([31, 16, 8, 4, 2, 1], [0, *(k(-2, 3) + 0.5)], [1, *0.5 ** k(-2, 3) / 10]),
        on_a_line(
            [138, 138, 1, 1, 1, 7, 7, 7],
            [-1, 1, *-k(1, 4) / 2, *k(1, 4) / 2],
            two + [0.01] * 3 + [0.07] * 3,
        ),
        on_a_line(0.5 ** k(6), (65 - 96 * 0.5 ** k(6)) / 21, 32 / 63 * 0.5 ** k(6)),
        on_a_line(
            [6, 6, 6, 1, 1, 1],
            [*(12 * k(3) - 15) / 7, *2 * k(8, 11) / 7],
            [2 / 7] * 3 + [1 / 21] * 3,
        ),
    ]


def random_mixture(d, count, generator):
    """Correlated clusters of unequal weight and size, whose centres are about 8 apart."""
    roots = np.eye(d) + generator.standard_normal((count, d, d)) / (3 * np.sqrt(d))
    roots *= generator.uniform(0.6, 1, (count, 1, 1))
    means = generator.standard_normal((count, d)) * 8 / np.sqrt(2 * d)
    return Mixture(generator.dirichlet([4] * count), means, roots @ roots.transpose(0, 2, 1))


def correlated_normal(d):
    lags = np.abs(np.arange(d) - np.arange(d)[:, None])
    return Mixture(np.ones(1), np.zeros((1, d)), 0.9 ** lags[None])
