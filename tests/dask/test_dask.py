"""Models fitted on Dask equal those fitted in memory, on threads and on a cluster of processes."""

import copy
import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastkde
from fastkde import KDE, BayesClassifier, GaussianDensity, KNNClassifier, KNNDensity
from fastkde._sums.kernel_sum import KernelSum
from fastkde.dask import fit, predict, predict_proba, score_samples, window_count
from fastkde.dask.engines import Partition

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 2)) @ [[1, 0.6], [0, 2]]
W = RNG.integers(0, 4, len(X)).astype(float)
Y = np.array(["a", "b", "c"])[(X[:, 0] > 0) * 1 + (X[:, 1] > 2)]
Q = np.vstack([RNG.normal(size=(60, 2)) * 3, X[:5], [[40, -90]]])
LENGTHS = (300, 0, 1, 399, 200)


def cut(array, lengths=LENGTHS):
    return da.from_array(array, (lengths, *array.shape[1:]))


def frame_of(array, npartitions=4, **more):
    table = pd.DataFrame({"u": array[:, 0], "v": array[:, 1], **more})
    return dd.from_pandas(table.set_axis(np.arange(len(table)) * 3), npartitions=npartitions)


def assert_logs(found, expected, rtol=1e-6):
    np.testing.assert_allclose(found, expected, rtol=2e-12, atol=rtol + 2e-12)


def exact(model):
    return clone(model).set_params(rtol=0)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.mark.parametrize("persist", [True, False])
@pytest.mark.parametrize("estimator", [KDE("scott"), KNNDensity(), GaussianDensity(ddof=1)])
def test_densities_equal_those_of_one_machine(scheduler, estimator, persist):
    model = fit(estimator, cut(X), sample_weight=cut(W), persist=persist)
    assert type(model) is type(estimator)
    assert not hasattr(estimator, "n_features_in_")
    expected = clone(estimator).fit(X, sample_weight=W).score_samples(Q)
    found = model.score_samples(Q)
    assert_logs(found, expected, 2e-6 * isinstance(model, KDE))
    assert np.array_equal(model.score_samples(Q), found)
    assert model.pdf([]).shape == (0,)
    lazy = score_samples(model, cut(Q, (10, 0, 56)))
    assert lazy.chunks == ((10, 0, 56),)
    assert_logs(lazy.compute(), found, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 0.05},
        {"bandwidth": [[0.01, 0.018], [0.018, 0.04]], "rtol": 0},
        {"bandwidth": [0.02, 0.5], "kernel": "exponential"},
        {"bandwidth": 0.7, "kernel": "epanechnikov"},
        {"bandwidth": [[1, 0.9], [0.9, 1]], "kernel": "hypercube"},
        {"bandwidth": 0.1, "bounds": [(X[:, 0].min(), 4), None]},
        {"bandwidth": 0.1, "period": [3, None]},
    ],
)
def test_sorted_samples_keep_the_contract(options):
    ordered, estimator = X[X[:, 0].argsort()], KDE(**options)
    model = fit(estimator, da.from_array(ordered, (100, 1)), sample_weight=W)
    reference = exact(estimator).fit(ordered, sample_weight=W)
    assert_logs(model.score_samples(Q), reference.score_samples(Q), estimator.rtol)
    assert_logs(score_samples(model, da.from_array(Q)), reference.score_samples(Q), estimator.rtol)
    for limits in (None, [(1.5, 2.5), (0, 2)]):
        axes, density = model.grid(24, limits=limits)
        np.testing.assert_array_equal(axes, reference.grid(24, limits=limits).axes)
        truth = reference.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2))
        assert np.abs(density.ravel() - truth).max() <= 1e-4 * truth.max()


@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=10).filter(sum),
    st.sampled_from([1e-300, 1.0, 1e300]),
    st.sampled_from([None, 0.3, 1e306]),
    st.integers(0, 99),
)
def test_any_partitioning_of_tied_samples_at_any_scale(lengths, scale, heaviest, seed):
    rng, n = np.random.default_rng(seed), sum(lengths)
    points, queries = (rng.integers(-r, r, (m, 2)) * scale for r, m in [(2, n), (9, 20)])
    weights = heaviest and rng.uniform(0.5, 1, n) * heaviest
    estimators = [KDE(0.2 * scale, rtol=0)]
    if (total := n if weights is None else weights.sum()) >= 1:
        estimators.append(KNNDensity(int(rng.integers(1, min(total, 50) // 1 + 1))))
    for estimator in estimators:
        model = fit(estimator, cut(points, tuple(lengths)), sample_weight=weights)
        expected = estimator.fit(points, sample_weight=weights).score_samples(queries)
        assert_logs(model.score_samples(queries), expected, 0)


def test_automatic_k_suits_weights_that_add_up_to_one():
    model = fit(KNNDensity(), cut(X), sample_weight=cut(W / W.sum()))
    reference = KNNDensity().fit(X, sample_weight=W / W.sum())
    assert model.n_neighbors_ == pytest.approx(reference.n_neighbors_)
    assert model.n_neighbors_ < 0.1
    assert_logs(model.score_samples(Q), reference.score_samples(Q))


def test_far_partitions_are_neither_summed_nor_read(monkeypatch):
    values, read, asked = np.sort(RNG.uniform(0, 1000, 40_000)), [], []
    samples = da.from_array(values, 2000).map_blocks(lambda x: read.append(1) or x, meta=values)
    model, queries = fit(KDE(0.5), samples, persist=False), np.linspace(0, 1000, 500)
    expected = KDE(0.5, rtol=0).fit(values).score_samples(queries)
    log_density = KernelSum.log_density

    def counting(self, queries, floors=None):
        asked.append(len(queries) * (len(self.points) == 2000))
        return log_density(self, queries, floors)

    monkeypatch.setattr(KernelSum, "log_density", counting)
    assert_logs(model.score_samples(queries), expected)
    assert 500 <= sum(asked) < 650
    read.clear()
    assert_logs(model.score_samples(queries[10:12]), expected[10:12])
    model.grid(limits=(10, 20))
    assert len(read) == 2


@pytest.mark.parametrize(("persist", "builds"), [(True, 3), (None, 3), (False, 6)])
def test_a_partition_is_built_once_and_a_task_takes_one_thread(monkeypatch, persist, builds):
    threads, build = [], Partition.__init__

    def counting(*arguments):
        threads.append(numba.get_num_threads())
        build(*arguments)

    monkeypatch.setattr(Partition, "__init__", counting)
    model, before = fit(KDE(1.0), cut(X, (300,) * 3), persist=persist), numba.get_num_threads()
    score_samples(model, frame_of(Q)).compute()
    with dask.config.set(scheduler="synchronous"):
        model.score_samples(Q)
    assert threads == [1] * builds
    assert numba.get_num_threads() == before


@pytest.mark.parametrize("weight_type", [None, "relative", "frequency"])
def test_rules_of_thumb_see_all_the_data(weight_type):
    points = RNG.lognormal(size=(40_000, 2)) + 1e6
    weights = weight_type and RNG.pareto(2, len(points)) * np.geomspace(1, 100, len(points))
    for name in ("scott", "silverman"):
        estimator = KDE(name, kernel="tophat", weight_type=weight_type or "relative")
        model = fit(estimator, da.from_array(points, 7000), sample_weight=weights)
        expected = estimator.fit(points, sample_weight=weights).bandwidth_matrix_
        np.testing.assert_allclose(model.bandwidth_matrix_, expected, rtol=1e-10)


def test_a_rule_of_thumb_cuts_a_cycle_opposite_the_data():
    angles, estimator = RNG.normal(0, 10, 40_000) % 360, KDE("scott", period=360)
    found = fit(estimator, da.from_array(angles, 9000)).bandwidth_matrix_
    np.testing.assert_allclose(found, estimator.fit(angles).bandwidth_matrix_, rtol=1e-10)


@pytest.mark.parametrize("d", [1, 2])
def test_a_selector_sees_all_of_small_data(d):
    found = fit(KDE(), cut(X[:, :d]), sample_weight=W).bandwidth_matrix_
    assert np.array_equal(found, KDE().fit(X[:, :d], sample_weight=W).bandwidth_matrix_)


@pytest.mark.parametrize("weight_type", [None, "relative", "frequency"])
@pytest.mark.parametrize("d", [1, 2])
def test_a_selector_sees_a_fair_draw_of_large_sorted_data(d, weight_type):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(1_500_000, d))
    points = points[points[:, 0].argsort()]
    weights = weight_type and np.where(np.abs(points[:, 0]) < 3, 1.0, 0.5)
    estimator = KDE(weight_type=weight_type or "relative")
    first, again = (
        fit(estimator, da.from_array(points, (600_000, d)), sample_weight=weights) for _ in range(2)
    )
    assert np.array_equal(first.bandwidth_matrix_, again.bandwidth_matrix_)
    best = len(points) ** (-1 / (d + 4)) * (4 / (d + 2)) ** (1 / (d + 4))
    np.testing.assert_allclose(np.sqrt(first.bandwidth_matrix_.diagonal()), best, rtol=0.2)


def test_a_grid_of_many_partitions_covers_them(scheduler):
    points = RNG.normal(size=(60_000, 2))
    grid = fit(KDE(0.2), da.from_array(points, 5000)).grid(64)
    expected = KDE(0.2).fit(points).grid(64, tol=1e-8)
    np.testing.assert_array_equal(grid.axes, expected.axes)
    assert np.abs(grid.density - expected.density).max() <= 1e-4 * expected.density.max()


def test_masses_draws_and_levels():
    model, reference = fit(KDE(0.3), cut(np.sort(X[:, 0]))), KDE(0.3).fit(X[:, 0])
    np.testing.assert_allclose(model.cdf([-9, 0, 1]), reference.cdf([-9, 0, 1]), rtol=2e-6)
    assert model.probability(8, None) == pytest.approx(reference.probability(8, None), 2e-6, 0)
    assert model.probability(None, None) == 1
    draws = model.sample(8000, random_state=0)
    assert np.array_equal(draws, model.sample(8000, random_state=0))
    assert np.mean(draws[:4000] < 1) == pytest.approx(reference.cdf(1), abs=0.02)
    assert model.sample(0).shape == (0, 1)
    assert model.levels(0.9) == pytest.approx(reference.levels(0.9), rel=0.03)


def test_window_counts_add(scheduler):
    assert np.array_equal(window_count(cut(X), Q, [1, 2]), fastkde.window_count(X, Q, [1, 2]))


@pytest.mark.parametrize("estimator", [KDE(0.5), KNNDensity(7, metric="manhattan")])
def test_frames_with_unknown_and_empty_partitions(scheduler, estimator, tmp_path):
    frame_of(X, w=W, row=np.arange(len(X))).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).query("row > 300")
    model = fit(estimator, frame[["u", "v"]], sample_weight=frame.w)
    assert model.feature_names_in_.tolist() == ["u", "v"]
    reference = clone(estimator).fit(X[301:], sample_weight=W[301:])
    expected = reference.score_samples(X[301:])
    for fitted in (model, reference):
        scored = frame.assign(score=score_samples(fitted, frame[["u", "v"]])).compute()
        assert scored.index.tolist() == list(range(903, 2700, 3))
        assert_logs(scored.score, expected, 2e-6)
    unknown = frame[["u", "v"]].to_dask_array()
    by_position = fit(estimator, unknown, sample_weight=da.from_array(W[301:], 150))
    assert_logs(score_samples(by_position, unknown).compute(), expected, 2e-6)
    with pytest.raises(ValueError, match="same order"):
        score_samples(model, frame[["v", "u"]])


def test_scores_line_up_with_wide_parquet_files_whose_index_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr("fastkde._partitions.neighbours._NEIGHBOURS_PER_BLOCK", 100)
    frame_of(Q, 9, **dict.fromkeys("abcdefgh", 1.0)).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    on_itself = fit(KDE(1.0), frame[["u", "v"]], sample_weight=frame.a)
    for model in (on_itself, fit(KNNDensity(), cut(X)), KDE(1.0).fit(X)):
        scores, expected = score_samples(model, frame[["u", "v"]]), model.score_samples(Q)
        scored = frame.assign(score=scores)
        assert scored.compute().index.equals(frame.compute().index)
        assert_logs(scored.compute().score, expected)
        assert_logs(scored[["v", "score"]].compute(), np.column_stack([Q[:, 1], expected]))
        assert_logs(scores.head(3), expected[:3])
        assert_logs(scores.compute(), expected)


@pytest.mark.parametrize("estimator", [None, KDE("scott"), GaussianDensity(), KNNDensity(4)])
def test_bayes_classifiers(scheduler, estimator):
    order = Y.argsort()  # so that partitions lack classes
    frame = frame_of(X[order], y=Y[order], w=W[order])
    model = fit(BayesClassifier(estimator), frame[["u", "v"]], frame.y, frame.w)
    reference = BayesClassifier(estimator).fit(X[order], Y[order], W[order])
    assert model.classes_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.class_prior_, reference.class_prior_)
    expected = reference.predict_proba(Q)
    np.testing.assert_allclose(model.predict_proba(Q), expected, atol=1e-5)
    np.testing.assert_allclose(predict_proba(model, da.from_array(Q, 20)), expected, atol=1e-5)
    assert predict(model, frame_of(Q)).compute().tolist() == reference.predict(Q).tolist()


def apart(n=1200):
    """Column a is noise plus 10 y, and only the rows of class 1 have weight."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, n)
    columns = {"a": rng.normal(size=n) + 10 * y, "y": y, "w": y * 1.0, "spare": 1.0}
    return pd.DataFrame({**columns, "key": rng.integers(0, 40, n)})


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key", ignore_index=True),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(40), "z": 0}), 4), on="key", broadcast=False
    ),
    "unseeded": lambda frame: frame.map_partitions(
        lambda part: part.sample(frac=1, ignore_index=True)
    ),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_labels_and_weights_stay_with_their_rows_through_a_shuffle(scheduler, shuffle):
    table = apart()
    frame, means = SHUFFLES[shuffle](dd.from_pandas(table, 6)), table.groupby("y").a.mean()
    for features, y, weights in [
        (frame[["a"]], frame.y, None),
        # After set_index, Dask's optimiser would give these two a shuffle each.
        (frame.drop(columns=["y", "w", "spare"]).iloc[:, :1], frame.y, None),
        (frame.assign(b=frame.a + 0 * frame.spare)[["b"]], frame.y > 0, frame.spare * 2),
        (frame.drop(columns="spare").dropna().a, frame.y.astype("int8"), frame.spare),
    ]:
        model = fit(BayesClassifier(GaussianDensity()), features, y, weights)
        np.testing.assert_allclose([own.mean_[0] for own in model.estimators_], means)
    # Each call of this model shuffles again.
    lazy = fit(KDE(0.5), frame[["a"]], sample_weight=frame.w, persist=False)
    reference = KDE(0.5, rtol=0).fit(table[["a"]], sample_weight=table.w)
    assert_logs(lazy.score_samples([0, 10]), reference.score_samples([0, 10]))


@pytest.mark.parametrize("shuffle", ["set_index", "sort_values", "shuffle", "merge"])
def test_scores_stay_with_their_rows_through_a_shuffle(shuffle):
    frame, model = SHUFFLES[shuffle](dd.from_pandas(apart(), 6)), GaussianDensity().fit([0, 1])
    scored = frame.assign(score=score_samples(model, frame[["a"]]))
    for found in (scored.compute(), scored[["a", "score"]].compute()):
        assert_logs(found.score, model.score_samples(found.a))


def test_the_index_may_hold_the_labels():
    frame = dd.from_pandas(table := apart(), 6).set_index("y")
    model = fit(BayesClassifier(GaussianDensity()), frame[["a"]], frame.index)
    assert model.estimators_[1].mean_ == pytest.approx(table.a[table.y == 1].mean())


def test_rows_whose_order_is_not_shared_are_refused():
    table, estimator = apart(), BayesClassifier(GaussianDensity())
    frame = dd.from_pandas(table, 6).shuffle("key")
    for features, y in [
        (frame[["a"]], frame.y.compute()),
        (frame[["a"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True)),
        (frame[["a"]].values, frame.y),
    ]:
        with pytest.raises(ValueError, match="X and y cannot be paired by position"):
            fit(estimator, features, y)
    kept = frame.persist()
    model = fit(estimator, kept[["a"]].values, kept.y.compute())
    assert model.estimators_[1].mean_ == pytest.approx(table.a[table.y == 1].mean())
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        fit(estimator, kept[["a"]], kept.y.map_partitions(lambda part: part[::-1]))


def test_lengths_go_by_label():
    side, frame = pd.Series({"v": 2.0, "u": 1.0}), frame_of(X)
    assert np.array_equal(window_count(frame, Q, side), fastkde.window_count(X, Q, [1, 2]))
    model = fit(KDE(side.to_dict(), bounds={"v": (-9, None)}), frame)
    expected = KDE([1, 2], bounds=[None, (-9, None)], rtol=0).fit(X).score_samples(Q)
    assert_logs(model.score_samples(Q), expected)


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (KDE(0.1, rtol=1e-3), score_samples),
        (fastkde.KernelDensity(bandwidth=0.1, rtol=1e-3), score_samples),
        (make_pipeline(KDE(0.1, rtol=1e-3)), score_samples),
        (BayesClassifier(KDE(0.1, rtol=1e-3)), predict_proba),
    ],
)
def test_a_model_in_memory_gives_the_same_bits_in_any_order(model, answer):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(40_000, 2)), da.from_array(rng.normal(size=(960, 2)), 16)
    found = []
    for order in (range(60), range(59, -1, -1)):
        lazy = answer(clone(model).fit(points, points[:, 0] > 0), queries)
        blocks = {i: lazy.blocks[i].compute(scheduler="synchronous") for i in order}
        found.append(np.concatenate([blocks[i] for i in range(60)]))
    assert np.array_equal(*found)


def test_the_default_classifier_with_odd_classes_and_a_constant_column():
    points, labels = np.column_stack([np.ones(len(X)), X]), (X[:, 0] > 0) * 1
    labels[:2], weights = [7, 9], np.append([1.0, 0.0], np.ones(len(X) - 2))
    model = fit(BayesClassifier(), cut(points), labels, weights)
    reference = BayesClassifier().fit(points, labels, weights)
    assert model.classes_.tolist() == [0, 1, 7, 9]
    assert model.used_columns_.tolist() == [1, 2]
    found = predict_proba(model, dd.from_array(points[:50], chunksize=20)).compute()
    assert found.columns.tolist() == [0, 1, 7, 9]
    np.testing.assert_allclose(found, reference.predict_proba(points[:50]), atol=1e-5)


def test_a_model_in_memory_answers_lazily_as_it_was(scheduler):
    model, voter = KDE(1.0).fit(X), KNNClassifier().fit(X, Y)
    lazy, expected = score_samples(model, da.from_array(Q, (20, 1))), model.score_samples(Q)
    model.fit(X + 5)
    assert_logs(lazy.compute(), expected)
    assert np.array_equal(predict(voter, da.from_array(Q, 20)).compute(), voter.predict(Q))


@pytest.mark.parametrize(
    "estimator", [KDE(), KNNDensity(), GaussianDensity(), BayesClassifier(GaussianDensity())]
)
def test_a_nan_is_named_with_its_partition(scheduler, estimator):
    spoilt = X.copy()
    spoilt[305, 1] = np.nan
    with pytest.raises(ValueError, match="In partition 3: X contains NaN at row 4, column 1"):
        fit(estimator, cut(spoilt), Y)
    if not isinstance(estimator, BayesClassifier):
        lazy = score_samples(fit(estimator, cut(X)), cut(spoilt))
        with pytest.raises(ValueError, match="In partition 3: Q contains NaN at row 4, column 1"):
            lazy.compute()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fit(KDE(), X), TypeError, "X must be a Dask array"),
        (lambda: fit(KDE(), da.ones((2, 2, 2))), ValueError, "must be 1-D"),
        (lambda: fit(KDE(), cut(X)[:0]), ValueError, "X is empty"),
        (lambda: fit(BayesClassifier(), cut(X), Y, 0 * W), ValueError, "sample_weight is zero"),
        (lambda: fit(KDE(), cut(X), None, W[1:]), ValueError, "899 values, but X has 900"),
        (lambda: fit(KDE(), cut(X), None, cut(-np.ones(900))), ValueError, r"\d: sample_weight"),
        (lambda: fit(KDE(), frame_of(X, s=Y)), ValueError, "text .* column 's'"),
        (lambda: fit(KDE(bounds=(0, 9)), cut(X[:, 0])), ValueError, "partition .* the bounds"),
        (lambda: fit(KDE("scott"), cut(X[:, [0, 0]])), ValueError, "collinear"),
        (lambda: fit(KDE(-1), cut(X)), ValueError, "bandwidth must be positive"),
        (lambda: fit(KNNDensity(901), cut(X)), ValueError, "X has only 900 samples"),
        (lambda: fit(KNNClassifier(), cut(X), Y), TypeError, "takes one of KDE"),
        (lambda: fit(BayesClassifier(), cut(X)), ValueError, "requires y"),
        (lambda: score_samples(KDE(), cut(X)), NotFittedError, "not fitted"),
        (lambda: score_samples(KDE(1).fit(X), cut(X[:, 0])), ValueError, "wrong width"),
        (lambda: fit(KDE(1), cut(X)).loo_score_samples(), NotImplementedError, "on Dask"),
        (lambda: fit(KNNDensity(), cut(X)).loo_score_samples(), NotImplementedError, "on Dask"),
        (lambda: fit(KDE(1), cut(W)).ppf(0.5), NotImplementedError, "on Dask"),
        (lambda: fit(KDE(1), cut(X)).marginal(0), NotImplementedError, "on Dask"),
        (lambda: fit(KDE(1), cut(X)).conditional({0: 1}), NotImplementedError, "on Dask"),
    ],
)
def test_what_cannot_be_done_says_so(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_samples_that_change_are_noticed_and_the_callers_array_is_not_used():
    unseeded = cut(X).map_blocks(lambda x: np.random.default_rng().normal(size=x.shape))
    with pytest.raises(ValueError, match="not what it was"):
        fit(KDE(1.0), unseeded, persist=False).pdf(Q)
    points, weights = X.copy(), W.copy()
    model = fit(KDE(1.0), cut(points), sample_weight=weights)
    points[:], weights[:] = 0, 1
    assert_logs(model.score_samples(Q), KDE(1.0, rtol=0).fit(X, None, W).score_samples(Q))


def test_a_pickle_is_whole_or_refused():
    for estimator in (KDE(1.0), KNNDensity(), BayesClassifier(KDE(1.0))):
        model = fit(estimator, cut(X), Y)
        for keep in (pickle.dumps, copy.copy, copy.deepcopy)[:: 1 + hasattr(model, "classes_")]:
            with pytest.raises(TypeError, match="cannot be pickled"):
                keep(model)
        assert b"dask" not in pickle.dumps(model.fit(X, Y))
    model = fit(BayesClassifier(GaussianDensity()), cut(X), Y)
    stored = pickle.dumps(model)
    assert b"dask" not in stored
    assert np.array_equal(pickle.loads(stored).predict_proba(Q), model.predict_proba(Q))


def test_samples_that_stay_are_read_once():
    read = []
    samples = cut(X).map_blocks(lambda x: read.append(1) or x, meta=X)
    fit(BayesClassifier(KDE(1.0)), samples, Y).predict(Q)
    assert len(read) == len(LENGTHS)


def test_only_what_fits_stays_on_the_workers(client, monkeypatch):
    assert fit(KDE(1.0), cut(X))._engine.kept
    assert fit(KDE(1.0), frame_of(X))._engine.kept
    monkeypatch.setattr("fastkde.dask.fitting.BYTES_PER_VALUE", 1e6)  # as if X took 1.8 GB
    assert not fit(KDE(1.0), cut(X))._engine.kept
    assert not fit(KDE(1.0), frame_of(X))._engine.kept


class Counted(np.ndarray):
    """A block that counts how many like it are alive in its process."""

    alive, most = set(), 0

    def __del__(self):
        Counted.alive.discard(id(self))


def counted_block(number):
    block = Counted((500, 2))
    block[:] = np.random.default_rng(number).normal(size=block.shape)
    Counted.alive.add(id(block))
    Counted.most = max(Counted.most, len(Counted.alive))
    return block


def test_streamed_partitions_do_not_pile_up(client):
    blocks = [da.from_delayed(dask.delayed(counted_block)(i), (500, 2), float) for i in range(96)]
    model = fit(KDE(0.3), da.concatenate(blocks), persist=False)
    model.grid(16)
    score_samples(model, frame_of(Q, 3)).compute()
    assert 0 < max(client.run(lambda: Counted.most).values()) <= 24  # each worker reads about 48


def test_losing_workers_changes_nothing(client, tmp_path):
    def fatal_once(block, marker=tmp_path / "killed"):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    model = fit(KDE(0.5), cut(X, (100,) * 9).persist(), persist=True)
    queries = da.from_array(Q, 20)
    before = score_samples(model, queries).compute()
    workers = set(client.nthreads())
    # With a deadline, since a cluster whose workers fail to restart would wait for ever.
    after = client.compute(score_samples(model, queries.map_blocks(fatal_once, meta=Q))).result(120)
    assert workers - set(client.nthreads())
    assert np.array_equal(after, before)
    client.wait_for_workers(len(workers), timeout=120)
    client.restart_workers(list(client.nthreads()))  # now no copy of any partition is left
    after = client.compute(score_samples(model, queries)).result(120)
    assert np.array_equal(after, before)


def test_regions_and_modes_match_those_in_memory():
    line, plane = KDE(0.3).fit(W), KDE(1).fit(X)
    spread_line, spread_plane = fit(KDE(0.3), cut(W)), fit(KDE(1), cut(X))
    np.testing.assert_allclose(spread_line.hdi(0.8), line.hdi(0.8), atol=1e-4)
    np.testing.assert_allclose(spread_line.modes(), line.modes(), atol=1e-3)
    assert spread_plane.contours(0.8).area == pytest.approx(plane.contours(0.8).area, rel=0.02)
