"""Fitting on Dask: each partition is summarised where it lies, and the summaries merge."""

from typing import Any, NamedTuple

import numpy as np
from distributed import get_client
from distributed.system import MEMORY_LIMIT
from sklearn.base import clone

from fastkde._inputs.columns import Columns
from fastkde._inputs.labels import Labels, join_classes, naming_class, read_labels, read_priors
from fastkde._inputs.tables import Table, read_queries, read_weights
from fastkde.dask.engines import BYTES_PER_VALUE
from fastkde.dask.graphs import Graph, naming_partition
from fastkde.dask.mixture_plans import MixturePlan, StackPlan
from fastkde.dask.plans import (
    FitPlan,
    GaussianPlan,
    KernelPlan,
    LazyPartitions,
    NeighbourPlan,
    PartitionRows,
    SpherePlan,
)
from fastkde.dask.sources import read_together
from fastkde.estimators.auto import AutoDensity
from fastkde.estimators.bayes import BayesClassifier, split_classes
from fastkde.estimators.class_kernels import (
    ClassSamples,
    fit_class_kernels,
    only_columns,
    plain_kde,
)
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.gaussian_mixture import GaussianMixtureDensity
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.estimators.spherical import SphericalKDE

_SHARE_OF_MEMORY = 0.4  # Dask starts to spill at 0.6


def fit(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    persist: bool | None = None,
) -> Any:
    """Fit a copy of an estimator to samples that stay in their partitions.

    Parameters
    ----------
    estimator : density estimator or BayesClassifier
        Any of this library's. It is left as it is.
    X : Dask array, frame or series
        Partitions may be empty, and their sizes unknown.
    y : Dask array or series, or array-like of shape (n,), optional
        The labels, for a classifier. They are matched to the rows by position, so if X comes from
        a shuffle, they and the weights must be columns of the same frame.
    sample_weight : Dask array or series, or array-like of shape (n,), optional
    persist : bool, optional
        Whether each partition's model stays in the workers' memory. If not, each call of the model
        reads X again. By default they stay if they take less than 40% of that memory.

    Returns
    -------
    model
        Of the estimator's class. It answers NumPy queries as usual, and `score_samples` here takes
        Dask ones. If it needs the samples to answer, it cannot be pickled.

    Examples
    --------
    >>> import dask.array as da
    >>> fit(KDE(bandwidth=1), da.arange(-1, 2, chunks=2)).score_samples([0, 20]).round(4)
    array([  -1.2232, -182.5176])
    """
    if persist not in (None, True, False):
        raise ValueError(f"persist must be True, False or None, not {persist!r}.")
    classifies = isinstance(estimator, BayesClassifier)
    source, beside = read_together(X, sample_weight=sample_weight, y=y if classifies else None)
    columns = source.columns("X")
    plan = _BayesPlan(estimator, columns) if classifies else _plan_for(estimator, columns)
    if classifies and y is None:
        read_labels(y, None)  # for its error
    given = [source.blocks, *beside]
    graph = Graph(*given)
    blocks = zip(*(column.keys for column in given), strict=True)
    keys = [
        graph.call(_read, *block, number=number, columns=columns)
        for number, block in enumerate(blocks)
    ]
    if persist is None and plan.reads_again and source.lengths_are_known:
        persist = _fits_on_workers(sum(source.lengths) * columns.width)
    # Holding the rows from the start spares reading them again for the partitions' models.
    rows = graph.persist(keys) if persist and plan.reads_again else graph.blocks(keys)
    graph = Graph(rows)
    summaries = [graph.call(_summarise, key, plan=plan) for key in keys]
    (summary,) = graph.compute(graph.reduce(plan.merge, summaries))
    if not (n := plan.size(summary)):
        lacking = "no rows" if sample_weight is None else "no rows, or sample_weight is zero in all"
        raise ValueError(f"X is empty: its partitions have {lacking}.")
    if persist is None:
        persist = plan.reads_again and _fits_on_workers(n * columns.width)
    return plan.finish(summary, LazyPartitions(rows, sample_weight is not None, persist))


class _Classes(NamedTuple):
    classes: np.ndarray
    counts: np.ndarray
    summaries: list[Any]


class _BayesPlan(FitPlan):
    """The plan of one density, run for every class in the same pass."""

    def __init__(self, estimator: BayesClassifier, columns: Columns) -> None:
        super().__init__(estimator, columns)
        self._inner = _plan_for(
            plain_kde() if estimator.estimator is None else estimator.estimator, columns
        )
        self.reads_again = self._inner.reads_again

    def summarise(self, rows: PartitionRows) -> _Classes:
        labels = rows.labels
        assert labels is not None
        summaries = [None] * len(labels.classes)
        for code, (label, table, weights) in split_classes(
            rows.table, labels, rows.weights
        ).items():
            with naming_class(label):
                summaries[code] = self._inner.summarise(PartitionRows(rows.number, table, weights))
        return _Classes(labels.classes, labels.counts(rows.weights), summaries)

    def merge(self, summaries: list[_Classes]) -> _Classes:
        classes, places = join_classes(*(part.classes for part in summaries))
        everyone = Labels(classes, np.concatenate(places))
        counts = everyone.counts(np.concatenate([part.counts for part in summaries]))
        flat = [summary for part in summaries for summary in part.summaries]
        merged = [self._inner.merge([flat[i] for i in own]) for own in everyone.members()]
        return _Classes(classes, counts, merged)

    def size(self, summary: _Classes) -> float:
        return sum(map(self._inner.size, summary.summaries))

    def finish(self, summary: _Classes, data: LazyPartitions) -> BayesClassifier:
        model, classes = clone(self.estimator), summary.classes
        priors = read_priors(model.priors, classes, summary.counts)
        found = {code: own for code, own in enumerate(summary.summaries) if own is not None}
        plans, used = dict.fromkeys(found, self._inner), None
        if model.estimator is None:
            plans, used = self._default_plans(classes, found, data.weighted)
            found = {code: survey.only(used) for code, survey in found.items()}
        densities = {}
        for code, own in found.items():
            graph = Graph(data.blocks)
            options = {"label": classes[code : code + 1], "used": used}
            keys = [graph.call(_rows_of_class, rows, **options) for rows in data.blocks.keys]
            with naming_class(classes[code]):
                densities[code] = plans[code].finish(own, data._replace(blocks=graph.blocks(keys)))
        return model._become(self.columns, classes, summary.counts, priors, densities, used)

    def _default_plans(
        self, classes: np.ndarray, surveys: dict[int, Any], weighted: bool
    ) -> tuple[dict[int, FitPlan], np.ndarray]:
        """Let the subsamples say which columns vary, and which classes must borrow a bandwidth."""
        assert isinstance(self._inner, KernelPlan)
        drawn = {code: self._inner.subsample(survey, weighted) for code, survey in surveys.items()}
        trials, used = fit_class_kernels(
            {
                code: ClassSamples(classes[code], Table(own.points, self.columns, "X"), own.weights)
                for code, own in drawn.items()
            }
        )
        plans: dict[int, FitPlan] = {}
        for code, trial in trials.items():
            bandwidth: Any = trial.bandwidth
            if not isinstance(bandwidth, str):
                bandwidth = bandwidth * drawn[code].thinning() ** (-1 / (len(used) + 4))
            plans[code] = KernelPlan(plain_kde().set_params(bandwidth=bandwidth), trial._columns)
        return plans, used


def _plan_for(estimator: Any, columns: Columns) -> FitPlan:
    plans: dict[type, Any] = {
        KDE: KernelPlan,
        SphericalKDE: SpherePlan,
        KNNDensity: NeighbourPlan,
        GaussianDensity: GaussianPlan,
        GaussianMixtureDensity: MixturePlan,
        AutoDensity: StackPlan,
    }
    for kind, plan in plans.items():
        if isinstance(estimator, kind):
            return plan(estimator, columns)
    names = ", ".join(kind.__name__ for kind in plans)
    raise TypeError(
        f"fastkde.dask.fit takes one of {names}, or a BayesClassifier of one; got {estimator!r}."
    )


def _read(block: Any, weights: Any, y: Any, number: int, columns: Columns) -> PartitionRows:
    with naming_partition(number):
        table = read_queries(block, columns, "the first partition", "X")._replace(columns=columns)
        n = len(table.values)
        labels = None if y is None else read_labels(y, n)
        return PartitionRows(number, table, read_weights(weights, n, allow_zero=True), labels)


def _summarise(rows: PartitionRows, plan: FitPlan) -> Any:
    with naming_partition(rows.number):
        return plan.summarise(rows)


def _rows_of_class(
    rows: PartitionRows, label: np.ndarray, used: np.ndarray | None
) -> PartitionRows:
    assert rows.labels is not None
    _, (own, wanted) = join_classes(rows.labels.classes, label)
    members = np.flatnonzero((own == wanted[0])[rows.labels.codes])
    table = rows.table._replace(values=rows.table.values[members])
    weights = None if rows.weights is None else rows.weights[members]
    return PartitionRows(rows.number, table if used is None else only_columns(table, used), weights)


def _fits_on_workers(values: float) -> bool:
    return values * BYTES_PER_VALUE < _SHARE_OF_MEMORY * _workers_memory()


def _workers_memory() -> float:
    """In bytes. Dask's local schedulers use this machine's."""
    try:
        client = get_client()
    except ValueError:
        return MEMORY_LIMIT
    workers = client.sync(client.scheduler.identity)["workers"].values()
    return sum(worker["memory_limit"] or MEMORY_LIMIT / len(workers) for worker in workers)
