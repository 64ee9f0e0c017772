"""The comparison as a list of jobs. Nothing is timed, so each core runs its own."""

import argparse
import os
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks import results, runner
from benchmarks.quality import known, outliers, page, real
from benchmarks.worker import ONE_THREAD, ROOT, Failure, Worker

SAVED = results.Saved(Path(__file__).with_name("results.json"))
PAGE = ROOT / "docs" / "quality.md"
CAP = 300  # seconds for one job, with its compilation

# Each job's function in this package, and its arguments.
JOBS = {
    **{f"real/{name}": ("real:likelihoods", name) for name in real.TABLES},
    **{f"outliers/{name}": ("outliers:rankings", name) for name in outliers.TABLES},
    **{
        f"selectors/{name}": (f"selectors:{name}",) for name in ("one_dimension", "more_dimensions")
    },
    **{
        f"known/{name}/{n}": ("known:errors", name, n)
        for n in known.DRAWS
        for name in known.DENSITIES
    },
}


def write_page() -> None:
    found = {name: row["result"] for name, row in SAVED.measured().items()}
    PAGE.write_text(page.text(found, SAVED.closing(list(JOBS))), encoding="utf-8")


def run(options: argparse.Namespace, processes: int | None = None) -> bool:
    """Run the chosen jobs, and tell whether all of them gave a result."""
    names = runner.chosen(list(JOBS), options, SAVED)
    if options.tiny:  # one size of each known density is enough
        names = [name for name in names if JOBS[name][2:] in [(), (min(known.DRAWS),)]]
    if options.list:
        print("\n".join(names))
        return True
    description, deadline = results.describe_run(), time.monotonic() + 60 * options.minutes
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    saving = threading.Lock()

    def run_job(name: str) -> bool:
        if (started := time.monotonic()) > deadline:
            return False
        worker, (function, *arguments) = idle.get(), JOBS[name]
        try:
            call = f"benchmarks.quality.{function}", *arguments, options.tiny
            row = {"result": worker.call(*call, cap=min(CAP, deadline - started))}
        except Failure as failure:
            row = {"failure": str(failure)}
        idle.put(worker)
        with saving:
            print(f"{name} ({time.monotonic() - started:.1f} s): {row}", flush=True)
            if options.write:
                SAVED.put(name, {**row, "run": description})
        return "result" in row

    runner.exit_on_termination()
    processes = processes or min(os.cpu_count() or 1, 8)
    with ExitStack() as stack:
        if options.write or options.page:
            stack.callback(write_page)
        threads = stack.enter_context(ThreadPoolExecutor(processes))
        for _ in range(processes):
            idle.put(stack.enter_context(Worker(ROOT, ONE_THREAD)))
        return all(list(threads.map(run_job, names)))
