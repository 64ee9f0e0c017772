"""Time fastkde beside its peers, and print the ratio, error and peak memory of each case."""

import argparse
import contextlib
import io
import sys
from pathlib import Path
from typing import Any

import pytest

from benchmarks import report
from benchmarks.case import Case
from benchmarks.measure import OURS, sides
from benchmarks.topics import select


class Run:
    """A pytest plugin that keeps the chosen tests and prints each case as it finishes."""

    def __init__(self, cases: list[Case], with_peers: bool, write: bool) -> None:
        self._cases = {case.name: case for case in cases}
        self._with_peers, self._write = with_peers, write
        self._results: dict[str, report.Results] = {name: {} for name in self._cases}
        self._terminal = sys.stdout

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def is_chosen(case: Case, side: Any) -> bool:
            return case.name in self._cases and (self._with_peers or side.name == OURS)

        items[:] = [item for item in items if is_chosen(**item.callspec.params)]

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        if call.when != "call" or not item.user_properties:
            return
        name, side, result = dict(item.user_properties)["result"]
        case, results = self._cases[name], self._results[name]
        results[side] = result
        if len(results) == (len(sides(case)) if self._with_peers else 1):
            print(report.lines(case, results), file=self._terminal, flush=True)
            if self._write and results[OURS]["error"] <= case.tolerance:
                report.save(case, results)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run the cases whose name contains any of these")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="name the cases and run nothing")
    mode.add_argument("--ours", action="store_true", help="leave out the peers")
    mode.add_argument("--write", action="store_true", help="put these rows in docs/benchmarks.md")
    mode.add_argument("--page", action="store_true", help="rebuild that page from the saved rows")
    options = parser.parse_args()
    cases = select(options.filters)
    if not cases:
        parser.error("no case has such a name; see --list")
    status = 0
    if options.list:
        print("\n".join(f"{case.name:34}{case.work}" for case in cases))
    elif not options.page:
        print(report.HEADING, flush=True)
        plugin = Run(cases, with_peers=not options.ours, write=options.write)
        tests = str(Path(__file__).with_name("test_cases.py"))
        with contextlib.redirect_stdout(io.StringIO()) as log:
            arguments = [tests, "-q", "--capture=sys", "--tb=short", "-p", "no:cacheprovider"]
            status = pytest.main(arguments, plugins=[plugin])
        if status:
            print(log.getvalue())
    if options.write or options.page:
        report.write_page()
    return status


if __name__ == "__main__":
    sys.exit(main())
