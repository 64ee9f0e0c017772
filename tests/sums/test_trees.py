import numpy as np
import pytest

from fastkde._tree.build import kd_tree
from fastkde._tree.tree import LEAF

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "tied": lambda rng, size: rng.integers(3, size=size).astype(float),
    "identical": lambda rng, size: np.full(size, 0.1),
    "nearly identical": lambda rng, size: (rng.random(size) < 0.002).astype(float),
    "sorted": lambda rng, size: np.sort(rng.random(size), axis=0),
    "huge": lambda rng, size: rng.uniform(-1, 1, size) * 1.7e308,
    "subnormal": lambda rng, size: rng.integers(-99, 99, size) * 5e-324,
    "every magnitude": lambda rng, size: 10 ** rng.uniform(-300, 300, size),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_siblings_are_separated_and_boxes_hold_their_points(shape, d):
    rng = np.random.default_rng(d)
    for n in [1, 31, 32, 33, 64, 65, 1000, 4097, 16384, 40_000]:
        points = SHAPES[shape](rng, (n, d))
        leaves, order, low, high = kd_tree(points)
        assert np.array_equal(np.sort(order), np.arange(n))
        assert np.array_equal(leaves.transpose(0, 2, 1).reshape(-1, d)[:n], points[order])
        homes = len(low) // 2 + np.arange(n) // LEAF
        assert np.all((low[homes] <= points[order]) & (points[order] <= high[homes]))
        assert np.all((high[2::2] <= low[3::2]).any(axis=1))


def test_identical_points_stay_in_row_order():
    points = np.random.default_rng(0).integers(3, size=(40_000, 2)).astype(float)
    order = kd_tree(points).order
    kinds = points[order] @ [3, 1]
    assert all(np.all(np.diff(order[kinds == kind]) > 0) for kind in range(9))
