"""Arguments that carry labels go by them, and column labels of any type are checked."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import (
    KDE,
    BayesClassifier,
    GaussianDensity,
    KDTree,
    KNNClassifier,
    KNNDensity,
    kde,
    plot,
    window_count,
)

X = np.random.default_rng(0).uniform(0, [1, 10], (40, 2))
Y = np.array(["a"] * 10 + ["b"] * 30)
H = np.array([[0.1, 0.2], [0.2, 4.0]])
LABELS = [["u", "v"], [2020, 2021], ["a", 2021], [1, 0], [0, 1], [("x", 1), ("x", 2)]]
each_kind_of_label = pytest.mark.parametrize("labels", LABELS, ids=str)


def backwards(labels, values):
    return dict(zip(labels[::-1], values[::-1], strict=True))


@each_kind_of_label
@pytest.mark.parametrize("holder", [dict, pd.Series])
def test_a_value_for_each_column_goes_by_label(labels, holder):
    frame = pd.DataFrame(X, columns=labels)

    def named(*values):
        return holder(backwards(labels, values))

    assert_array_equal(kde(frame, bandwidth=named(0.2, 3)), kde(X, bandwidth=[0.2, 3]))
    assert_array_equal(window_count(frame, X, named(0.2, 3)), window_count(X, X, [0.2, 3]))
    for name, values in {"bounds": [(0, 1), (0, 10)], "period": [1, 10]}.items():
        found = KDE(0.3, **{name: named(*values)}).fit(frame).pdf(X)
        assert_array_equal(found, KDE(0.3, **{name: values}).fit(X).pdf(X))
    model = pickle.loads(pickle.dumps(KDE(0.3).fit(frame)))
    assert model.probability(named(0, 2), named(1, 5)) == model.probability([0, 2], [1, 5])
    x, y = model.grid(named(3, 4), limits=named((0, 1), (2, 5))).axes
    assert (x.tolist(), y.tolist()) == ([0, 0.5, 1], [2, 3, 4, 5])


@each_kind_of_label
def test_a_mapping_may_name_only_some_columns(labels):
    frame, second = pd.DataFrame(X, columns=labels), labels[1]
    for name, value in {"bounds": (0, 10), "period": 10}.items():
        model = KDE(0.3, **{name: {second: value}}).fit(frame)
        assert_array_equal(model.pdf(X), KDE(0.3, **{name: [None, value]}).fit(X).pdf(X))
    model = KDE(0.3).fit(frame)
    assert model.probability({second: 2}, {}) == model.probability([None, 2], None)


@each_kind_of_label
def test_a_frame_that_holds_the_bandwidth_matrix_goes_by_label(labels):
    frame, matrix = pd.DataFrame(X, columns=labels), pd.DataFrame(H, labels, labels)
    for given in (matrix, matrix.iloc[::-1, ::-1], matrix.iloc[::-1], matrix.iloc[:, ::-1]):
        assert_allclose(KDE(given).fit(frame).bandwidth_matrix_, H)


@pytest.mark.parametrize("model", [KDE(0.3), GaussianDensity()])
def test_a_plots_limits_and_size_go_by_label(model):
    model.fit(pd.DataFrame(X[:, 0], columns=[2020]))
    ax = plot.density(model, Figure().subplots(), limits={2020: (0, 1)}, size={2020: 3})
    assert ax.lines[0].get_xdata().tolist() == [0, 0.5, 1]


def test_other_ways_to_hold_labelled_values():
    frame = pd.DataFrame(X, columns=["u", "v"])
    turned = pl.DataFrame(H[::-1, ::-1].copy(), schema=["v", "u"], orient="row")
    assert_allclose(KDE(turned).fit(frame).bandwidth_matrix_, H)
    ranges = frame[["v", "u"]].agg(["min", "max"])
    expected = KDE(0.3, bounds=np.array([X.min(0), X.max(0)]).T).fit(X).pdf(X)
    for bounds in (ranges, ranges.T):
        assert_array_equal(KDE(0.3, bounds=bounds).fit(frame).pdf(X), expected)
    expected = KDE(0.3, bounds=ranges.u.tolist()).fit(frame.u).cdf([0.2, 0.4])
    for bounds in (ranges.u, {"u": ranges.u}, {0: ranges.u}):
        assert_array_equal(KDE(0.3, bounds=bounds).fit(frame.u).cdf([0.2, 0.4]), expected)
    spare = KDE(frame.std()).fit(frame[["v"]])
    assert_allclose(spare.bandwidth_matrix_, [[frame.v.var()]])


def test_position_decides_where_one_side_has_no_labels():
    frame, expected = pd.DataFrame(X, columns=["u", "v"]), kde(X, bandwidth=[0.2, 3])
    assert_array_equal(kde(frame, bandwidth=pd.Series([0.2, 3])), expected)
    assert_array_equal(kde(X, bandwidth=pd.Series({"v": 0.2, "u": 3})), expected)
    assert_allclose(kde(frame, pd.DataFrame(X), bandwidth=[0.2, 3]), expected)
    assert_allclose(KDE(pd.DataFrame(H)).fit(frame).bandwidth_matrix_, H)
    assert_allclose(KDE(frame.cov()).fit(X).bandwidth_matrix_, frame.cov())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": {"u": 1}}, "bandwidth has no entry for column 'v'"),
        ({"bandwidth": pd.Series([1, 2], ["u", "u"])}, "label repeats"),
        ({"bandwidth": pd.DataFrame(H, ["u", "w"], ["u", "w"])}, "no entry for column 'v'"),
        ({"bounds": {"V": (0, 10)}}, r"bounds names the column 'V', .* \['u', 'v'\]"),
        ({"period": {1: 10}}, "period names the column 1"),
    ],
)
def test_labels_that_do_not_match_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        KDE(**{"bandwidth": 1, **options}).fit(pd.DataFrame(X, columns=["u", "v"]))


@each_kind_of_label
@pytest.mark.parametrize(
    "fitted",
    [
        lambda frame: KDE(1).fit(frame).pdf,
        lambda frame: GaussianDensity().fit(frame).pdf,
        lambda frame: KNNDensity().fit(frame).pdf,
        lambda frame: BayesClassifier(GaussianDensity()).fit(frame, Y).predict,
        lambda frame: KNNClassifier().fit(frame, Y).predict,
        lambda frame: KDTree(frame).query,
    ],
)
def test_reordered_columns_are_refused_whatever_their_labels(labels, fitted):
    frame = pd.DataFrame(X, columns=labels)
    ask = pickle.loads(pickle.dumps(fitted(frame)))
    assert_array_equal(ask(frame), ask(X))
    assert hasattr(ask.__self__, "feature_names_in_") <= (labels == ["u", "v"])
    with pytest.raises(ValueError, match="same order"):
        ask(frame.iloc[:, ::-1])


@pytest.mark.parametrize("y", [Y, (Y == "b") * 1, (Y == "b") + 1, Y == "b", pd.Categorical(Y)])
@pytest.mark.parametrize("model", [BayesClassifier(GaussianDensity()), KNNClassifier()])
def test_priors_go_by_label(model, y):
    model.set_params(priors=pd.Series(y).value_counts(normalize=True))
    assert model.fit(X, y).class_prior_.tolist() == [0.25, 0.75]


def test_a_series_of_priors_or_counts_in_other_calls():
    model = BayesClassifier(GaussianDensity(), priors=pd.Series({"c": 0.5, "b": 0.4, "a": 0.1}))
    assert_allclose(model.partial_fit(X, Y).class_prior_, [0.2, 0.8])
    with pytest.raises(ValueError, match="no entry for class 0"):
        model.fit(X, (Y == "b") * 1)
    in_order = model.set_params(priors=pd.Series([0.9, 0.1])).fit(X, Y)
    assert_allclose(in_order.class_prior_, [0.9, 0.1])
    densities = dict(zip("ab", model.estimators_, strict=True))
    adopted = BayesClassifier().adopt(densities, pd.Series(Y).value_counts())
    assert adopted.class_count_.tolist() == [10, 30]


def test_row_weights_and_labels_go_by_position():
    index, weights = np.arange(40)[::-1], np.arange(40.0)
    model = BayesClassifier(GaussianDensity())
    model.fit(pd.DataFrame(X), pd.Series(Y, index), pd.Series(weights, index))
    assert model.class_count_.tolist() == [weights[:10].sum(), weights[10:].sum()]
    assert_allclose(model.estimators_[0].mean_, np.average(X[:10], 0, weights[:10]))


@pytest.mark.parametrize("rows", [4, 2000])
def test_a_gap_in_a_categorical_column_is_a_missing_value(rows):
    frame = pd.DataFrame({"n": range(rows), "c": pd.Categorical([1, None, 2, 1] * (rows // 4))})
    for table in (frame, pa.table(frame)):
        with pytest.raises(ValueError, match=r"NaN.* row 1, column 'c'"):
            GaussianDensity().fit(table)
    for column in (frame.c, pa.table(frame)["c"]):
        with pytest.raises(ValueError, match=r"NaN.* row 1"):
            GaussianDensity().fit(column)
        with pytest.raises(ValueError, match=r"missing label .* row 1"):
            KNNClassifier(1).fit(frame.n, column)
    assert GaussianDensity().fit(frame.fillna({"c": 2})).mean_[1] == 1.5


WHEN = pd.DataFrame({"n": [1.0, 2.0], "when": pd.to_datetime(["2020-01-01", "2020-01-03"])})


@pytest.mark.parametrize(
    "table",
    [
        WHEN,
        WHEN[["when"]],
        WHEN.when,
        WHEN.assign(when=WHEN.when.dt.date),
        WHEN.assign(when=WHEN.when.dt.tz_localize("UTC")),
        WHEN.assign(when=WHEN.when.diff()),
        WHEN.convert_dtypes(dtype_backend="pyarrow"),
        pa.table(WHEN),
        pa.record_batch(WHEN),
        pl.from_pandas(WHEN),
        pl.from_pandas(WHEN)["when"],
    ],
)
def test_dates_are_named_with_a_way_to_convert_them(table):
    with pytest.raises(ValueError, match=r"X holds .*column 'when'.*np.timedelta64\(1, \"D\"\)"):
        KDE(1).fit(table)
