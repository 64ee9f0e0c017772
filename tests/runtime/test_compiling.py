"""What a loop is compiled for, how its arguments reach it, and what the user sees meanwhile."""

import collections
import gc
import io
import sys

import numpy as np
import pytest

from fastkde._runtime import cache_files, notice, patience
from fastkde._runtime.jit import compiled, helper
from fastkde._runtime.parallel import parallel
from fastkde._runtime.patience import Patience, StandIn, if_compiled, interpreted
from fastkde._runtime.slices import run

Record = collections.namedtuple("Record", "matrix absent pair")


def test_arguments_of_every_kind_reach_a_task():
    @parallel
    def copy(task, record, empty, flag, single, large, out):
        matrix, _, (number, real) = record
        values = (matrix[task, 1], number, real, flag, single, large >> np.uint64(60), len(empty))
        out[task, 0], out[task, 1], out[task, 2], out[task, 3] = values[:4]
        out[task, 4], out[task, 5], out[task, 6] = values[4:]

    matrix, out = np.arange(24, dtype=np.int16).reshape(4, 6)[::-1, ::2], np.empty((4, 7))
    scalars = np.True_, np.float32(0.25), np.uint64(2**63)
    run(copy, 4, Record(matrix, None, (np.int8(-3), -1.5)), (), *scalars, out)
    assert out.tolist() == [[first, -3, -1.5, 1, 0.25, 8, 0] for first in (20, 14, 8, 2)]
    with pytest.raises(TypeError, match="arrays, numbers and tuples"):
        run(copy, 1, 1j)


def test_read_only_arrays_and_short_integers_share_the_usual_code():
    def add(task, values, out):
        out[task] += values[0][task] * values[1]

    serial, tasks, out = compiled(add), parallel(add), np.zeros(1)
    for values in [(np.frombuffer(np.ones(1).tobytes()), np.int32(2)), (np.ones(1), 3)] * 2:
        serial(0, values, out)
        run(tasks, 1, values, out)
    assert out == 20
    assert len(serial.signatures) == len(tasks.dispatcher.signatures) == 1


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(enabled):
    gc.enable() if enabled else gc.disable()
    try:
        with pytest.raises(Exception, match="Unknown attribute"):
            compiled(lambda x: x.missing)(1)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("terminal", "seconds", "writable", "expected"),
    [
        (True, 0, True, "That happens only once.\n"),
        (True, 0, False, "writable folder, and that will happen only once.\n"),
        (True, 1e9, True, ""),
        (False, 0, True, ""),
    ],
)
def test_a_long_compilation_shows_one_line_to_someone_watching(
    monkeypatch, terminal, seconds, writable, expected
):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(notice, "_is_settled", False)
    monkeypatch.setattr(notice, "_SECONDS_BEFORE_NOTICE", seconds)
    monkeypatch.setattr(cache_files, "writable_folder", lambda: writable)
    inner = helper(lambda: 1)
    assert compiled(lambda: inner())() == 1
    assert stream.getvalue().endswith(expected)
    assert stream.getvalue().count("\n") == bool(expected)


LOOPS = """
    half = helper(lambda x: x / 2)
    loop = compiled(lambda x: half(x) + 1)
"""


@pytest.fixture
def clock(monkeypatch):
    """Each patient call takes one second of the three that compiling is thought to take."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(patience, "COMPILING_SECONDS", 3.0)
    monkeypatch.setattr(patience, "time", type("Clock", (), {"perf_counter": ticks.__next__}))


def test_a_stand_in_answers_until_it_has_cost_a_compilation(load, folder, clock):
    for compiled_after in ([False, False, False, True], [True]):  # then from the disk, at once
        loop = load(LOOPS).loop
        call = Patience({loop: StandIn(interpreted(loop))})(lambda x, loop=loop: loop(x))
        for expected in compiled_after:
            assert call(3.0) == 2.5
            assert bool(loop.signatures) == expected


def test_a_route_is_given_up_only_for_a_small_job_in_a_patient_call(load, folder, clock):
    loop = load(LOOPS).loop
    call = Patience({})(lambda seconds: if_compiled(loop, 3.0, seconds=seconds))
    assert [call(0.1), call(0.1), call(100.0), call(0.1)] == [None, None, 2.5, 2.5]
    assert if_compiled(loop, 3) == 2.5
