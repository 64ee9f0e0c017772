"""Compiling every loop ahead of its first use: `python -m fastkde.precompile`.

`signatures.txt` lists each loop with every set of types that it is called with. The tests fail if
they meet one that it lacks, and `python -m tests.update_signatures` writes it anew.
"""

import itertools
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib import resources

from tqdm import tqdm

from fastkde._runtime import cache_files, notice, signatures
from fastkde._runtime.cache import FORBIDDING_VARIABLE
from fastkde._runtime.threads import thread_count


def listed_signatures() -> list[str]:
    table = resources.files(__name__).joinpath("signatures.txt")
    return table.read_text(encoding="utf-8").splitlines()


def compile_all(lines: list[str]) -> list[str]:
    """Fill the cache, in a process for each core. Gives a message for each line that failed."""
    # The forms of one loop share its helpers, which each process must compile for itself.
    loops = [list(forms) for _, forms in itertools.groupby(lines, lambda line: line.split("(")[0])]
    workers, context = min(thread_count(), len(loops)), multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker)
    failures, is_quiet = [], not notice.someone_is_watching()
    try:
        sizes = {pool.submit(_compile, forms): len(forms) for forms in sorted(loops, key=len)[::-1]}
        with tqdm(total=len(lines), desc="fastkde", unit="loop", disable=is_quiet) as bar:
            for done in as_completed(sizes):
                failures += done.result()
                bar.update(sizes[done])
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def main() -> None:
    if (folder := cache_files.writable_folder()) is None:
        sys.exit("No folder can keep the compiled code. Set NUMBA_CACHE_DIR to a writable one.")
    lines = listed_signatures()
    if failures := compile_all(lines):
        sys.exit("\n\n".join(failures))
    print(f"{len(lines)} compiled loops are in {folder}")


def _start_worker() -> None:
    os.environ.pop(FORBIDDING_VARIABLE, None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, even inside LLVM
    notice.silence()


def _compile(lines: list[str]) -> list[str]:
    failures = []
    for line in lines:
        try:
            dispatcher, kinds = signatures.parse(line)
            dispatcher.compile(kinds)
            if not dispatcher._cache.holds(kinds):
                raise OSError("its code could not be stored. Is the disk full?")
        except Exception as error:
            failures.append(f"Could not compile {line}: {error}")
    return failures
