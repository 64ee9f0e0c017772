import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KDE, BayesClassifier, GaussianDensity, KNNDensity
from tests.oracles import gaussian as oracle

SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def blobs(n=150, d=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return rng.standard_normal((n, d)) * (1 + y[:, None] / 4) + 2 * y[:, None], y


def quadratic(**options):
    return BayesClassifier(GaussianDensity(), **options)


def waived(estimator):
    checks = {"check_fit1d": "a 1-D array is n values of one variable"}
    repeats = "check_sample_weight_equivalence_on_dense_data"
    if estimator.estimator is None:
        checks[repeats] = "KDE() reads weights as relative"
    if isinstance(estimator.estimator, GaussianDensity):
        checks[repeats] = "one of its classes has a single row, which has no covariance"
    return checks


@parametrize_with_checks(
    [BayesClassifier(estimator) for estimator in (None, KDE(0.5), GaussianDensity(shrinkage=0.1))],
    expected_failed_checks=waived,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("priors", [None, [0.1, 0.2, 0.7]])
def test_gaussian_densities_give_the_quadratic_discriminant_and_naive_bayes(priors):
    X, y = blobs()
    ours = quadratic(priors=priors).fit(X, y)
    joint = [
        oracle.log_density(X, X[y == k].mean(0), np.cov(X[y == k].T, ddof=0)) for k in range(3)
    ]
    expected = log_softmax(np.transpose(joint) + np.log(priors or np.bincount(y)), axis=1)
    assert_allclose(ours.predict_log_proba(X), expected, atol=1e-11)

    theirs = QuadraticDiscriminantAnalysis(priors=priors).fit(X, y)
    # scikit-learn's divisor depends on its version.
    ddof = round(np.sum(y == 0) * (1 - X[y == 0].var(axis=0).sum() / theirs.scalings_[0].sum()))
    ours = BayesClassifier(GaussianDensity(ddof=ddof), priors=priors).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_array_equal(ours.predict(X), theirs.predict(X))

    weights = np.random.default_rng(0).random(len(X))
    ours = BayesClassifier(GaussianDensity(covariance_type="diag"), priors=priors)
    theirs = GaussianNB(var_smoothing=0, priors=priors).fit(X, y, weights)
    assert_allclose(ours.fit(X, y, weights).predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_a_narrow_kernel_gives_exact_posteriors_where_every_density_underflows():
    (X, y), Q = blobs(), blobs(seed=1)[0]
    model = BayesClassifier(KDE(0.005, rtol=0)).fit(X, y)
    exponents = -np.square(Q[:, None] - X).sum(axis=2) / (2 * 0.005**2)
    joint = np.transpose([logsumexp(exponents[:, y == k], axis=1) for k in range(3)])
    assert (np.exp(joint) == 0).all(axis=1).any()
    assert_allclose(model.predict_log_proba(Q), log_softmax(joint, axis=1), rtol=1e-9, atol=1e-7)
    assert_array_equal(model.predict(Q), joint.argmax(axis=1))


def test_window_posteriors_are_vote_shares_and_the_priors_in_an_empty_window():
    model = BayesClassifier(KDE(1, kernel="hypercube")).fit([0, 0.1, 0.2, 5, 6], list("aabbb"))
    assert_allclose(model.predict_proba([0, 5, 99]), [[2 / 3, 1 / 3], [0, 1], [0.4, 0.6]])
    assert model.predict([0, 5, 99]).tolist() == ["a", "b", "b"]


@pytest.mark.parametrize("scale", [0.01, 1e-300, 1e300])
@pytest.mark.parametrize("estimator", [None, GaussianDensity()])
def test_units_do_not_matter(estimator, scale):
    X, y = np.vstack([SQUARE, SQUARE + 5]), [0] * 4 + [1] * 4
    expected = BayesClassifier(estimator).fit(X, y).predict_log_proba(X)
    model = BayesClassifier(estimator).fit(X * scale, y)
    assert model.score(X * scale, y) == 1
    assert_allclose(model.predict_log_proba(X * scale), expected, atol=1e-5)


def test_the_default_is_a_plain_kde_for_ordinary_classes():
    X, y = blobs()
    expected = BayesClassifier(KDE(warp=None, adaptive=False)).fit(X, y).predict_proba(X)
    assert_array_equal(BayesClassifier().fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(("load", "accuracy"), [(load_wine, 0.9), (load_digits, 0.95)])
def test_the_default_works_on_raw_features(load, accuracy):
    X, y = load(return_X_y=True)
    held_out = np.arange(len(y)) % 3 == 0
    model = BayesClassifier().fit(X[~held_out], y[~held_out])
    assert model.score(X[held_out], y[held_out]) > accuracy


@pytest.mark.parametrize("rows", [1, 2, 3, 30])
def test_the_default_copes_with_rare_classes_constants_copies_and_outliers(rows):
    def awkward(seed):
        X, y = blobs(300, seed=seed)
        X[y == 0, 1] = 0.1
        X, y = np.vstack([X, np.full((rows, 3), -6.0)]), np.append(y, [3] * rows)
        return np.column_stack([X, np.full(len(X), 7), 3 * X[:, 0]]) * [1e-6, 1, 1e6, 1, 1], y

    (X, y), (Q, truth) = awkward(0), awkward(1)
    X[0, [0, 4]] *= 1e9
    model = BayesClassifier().fit(X, y)
    assert model.used_columns_.tolist() == [0, 1, 2, 4]
    Q[:, 3] = 1e12
    assert model.score(Q, truth) > 0.9
    assert model.predict(Q)[-1] == 3


def test_with_nothing_to_go_on_the_default_gives_the_priors():
    model = BayesClassifier().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 1], [9, 9]]), [[0.25, 0.75]] * 2)


@given(st.integers(1, 70), st.integers(1, 4), st.integers(1, 5), st.integers(0, 10**6))
def test_the_default_always_gives_posteriors(n, d, n_classes, seed):
    rng = np.random.default_rng(seed)
    scales = rng.choice([1e-300, 1, 1e300], d)
    X = rng.integers(0, rng.choice([1, 2, 1000], d), (n, d)) * scales
    weights = np.append(rng.choice([0, 1e-30, 1, 1e30], n - 1), 1) if seed % 2 else None
    model = BayesClassifier().fit(X, rng.integers(n_classes, size=n), weights)
    Q = np.vstack([X, np.full((1, d), -1e308)])
    posteriors = model.predict_proba(Q)
    assert_allclose(posteriors.sum(axis=1), 1)
    assert_array_equal(model.predict(Q), model.classes_[posteriors.argmax(axis=1)])


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


@pytest.mark.parametrize(
    ("names", "hold"),
    [
        (["b", "c", "a"], list),
        (["b", "c", "a"], pd.Categorical),
        (["b", "c", "a"], pl.Series),
        ([-128, 127, 0], lambda y: np.array(y, np.int8)),
        ([2**63, 2**63 + 1, 2**63 + 9], lambda y: np.array(y, np.uint64)),
        ([0, 2**64 - 1, 5], lambda y: np.array(y, np.uint64)),
        ([-(2**63), 2**63 - 1, 0], np.array),
        ([10**12, -5, 0], lambda y: pd.array(y, "Int64")),
        ([True, False, False], np.array),
        ([2.0, -1.0, 0.0], np.array),
        ([1, "1", "one"], list),
        ([(1, 2), (0, 5), (3,)], pd.Series),
        (list(Colour), list),
        (list(np.array(["2020", "2019", "2021"], "datetime64[D]")), np.array),
    ],
)
def test_labels_of_any_type(names, hold):
    X = np.vstack([SQUARE, SQUARE + 9, SQUARE - 9])
    y = [name for name in names for _ in SQUARE]
    model = BayesClassifier(KDE(1)).fit(X, hold(y))
    assert list(model.predict(X)) == y
    assert model.score(X, hold(y)) == 1
    assert model.score(X[:8], hold(y[:4] + y[:4]), sample_weight=[3] * 4 + [1] * 4) == 0.75


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0, 1, np.nan, 1], "missing label.* row 2"),
        (["a", "b", None, "a"], "missing label.* row 2"),
        (["a", "b", np.nan, "a"], "missing label.* row 2"),
        (pd.array(["a", "b", None, "a"], "string"), "missing label.* row 2"),
        (np.ma.masked_equal([0, 1, 9, 1], 9), "missing label.* row 2"),
        ([0, 1, 0.5, 1], "continuous value 0.5 at row 2"),
        ([0, 1, 1], "one label for each row"),
        (np.eye(4), "one label for each row"),
    ],
)
def test_bad_labels_are_located(y, cause):
    with pytest.raises(ValueError, match=cause):
        quadratic().fit(SQUARE, y)


def test_priors_by_label_and_of_zero():
    X, y = blobs()
    model = quadratic(priors={2: 0.1, 1: 0, 0: 0.4, "unseen": 0.5}).fit(X, y)
    assert_allclose(model.class_prior_, [0.8, 0, 0.2])
    assert set(model.predict(X)) == {0, 2}


@pytest.mark.parametrize(
    "priors", [[0.5, 0.5], [1, 1, 1], [1.5, -0.5, 0], [np.nan, 0, 1], {0: 0.5, 1: 0.5}, "flat", 1]
)
def test_bad_priors_are_named(priors):
    with pytest.raises(ValueError, match="priors"):
        quadratic(priors=priors).fit(*blobs())


def test_a_class_without_weight_is_never_predicted():
    X, y = blobs()
    model = quadratic(priors=[0.1, 0.8, 0.1]).fit(X, y, sample_weight=y != 1)
    expected = quadratic(priors=[0.5, 0.5]).fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(model.predict_proba(X), np.insert(expected, 1, 0, axis=1))


@pytest.mark.parametrize("priors", [None, [0.1, 0.2, 0.7], {"c": 0.7, "bb": 0.2, "aaa": 0.1}])
def test_a_stream_gives_the_same_model_when_classes_come_late(priors):
    X, y = blobs()
    X, y = X[np.argsort(-y)], np.array(["aaa", "bb", "c"])[np.sort(y)[::-1]]
    weights = np.arange(len(X)) % 3
    streamed = quadratic(priors=priors).partial_fit(X[:0], [])
    for row in range(len(X)):
        streamed.partial_fit(X[[row]], [str(y[row])], sample_weight=weights[[row]])
    whole = quadratic(priors=priors).fit(X, y, weights)
    assert_array_equal(streamed.classes_, whole.classes_)
    assert_array_equal(streamed.class_count_, whole.class_count_)
    assert_allclose(streamed.predict_log_proba(X), whole.predict_log_proba(X), atol=1e-10)


def test_classes_may_be_declared_ahead():
    model = quadratic(priors=[0.2, 0.8]).partial_fit(SQUARE, [1] * 4)
    with pytest.raises(ValueError, match="pass classes to partial_fit"):
        model.predict(SQUARE)
    assert_array_equal(model.partial_fit([], [], classes=[0, 1]).predict_proba([[9, 9]]), [[0, 1]])


def test_partial_fit_exists_only_if_the_estimator_has_it():
    assert not hasattr(BayesClassifier(), "partial_fit")
    assert not hasattr(BayesClassifier(KDE()), "partial_fit")


class Fussy(BaseEstimator):
    """Someone else's density, which counts rows, refuses a 13 and gives NaN at it."""

    def partial_fit(self, X):
        if 13 in X:
            raise RuntimeError("unlucky")
        self.rows_ = getattr(self, "rows_", 0) + len(X)

    fit = partial_fit

    def score_samples(self, X):
        return np.select([X[:, 0] == 13, X[:, 0] == self.rows_], [np.nan, np.inf], 0.0)


def test_an_error_names_its_class_and_changes_nothing():
    model = BayesClassifier(Fussy()).fit([1, 2, 3], ["a", "b", "b"])
    with pytest.raises(RuntimeError, match="In class 'b': unlucky"):
        model.partial_fit([1, 13], ["a", "b"])
    assert [density.rows_ for density in model.estimators_] == [1, 2]
    assert_allclose(model.predict_proba([0, 1]), [[1 / 3, 2 / 3], [1, 0]])
    with pytest.raises(ValueError, match=r"In class 'a'.*NaN"):
        model.predict([13])
    with pytest.raises(TypeError, match=r"In class 'a'.*sample_weight"):
        model.fit([1, 2], ["a", "b"], sample_weight=[1, 2])
    with pytest.raises(TypeError, match="score_samples"):
        BayesClassifier(StandardScaler()).fit([1, 2], [0, 1])


def test_a_singular_class_is_named_with_its_column():
    X, y = blobs()
    X[y == 2, 1] = 4
    frame = pd.DataFrame(X, columns=["u", "v", "w"])
    with pytest.raises(np.linalg.LinAlgError, match=r"In class 2: .*'v' is constant.*shrinkage"):
        quadratic().fit(frame, y).predict(frame)


def test_densities_fitted_elsewhere_can_be_adopted():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["u", "v", "w"])
    densities = {k: GaussianDensity().fit(frame[y == k]) for k in (2, 0, 1)}
    counts = dict(enumerate(np.bincount(y)))
    model = pickle.loads(pickle.dumps(quadratic().adopt(densities, counts)))
    assert_allclose(model.predict_proba(frame), quadratic().fit(X, y).predict_proba(X))
    assert list(model.feature_names_in_) == ["u", "v", "w"]
    with pytest.raises(ValueError, match=r"In class 1: .*wrong width"):
        model.adopt({**densities, 1: GaussianDensity().fit([1, 2])}, counts)
    with pytest.raises(ValueError, match="same labels"):
        model.adopt(densities, {0: 1})


def test_inside_scikit_learn():
    X, y = blobs()
    pipeline = make_pipeline(StandardScaler(), BayesClassifier(KDE()))
    grid = {"bayesclassifier__estimator__bandwidth": [0.4, 100]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert list(search.best_params_.values()) == [0.4]
    assert CalibratedClassifierCV(BayesClassifier(), cv=2).fit(X, y).score(X, y) > 0.85
    mixture = BayesClassifier(GaussianMixture(reg_covar=0)).fit(X, y)
    assert_allclose(mixture.predict_proba(X), quadratic().fit(X, y).predict_proba(X), atol=1e-9)


def test_nearest_neighbour_densities_favour_the_class_with_the_smaller_ball():
    model = BayesClassifier(KNNDensity(2)).fit([0, 1, 9, 4, 5], [0, 0, 0, 1, 1])
    assert_allclose(model.predict_proba([2]), [[3 / 5, 2 / 5]])  # the radii are 2 and 3
    with pytest.raises(ValueError, match=r"In class 1: .*n_neighbors"):
        BayesClassifier(KNNDensity(3)).fit([0, 1, 9, 4, 5], [0, 0, 0, 1, 1])
