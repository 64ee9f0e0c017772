"""The operations that fastkde lowers by itself give what Numba's own give."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_equal

from fastkde._runtime.jit import compiled


def extremes(x, y):
    return min(x, y), max(x, y), min(y, 2, x), max(x, 0.5), min((x, x)), int(y), int(x > 0)


def arrays(cube, i):
    made, flags = np.zeros((2, i + 4), np.float32), np.zeros(3, dtype=np.bool_)
    counts, row = np.empty(2, np.int32), cube[1, 0]
    counts[0], counts[-1] = len(cube), 2.7
    made[-1, i], made[np.uint64(0), 1] = cube[i, 1, -2], row[np.int32(i)] + cube.T[0, 1, i]
    flags[i] = True
    return made, flags, counts, np.zeros(0), np.zeros(2, cube.dtype)


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (extremes, [(np.nan, 1.5), (-0.0, 0.0), (0.0, -0.0), (np.inf, -2.5), (np.float32(3), -7)]),
        (arrays, [(np.arange(24.0).reshape(2, 3, 4), i) for i in (0, 1, -1)]),
    ],
)
def test_results_and_their_types_are_numbas(function, calls):
    ours, theirs = compiled(function), numba.njit(function)
    for arguments in calls:
        found, expected = ours(*arguments), theirs(*arguments)
        assert_equal(found, expected)
        assert numba.typeof(found) == numba.typeof(expected)


def test_an_index_is_checked_on_request_and_a_size_always():
    with pytest.raises(IndexError):
        compiled(lambda values: values[3], boundscheck=True)(np.ones(3))
    with pytest.raises(ValueError, match="negative"):
        compiled(lambda n: np.empty(n))(-1)
