"""Each kernel's record agrees with itself and with the definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastkde import KDE
from fastkde._kernels.catalogue import GAUSSIAN, KERNELS
from fastkde._kernels.dispatch import mass_below
from fastkde._runtime.jit import compiled
from tests.oracles import kernel_sum as oracle

COMPACT = [name for name in oracle.LOG_PROFILES if KERNELS[name].compact]


def test_the_oracle_knows_every_kernel():
    assert set(KERNELS) == set(oracle.KERNELS)


@pytest.mark.parametrize("name", oracle.LOG_PROFILES)
def test_values_volumes_and_reaches(name):
    kernel, r = KERNELS[name], np.linspace(0, 3, 301)
    with np.errstate(divide="ignore"):
        assert_allclose(kernel.value(r), np.exp(oracle.LOG_PROFILES[name](r)), atol=1e-13)
    for d in (1, 2, 7, 40):
        assert kernel.log_volume(d) == pytest.approx(oracle.log_volume(name, d), abs=1e-12)
    for depth in (2.0, 30.0):
        assert kernel.value(kernel.reach(depth)) <= np.exp(-depth) * (1 + 1e-12)


@pytest.mark.parametrize("name", COMPACT)
def test_roughness_bounds_the_fourth_derivative_along_any_line(name):
    kernel, step = KERNELS[name], 4e-3
    x, y = np.meshgrid(np.linspace(0, 1, 120), np.linspace(0, 1, 120))
    r = np.hypot(x, y)
    x, y, r = (values[(r > 0.05) & (r < 1 - 2 * step)] for values in (x, y, r))
    values = [kernel.value(np.hypot(x + j * step, y)) for j in range(-2, 3)]
    fourth = np.abs(np.diff(values, 4, axis=0)[0]) / step**4
    a, b = kernel.roughness
    assert (fourth <= 1.01 * (a + b / r**3) + 1e-3).all()


@pytest.mark.parametrize("name", COMPACT)
@pytest.mark.parametrize("h", [0.02, 0.7, 30.0])
def test_whole_nodes_on_a_line_keep_their_digits_near_the_edge(name, h):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=3000), 10 ** random.uniform(-3, 3, 3000)
    edge = x.max() + h * (1 - np.geomspace(1e-2, 1, 40))
    Q = np.concatenate([random.normal(size=200), edge])
    model = KDE(h, kernel=name, rtol=0, algorithm="tree").fit(x, sample_weight=weights)
    expected = oracle.log_density(x, Q, h, name, weights)
    oracle.assert_within_contract(model.score_samples(Q), expected, 1e-11)


def test_an_unknown_code_is_an_error():
    below = compiled(lambda shape: mass_below(shape, 0.0))
    assert below(GAUSSIAN.shape) == 0.5
    with pytest.raises(ValueError, match="No kernel with this code"):
        below(GAUSSIAN.shape._replace(code=99))
