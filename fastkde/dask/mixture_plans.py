"""Fitting mixtures: a start from a survey of the rows, then passes of EM over the partitions."""

import functools
from collections.abc import Callable

import numpy as np
from sklearn.base import clone

from fastkde._inputs.columns import Columns
from fastkde._mixtures.components import Components
from fastkde._mixtures.em import Rows, Statistics
from fastkde._partitions.survey import Survey
from fastkde.dask.engines import Partition
from fastkde.dask.graphs import Blocks, Graph
from fastkde.dask.plans import LazyPartitions, SurveyPlan, build_partitions
from fastkde.estimators.gaussian_mixture import GaussianMixtureDensity


class MixturePlan(SurveyPlan):
    def __init__(self, estimator: GaussianMixtureDensity, columns: Columns) -> None:
        super().__init__(estimator, columns, estimator._read_settings().frequencies)

    def finish(self, summary: Survey, data: LazyPartitions) -> GaussianMixtureDensity:
        partitions = build_partitions(functools.partial(_rows, unit=summary.unit), summary, data)
        drawn = self.subsample(summary, data.weighted)
        return clone(self.estimator)._fit(drawn, _gatherer(partitions))


def _rows(points: np.ndarray, weights: np.ndarray | None, unit: float) -> Rows:
    with np.errstate(under="ignore"):
        return Rows(points, None if weights is None else weights / unit)


def _gatherer(partitions: Blocks) -> Callable[[Components], Statistics]:
    """A function that makes one pass. Only parameters and their statistics travel."""

    def gather(components: Components) -> Statistics:
        graph = Graph(partitions)
        shared = graph.share(components)
        parts = [graph.call(_statistics, partition, shared) for partition in partitions.keys]
        return graph.compute(graph.reduce(_merge, parts))[0]

    return gather


def _statistics(partition: Partition, components: Components) -> Statistics:
    return partition.model.statistics(components)


def _merge(parts: list[Statistics]) -> Statistics:
    return functools.reduce(Statistics.merged, parts)
