"""A process that calls functions by name, and is ended if one takes too long.

It lives for a whole run, since imports take seconds. It imports fastkde from a folder that you
choose, so the same cases can time an earlier revision. A peer may also have one on another Python,
so this module needs only the standard library, and must run on Python 3.14.
"""

import contextlib
import io
import os
import pickle
import subprocess
import sys
import tarfile
import threading
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parents[1]
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS")}


class Failure(Exception):
    """A call raised an error, ended its process, or ran out of time."""


class Worker:
    def __init__(
        self,
        source: Path | None = ROOT,  # None is for a worker without fastkde
        variables: dict[str, str] | None = None,
        python: Sequence[str] = (sys.executable,),
    ) -> None:
        self._command = [*python, "-m", "benchmarks.worker", *([str(source)] if source else [])]
        self._environment = {**os.environ, "MPLBACKEND": "Agg", **(variables or {})}
        self._process: Any = None

    def call(self, function: str, *arguments: Any, cap: float) -> Any:
        """The result of "module:name" on these arguments, within `cap` seconds."""
        if self._process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(
                self._command, cwd=ROOT, env=self._environment, **pipes
            )
        process, late = self._process, threading.Event()
        timer = threading.Timer(cap, lambda: (late.set(), process.kill()))
        timer.start()
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result, problem = pickle.load(process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            self.close()
            reason = f"took over {cap:.0f} s" if late.is_set() else "ended its process"
            raise Failure(reason) from None
        finally:
            timer.cancel()
        if problem:
            raise Failure(problem)
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            # An idle worker ends when its input closes, and cleans up after its libraries.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=2)
            process.kill()
            process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def git(*arguments: str, folder: Path = ROOT) -> bytes:
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True).stdout


def checkout(revision: str) -> tuple[Path, str]:
    """A folder that holds the package at a git revision, and that revision's short hash.

    `revision` may also be the folder of another checkout. An export is kept, with the loops that
    it compiles.
    """
    if (Path(revision) / "fastkde").is_dir():
        folder = Path(revision).resolve()
        return folder, git("rev-parse", "--short=7", "HEAD", folder=folder).decode().strip()
    commit = git("rev-parse", "--short=7", f"{revision}^{{commit}}").decode().strip()
    folder = ROOT / ".benchmarks" / commit
    if not folder.exists():
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "fastkde"))) as archive:
            archive.extractall(folder, filter="data")
    return folder, commit


def _import_fastkde(source: str) -> None:
    sys.path.insert(0, source)
    import fastkde

    del sys.path[0]
    for name in fastkde.__all__:  # so that no row times an import
        getattr(fastkde, name)


def _serve(source: str | None = None) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some peers print
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115  (no progress bars)
    warnings.simplefilter("ignore")
    if source:
        _import_fastkde(source)
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        module, name = function.split(":")
        try:
            reply = getattr(import_module(module), name)(*arguments), None
        except Exception as error:
            traceback.print_exc(file=sys.__stderr__)
            reply = None, f"raised {type(error).__name__}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
