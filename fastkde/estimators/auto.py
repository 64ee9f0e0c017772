"""A cross-validated stack of Gaussian mixtures and kernel estimates."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_arguments import read_domain
from fastkde._inputs.columns import Columns
from fastkde._inputs.parameters import read_choice, read_generator
from fastkde._inputs.tables import read_samples
from fastkde._mixtures.em import Gather
from fastkde._models.mixture import Mixture
from fastkde._models.model import Model
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.log_sums import add_logs
from fastkde._runtime.slices import Progress
from fastkde._selection.samples import Samples, read_weighted
from fastkde._stacking.held_out import held_out_logs
from fastkde._stacking.members import Member, Mixtures, member_from, member_state
from fastkde._stacking.observations import Blur, Blurred
from fastkde._stacking.refit import refitted
from fastkde._stacking.search import choose_stack
from fastkde.estimators.gaussian_mixture import varying_ranges
from fastkde.estimators.questions import ModelDensity

_LENGTHS = (1e-250, 1e250)
_MOST_SHOWN = 4  # members in a repr


class AutoDensity(ModelDensity):
    """The density that best predicts new rows, with nothing to tune and in linear time.

    It is a weighted mean of Gaussian mixtures, kernel estimates and a heavy-tailed background, on
    the columns as they are and warped. Cross-validation chooses the members and their weights.

    Parameters
    ----------
    bounds : sequence of d (low, high) pairs, or a mapping by column, optional
        The density is 0 outside and has mass 1 inside. An end or a pair may be None; in 1-D the
        bare pair does. Samples outside are an error.
    weight_type : {"relative", "frequency"}, default "relative"
        Whether only the ratios of the weights matter, or a weight counts copies of its row.
    random_state : int, Generator, RandomState or None, default 0

    Attributes
    ----------
    members_ : list of (float, AutoDensity)
        Each member's weight and its fitted density, heaviest first. Their reprs say what they are.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> import numpy as np
    >>> model = AutoDensity().fit(np.random.default_rng(0).normal(size=(2000, 2)))
    >>> model.members_[0][1]
    AutoDensity(): Gaussian
    """

    __module__ = "fastkde"  # the name in pickles

    _fitted: dict[str, Any]

    def __init__(
        self, *, bounds: Any = None, weight_type: str = "relative", random_state: Any = 0
    ) -> None:
        self.bounds = bounds
        self.weight_type = weight_type
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples, choose the members, and fit those to all the rows.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional
            A row of weight 0 counts as deleted.

        Returns
        -------
        self
        """
        frequencies = self._read_settings()
        table: Any = read_samples(X)
        samples, present = read_weighted(
            table, sample_weight, "sample_weight", frequencies=frequencies
        )
        domain = read_domain(self.bounds, None, samples.columns)
        if domain is not None:
            domain.check(samples.points, samples.columns, present)
        members, weights, blurred = self._choose(samples._replace(domain=domain))
        training = {
            "points": samples.points,
            "blurred": blurred._asdict(),
            "frequencies": samples.weights if frequencies else None,
            "present": present,  # which rows have weight, if not all
            "absent_points": None if present is None else for_loops(table.values[~present]),
        }
        return self._adopt(members, weights, domain, training, samples.columns)

    @property
    def members_(self) -> list[tuple[float, AutoDensity]]:
        columns, fitted = self._columns, self._fitted

        def alone(member: Member) -> AutoDensity:
            return clone(self)._adopt(
                [member], np.ones(1), self._domain, fitted["training"], columns
            )

        return [(weight, alone(member)) for weight, member in self._ranked()]

    def loo_score_samples(self) -> np.ndarray:
        """Compute the log-density at each training row, as the other rows estimate it.

        The members are fitted again without a tenth or a twentieth of the rows at a time, so these
        scores are spread like those of new rows. Use them to set anomaly thresholds. A frequency
        weight loses one copy. A row of weight 0 gets its plain log-density.

        Returns
        -------
        ndarray of shape (n,)
        """
        self._require_fitted()
        if (training := self._fitted["training"]) is None:
            raise ValueError("A model that was fitted on Dask holds no samples to leave out.")
        points, copies = training["points"], training["frequencies"]
        blurred = Blurred(**training["blurred"])
        kept = np.zeros(len(points)) if copies is None else np.maximum(copies - 1, 0) / copies
        logs, members = np.full(len(points), -np.inf), self._ranked()
        with Progress(len(members)) as progress:
            for step, (weight, member) in enumerate(members):
                progress.reach(step)
                add_logs(logs, held_out_logs(member, points, blurred, kept), float(np.log(weight)))
        return self._with_absent_rows(logs, training)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        plain: str = super().__repr__(N_CHAR_MAX)
        if not self.__sklearn_is_fitted__():
            return plain
        members = self._ranked()
        terms = [
            f"{100 * weight:.3g}% " * (len(members) > 1)
            + own.describe()
            + own.frame.describe(self._domain)
            for weight, own in members[:_MOST_SHOWN]
        ]
        if len(members) > _MOST_SHOWN:
            terms.append(f"{len(members) - _MOST_SHOWN} more")
        return f"{plain}: {' + '.join(terms)}"

    def _read_settings(self) -> bool:
        """Whether weights are frequencies."""
        return (
            read_choice(self.weight_type, ("relative", "frequency"), "weight_type") == "frequency"
        )

    def _choose(
        self,
        samples: Samples,
        passes: Callable[[Blur], Callable[[Mixtures], Gather]] | None = None,
    ) -> tuple[list[Member], np.ndarray, Blurred]:
        """The fitted members, their weights, and the samples as those saw them.

        If the samples are only a draw from the rows, `passes` gives EM its way to all of those.
        """
        generator = read_generator(self.random_state)
        _check_spread(samples)
        with Progress(2) as progress, np.errstate(under="ignore"):
            stack = choose_stack(samples, generator)
            progress.reach(1)
            blur = stack.observations.blur
            blurred = blur.of_samples(samples, generator)
            members = refitted(stack, blurred, passes(blur) if passes else None)
        return members, stack.weights, blurred

    def _adopt(
        self,
        members: list[Member],
        weights: np.ndarray,
        domain: Domain | None,
        training: dict[str, Any] | None,
        columns: Columns,
    ) -> Self:
        """Become fitted. Only `loo_score_samples` needs the `training` rows."""
        fitted = {
            "members": list(map(member_state, members)),
            "weights": weights,
            "domain": None if domain is None else domain._asdict(),
            "training": training,
        }
        self._engine, self._fitted = _model_of(fitted), fitted
        self._remember_columns(columns)
        return self

    @property
    def _domain(self) -> Domain | None:
        return None if self._fitted["domain"] is None else Domain(**self._fitted["domain"])

    def _ranked(self) -> list[tuple[float, Member]]:
        """The weights and the members, heaviest first."""
        pairs = zip(
            self._fitted["weights"].tolist(), map(member_from, self._fitted["members"]), strict=True
        )
        return sorted(pairs, key=lambda pair: -pair[0])

    def _build_engine(self) -> Model:
        return _model_of(self._fitted)


def _model_of(fitted: dict[str, Any]) -> Model:
    """Kernel estimates come last, where the others' sum spares them their tails."""
    models = [member_from(state).model() for state in fitted["members"]]
    return Mixture(models, np.log(fitted["weights"])) if len(models) > 1 else models[0]


def _check_spread(samples: Samples) -> None:
    """Refuse samples that have no scale, or one at the ends of the range of floats."""
    if len(samples.points) < 2:
        raise ValueError("X has 1 sample, and a density needs at least 2 that differ.")
    low, high = varying_ranges(samples) / 2
    if max(-low.min(), high.max()) > _LENGTHS[1] or (high - low).min() < _LENGTHS[0]:
        raise ValueError("AutoDensity needs X within ±1e250, and wider than 1e-250. Rescale X.")
