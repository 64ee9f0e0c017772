"""fastkde inside real programs. Each test runs its own interpreter, since a fault may abort it."""

import os
import select
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import fastkde

PACKAGE = Path(fastkde.__file__).parent
PATIENCE = 300  # seconds; only a hang takes this long

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or a terminal")

# Checking a large input is the cheapest job to compile that uses every thread.
JOB = """
import numpy as np

def job():
    from fastkde._inputs.tables import read_samples
    values = np.arange(2.0**20)
    assert (read_samples(values).points(copy=True).ravel() == values).all()
"""

COUNT_COMPILATIONS = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    job()
print("compiled" if passes.buffer else "cached")
"""

IN_A_FORK = """
import os

def in_a_fork(function):
    if (child := os.fork()) == 0:
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def start(*scripts, root=PACKAGE.parent, stderr=subprocess.PIPE, **variables):
    """Run the scripts as one program that imports fastkde from `root`."""
    environment = {**os.environ, "NUMBA_NUM_THREADS": "2", **variables}
    if root != PACKAGE.parent:
        environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, scripts))]
    return subprocess.Popen(
        command, cwd=root, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def finish(process):
    """What a program printed. It must succeed and write nothing to stderr."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors or "") == (0, "")
    return output.strip()


def run(*scripts, **options):
    return finish(start(*scripts, **options))


def add_probe(install, value):
    """Give the copy a tiny loop whose helper is in another file. Return a script that calls it."""
    core, header = (
        install / "fastkde" / "_runtime",
        "from fastkde._runtime.jit import compiled, helper\n",
    )
    (core / "probe_helper.py").write_text(f"{header}@helper\ndef value(): return {value}\n")
    if not (core / "probe.py").exists():
        (core / "probe.py").write_text(
            f"{header}from fastkde._runtime.probe_helper import value\n"
            "@compiled\ndef probe(): return value()\n"
        )
    return "from fastkde._runtime.probe import probe\ndef job(): print(probe(), end=' ')"


@posix_only
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_forked_children_can_work(layer):
    script = """
        import fastkde._inputs.tables
        in_a_fork(job)  # before any thread has started
        job()
        in_a_fork(lambda: (job(), in_a_fork(job)))
        job()
    """
    run(JOB, IN_A_FORK, script, NUMBA_THREADING_LAYER=layer, PYTHONWARNINGS="ignore")


@posix_only
def test_a_fork_may_come_before_the_first_use_of_fastkde():
    script = """
        import sys, numba

        @numba.njit(parallel=True)
        def someone_elses_loop(values):
            for i in numba.prange(len(values)):
                values[i] = i

        someone_elses_loop(np.empty(9))
        assert "fastkde" not in sys.modules
        in_a_fork(job)
    """
    run(JOB, IN_A_FORK, script, PYTHONWARNINGS="ignore")


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_can_work_at_once(layer):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            for future in [pool.submit(job) for _ in range(60)]:
                future.result()
    """
    run(JOB, script, NUMBA_THREADING_LAYER=layer)


def test_simultaneous_cold_starts_leave_a_cache_that_hits(install):
    racers = [start(JOB, COUNT_COMPILATIONS, root=install) for _ in range(2)]
    assert "compiled" in [finish(racer) for racer in racers]
    assert run(JOB, COUNT_COMPILATIONS, root=install) == "cached"
    assert not list(install.rglob("*.tmp"))


def test_a_stale_or_damaged_cache_is_compiled_again(install):
    def call(value):
        script = add_probe(install, value)
        return run(script, COUNT_COMPILATIONS, root=install, PYTHONDONTWRITEBYTECODE="1")

    assert [call(1), call(1), call(2)] == ["1 compiled", "1 cached", "2 compiled"]
    for cached in install.rglob("*.nbc"):
        cached.write_bytes(cached.read_bytes()[:-100])
    assert call(2) == "2 compiled"


@posix_only
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_works(install, home_is_writable):
    # A file where a folder should be stops even the superuser, whom permissions do not.
    (install / "fastkde" / "__pycache__").touch()
    home = install / "home"
    home.mkdir() if home_is_writable else home.touch()
    variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert run(add_probe(install, 7), "job()", root=install, **variables) == "7"
    assert bool(list(install.rglob("*.nbc"))) == home_is_writable


@posix_only
def test_ctrl_c_stops_a_long_call_and_leaves_the_model_intact():
    script = """
        import os, signal, threading, time
        import numpy as np
        from fastkde import KDE, GaussianDensity

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(call, *args):
            # Processor time, unlike the clock, does not depend on what else the machine is doing.
            began, pressed = time.process_time(), []

            def press():
                while time.process_time() < began + 0.3:
                    time.sleep(0.01)
                pressed.append(time.process_time())
                os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=press, daemon=True).start()
            try:
                call(*args)
            except KeyboardInterrupt:
                print((time.process_time() - pressed[0]) / 2)  # two threads work

        X = np.random.default_rng(0).random((300_000, 4))
        gaussian = GaussianDensity().fit(X)
        kde = KDE(0.3, algorithm="direct").fit(X)
        before = gaussian.pdf(X[:500]), kde.pdf(X[:500])
        endless = np.broadcast_to(X[0], (10**12, 4))
        interrupt(gaussian.fit, endless)
        interrupt(gaussian.partial_fit, endless)
        interrupt(kde.pdf, X + 0.1)
        assert np.array_equal(before, (gaussian.pdf(X[:500]), kde.pdf(X[:500])))
    """
    delays = [float(line) for line in run(script).split()]
    assert len(delays) == 3
    assert max(delays) < 0.5


@posix_only
def test_a_long_call_shows_a_bar_in_a_terminal_and_none_in_a_pipe():
    import pty
    import termios

    script = """
        import time
        from fastkde._runtime.slices import for_slices
        print(time.time())
        for_slices(lambda start, stop: time.sleep(0.1), 25, 10**9)
    """
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    watched, piped = start(script, stderr=terminal), start(script)
    assert select.select([screen], [], [], PATIENCE)[0]
    appeared = time.time()
    assert appeared - float(finish(watched)) >= 2
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "fastkde" in shown
    assert "%|" in shown
    assert "\n" not in shown  # the bar leaves no line behind
    finish(piped)
