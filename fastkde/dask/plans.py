"""How each kind of density is fitted: summarise each partition, merge, and build the model."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastkde._geometry.bandwidth import read_bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_arguments import read_domain
from fastkde._geometry.sphere import unit_vectors
from fastkde._geometry.warp import Warp
from fastkde._inputs.by_label import bandwidth_by_column
from fastkde._inputs.columns import Columns
from fastkde._inputs.labels import Labels
from fastkde._inputs.places import check_place_columns, check_places
from fastkde._inputs.tables import Table, check_total_weight
from fastkde._models.estimate import Estimate, warped_samples
from fastkde._partitions.neighbours import PartitionSearch
from fastkde._partitions.sphere import SphereTerms, sphere_on
from fastkde._partitions.survey import Extent, Survey, merge_surveys, survey_of
from fastkde._partitions.terms import (
    ROWS_FOR_FLOORS,
    KernelSettings,
    PartitionTerms,
    UnboundedTerms,
    outline_model,
)
from fastkde._selection.named_warps import named_warp
from fastkde._selection.samples import Samples, read_weighted
from fastkde.dask.engines import Partition, PartitionedMixture, PartitionedNeighbours
from fastkde.dask.graphs import Blocks, Graph, naming_partition
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.estimators.spherical import SphericalKDE

_ROWS_FOR_SELECTORS = 1 << 17
_MOST_DRAWN_VALUES = 1 << 22
_FEWEST_DRAWN = 512
_RULES_OF_MOMENTS = ("scott", "silverman")


class PartitionRows(NamedTuple):
    """A partition, or one class of it. The values are not checked yet, and the weights are."""

    number: int
    table: Table
    weights: np.ndarray | None
    labels: Labels | None = None

    def samples(self) -> tuple[Samples, np.ndarray | None]:
        table: Any = self.table
        return read_weighted(table, self.weights, "sample_weight", copy=False, chunk=True)


class LazyPartitions(NamedTuple):
    """Lazy `PartitionRows` for every partition."""

    blocks: Blocks
    weighted: bool
    kept: bool  # whether the partitions' models are to stay on the workers


class FitPlan:
    """The steps of fitting one estimator to partitions.

    Workers run `summarise` and `merge`. The summary of rows that have no weight is None.
    """

    reads_again = True  # whether the rows are needed after the first pass

    def __init__(self, estimator: Any, columns: Columns) -> None:
        self.estimator, self.columns = clone(estimator), columns

    def summarise(self, rows: PartitionRows) -> Any:
        return survey_of(rows.samples()[0], rows.number, 1, moments=False)

    def merge(self, summaries: list[Any]) -> Any:
        return merge_surveys(summaries)

    def size(self, summary: Any) -> float:
        """The rows that have weight, or their weight if the samples are not kept."""
        return 0 if summary is None else summary.rows

    def finish(self, summary: Any, data: LazyPartitions) -> Any:
        """The fitted model."""
        raise NotImplementedError


class GaussianPlan(FitPlan):
    """Each partition is summarised by its own `GaussianDensity`, and those merge."""

    reads_again = False

    def __init__(self, estimator: GaussianDensity, columns: Columns) -> None:
        super().__init__(estimator, columns)
        estimator._read_settings(columns)

    def summarise(self, rows: PartitionRows) -> GaussianDensity | None:
        model = clone(self.estimator).partial_fit(rows.table, sample_weight=rows.weights)
        return model if model.__sklearn_is_fitted__() else None

    def merge(self, summaries: list[Any]) -> GaussianDensity | None:
        models = [model for model in summaries if model is not None]
        return functools.reduce(GaussianDensity.merge, models, clone(models[0])) if models else None

    def size(self, summary: Any) -> float:
        return 0 if summary is None else summary.n_samples_seen_

    def finish(self, summary: GaussianDensity, data: LazyPartitions) -> GaussianDensity:
        return summary


class NeighbourPlan(FitPlan):
    """Finds the total weight, and gives each partition its own neighbour search."""

    def __init__(self, estimator: KNNDensity, columns: Columns) -> None:
        super().__init__(estimator, columns)
        estimator._read_formula(1e300, columns.width, None)  # bad parameters fail before the pass

    def finish(self, summary: Survey, data: LazyPartitions) -> KNNDensity:
        model, total = clone(self.estimator), summary.total * summary.unit
        check_total_weight(total)
        effective_size = summary.total**2 / summary.squares if data.weighted else None
        formula = model._read_formula(total, self.columns.width, effective_size)
        partitions = build_partitions(
            functools.partial(PartitionSearch, formula=formula), summary, data
        )
        engine = PartitionedNeighbours(partitions, formula, summary, kept=data.kept)
        return model._adopt(engine, formula, self.columns)


class SurveyPlan(FitPlan):
    """A plan that makes its choices from a fair draw of at most so many rows."""

    def __init__(
        self,
        estimator: Any,
        columns: Columns,
        frequencies: bool,
        domain: Domain | None = None,
        most_drawn: int = _ROWS_FOR_SELECTORS,
        needs_moments: bool = False,
    ) -> None:
        super().__init__(estimator, columns)
        self._frequencies, self._domain, self._needs_moments = frequencies, domain, needs_moments
        self._most_drawn = max(min(most_drawn, _MOST_DRAWN_VALUES // columns.width), _FEWEST_DRAWN)

    def summarise(self, rows: PartitionRows) -> Survey | None:
        samples, present = rows.samples()
        self._check(samples, present)
        return survey_of(samples, rows.number, self._most_drawn, moments=self._needs_moments)

    def _check(self, samples: Samples, present: np.ndarray | None) -> None:
        if self._domain is not None:
            self._domain.check(samples.points, samples.columns, present)

    def subsample(self, survey: Survey, weighted: bool) -> Samples:
        weights = survey.draw.weights if weighted else None
        like = Samples(survey.draw.points, weights, self._frequencies, self.columns, self._domain)
        return survey.subsample(like)


class KernelPlan(SurveyPlan):
    """Chooses the estimate from a survey, and gives each partition its own kernel model."""

    def __init__(self, estimator: KDE, columns: Columns) -> None:
        frequencies, selector = estimator._read_settings()[-1], estimator.bandwidth
        domain = read_domain(estimator.bounds, estimator.period, columns)
        self._request = estimator._read_request(columns)
        self._named_warp = named_warp(self._request.warp, domain, columns)
        if not (selects := isinstance(selector, str)):
            read_bandwidth(bandwidth_by_column(selector, columns), columns.width)
        by_moments = selects and selector in _RULES_OF_MOMENTS
        searches = (selects and not by_moments) or self._request.adaptive is True
        most = _ROWS_FOR_SELECTORS if searches else ROWS_FOR_FLOORS
        super().__init__(estimator, columns, frequencies, domain, most, by_moments)

    def _check(self, samples: Samples, present: np.ndarray | None) -> None:
        super()._check(samples, present)
        self._request.check(samples._replace(domain=self._domain))

    def finish(self, summary: Survey, data: LazyPartitions) -> KDE:
        model, drawn = clone(self.estimator), self.subsample(summary, data.weighted)
        kernel, rtol, algorithm, frequencies = model._read_settings()
        bandwidth, warp, rungs = self._request.choice(self._with_moments(drawn, data), kernel)
        settings = KernelSettings(
            self._domain, model.kernel, bandwidth, rtol, algorithm, data.kept, warp, rungs
        )
        plain = warp is None and (rungs is None or rungs.is_always_zero)
        terms = (PartitionTerms if plain else UnboundedTerms)(settings, summary)
        partitions = build_partitions(terms.settings.on, summary, data)
        outline = outline_model(settings, drawn, summary)
        engine = PartitionedMixture(partitions, terms, outline, kept=data.kept)
        fitted = {"frequencies": frequencies, **Estimate(bandwidth, warp).state()}
        return model._adopt(engine, fitted, self.columns)

    def _with_moments(self, drawn: Samples, data: LazyPartitions) -> Samples:
        """The moments of warped rows, or about a cycle's cut, take a second pass."""
        domain, points, warp = self._domain, drawn.points, self._named_warp
        cyclic = domain is not None and domain.periodic.any()
        if drawn.population is None or not (self._needs_moments and (cyclic or warp)):
            return drawn
        if warp is not None:
            domain, points = warped_samples(warp, domain, points)
        cut = domain.centred(points, drawn.weights) if domain is not None and cyclic else None
        graph = Graph(data.blocks)
        parts = [graph.call(_survey_placed, rows, warp=warp, cut=cut) for rows in data.blocks.keys]
        (survey,) = graph.compute(graph.reduce(merge_surveys, parts))
        return drawn._replace(population=drawn.population._replace(moments=survey.moments))


class SpherePlan(FitPlan):
    """As `KernelPlan`, but the survey and the partitions hold the places' unit vectors."""

    def __init__(self, estimator: SphericalKDE, columns: Columns) -> None:
        super().__init__(estimator, columns)
        self._rtol, self._frequencies = estimator._read_settings()
        check_place_columns(columns, "X")

    def summarise(self, rows: PartitionRows) -> Survey | None:
        samples = _as_vectors(rows).samples()[0]
        return survey_of(samples, rows.number, _ROWS_FOR_SELECTORS, moments=False)

    def finish(self, summary: Survey, data: LazyPartitions) -> SphericalKDE:
        model, weights = clone(self.estimator), summary.draw.weights if data.weighted else None
        drawn = summary.subsample(
            Samples(summary.draw.points, weights, self._frequencies, self.columns)
        )
        kernel = model._choose_kernel(drawn)
        terms = SphereTerms(kernel, self._rtol, data.kept, summary)
        build = functools.partial(sphere_on, kernel, terms.settings.rtol, data.kept)
        graph = Graph(data.blocks)
        vectors = graph.blocks([graph.call(_as_vectors, rows) for rows in data.blocks.keys])
        partitions = build_partitions(build, summary, data._replace(blocks=vectors))
        outline = build(drawn.points, drawn.weights)
        engine = PartitionedMixture(partitions, terms, outline, kept=data.kept)
        fitted = {"frequencies": self._frequencies, **kernel._asdict()}
        return model._adopt(engine, fitted, self.columns)


def build_partitions(build: Callable[..., Any], survey: Survey, data: LazyPartitions) -> Blocks:
    graph = Graph(data.blocks)
    shared = graph.share(build)  # a user's kernel is then compiled once a worker
    keys = [
        graph.call(_partition, data.blocks.keys[extent.number], shared, extent=extent)
        for extent in survey.extents
    ]
    return graph.persist(keys) if data.kept else graph.blocks(keys)


def _partition(rows: PartitionRows, build: Callable[..., Any], extent: Extent) -> Partition:
    with naming_partition(rows.number):
        points, weights = rows.samples()[0][:2]
        if not extent.matches(points):
            raise ValueError(
                "X is not what it was when the model was fitted. Each pass reads it again, so "
                "its files must not change and its random numbers need a seed."
            )
    return Partition(build, points, weights)


def _as_vectors(rows: PartitionRows) -> PartitionRows:
    vectors = unit_vectors(check_places(rows.table).points())
    return rows._replace(table=Table(vectors, Columns(3), "X"))


def _survey_placed(rows: PartitionRows, warp: Warp | None, cut: Domain | None) -> Survey | None:
    samples = rows.samples()[0]
    points = samples.points if warp is None else warp(samples.points)
    samples = samples._replace(points=points if cut is None else cut.wrap(points))
    return survey_of(samples, rows.number, 1, moments=True)
