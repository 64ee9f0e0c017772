"""Gaussian mixtures of ever more components, each fitted once for every fold that it leaves out."""

import numpy as np

from fastkde._mixtures.components import Components, joined
from fastkde._mixtures.em import Gather, Restraint, improve
from fastkde._mixtures.mirrors import moved_inside
from fastkde._mixtures.starts import around_centres, split
from fastkde._models.gaussians import Gaussians
from fastkde._stacking.framed_rows import Candidate, FramedRows
from fastkde._stacking.members import Mixtures

_POOLING, _WIDENING = 0.1, 0.6  # imaginary rows, for each column
_DECORRELATIONS = (0.25, 1.0, 4.0, 16.0)  # the same
_FEW = 4  # components, at which the decorrelation is chosen again
_CLEAR_GAIN = 3.0  # nats, that a stronger one must bring there
_PASSES, _FEWEST_PASSES, _PRODUCTS_PER_RUNG = 30, 8, 1 << 32
_TOLERANCE, _TOLERANCE_PER_PARAMETER = 0.02, 0.005  # nats, for all the rows
_MOST_COMPONENTS, _MOST_COST = 256, 1 << 17  # products for each row
_OUTLYING = 15.0  # nats below all but the lowest half per cent of the rows


def tolerance(n_parameters: int, size: float) -> float:
    """The gain for a row at which EM stops: a small part of what chance alone would give."""
    return (_TOLERANCE + _TOLERANCE_PER_PARAMETER * n_parameters) / size


class MixtureLadder:
    """The `candidates` in one frame and with one type of covariance, in the order of their size."""

    def __init__(self, rows: FramedRows, diagonal: bool, generator: np.random.Generator) -> None:
        self.rows, self.diagonal, self._generator = rows, diagonal, generator
        self.candidates: list[Candidate] = []
        self._mirrors = rows.frame.mirrors()
        self._gather: Gather = rows.training.statistics
        if self._mirrors is not None:
            self._gather = self._mirrors.through(self._gather)
        height = 1 if diagonal else rows.points.shape[1]
        self._restraint = Restraint(
            rows.training_size, *rows.floors, _POOLING * height, 0.0, _WIDENING * (height + 1)
        )

    def resume(self, member: Mixtures) -> None:
        """Take a member that was fitted to fewer rows as the next rung."""
        self._restraint = member.restraint._replace(size=self.rows.training_size)
        fits = [
            member.components.mixture(f % member.n_fits, member.n_fits)
            for f in range(len(self.rows.folds))
        ]
        self.candidates.append(self._fitted(joined(fits), _PASSES))

    def climb_by_splitting(self) -> None:
        """Split every component of the last rung."""
        self.candidates.append(self._fitted(self._grown(2 * self.top.n_components), _PASSES))

    def climb(self, K: int) -> None:
        """Fit K components: a power of two by splitting the last rung's, and others from scratch.

        One Gaussian, and a few, each choose how far correlations are shrunk from there on.
        """
        d, passes = self.rows.points.shape[1], _PASSES if K > 1 or self.rows.frame.image else 1
        splits = K > 1 and K & (K - 1) == 0 and 2 * self.top.n_components >= K
        if K <= 2:
            self._restraint = self._restraint._replace(decorrelation=0.0)
        best = self._fitted(self._grown(K) if splits else self._afresh(K), passes)
        chooses = not self.diagonal and (K == 1 or K == _FEW <= d)
        for rows_per_column in _DECORRELATIONS if chooses else ():
            before = self._restraint
            self._restraint = before._replace(decorrelation=rows_per_column * d)
            other = self._fitted(best.member.components, min(passes, 2))  # type: ignore[union-attr]
            if other.score < best.score + _CLEAR_GAIN * (K > 1):
                self._restraint = before
                break
            best = other
        self.candidates.append(best)

    def has_room_for(self, K: int) -> bool:
        """Whether the rows can support K components, at a bearable cost."""
        components = self.top.components
        enough = 2 * K * (components.roots.shape[1] + 2) <= self.rows.observations.size
        return enough and K <= _MOST_COMPONENTS and K * components.cost <= _MOST_COST

    @property
    def scores(self) -> list[float]:
        return [own.score for own in self.candidates]

    @property
    def counts(self) -> list[int]:
        """Each rung's number of components."""
        return [own.member.n_components for own in self.candidates]  # type: ignore[union-attr]

    @property
    def top(self) -> Mixtures:
        member = self.candidates[-1].member
        assert isinstance(member, Mixtures)
        return member

    def _afresh(self, K: int) -> Components:
        rows, centres = self.rows, []
        m, counts = len(rows.points), rows.observations.counts
        for fold in rows.folds:
            # The least of these keys are a draw by weight, without replacement.
            keys = self._generator.standard_exponential(m) / counts
            keys[fold] = np.inf
            centres.append(rows.points[np.argpartition(keys, K - 1)[:K]])
        return around_centres(
            centres, rows.training.statistics, rows.scales, self._restraint, diagonal=self.diagonal
        )

    def _grown(self, K: int) -> Components:
        top, grown = self.top, []
        for number in range(top.n_fits):
            mixture = top.components.mixture(number, top.n_fits)
            heaviest = np.argsort(-mixture.log_shares, kind="stable")[: K - top.n_components]
            directions = self._generator.standard_normal((len(heaviest), len(mixture.unit)))
            grown.append(split(mixture, heaviest, directions))
        return joined(grown)

    def _fitted(self, components: Components, passes: int) -> Candidate:
        rows, F = self.rows, len(self.rows.folds)
        n_parameters = components.mixture(0, F).n_parameters()
        products = len(rows.training.points) * len(components.means) * components.cost
        passes = min(passes, max(_PRODUCTS_PER_RUNG // products, _FEWEST_PASSES))
        tol = tolerance(n_parameters, rows.training_size)
        components = improve(components, self._gather, self._restraint, passes, tol).components
        logs = self._held_out(components)
        rank = len(logs) // 200
        floor = np.partition(logs, rank)[rank] - _OUTLYING - 2 * len(components.unit)
        member = Mixtures(rows.frame, components, F, self._restraint, float(floor))
        return rows.candidate(member, logs, n_parameters)

    def _held_out(self, components: Components) -> np.ndarray:
        """(m,) log-densities in the frame, each from the mixture that did not see that row."""
        rows, image, F = self.rows, self.rows.frame.image, len(self.rows.folds)
        if self._mirrors is not None:
            components, image = self._mirrors.images(components), None
        logs = []
        for number, fold in enumerate(rows.folds):
            fit, points = components.mixture(number, F), rows.points[fold]
            if image is None:
                logs.append(fit.log_density(points))
            else:
                logs.append(Gaussians(moved_inside(fit, image), image).log_density(points))
        return np.concatenate(logs)
