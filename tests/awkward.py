"""Awkward problems for property-based tests, and what any answer to them must satisfy."""

import contextlib
import faulthandler
import functools
import sys
import traceback
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import fastkde

_PACKAGE = str(Path(fastkde.__file__).parent)
_SECONDS_UNTIL_HUNG = 600  # it includes compilation
_LARGEST = sys.float_info.max
_EXTREMES = np.array([0, 5e-324, 1e-310, 1e-300, 1e-160, 1, 1e154, 1e160, 1e300, 1e308, _LARGEST])

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_cauchy(size).clip(-1e3, 1e3),
    "tied": lambda rng, size: rng.integers(-2, 3, size) * 1.0,
    "clusters": lambda rng, size: rng.normal(0, 1e-3, size) + 30 * rng.integers(2, size=size),
    "line": lambda rng, size: rng.normal(size=(size[0], 1)) * np.ones(size),
    "constant": lambda rng, size: np.full(size, 0.1),
}
_sizes = st.sampled_from([1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]) | st.integers(
    0, 70
)
ANY_WIDTH = st.sampled_from([1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 17, 33])


class Problem(NamedTuple):
    """Unless it is `wild`, dividing its lengths by `unit` is exact and gives ordinary numbers."""

    X: np.ndarray
    Q: np.ndarray
    weights: np.ndarray | None
    unit: float
    wild: bool
    seed: int

    @property
    def d(self):
        return self.X.shape[1]

    @property
    def judged(self):
        """Whether an oracle applies, so that a valid request must be answered."""
        return not self.wild and len(self.X) > 0 and self.unit > sys.float_info.min

    @property
    def log_unit_volume(self):
        return self.d * np.log(self.unit)

    def lengths(self, size=()):
        """Bandwidths, radii or sides."""
        rng = np.random.default_rng([self.seed, 1])
        if self.wild:
            return rng.choice(_EXTREMES[1:], size)
        return 10 ** (rng.uniform(-1.5, 1.5) + rng.uniform(-0.2, 0.2, size)) * self.unit


@st.composite
def problems(draw, widths=ANY_WIDTH):
    n, m, d, seed = draw(_sizes), draw(_sizes), draw(widths), draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    rows = SHAPES[draw(st.sampled_from(list(SHAPES)))](rng, (n + m, d))
    rows[n::3] *= 20
    unit = 2.0 ** draw(st.sampled_from([0, 0, -1060, -1000, -520, -200, 200, 520, 970]))
    rows = (rows + draw(st.sampled_from([0, 0, 1e9, -1e12]))) * unit
    if wild_share := draw(st.sampled_from([0, 0, 0, 0.03, 0.3, 1])):
        extremes = rng.choice(rng.choice(_EXTREMES, 3), rows.shape) * rng.choice(
            [-1, 1], rows.shape
        )
        rows = np.where(rng.random(rows.shape) < wild_share, extremes, rows)
    weights = None
    if orders := draw(
        st.sampled_from([None, None, (0, 1), (-15, 15), (-250, 250), (-320, -300), (300, 308)])
    ):
        weights = 10 ** rng.uniform(*orders, n)
        weights[2:][rng.random(len(weights[2:])) < draw(st.sampled_from([0, 0.3]))] = 0
    return Problem(rows[:n], rows[n:], weights, unit, wild_share > 0, seed)


_outcomes = None  # for each `answered` block, by line, whether each of its runs gave an answer


def answers_at_least(share):
    """For a test that uses `answered`: each such block must answer this share of its problems."""

    def decorate(test):
        @functools.wraps(test)
        def counted(*args, **options):
            global _outcomes
            _outcomes = outcomes = defaultdict(list)
            try:
                test(*args, **options)
            finally:
                _outcomes = None
            shares = {line: float(np.mean(runs)) for line, runs in outcomes.items()}
            assert shares and min(shares.values()) >= share, f"shares answered, by line: {shares}"

        return counted

    return decorate


def answered(*, must=False):
    """The block ends in time; and in an error only if it may, and fastkde itself worded that."""
    assert _outcomes is not None, "Without `answers_at_least`, refusing everything would pass."
    return _answered(must, _outcomes[sys._getframe(1).f_lineno])


@contextlib.contextmanager
def _answered(must, runs):
    faulthandler.dump_traceback_later(_SECONDS_UNTIL_HUNG, exit=True, file=sys.__stderr__)
    try:
        yield
    except ValueError as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if must or not (origin.filename.startswith(_PACKAGE) and origin.line.startswith("raise")):
            raise
        runs.append(False)
    else:
        runs.append(True)
    finally:
        faulthandler.cancel_dump_traceback_later()


def assert_logs(found, length):
    """Log-densities, of which any may be −inf, and none NaN or +inf."""
    assert found.shape == (length,)
    assert (found < np.inf).all()


def assert_close_logs(found, expected, rtol=0.0):
    """Looser than the contract, which also lets whitening move a point by a few ulps."""
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=rtol + 1e-7, equal_nan=False)
