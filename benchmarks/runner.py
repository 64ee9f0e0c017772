"""Running a table of cases from the command line. The benchmarks and the sweep both use this."""

import argparse
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from benchmarks import results
from benchmarks.case import OURS, RELEASE, Case
from benchmarks.results import Row, Saved
from benchmarks.worker import ONE_THREAD, ROOT, Failure, Worker, checkout

LAST_RELEASE = "97f4695"
CAP = 100  # seconds for one side of a row, with its compilation and its check

Ask = Callable[[Case, str, float], dict[str, Any]]  # measures a side, given the time to beat


def parser_for(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {program}", description=description)
    add = parser.add_argument
    add("filters", nargs="*", help="run the rows whose name contains any of these")
    add("--minutes", type=float, default=math.inf, help="stop after so long")
    add("--missing", action="store_true", help="run only the rows that have no saved figure")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="name the rows and run nothing")
    add("--tiny", action="store_true", help="try the rows on little data")
    add("--write", action="store_true", help="save these rows, and write the page")
    add("--page", action="store_true", help="write the page from the saved rows")
    return parser


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--whole", action="store_true", help="time every query, even if that takes hours")
    add("--cpu", action="store_true", help="count CPU time on one thread, for a busy machine")
    add("--ours", action="store_true", help="leave out the peers")
    add("--release", default=LAST_RELEASE, help="the git revision or checkout to compare with")


def chosen(names: Sequence[str], options: argparse.Namespace, saved: Saved) -> list[str]:
    names = [name for name in names if any(part in name for part in options.filters or [""])]
    if not names:
        sys.exit("No row has such a name; see --list.")
    done = saved.measured() if options.missing else {}
    return [] if options.page else [name for name in names if name not in done]


def exit_on_termination() -> None:
    """So that a run that is cut off still ends its workers and writes its page."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


def run_case(case: Case, ask: Ask, with_peers: bool = True) -> Row:
    """Each side's figures, or the reason why the row has none."""
    sides: dict[str, dict[str, Any]] = {}
    fastest: dict[str, float] = {}  # of each kind of peer
    for name, side in case.sides().items():
        if name != OURS and not with_peers:
            break
        try:
            sides[name] = found = ask(case, name, fastest.get(side.kind, math.inf))
        except Failure as failure:
            return {"failure": f"{name} {failure}"}
        if name != OURS:
            fastest[side.kind] = min(found["seconds"], fastest.get(side.kind, math.inf))
        elif not found["error"] <= case.tolerance:
            return {"failure": f"wrong answer: error {found['error']:.2g} > {case.tolerance:.2g}"}
    return {"sides": sides}


def run_table(
    table: str, options: argparse.Namespace, saved: Saved, write_page: Callable[[], None]
) -> bool:
    """Run the chosen `CASES` of the module `table`, and tell whether all of them gave a figure."""
    cases = {case.name: case for case in import_module(table).CASES}
    names = chosen(list(cases), options, saved)
    if options.list:
        print("\n".join(f"{name:42}{cases[name].work}" for name in names))
        return True
    if options.ours and options.write:
        sys.exit("--ours gives no ratio, so it cannot be written.")

    compares = any(peer.kind == RELEASE for name in names for peer in cases[name].peers)
    source, commit = checkout(options.release) if compares and not options.ours else (ROOT, "")
    variables = ONE_THREAD if options.cpu else {}
    run = results.describe_run(options.cpu)
    deadline, passed = time.monotonic() + 60 * options.minutes, True

    def ask(case: Case, side: str, to_beat: float) -> dict[str, Any]:
        worker = earlier if case.sides()[side].kind == RELEASE else current
        cap = CAP * (1000 if options.whole else 5 if options.cpu or options.tiny else 1)
        cap = min(cap, deadline - time.monotonic())
        arguments = table, case.name, side, to_beat, options.tiny, options.cpu, options.whole
        return worker.call("benchmarks.measure:measure_by_name", *arguments, cap=cap)

    exit_on_termination()
    with Worker(ROOT, variables) as current, Worker(source, variables) as earlier:
        try:
            for name in names:
                if (started := time.monotonic()) > deadline:
                    print(f"Out of time at {name}. --missing runs the rest.")
                    return False
                row = run_case(cases[name], ask, not options.ours)
                row |= {"run": run, "release": commit, "took": round(time.monotonic() - started, 1)}
                passed &= "failure" not in row
                print(results.lines(cases[name], row, with_ratios=not options.tiny), flush=True)
                if options.write:
                    saved.put(name, row)
        finally:
            if options.write or options.page:
                write_page()
    return passed
