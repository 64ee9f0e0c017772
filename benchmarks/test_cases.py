"""Each side of each row as a pytest-benchmark test: `pytest benchmarks -k grid`.

This gives that plugin's statistics and saved comparisons. A slow peer answers only a share of the
queries, which `extra_info` records, and the last release is left out.
"""

import functools

import pytest

from benchmarks import topics
from benchmarks.case import OURS, RELEASE
from benchmarks.measure import affordable_part, run_once

CASES = {case.name: case for case in topics.CASES}


@functools.lru_cache(maxsize=1)
def data_of(name):
    return CASES[name].data()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("case", "side"),
    [
        pytest.param(case, side, id=f"{case.name}:{side.name}")
        for case in CASES.values()
        for side in case.sides().values()
        if side.kind != RELEASE
    ],
)
def test_side(benchmark, case, side):
    benchmark.group = case.name
    part = affordable_part(side, data_of(case.name))
    last = benchmark.pedantic(run_once, (side, part), rounds=case.rounds, warmup_rounds=1)
    error = case.error(part, last.answer)
    benchmark.extra_info.update(queries=0 if part.Q is None else len(part.Q), error=error)
    assert side.name != OURS or error <= case.tolerance
