"""Each side of each case as a pytest-benchmark test, which `python -m benchmarks` runs."""

import functools

import pytest

from benchmarks.measure import OURS, measure, sides
from benchmarks.topics import select

CASES = {case.name: case for case in select()}


@functools.lru_cache(maxsize=1)
def data_of(name):
    return CASES[name].data()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("case", "side"),
    [
        pytest.param(case, side, id=f"{case.name}:{side.name}")
        for case in CASES.values()
        for side in sides(case)
    ],
)
def test_side(benchmark, record_property, case, side):
    benchmark.group = case.name
    result = measure(benchmark, case, side, data_of(case.name))
    benchmark.extra_info.update(result)
    record_property("result", (case.name, side.name, result))
    if side.name == OURS:
        assert result["error"] <= case.tolerance
