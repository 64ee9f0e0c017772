"""Real tables, and each estimator's log-likelihood on rows that it has not seen."""

import numpy as np
from scipy import stats

from benchmarks import datasets
from benchmarks.quality.estimators import log_densities

MOST_TRAINING, MOST_HELD_OUT, FOLDS = 8000, 2000, 4


def _table(*source):
    return lambda: datasets.table(*source)


_BILLS = "bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"
TABLES = {
    "Weekly wages": _table("AER", "CPS1988", "wage"),
    "Danish fire losses": _table("evir", "danish", "dat"),
    "Serum light chains": _table("survival", "flchain", "kappa"),
    "Humidity in New York": _table("nycflights13", "weather", "humid"),
    "City populations": datasets.populations,
    "Earthquakes off Fiji": _table("datasets", "quakes", "lat", "long"),
    "Houses in Ames": _table("openintro", "ames", "area", "price"),
    "Cities": datasets.cities,
    "Flights": datasets.flights,
    "Penguins": _table("palmerpenguins", "penguins", *_BILLS),
    "Storms": _table("dplyr", "storms", "lat", "long", "wind", "pressure"),
    "Texas housing": _table("ggplot2", "txhousing", "sales", "median", "listings", "inventory"),
    "Boston housing": _table("MASS", "Boston", "crim", "nox", "rm", "age", "dis", "lstat", "medv"),
    "Diamonds": datasets.diamonds,
}


def unrounded(X, generator):
    """Each value moved within its column's usual step. Likelihood would reward spikes on ties."""
    steps = np.array([np.median(np.diff(np.unique(column))) for column in X.T])
    return X + steps * generator.uniform(-0.5, 0.5, X.shape)


def with_wide_tail(logs, X, Q):
    """Mixed with one row's worth of a Cauchy, so that an estimate of 0 costs a finite amount."""
    scale = X.std(axis=0)
    cauchy = stats.multivariate_t(np.zeros(len(scale)), df=1)
    tail = cauchy.logpdf((Q - np.median(X, axis=0)) / scale) - np.log(scale).sum()
    return np.logaddexp(logs + np.log(len(X)), tail) - np.log(len(X) + 1)


def likelihoods(name, tiny):
    """The training size, and each estimator's mean held-out log-likelihood or None."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(unrounded(TABLES[name](), generator))
    rows = rows[: 300 if tiny else MOST_TRAINING + MOST_HELD_OUT]
    size, found = min(len(rows) // FOLDS, MOST_HELD_OUT), {}
    for fold in range(1 if tiny else min(FOLDS, MOST_HELD_OUT // size)):
        held_out = np.arange(len(rows)) // size == fold
        X, Q = rows[~held_out], rows[held_out]
        for estimator, logs in log_densities(X, Q).items():
            mean = np.nan if logs is None else with_wide_tail(logs, X, Q).mean()
            found.setdefault(estimator, []).append(mean)
    means = {name: float(np.mean(own)) for name, own in found.items()}
    return X.shape, {name: None if np.isnan(mean) else mean for name, mean in means.items()}
