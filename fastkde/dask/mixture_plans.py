"""Fitting mixtures: a start from a survey of the rows, then passes of EM over the partitions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastkde._geometry.domain_arguments import read_domain
from fastkde._inputs.columns import Columns
from fastkde._mixtures.components import Components
from fastkde._mixtures.em import Gather, Rows, Statistics
from fastkde._partitions.survey import Survey
from fastkde._stacking.members import Mixtures
from fastkde._stacking.observations import Blur, Blurred
from fastkde._stacking.refit import Training
from fastkde.dask.engines import Partition
from fastkde.dask.graphs import Blocks, Graph
from fastkde.dask.plans import LazyPartitions, SurveyPlan, build_partitions
from fastkde.estimators.auto import AutoDensity
from fastkde.estimators.gaussian_mixture import GaussianMixtureDensity


class MixturePlan(SurveyPlan):
    def __init__(self, estimator: GaussianMixtureDensity, columns: Columns) -> None:
        super().__init__(estimator, columns, estimator._read_settings().frequencies)

    def finish(self, summary: Survey, data: LazyPartitions) -> GaussianMixtureDensity:
        partitions = build_partitions(functools.partial(_scaled, unit=summary.unit), summary, data)
        drawn = self.subsample(summary, data.weighted)
        return clone(self.estimator)._fit(drawn, _over_partitions(partitions, _plain_pass))


class StackPlan(SurveyPlan):
    """Chooses the members on the survey. Its mixtures are then fitted to all the rows, and its
    kernel estimates keep the surveyed ones.
    """

    def __init__(self, estimator: AutoDensity, columns: Columns) -> None:
        domain = read_domain(estimator.bounds, None, columns)
        super().__init__(estimator, columns, estimator._read_settings(), domain)

    def finish(self, summary: Survey, data: LazyPartitions) -> AutoDensity:
        model, drawn = clone(self.estimator), self.subsample(summary, data.weighted)

        def passes(blur: Blur) -> Callable[[Mixtures], Gather]:
            build = functools.partial(_scaled, unit=summary.unit, blur=blur)
            partitions = build_partitions(build, summary, data)
            return lambda member: _over_partitions(partitions, _member_pass, member=member)

        members, weights, _ = model._choose(drawn, None if summary.is_whole else passes)
        return model._adopt(members, weights, self._domain, None, self.columns)


def _scaled(
    points: np.ndarray, weights: np.ndarray | None, unit: float, blur: Blur | None = None
) -> Blurred:
    """A partition's rows, with weights in the unit that all partitions share."""
    if blur is not None:
        points = blur(points, np.random.default_rng(len(points)))
    with np.errstate(under="ignore"):
        return Blurred(points, None if weights is None else weights / unit, None)


def _over_partitions(partitions: Blocks, one: Callable[..., Statistics], **options: Any) -> Gather:
    """A pass of EM, in which only the parameters and their statistics travel."""

    def gather(components: Components) -> Statistics:
        graph = Graph(partitions)
        shared = graph.share(components)
        parts = [graph.call(one, partition, shared, **options) for partition in partitions.keys]
        return graph.compute(graph.reduce(_merge, parts))[0]

    return gather


def _plain_pass(partition: Partition, components: Components) -> Statistics:
    return Rows(partition.model.points, partition.model.weights).statistics(components)


def _member_pass(partition: Partition, components: Components, member: Mixtures) -> Statistics:
    return Training(member, partition.model.points).gather(partition.model.weights)(components)


def _merge(parts: list[Statistics]) -> Statistics:
    return functools.reduce(Statistics.merged, parts)
