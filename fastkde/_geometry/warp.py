"""Rising maps g of each column, under which skewed or bounded data are easier to estimate."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain

_ROWS_PER_BLOCK = 1 << 14  # so that NumPy's passes work in the cache
_KNOTS = 257  # of the table from which Newton's method starts, for each term
_NEWTON_STEPS = 4


class Identity(NamedTuple):
    """g(x) = x."""

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(len(x))

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return y

    def describe(self) -> str:
        return "x"


class Logit(NamedTuple):
    """g(x) = scale · (log(x − low) − log(high − x)), without the term of an infinite end."""

    low: float
    high: float
    scale: float = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def apply(self, x: np.ndarray) -> np.ndarray:
        logs: Any = sum(sign * np.log(gap) for sign, gap in self._gaps(x))
        return self.scale * logs

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        length = self.high - self.low if self.high - self.low < math.inf else 1.0
        logs: Any = sum(np.log(gap) for _, gap in self._gaps(x))
        return math.log(self.scale) + math.log(length) - logs

    def inverse(self, y: np.ndarray) -> np.ndarray:
        z = y / self.scale
        if self.high == math.inf:
            return self.low + np.exp(z)
        if self.low == -math.inf:
            return self.high - np.exp(-z)
        gaps = (self.high - self.low) / (1 + np.exp(np.abs(z)))  # to the nearer end
        return np.where(z < 0, self.low + gaps, self.high - gaps)

    def describe(self) -> str:
        above, below = _minus("x", self.low), f"{self.high:.6g} - x"
        if self.high == math.inf:
            return _times(self.scale, f"log({above})")
        if self.low == -math.inf:
            return "-" + _times(self.scale, f"log({below})")
        return _times(self.scale, f"log({_grouped(above)} / ({below}))")

    def _gaps(self, x: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each finite end's sign in g, and the distances from it, which are 0 beyond it."""
        ends = [(1, self.low), (-1, self.high)]
        return [
            (sign, np.maximum(x - end if sign > 0 else end - x, 0.0))
            for sign, end in ends
            if math.isfinite(end)
        ]


class Asinh(NamedTuple):
    """g(x) = Σₖ weights[k] asinh((x − centres[k]) / scales[k]), and straight outside (low, high).

    One term is a logarithm far from its centre and a line near it, and two make a soft logit.
    """

    centres: tuple[float, ...]
    scales: tuple[float, ...]
    low: float
    high: float
    weights: tuple[float, ...]

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def apply(self, x: np.ndarray) -> np.ndarray:
        inside = x.clip(self.low, self.high)
        y = self._curve(inside)
        if len(beyond := np.flatnonzero(x != inside)):
            y[beyond] += self._slope(inside[beyond]) * (x[beyond] - inside[beyond])
        return y

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.log(self._slope(x.clip(self.low, self.high)))

    def inverse(self, y: np.ndarray) -> np.ndarray:
        ends = np.array([self.low, self.high])
        inside = y.clip(*self._curve(ends))
        if len(self.centres) == 1:
            x = self.centres[0] + self.scales[0] * np.sinh(inside / self.weights[0])
        else:
            centres, scales = np.array([self.centres, self.scales])
            first, last = np.arcsinh((ends[:, None] - centres) / scales)
            knots = np.sort(centres + scales * np.sinh(np.linspace(first, last, _KNOTS)), axis=None)
            x = np.interp(inside, self._curve(knots), knots)
            for _ in range(_NEWTON_STEPS):
                x -= (self._curve(x) - inside) / self._slope(x)
        return x + (y - inside) / self._slope(x)

    def describe(self) -> str:
        return " + ".join(
            _times(w, f"asinh({_grouped(_minus('x', c))} / {s:.6g})") for c, s, w in self._terms()
        )

    def _terms(self) -> Iterator[tuple[float, float, float]]:
        return zip(self.centres, self.scales, self.weights, strict=True)

    def _curve(self, x: np.ndarray) -> np.ndarray:
        curves = (w * np.arcsinh((x - c) / s) for c, s, w in self._terms())
        return functools.reduce(np.add, curves)

    def _slope(self, x: np.ndarray) -> np.ndarray:
        slopes = (w / s / np.sqrt(1 + np.square((x - c) / s)) for c, s, w in self._terms())
        return functools.reduce(np.add, slopes)


ColumnMap = Identity | Logit | Asinh
_KINDS: dict[str, Any] = {"identity": Identity, "logit": Logit, "asinh": Asinh}  # as in pickles


class Warp:
    """One map for each of d columns. Points are (m, d), and may be infinite."""

    def __init__(self, columns: Sequence[ColumnMap]) -> None:
        self.columns = tuple(columns)
        self.axes = [j for j, own in enumerate(columns) if not isinstance(own, Identity)]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """g at each point. It is infinite at the ends of the support, and beyond them."""
        return self._each("apply", points)

    def inverse(self, points: np.ndarray) -> np.ndarray:
        return self._each("inverse", points)

    def log_slope(self, points: np.ndarray) -> np.ndarray:
        """(m,): log |g′|, summed over the columns."""
        total = np.zeros(len(points))
        with np.errstate(all="ignore"):
            for rows in _blocks(len(points)):
                for axis in self.axes:
                    total[rows] += self.columns[axis].log_slope(points[rows, axis])
        return total

    def image(self, domain: Domain) -> Domain:
        """Where g takes a domain. A cycle stays as it is, since its column is never warped."""
        low, high = self(np.array([domain.low, domain.high]))
        return Domain(low, high, domain.period)

    def within_support(self, domain: Domain) -> Domain:
        """The part of a domain on which g is defined."""
        low, high = np.array([own.support for own in self.columns]).T
        return Domain(np.maximum(low, domain.low), np.minimum(high, domain.high), domain.period)

    def state(self) -> list[dict[str, Any]]:
        """Plain values, for a pickle."""
        names = {kind: name for name, kind in _KINDS.items()}
        return [{"kind": names[type(own)], **own._asdict()} for own in self.columns]

    @staticmethod
    def from_state(state: list[dict[str, Any]]) -> Warp:
        fields = [{name: value for name, value in own.items() if name != "kind"} for own in state]
        return Warp([_KINDS[own["kind"]](**rest) for own, rest in zip(state, fields, strict=True)])

    def _each(self, method: str, points: np.ndarray) -> np.ndarray:
        out = np.empty(points.shape) if len(self.axes) == len(self.columns) else points.copy()
        with np.errstate(all="ignore"):
            for rows in _blocks(len(points)):
                for axis in self.axes:
                    out[rows, axis] = getattr(self.columns[axis], method)(points[rows, axis])
        return out


def _blocks(n: int) -> list[slice]:
    return [slice(start, start + _ROWS_PER_BLOCK) for start in range(0, n, _ROWS_PER_BLOCK)]


def _minus(name: str, value: float) -> str:
    return f"{name} {'-' if value > 0 else '+'} {abs(value):.6g}" if value else name


def _grouped(term: str) -> str:
    return f"({term})" if " " in term else term


def _times(scale: float, term: str) -> str:
    return term if scale == 1 else f"{scale:.6g} * {term}"
