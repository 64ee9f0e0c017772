"""Saved rows, the ratios in them, and how figures are written."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import mlpack_peer
from benchmarks.case import OURS, RELEASE, Case
from benchmarks.worker import git

Row = dict[str, Any]  # it has figures, or a "failure"

_PACKAGES = (
    "numba numpy scipy scikit-learn arviz faiss-cpu finufft getdist kde-diffusion KDEpy mlpack "
    "napf pykdtree pykeops pyvinecopulib statsmodels"
)


class Saved:
    """The rows of one page, in a JSON file that is complete after every change."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def rows(self) -> dict[str, Row]:
        return json.loads(self.path.read_text(encoding="utf-8")) if self.path.exists() else {}

    def measured(self) -> dict[str, Row]:
        return {name: row for name, row in self.rows().items() if "failure" not in row}

    def put(self, name: str, row: Row) -> None:
        """Replace a row. A failure takes the place of its old figures too."""
        rows = {**self.rows(), name: row}
        entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items())
        draft = self.path.with_suffix(".tmp")
        draft.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")
        draft.replace(self.path)

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)

    def closing(self, names: Sequence[str]) -> str:
        """The end of a page: which of these rows have no figure, and where the others ran."""
        rows = {name: row for name, row in self.rows().items() if name in names}
        if not rows:
            return "No row has been measured yet.\n"
        lacking = [
            f"- `{name}`: {row['failure']}." for name, row in rows.items() if "failure" in row
        ]
        if absent := [f"`{name}`" for name in names if name not in rows]:
            lacking.append(f"- Not run: {', '.join(absent)}.")
        parts = ["## Rows without a figure", "\n".join(lacking)] if lacking else []
        runs = sorted({row["run"] for row in rows.values()})
        return "\n\n".join([*parts, "## Hardware and versions", *runs]) + "\n"


class Comparison(NamedTuple):
    """Our figures beside those of the fastest peer of one kind."""

    case: Case
    kind: str
    peer: str
    ours: dict[str, Any]
    theirs: dict[str, Any]
    slower: dict[str, float]  # the ratios to the other peers of that kind, lowest first

    @property
    def ratio(self) -> float:
        return self.theirs["seconds"] / self.ours["seconds"]

    @property
    def target(self) -> float | None:
        return self.case.release_target if self.kind == RELEASE else self.case.target

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


def comparisons(case: Case, row: Row) -> list[Comparison]:
    sides, found = row.get("sides", {}), []
    for kind in dict.fromkeys(peer.kind for peer in case.peers):
        if names := [peer.name for peer in case.peers if peer.kind == kind and peer.name in sides]:
            peer, *rest = sorted(names, key=lambda name: sides[name]["seconds"])
            slower = {name: sides[name]["seconds"] / sides[OURS]["seconds"] for name in rest}
            found.append(Comparison(case, kind, peer, sides[OURS], sides[peer], slower))
    return found


def lines(case: Case, row: Row, with_ratios: bool = True) -> str:
    """For the terminal: one line for each side, ours first."""
    if "failure" in row:
        return f"{case.name:42}FAILED: {row['failure']}"
    notes = {OURS: f"(row took {row['took']} s)"}
    for pair in comparisons(case, row) if with_ratios else []:
        notes[pair.peer] = times(pair.ratio) + f", MISSES {times(pair.target)}" * pair.missed
    return "\n".join(
        "{:42}{:32}{:>9}{:>9}{:>9}  {}".format(
            case.name * (side == OURS), label(side, found), *figures(found), notes.get(side, "")
        ).rstrip()
        for side, found in row["sides"].items()
    )


def describe_run(cpu: bool = False) -> str:
    from llvmlite.binding import get_host_cpu_name
    from threadpoolctl import threadpool_info

    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    installed["mlpack"] = f"{mlpack_peer.VERSION} on Python 3.14"
    names = [name for name in _PACKAGES.split() if name.lower() in installed]
    # A variable such as OPENBLAS_NUM_THREADS can hobble the peers, so the page shows the outcome.
    blas = next((pool for pool in threadpool_info() if pool["user_api"] == "blas"), {})
    threads = f"NumPy's BLAS has {blas.get('num_threads')} threads"
    if "architecture" in blas:
        threads += f" and {blas['architecture']} kernels"
    return (
        f"fastkde at {git('rev-parse', '--short=7', 'HEAD').decode().strip()}, on "
        f"{os.cpu_count()} cores of {platform.machine()} ({get_host_cpu_name()}), "
        f"{platform.system()} and Python {platform.python_version()}. "
        f"{'Times are CPU time on one thread' if cpu else threads}. "
        f"Packages: {', '.join(f'{name} {installed[name.lower()]}' for name in names)}."
    )


def markdown_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(heading), "|---" * len(heading) + "|", *map(line, rows)])


def label(side: str, found: dict[str, Any]) -> str:
    return side if found["share"] == 1 else f"{side}, on {two_digits(100 * found['share'])}%"


def figures(found: dict[str, Any]) -> tuple[str, str, str]:
    """The time, error and memory of one side."""
    error, megabytes = found["error"], found["megabytes"]
    return (
        duration(found["seconds"]),
        "" if error is None else f"{error:.1g}" if error < 0.01 else two_digits(error),
        "unknown" if megabytes is None else f"{max(megabytes, 0):,.0f} MB",
    )


def duration(seconds: float) -> str:
    return f"{two_digits(seconds)} s" if seconds >= 0.995 else f"{two_digits(1e3 * seconds)} ms"


def times(factor: float | None) -> str:
    return "" if factor is None else f"{two_digits(factor)}x"


def two_digits(number: float) -> str:
    mantissa, _, exponent = f"{number:.1e}".partition("e")
    if not exponent or int(exponent) > 6:
        return f"{number:.2g}"
    return f"{float(f'{mantissa}e{exponent}'):,.{max(0, 1 - int(exponent))}f}"
