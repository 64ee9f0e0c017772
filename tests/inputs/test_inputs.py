"""The conventions for input, over every public entry point."""

import datetime
import decimal
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastkde

NAMES = ["east", "north"]
# Whole numbers, so that every dtype holds them and an offset is exact.
SAMPLES = np.random.default_rng(0).integers(0, 100, (40, 2)).astype(float)
QUERIES = np.random.default_rng(1).integers(0, 100, (7, 2)).astype(float)
LABELS = np.arange(40) % 2


class Entry(NamedTuple):
    """`fit(X, **weights)` returns a function of the queries."""

    name: str
    fit: Callable


def function(name, *arguments, **options):
    return Entry(name, lambda X: lambda Q: getattr(fastkde, name)(X, Q, *arguments, **options))


def estimator(name, make, method):
    def fit(X, model=None, rows=slice(None), **weights):
        model = model or make()
        y = LABELS[rows] if method == "predict_proba" else None
        return getattr(model.fit(X, y, **weights), method)

    return Entry(name, fit)


def tree(method, *arguments, **options):
    def fit(X):
        ask = getattr(fastkde.KDTree(X), method)
        return lambda Q: np.hstack(r) if type(r := ask(Q, *arguments, **options)) is tuple else r

    return Entry(f"KDTree.{method}", fit)


ESTIMATORS = [
    estimator("KDE", lambda: fastkde.KDE(), "score_samples"),
    estimator("KDE-hypercube", lambda: fastkde.KDE(45, kernel="hypercube"), "pdf"),
    estimator("KNNDensity", lambda: fastkde.KNNDensity(3), "score_samples"),
    estimator("GaussianDensity", lambda: fastkde.GaussianDensity(), "score_samples"),
    estimator("mahalanobis", lambda: fastkde.GaussianDensity(), "mahalanobis"),
    estimator("BayesClassifier", lambda: fastkde.BayesClassifier(), "predict_proba"),
    estimator("KNNClassifier", lambda: fastkde.KNNClassifier(3), "predict_proba"),
]
MODELS = [
    *ESTIMATORS,
    tree("query", 3),
    tree("kth_distance", 3),
    tree("query_radius", 30, count_only=True),
]
ENTRIES = [
    *MODELS,
    function("kde", bandwidth=9),
    function("window_count", 45),
    function("knn_density", 3),
]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def frame(X):
    return pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1])


def polars_frame(X):
    return pl.DataFrame(X, schema=NAMES, orient="row")


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    **{kind: lambda X, kind=kind: X.astype(kind) for kind in ["u1", "i8", "f2", "f4", ">f8", "g"]},
    "objects": lambda X: X.astype(object),
    "decimals": lambda X: [[decimal.Decimal(value) for value in row] for row in X],
    "by columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "nothing masked": lambda X: np.ma.array(X, mask=False),
    "pandas": frame,
    "pandas, numbered": pd.DataFrame,
    "pandas, mixed": lambda X: frame(X).astype({"east": "int16"}),
    "pandas, nullable": lambda X: frame(X).astype({"east": "Int64", "north": "Float32"}),
    "pandas, Arrow": lambda X: frame(X).astype("double[pyarrow]"),
    "Polars": polars_frame,
    "Polars, mixed": lambda X: polars_frame(X).cast({"east": pl.UInt8, "north": pl.Decimal(9, 2)}),
    "Arrow": lambda X: pa.table(list(X.T), NAMES),
}


def with_entry(X, value, dtype=None):
    """A copy with `value` at row 3, column 1."""
    X = X.astype(dtype or type(value))
    X[3, 1] = value
    return X


def with_north(X, values):
    return frame(X).assign(north=values)


def days(X):
    return X[:, 1].astype("datetime64[D]")


AT_ROW_3 = "row 3, column 1"
AT_NORTH = "row 3, column 'north'"
FAULTS = {
    "NaN": (lambda X: with_entry(X, np.nan), f"NaN at {AT_ROW_3}"),
    "infinity": (lambda X: with_entry(X, -np.inf), f"infinity at {AT_ROW_3}"),
    "too large": (lambda X: with_entry(X, 10**400, object), AT_ROW_3),
    "None": (lambda X: with_entry(X, None, object).tolist(), f"missing value.*{AT_ROW_3}"),
    "masked": (lambda X: np.ma.masked_invalid(with_entry(X, np.nan)), f"masked.*{AT_ROW_3}"),
    "masked rows": (
        lambda X: list(np.ma.masked_equal(with_entry(X, -1.0), -1)),
        f"masked.*{AT_ROW_3}",
    ),
    "pandas NaN": (lambda X: frame(with_entry(X, np.nan)), AT_NORTH),
    "pandas NA": (lambda X: frame(with_entry(X, np.nan)).astype("Int64"), AT_NORTH),
    "Polars null": (lambda X: polars_frame(with_entry(X, np.nan)).fill_nan(None), AT_NORTH),
    "text": (lambda X: with_entry(X, "12", object).tolist(), f"text '12' at {AT_ROW_3}"),
    "text array": (lambda X: X.astype(str), "text"),
    "pandas text": (lambda X: with_north(X, "12"), "text.*'north'"),
    "Polars text": (lambda X: polars_frame(X).cast({"north": pl.String}), "text.*'north'"),
    "dates": (lambda X: X.astype("datetime64[s]"), "dates"),
    "a date": (lambda X: with_entry(X, datetime.date(2020, 1, 1), object), AT_ROW_3),
    "pandas dates": (lambda X: with_north(X, days(X)), "'north'"),
    "pandas time spans": (lambda X: with_north(X, days(X) - days(X)[0]), "'north'"),
    "Polars dates": (lambda X: polars_frame(X).with_columns(north=days(X)), "dates.*'north'"),
    "complex": (lambda X: X + 1j, "real numbers"),
    "ragged": (lambda X: [*X.tolist(), [1.0]], "equal length"),
    "three axes": (lambda X: X[:, :, None], "shape"),
    "sparse": (scipy.sparse.csr_array, "sparse"),
    "nothing": (lambda X: {"east": X[:, 0]}, "dict"),
}


@each(ENTRIES)
def test_every_container_gives_the_same_bits(entry, tmp_path):
    def mapped(X):
        np.save(path := tmp_path / f"{len(X)}.npy", X)
        return np.load(path, mmap_mode="r")

    expected = entry.fit(SAMPLES)(QUERIES)
    for name, hold in {**CONTAINERS, "memory map": mapped, "plain": np.copy}.items():
        found = entry.fit(hold(SAMPLES))(hold(QUERIES))
        assert type(found) is np.ndarray, name
        assert_array_equal(found, expected, err_msg=name, strict=True)


@each(ENTRIES)
def test_one_dimension_is_one_variable(entry):
    expected = entry.fit(SAMPLES[:, :1])(QUERIES[:, :1])
    for hold in (np.asarray, list, pd.Series, pd.Index, pl.Series, lambda x: pd.array(x, "Int8")):
        assert_array_equal(entry.fit(hold(SAMPLES[:, 0]))(hold(QUERIES[:, 0])), expected)
    assert_array_equal(entry.fit(SAMPLES[:, 0])(QUERIES[0, 0]), expected[:1])


@each(ENTRIES)
def test_no_queries_give_an_empty_result(entry):
    ask = entry.fit(frame(SAMPLES))
    for empty in ([], QUERIES[:0], frame(QUERIES[:0]), polars_frame(QUERIES)[:0]):
        assert_array_equal(ask(empty), ask(QUERIES)[:0], strict=True)


@each(ENTRIES)
def test_an_offset_changes_nothing(entry):
    expected = entry.fit(SAMPLES)(QUERIES)
    assert_allclose(entry.fit(SAMPLES + 1e9)(QUERIES + 1e9), expected, rtol=1e-6, atol=1e-9)


@each(MODELS)
def test_a_model_shares_no_memory_with_the_caller(entry):
    X, Q = SAMPLES.copy(), QUERIES.copy()
    ask = entry.fit(X)
    assert_array_equal(X, SAMPLES)
    X[:] = 0
    ask(Q)[:] = 0
    assert_array_equal(Q, QUERIES)
    assert_array_equal(ask(Q), entry.fit(SAMPLES)(QUERIES))


@each(ENTRIES)
def test_bad_values_are_located(entry):
    ask = entry.fit(SAMPLES)
    queries = "X" if "Classifier" in entry.name else "Q"
    for name, (spoil, cause) in FAULTS.items():
        error = TypeError if name in ("sparse", "nothing") else ValueError
        with pytest.raises(error, match=rf"\bX .*{cause}"):
            entry.fit(spoil(SAMPLES))(QUERIES)
        with pytest.raises(error, match=rf"\b{queries} .*{cause}"):
            ask(spoil(QUERIES))


@each(ENTRIES)
def test_bad_shapes_are_explained(entry):
    for empty in ([], SAMPLES[:0], SAMPLES[:, :0]):
        with pytest.raises(ValueError, match="X is empty"):
            entry.fit(empty)(QUERIES)
    with pytest.raises(ValueError, match="transposed"):
        entry.fit(np.zeros((2, 100_001)))(QUERIES)
    ask = entry.fit(frame(SAMPLES))
    for Q, cause in [
        (np.ones((4, 3)), "wrong width.* 3 features.* 2 features"),
        (QUERIES[0], "Reshape your data"),
        (frame(QUERIES)[NAMES[::-1]], "same order"),
        (polars_frame(QUERIES).rename({"north": "up"}), "unseen at fit time:\n- up"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ask(Q)


@each(ESTIMATORS)
def test_weights_in_any_container_and_zero_as_a_deleted_row(entry):
    weights = np.arange(40.0) % 3
    kept = weights > 0
    expected = entry.fit(SAMPLES[kept], rows=kept, sample_weight=weights[kept])(QUERIES)
    for hold in (list, read_only, pd.Series, pl.Series, lambda w: pd.array(w, "UInt8")):
        assert_allclose(entry.fit(SAMPLES, sample_weight=hold(weights))(QUERIES), expected)
    ask = entry.fit(SAMPLES, sample_weight=weights)
    weights[:] = 1
    assert_allclose(ask(QUERIES), expected)


@each(ESTIMATORS)
def test_a_failed_fit_leaves_the_model_as_it_was(entry):
    ask = entry.fit(frame(SAMPLES))
    expected, row_3 = ask(QUERIES), np.arange(40) == 3
    for weights, cause in [
        (np.where(row_3, -1, 1), "negative at row 3"),
        (np.where(row_3, np.nan, 1), "NaN at row 3"),
        (np.where(row_3, np.inf, 1), "infinity at row 3"),
        (np.ma.array(np.ones(40), mask=row_3), "masked entry at row 3"),
        (np.zeros(40), "zero in every row"),
        (np.ones(39), "one value a row"),
        (["1"] * 40, "text"),
    ]:
        with pytest.raises(ValueError, match=f"sample_weight .*{cause}"):
            entry.fit(SAMPLES[:, 0], ask.__self__, sample_weight=weights)
    with pytest.raises(ValueError, match="NaN"):
        entry.fit(np.full((40, 3), np.nan), ask.__self__)
    assert list(ask.__self__.feature_names_in_) == NAMES
    assert_array_equal(ask(QUERIES), expected)


@each(ESTIMATORS)
def test_pickles_hold_no_internal_class_and_newer_ones_are_refused(entry):
    ask = entry.fit(frame(SAMPLES))
    stored = pickle.dumps(ask)
    assert b"fastkde._" not in stored
    assert_array_equal(pickle.loads(stored)(QUERIES), ask(QUERIES))
    blank = type(ask.__self__)()
    with pytest.raises(ValueError, match="Upgrade fastkde"):
        blank.__setstate__({**ask.__self__.__getstate__(), "fastkde_format": 99})
    with pytest.raises(NotFittedError):
        getattr(blank, ask.__name__)(QUERIES)


@pytest.mark.parametrize("length", [0, -1, np.nan, np.inf, [1, 2, 3], [1, 0], "wide", None, 1j])
def test_a_bad_bandwidth_or_side_is_named(length):
    for argument, call in [
        ("bandwidth", lambda: fastkde.KDE(length).fit(SAMPLES)),
        ("bandwidth", lambda: fastkde.kde(SAMPLES, bandwidth=length)),
        ("side", lambda: fastkde.window_count(SAMPLES, QUERIES, length)),
    ]:
        with pytest.raises(ValueError, match=argument):
            call()


@pytest.mark.parametrize("k", [0, -1, 41, 2.5, True, None])
def test_a_bad_neighbour_count_is_named(k):
    for argument, call in [
        ("k", lambda: fastkde.KDTree(SAMPLES).query(QUERIES, k)),
        ("k", lambda: fastkde.KDTree(SAMPLES).kth_distance(QUERIES, k)),
        ("k", lambda: fastkde.knn_density(SAMPLES, QUERIES, k)),
        ("n_neighbors", lambda: fastkde.KNNDensity(k).fit(SAMPLES).pdf(QUERIES)),
        ("n_neighbors", lambda: fastkde.KNNClassifier(k).fit(SAMPLES, LABELS).predict(QUERIES)),
    ]:
        with pytest.raises(ValueError, match=rf"\b{argument}\b"):
            call()


def test_the_error_bounds_read_input_like_the_rest():
    expected = fastkde.bayes_error_bounds(SAMPLES, LABELS)
    for name, hold in CONTAINERS.items():
        assert fastkde.bayes_error_bounds(hold(SAMPLES), LABELS) == expected, name
    for spoil, cause in FAULTS.values():
        with pytest.raises((ValueError, TypeError), match=rf"\bX .*{cause}"):
            fastkde.bayes_error_bounds(spoil(SAMPLES), LABELS)


def test_bool_columns_are_numbers():
    mixed = with_north(SAMPLES, SAMPLES[:, 1] > 50)
    expected = fastkde.GaussianDensity().fit(mixed.astype(float)).covariance_
    for X in (mixed, mixed.astype({"north": "boolean"}), pl.from_pandas(mixed)):
        assert_array_equal(fastkde.GaussianDensity().fit(X).covariance_, expected)


def test_a_bad_row_is_located_beyond_the_first_slice():
    Q = np.zeros((4_500_000, 2), np.float32)
    Q[4_400_000, 1] = np.nan
    model = fastkde.BayesClassifier(fastkde.GaussianDensity()).fit(SAMPLES, LABELS)
    for call in (model.predict, fastkde.KDTree, fastkde.GaussianDensity().fit):
        with pytest.raises(ValueError, match="NaN at row 4400000, column 1"):
            call(Q)
