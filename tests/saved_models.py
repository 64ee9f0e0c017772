"""The models whose pickles are kept in `fixtures/`, and the questions that they are asked.

When the format number rises, `python -m tests.saved_models` adds a folder for it. The folders of
earlier formats stand for users' files, so never write them again.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import fastkde
from fastkde import KDE, BayesClassifier, GaussianDensity, KNNClassifier, KNNDensity
from fastkde._inputs.pickles import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")
QUERIES = pd.DataFrame({"size": [0.2, 0.5, 0.9, 1.4], "phase": [0.1, 0.6, 0.95, 0.3]})


def fitted_models():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.random((30, 2)), columns=QUERIES.columns)
    X, weights = frame.to_numpy(), generator.integers(0, 4, 30)
    y = np.where(X.sum(axis=1) > 1, "high", "low")
    skewed = np.random.default_rng(1).lognormal(-1, 1.5, (150, 2))
    # These rounded clumps get every kind of member.
    clumps = (skewed[:40].repeat(3, axis=0) + 0.03 * np.abs(np.sin(99 * skewed[30:]))).round(3)
    on_domain = KDE(
        [0.3, 0.4],
        kernel="epanechnikov",
        weight_type="frequency",
        bounds=[(0, None), None],
        period=[None, 1],
    )
    wider = KDE(0.3).fit(frame.assign(mass=X.sum(axis=1))[["phase", "mass", "size"]])
    return {
        "kde": KDE().fit(X),
        "kde_warped_adaptive": KDE(adaptive=True).fit(skewed),
        "kde_on_domain": on_domain.fit(frame, sample_weight=weights),
        "spherical_kde": fastkde.SphericalKDE().fit(X, sample_weight=weights),
        "derived_density": wider.conditional({"mass": 1}).marginal(["size", "phase"]),
        "gaussian_mixture": fastkde.GaussianMixtureDensity(2).fit(frame, sample_weight=weights),
        "auto_density": fastkde.AutoDensity(bounds=[(0, None), None]).fit(clumps),
        "knn_density": KNNDensity(4, metric="manhattan").fit(X, sample_weight=weights),
        "gaussian_density": GaussianDensity(shrinkage=0.1).fit(frame),
        "bayes_default": BayesClassifier().fit(frame, y),
        "bayes_gaussian": BayesClassifier(GaussianDensity(), priors=[0.3, 0.7]).fit(X, y),
        "knn_classifier": KNNClassifier(weights="distance").fit(X, y, sample_weight=weights),
        "kdtree": fastkde.KDTree(frame),
        "gaussian_kde": fastkde.gaussian_kde(X.T, weights=weights),
        "gaussian_kde_by_factor": fastkde.gaussian_kde(X.T, 0.5),
        "gaussian_kde_by_rule": fastkde.gaussian_kde(X.T, "silverman"),
        "kernel_density": fastkde.KernelDensity(bandwidth="scott").fit(X, sample_weight=weights),
    }


def answers(model):
    """A flat list of numbers."""
    Q = QUERIES if hasattr(model, "feature_names_in_") else QUERIES.to_numpy()
    if isinstance(model, fastkde.KDTree):
        parts = model.query(Q, 3)
    elif isinstance(model, fastkde.gaussian_kde):
        model.set_bandwidth()  # the rule is saved too
        parts = [model.logpdf(Q.T)]
    elif isinstance(model, fastkde.GaussianMixtureDensity):
        parts = [model.score_samples(Q), model.predict_proba(Q)]
    elif hasattr(model, "predict"):
        parts = [model.predict_proba(Q), model.predict(Q) == "high"]
    else:
        parts = [model.score_samples(Q)]
    if hasattr(model, "loo_score_samples"):
        parts.append(model.loo_score_samples())
    return np.concatenate([np.ravel(part) for part in parts]).tolist()


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT}"
    folder.mkdir()
    for name, model in fitted_models().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        (folder / f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
