"""`accelerate`, and the libraries' own test suites on our classes."""

import gc
import inspect
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import seaborn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gaussian_kde
from sklearn.base import clone
from sklearn.neighbors import KernelDensity

import fastkde
from fastkde._sums.kernel_sum import KernelSum
from tests.oracles.kernel_sum import assert_within_contract, log_density

ROOT = Path(__file__).parents[2]
X = np.random.default_rng(0).normal(size=(200, 2))
FRAME = pd.DataFrame({"x": X[:, 0], "y": X.sum(axis=1), "w": X[:, 1] ** 2, "g": X[:, 1] > 0})


@pytest.fixture
def engines(monkeypatch):
    """Every engine that is built during the test."""
    built, build = [], KernelSum.__init__

    def recorded(self, *args, **kwargs):
        built.append(weakref.ref(self))
        build(self, *args, **kwargs)

    monkeypatch.setattr(KernelSum, "__init__", recorded)
    return built


def members():
    # Pickling caches `__slotnames__` on a class.
    return [{**vars(kind), "__slotnames__": []} for kind in (gaussian_kde, KernelDensity)]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


@pytest.mark.parametrize("way", ["subclass", "accelerate"])
def test_their_own_suites_pass(way):
    options = f"-q -p tests.swap_in -p no:cacheprovider --drop-in={way} --noconftest --pyargs"
    suites = ["scipy.stats.tests.test_kdeoth", "sklearn.neighbors.tests.test_kde"]
    assert b"engine calls" in python("-m", "pytest", "-m", "not xslow", *options.split(), *suites)


@pytest.mark.parametrize("original", [gaussian_kde, KernelDensity])
def test_every_method_has_the_originals_parameters(original):
    def parameters(kind, name):
        found = inspect.signature(getattr(kind, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    methods = [name for name, member in vars(original).items() if inspect.isfunction(member)]
    assert len(methods) > 4
    for name in methods:
        assert parameters(getattr(fastkde, original.__name__), name) == parameters(original, name)


def test_importing_patches_nothing_and_scipys_drop_in_needs_no_scikit_learn():
    script = """if True:
        import sys
        from fastkde import gaussian_kde
        assert "sklearn" not in sys.modules
        from fastkde import KernelDensity, accelerate
        for kind in gaussian_kde.__base__, KernelDensity.__base__:
            assert not any("fastkde" in getattr(m, "__module__", "") for m in vars(kind).values())
    """
    python("-c", script)


def test_calls_nest_and_are_undone_in_any_order():
    before = members()
    first = fastkde.accelerate()
    with fastkde.accelerate() as second:
        first.undo()
        first.undo()
        with fastkde.accelerate():
            pass
        assert gaussian_kde.__call__ is fastkde.gaussian_kde.evaluate
        assert KernelDensity.fit is fastkde.KernelDensity.fit
    assert members() == before
    with pytest.raises(ZeroDivisionError), second:
        assert members() != before
        raise ZeroDivisionError
    assert members() == before


def test_models_fitted_earlier_gain(engines):
    weights = np.arange(len(X))
    first, second = gaussian_kde(X.T), KernelDensity(bandwidth=0.2).fit(X, sample_weight=weights)
    with fastkde.accelerate():
        assert_within_contract(first.logpdf(5 * X.T), log_density(X, 5 * X, first.covariance), 0)
        expected = log_density(X, 5 * X, 0.2, weights=weights)
        assert_within_contract(second.score_samples(5 * X), expected, 0)
    assert len(engines) == 2


class OwnPickling(KernelDensity):
    def __getstate__(self):
        return dict(vars(self))


def test_models_outlive_the_acceleration():
    with fastkde.accelerate():
        first, second = gaussian_kde(X.T, 0.5), KernelDensity().fit(X)
        assert "tree_" not in vars(second)
        expected = first(X.T), second.score_samples(X)
        stored, late_fit = pickle.dumps(OwnPickling().fit(X)), KernelDensity().fit
        assert type(first.marginal(0)) is gaussian_kde
    first.set_bandwidth()
    assert_allclose(first(X.T), expected[0], 1e-12)
    assert vars(second).keys() == vars(clone(second).fit(X)).keys()
    for model in (second, pickle.loads(stored), late_fit(X)):
        assert_allclose(model.score_samples(X), expected[1], 1e-9)
    refitted = pickle.loads(stored).fit(X[:9])
    with fastkde.accelerate():
        assert_within_contract(refitted.score_samples(X), log_density(X[:9], X, 1.0), 0)


def test_pickles_of_the_originals_open_without_fastkde():
    with fastkde.accelerate():
        models = [gaussian_kde(X.T, rule) for rule in (None, 0.5, lambda kde: 0.3)]
        models.append(KernelDensity().fit(X, sample_weight=FRAME.w))
        expected = [*(model(X.T) for model in models[:3]), models[3].score_samples(X)]
        stored = pickle.dumps((X, models))
    assert b"fastkde" not in stored
    script = """if True:
        import pickle, sys
        sys.modules["fastkde"] = None
        X, models = pickle.load(sys.stdin.buffer)
        found = [*(model(X.T) for model in models[:3]), models[3].score_samples(X)]
        pickle.dump(found, sys.stdout.buffer)
    """
    assert_allclose(pickle.loads(python("-W", "error", "-c", script, input=stored)), expected, 1e-9)


@pytest.mark.parametrize("name", ["gaussian_kde", "KernelDensity"])
def test_a_subclass_opens_its_old_pickles_after_the_import_changes(name, monkeypatch):
    def define(base):
        monkeypatch.setitem(globals(), "Custom", kind := type("Custom", (base,), {}))
        return kind

    def logs(model):
        return model.logpdf(X.T) if callable(model) else model.score_samples(X)

    ours = getattr(fastkde, name)
    kind = define(ours.__base__)
    old = kind(X.T) if name == "gaussian_kde" else kind().fit(X)
    stored = pickle.dumps(old)
    define(ours)
    new = pickle.loads(stored)
    assert isinstance(new, ours)
    assert_allclose(logs(new), logs(old), 1e-9)


def test_our_subclasses_are_unaffected():
    models = fastkde.gaussian_kde(X.T), fastkde.KernelDensity(metric="canberra").fit(X)
    expected = models[0](X.T), models[1].score_samples(X)
    with fastkde.accelerate():
        first, second = pickle.loads(pickle.dumps(models))
        assert_array_equal((first(X.T), second.score_samples(X)), expected)


def test_an_engine_goes_with_its_model(engines):
    with fastkde.accelerate():
        gaussian_kde(X.T, lambda kde: 0.5)(X.T)
        KernelDensity().fit(X).score_samples(X)
        gc.collect()
        assert [engine() for engine in engines] == [None, None]


PLOTS = {
    "curves": lambda ax: seaborn.kdeplot(FRAME, x="x", hue="g", weights="w", bw_adjust=0.5, ax=ax),
    "cumulative": lambda ax: seaborn.kdeplot(FRAME, x="x", cumulative=True, ax=ax),
    "contours": lambda ax: seaborn.kdeplot(FRAME, x="x", y="y", gridsize=30, ax=ax),
    "violins": lambda ax: seaborn.violinplot(FRAME, x="g", y="x", inner=None, ax=ax),
    "pandas": lambda ax: FRAME[["x", "y"]].plot.kde(bw_method=0.3, ax=ax),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", PLOTS)
def test_seaborn_and_pandas_draw_the_same_on_the_engine(name, engines):
    def vertices():
        ax = PLOTS[name](Figure().subplots())
        paths = [line.get_path() for line in ax.lines]
        paths += [path for collection in ax.collections for path in collection.get_paths()]
        return np.concatenate([path.vertices for path in paths])

    expected = vertices()
    assert not engines
    with fastkde.accelerate():
        assert_allclose(vertices(), expected, 1e-9, 1e-12)
    assert engines


def test_seaborn_still_skips_singular_data():
    with fastkde.accelerate(), pytest.warns(UserWarning, match="perfect covariance"):
        seaborn.kdeplot(x=X[:, 0], y=0.1 * X[:, 0], ax=Figure().subplots())
