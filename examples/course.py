"""Walk through the classical course on density estimation, and write course.png.

The two classes are drawn from known densities, so every estimate can be set beside the truth, and
every rule's error beside the lowest that is possible.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from fastkde import (
    KDE,
    BayesClassifier,
    GaussianDensity,
    KNNClassifier,
    KNNDensity,
    bayes_error_bounds,
)

PRIORS = np.array([0.6, 0.4])
TRUTHS = [
    stats.Mixture([stats.Normal(mu=-2, sigma=0.6), stats.Normal(mu=1.5, sigma=0.8)]),
    stats.Normal(mu=0, sigma=0.8),
]
random = np.random.default_rng(0)
x = np.linspace(-5, 5, 1001)
figure, axes = plt.subplots(2, 3, figsize=(11, 6.2), layout="constrained")
bayes, windows, kernels, neighbours, votes, normal = axes.flat


def draw_labelled_samples(n):
    labels = random.choice(2, n, p=PRIORS)
    return np.choose(labels, [truth.sample(n, rng=random) for truth in TRUTHS]), labels


def compare(ax, title, estimators):
    """Draw each estimate of class 0 over its truth, and print its error as a plug-in rule."""
    print(title)
    ax.fill_between(x, TRUTHS[0].pdf(x), color="0.88", label="true p(x | 0)")
    for name, estimator in estimators.items():
        rule = BayesClassifier(estimator).fit(X, y)
        print(f"   {name}: {1 - rule.score(X_new, y_new):.1%}")
        ax.plot(x, rule.estimators_[0].pdf(x), linewidth=1.2, label=name)
    ax.set(title=title, xlabel="x", ylim=(0, 0.75))


X, y = draw_labelled_samples(1000)
X_new, y_new = draw_labelled_samples(20_000)

# 1. Bayes' rule predicts the class with the largest P(class) p(x | class). It errs on the mass of
# the other class there, and no rule can do better. The later steps estimate p(x | class) for it.
joint = PRIORS[:, None] * [truth.pdf(x) for truth in TRUTHS]
lowest_error = np.trapezoid(joint.min(axis=0), x)
print(f"1. Bayes' rule, with the true densities, errs on {lowest_error:.1%} of new points")
bayes.plot(x, joint.T, label=["P(0) p(x | 0)", "P(1) p(x | 1)"])
bayes.fill_between(x, joint.min(axis=0), color="0.7", label="Bayes error")
bayes.set(title="1. Bayes' rule", xlabel="x", ylim=(0, 0.32))

# 2. If k of n samples fall in a region of volume V, the density there is about k / (n V). A Parzen
# window fixes V and counts k. A narrow one is noisy, and a wide one blurs the peaks together.
boxes = {f"side {side}": KDE(side, kernel="hypercube") for side in (0.1, 1, 5)}
compare(windows, "2a. Parzen windows", boxes)
compare(kernels, "2b. Gaussian windows", {f"h = {h}": KDE(h) for h in (0.03, "auto", 1.5)})

# 3. The k-NN estimate fixes k and grows V until it holds k samples, so V adapts to the data.
compare(neighbours, "3. k-NN density", {f"k = {k}": KNNDensity(k) for k in (10, 60, 300)})

# 4. With one region for both classes, n and V cancel, and Bayes' rule becomes a vote among the k
# nearest samples. Cover and Hart showed that, with many samples and two classes, even k = 1 errs
# on at most 2 P* (1 - P*), where P* is the Bayes error. Inverting that bounds P* from the data.
errors = {k: 1 - KNNClassifier(k).fit(X, y).score(X_new, y_new) for k in (1, 3, 9, 27, 81, 243)}
print("4. The k-NN rule")
for k, error in errors.items():
    print(f"   k = {k}: {error:.1%}")
low, high = bayes_error_bounds(X, y)
print(f"   From the samples alone, the Bayes error is between {low:.1%} and {high:.1%}")
votes.semilogx(list(errors), list(errors.values()), "o-", label="error on new points")
votes.axhline(2 * lowest_error * (1 - lowest_error), color="C1", label="bound for k = 1")
votes.axhline(lowest_error, color="0.5", label="Bayes error")
votes.set(title="4. The k-NN rule", xlabel="k", ylim=(0, 0.42))

# 5. If a density is taken to be normal, the most likely parameters are the samples' mean and
# covariance. That needs few samples, but no number of them mends a wrong assumption.
compare(normal, "5. Maximum-likelihood Gaussian", {"one Gaussian": GaussianDensity()})

for ax in axes.flat:
    ax.legend(loc="upper center", ncols=2, fontsize="small")
figure.savefig("course.png", dpi=90)
print("Wrote course.png")
