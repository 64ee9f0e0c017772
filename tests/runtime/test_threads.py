"""Threads on a shared machine, and the user's own settings. Each test has its own interpreter."""

import os
import subprocess
import sys

import pytest

from tests.runtime.test_process_safety import JOB, run, start

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1

# `teams()` runs a job, and gives the size of each team that took part: none if it ran alone.
TEAMS = """
def teams():
    import numba
    from fastkde._runtime import threads
    sizes, call = set(), threads.call_with_team

    def spy(workers, launch, *args):
        def measured(*args):
            sizes.add(numba.get_num_threads())
            return launch(*args)
        return call(workers, measured, *args)

    threads.call_with_team = spy
    job()
    threads.call_with_team = call
    return sorted(sizes)
"""
NO_SPARE_THREAD = {"OMP_WAIT_POLICY": "passive"}


@pytest.fixture
def gnu_openmp(monkeypatch):
    """Children get OpenMP's default wait policy, whatever the tests were started with."""
    if CORES < 2:
        pytest.skip("needs Linux and two cores")
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    monkeypatch.setenv("NUMBA_THREADING_LAYER", "omp")
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(name, raising=False)


TWO_CORES = "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])"


def test_a_team_that_must_share_a_core_gets_the_spare_thread_and_later_loses_it(gnu_openmp):
    script = """
        import numba
        numba.get_num_threads()  # someone else loads OpenMP first, and it counts two cores
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        assert any(3 in teams() for _ in range(1000))
        assert numba.get_num_threads() == 2

        from fastkde._runtime import threads
        threads.note_stall = lambda nanoseconds: None
        threads._spare_until = 0
        print(teams())
    """
    assert run(TWO_CORES, JOB, TEAMS, script) == "[2]"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "[3]"), ({"OMP_WAIT_POLICY": "active"}, "[2]"), ({"GOMP_SPINCOUNT": "9999"}, "[2]")],
)
def test_a_wait_policy_that_the_user_chose_stands(gnu_openmp, variables, expected):
    script = """
        from fastkde._runtime import threads
        job()
        threads._LONGEST_SPARE_NANOSECONDS = 10**15
        threads.note_stall(10**12)
        print(teams())
    """
    assert run(TWO_CORES, JOB, TEAMS, script, **variables) == expected


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threadpool_limits_are_obeyed_from_the_first_call(layer):
    script = """
        import sys, fastkde
        from threadpoolctl import threadpool_limits
        assert "numba" not in sys.modules
        with threadpool_limits(1):
            print(teams())
        print(teams())
        with threadpool_limits(2):
            print(teams())
        with threadpool_limits(1, user_api="blas"):
            print(teams())
        import numba
        numba.set_num_threads(2)
        with threadpool_limits(3):
            print(teams())
    """
    variables = {"NUMBA_NUM_THREADS": "4", "NUMBA_THREADING_LAYER": layer, **NO_SPARE_THREAD}
    assert run(JOB, TEAMS, script, **variables).split() == ["[]", "[4]", "[2]", "[4]", "[2]"]


def test_joblibs_workers_keep_to_their_share():
    script = """
        import joblib
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            print(joblib.Parallel(2)([joblib.delayed(teams)()]))
    """
    assert run(JOB, TEAMS, script) == "[[]]"


def test_the_environment_and_the_start_method_stay_as_they_were(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)  # scikit-learn sets it
    script = """
        import multiprocessing, os
        before = dict(os.environ)
        assert teams()
        assert dict(os.environ) == before
        multiprocessing.set_start_method("spawn")  # raises if a method has been fixed
    """
    run(JOB, TEAMS, script)


def test_another_librarys_openmp_thread_count_stays(gnu_openmp):
    script = """
        import ctypes
        from numba.np.ufunc import omppool
        openmp = ctypes.CDLL(omppool.__file__)
        openmp.omp_set_num_threads(7)
        assert teams()
        print(openmp.omp_get_max_threads())
    """
    assert run(JOB, TEAMS, script) == "7"


def test_a_forkserver_child_may_set_its_threads_first(gnu_openmp, tmp_path):
    (tmp_path / "child.py").write_text(
        f"{JOB}{TEAMS}\ndef main():\n    import numba\n    numba.set_num_threads(2)\n"
        "    print(teams())\n"
    )
    script = f"""
        import multiprocessing, sys
        sys.path.append({str(tmp_path)!r})
        import child
        child.job()
        process = multiprocessing.get_context("forkserver").Process(target=child.main)
        process.start()
        process.join()
    """
    assert run(script, NUMBA_NUM_THREADS="3", **NO_SPARE_THREAD) == "[2]"


def test_an_orphan_of_a_process_that_used_openmp_works_alone(gnu_openmp):
    script = """
        import numba, os, time
        numba.get_num_threads()
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.01)
            print(teams())
    """
    assert run(JOB, TEAMS, script, PYTHONWARNINGS="ignore") == "[]"


def test_disabling_numba_gives_one_error_that_names_the_variable():
    process = start("from fastkde import kde", stderr=subprocess.STDOUT, NUMBA_DISABLE_JIT="1")
    output = process.communicate()[0]
    assert output.count("Traceback") == 1
    assert "NUMBA_DISABLE_JIT" in output.splitlines()[-1]


@pytest.mark.parametrize("stream", ["None", "Logger()", "closed"])
def test_a_long_call_needs_no_real_stderr(stream):
    script = f"""
        import io, sys
        from fastkde._runtime import slices

        class Logger:
            def write(self, text): print(text)

        closed = io.StringIO()
        closed.close()
        slices._SECONDS_BEFORE_BAR = -1
        sys.stderr = {stream}
        slices.for_slices(lambda start, stop: print(start, end=" "), 3, 10**9)
        sys.stderr = sys.__stderr__
    """
    assert run(script) == "0 1 2"
