import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import window_count
from fastkde._sums.window.windows import Windows
from tests.oracles.window import membership, total_weights

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "tenths": lambda rng, shape: rng.integers(-12, 12, shape) * 0.1,  # edges decided by rounding
    "offset": lambda rng, shape: 1.7e9 + rng.integers(-12, 12, shape) * 0.1,
    "two values": lambda rng, shape: rng.integers(0, 2, shape) * 0.5,
    "identical": lambda rng, shape: np.full(shape, 0.3),
    "extremes": lambda rng, shape: rng.choice([-1.7e308, -1e-300, 0, 5e-324, 1, 1.7e308], shape),
}


def check_against_oracle(X, Q, sides, weights):
    inside = membership(X, Q, sides)
    others = membership(X, X, sides) & ~np.eye(len(X), dtype=bool)
    assert_array_equal(window_count(X, Q, sides), inside.sum(axis=1))
    assert_array_equal(Windows(X, None, sides).total_of_others(), others.sum(axis=1))
    assert_array_equal(window_count(X, X, sides), membership(X, X, sides).sum(axis=1))
    weighted = Windows(X, weights, sides)
    assert_allclose(weighted.total(Q), total_weights(inside, weights), rtol=1e-13)
    assert_allclose(weighted.total_of_others(), total_weights(others, weights), rtol=1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2, 3, 9])
def test_matches_the_naive_predicate(shape, d):
    rng = np.random.default_rng(d)
    X, Q = SHAPES[shape](rng, (700, d)), SHAPES[shape](rng, (300, d))
    sides = rng.choice([0.6, 1.0, 1.4], d) * (3 if d > 3 else 1)
    check_against_oracle(X, Q, sides, 10 ** rng.uniform(-30, 30, len(X)))


@given(
    st.integers(1, 70),
    st.integers(0, 70),
    st.integers(1, 6),
    st.sampled_from(list(SHAPES)),
    st.sampled_from([5e-324, 1e-300, 0.2, 1.0, 3.0, 1e300, 1.79e308]),
)
def test_any_small_input(n, m, d, shape, side):
    rng = np.random.default_rng([n, m, d])
    X, Q = SHAPES[shape](rng, (n, d)), SHAPES[shape](rng, (m, d))
    check_against_oracle(X, Q, np.full(d, side), 10 ** rng.uniform(-200, 200, n))


def test_the_edge_is_outside():
    counts = window_count([0, 0.5, 1], [0.5], 1)
    assert counts.tolist() == [1]
    assert counts.dtype == np.int64


def test_many_equal_weights_do_not_drift():
    X = np.random.default_rng(0).uniform(size=(100_000, 8))
    Q, sides = np.full((1, 8), 0.5), np.full(8, 0.9)
    total = Windows(X, np.full(len(X), 0.1), sides).total(Q)
    assert_allclose(total, 0.1 * membership(X, Q, sides).sum(), rtol=1e-14)


def test_a_repeated_call_gives_the_same_bits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    windows = Windows(X, rng.uniform(size=len(X)), np.ones(2))
    first = windows.total(X[:3])
    assert_array_equal(windows.total(X), windows.total(X))
    assert_array_equal(windows.total(X[:3]), first)


def test_frames_and_strided_integers():
    X = np.random.default_rng(0).integers(0, 9, (200, 4), dtype=np.int8)[:, ::2]
    expected = membership(X, X, [3, 5]).sum(axis=1)
    assert_array_equal(window_count(X, X, [3, 5]), expected)
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert_array_equal(window_count(frame, frame, [3, 5]), expected)
    with pytest.raises(ValueError, match="same order"):
        window_count(frame, frame[["b", "a"]], 1)


@pytest.mark.parametrize(
    ("X", "Q", "side", "message"),
    [
        ([], [0], 1, "X is empty"),
        ([0, np.nan], [0], 1, "X contains NaN at row 1"),
        ([0], [0, np.inf], 1, "Q contains infinity at row 1"),
        ([[0, 1]], [[0, 1, 2]], 1, "Q has the wrong width"),
        ([0], [0], 0, "side must be positive"),
        ([0], [0], [1, 2], "side must be a number or one for each"),
    ],
)
def test_bad_input_is_named(X, Q, side, message):
    with pytest.raises(ValueError, match=message):
        window_count(X, Q, side)
