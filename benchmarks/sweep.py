"""Time every public call across sizes, widths and kinds of data, and print the worst ratios first.

It trades the precision of `python -m benchmarks` for breadth: each side gets a few hundredths of a
second, and a slow peer answers only a share of the queries.
"""

import argparse
import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Sized
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import report
from benchmarks.case import Case, Data, Peer
from benchmarks.measure import OURS, wait_for_idle_threads
from benchmarks.sweep_calls import CALLS
from benchmarks.sweep_design import SIZES, Job, jobs, plain

SAVED = Path(__file__).with_name("sweep.json")
PAGE = report.PAGE.with_name("sweep.md")
LARGE, LARGE_TARGET = 10**6, 2
_REPEAT_SECONDS = 0.03
_ONCE_SECONDS = 0.15  # a peer that takes this long is not run again
# Noise could decide a row that is not this far past its target, so every side is timed again.
_CLEAR_MARGIN, _MOST_ROUNDS = 1.6, 7
_FIRST_PAIRS, _LEAST_QUERIES = 10**6, 16
_CHECKED_VALUES = 3 * 10**6  # the references are naive, so large samples get few queries

_INTRODUCTION = """\
# Speed sweep

This page is generated. The sweep times each public call at n = 100, 10,000 and 1,000,000 samples
in 1, 2, 3, 8 and 32 dimensions, on skewed, tied and weighted data, from arrays and frames, with
each kernel and metric and k from 1 to 1,000. Those choices are taken in turn, not in every
combination. Each answer of ours is checked. Timings are short, so they are rougher than the
[benchmarks](benchmarks.md). A close row is timed in seven rounds, and shows their median ratio.

Fitting is timed, except in `one-query` and the drop-ins' methods other than scoring. Where no
library has a call, the peer is a few lines on NumPy, SciPy or a tree. On all but the smallest
cross-validations statsmodels only starts its search, on no more rows than we use, so those ratios
are lower bounds.

```sh
python -m benchmarks.sweep                     # every row, worst first
python -m benchmarks.sweep query,1e6 grid      # rows that match both "query" and "1e6", or "grid"
python -m benchmarks.sweep --part 1/8 --write  # refresh an eighth of this page
```

The ratio is the fastest peer's time over ours. Each cell gives the lowest and the median.
"""


def best_time(call: Callable[[], Any], enough: float = _ONCE_SECONDS) -> tuple[float, Any]:
    """The best of at least two runs, unless the first takes `enough`, and the last answer."""
    best, until = math.inf, None
    while True:
        started = time.perf_counter()
        answer = call()
        now = time.perf_counter()
        best = min(best, now - started)
        if now > until if until else best >= enough:
            return best, answer
        until = until or now + _REPEAT_SECONDS


def peer_seconds(peer: Peer, data: Data, to_beat: float) -> float:
    """A peer's time, from ever larger shares of the queries, unless it is clearly too slow."""
    if peer.fit is None:
        return best_time(lambda: peer.call(data))[0]
    fitting, model = best_time(lambda: peer.fit(data))
    m = len(data.Q)
    step = max(1, m // max(_LEAST_QUERIES, _FIRST_PAIRS // data.X.size))
    while True:
        part = data.thinned(queries=step)
        seconds = best_time(lambda part=part: peer.call(model, part))[0]
        total = fitting + seconds * m / len(part.Q)
        if step == 1 or fitting > to_beat or seconds > _REPEAT_SECONDS * (1 + (total < to_beat)):
            return total
        step = max(1, step // 6)


def error_of(case: Case, data: Data, answer: Any) -> float:
    data = plain(data)
    if data.Q is None or not isinstance(answer, Sized) or len(answer) != len(data.Q):
        return case.error(data, answer)
    step = max(1, len(data.Q) // max(2, _CHECKED_VALUES // data.X.size))
    return case.error(data.thinned(queries=step), answer[::step])


def time_job(job: Job, with_peers: bool, rehearsed: set[str]) -> dict[str, Any]:
    case = job.make()
    data = case.data()
    if not with_peers:
        return {"seconds": best_time(lambda: case.ours(data), 0)[0]}
    right = bool(error_of(case, data, case.ours(data)) <= case.tolerance)
    for peer in case.peers:
        if peer.name not in rehearsed:  # it imports on first use
            rehearsed.add(peer.name)
            few = data.thinned(samples=max(1, job.n // 2000), queries=max(1, job.n // 2000))
            peer_seconds(peer, few, 0)
    rounds: list[tuple[float, float, str]] = []
    while len(rounds) < _MOST_ROUNDS and not (
        rounds and rounds[0][0] > _CLEAR_MARGIN * target(job)
    ):
        wait_for_idle_threads()
        seconds, times = best_time(lambda: case.ours(data))[0], {}
        for peer in case.peers:
            if job.n > 100:
                wait_for_idle_threads()
            times[peer.name] = peer_seconds(peer, data, min(times.values(), default=math.inf))
        name = min(times, key=times.__getitem__)
        rounds.append((times[name] / seconds, seconds, name))
    ratio, seconds, name = sorted(rounds)[len(rounds) // 2]
    return {"seconds": seconds, "right": right, "peer": name, "ratio": ratio}


def target(job: Job) -> int:
    return LARGE_TARGET if job.n >= LARGE else 1


def falls_short(job: Job, row: dict[str, Any]) -> bool:
    return row["ratio"] < target(job)


def line(job: Job, row: dict[str, Any]) -> str:
    start = f"{job.name:52}{report.duration(row['seconds']):>10}"
    if "ratio" not in row:
        return start
    notes = " SHORT" * falls_short(job, row) + " WRONG" * (not row["right"])
    return f"{start}{report.times(row['ratio']):>12}  {row['peer']}{notes}"


def write_page(fresh: dict[str, dict[str, Any]]) -> None:
    """Add these rows to the saved ones, and summarise them all."""
    saved = {**(json.loads(SAVED.read_text(encoding="utf-8")) if SAVED.exists() else {}), **fresh}
    rows = [(job, saved[job.name]) for job in jobs() if job.name in saved]
    entries = (f'"{job.name}": {json.dumps(row)}' for job, row in rows)
    SAVED.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")

    def cell(title: str, size: str) -> str:
        ratios = [row["ratio"] for job, row in rows if job.name.startswith(f"{title}-{size}")]
        return ", ".join(report.times(pick(ratios)) for pick in (min, median) if ratios)

    short = sorted((pair for pair in rows if falls_short(*pair)), key=lambda pair: pair[1]["ratio"])
    lines = [
        _INTRODUCTION,
        "| Call | " + " | ".join(f"n = {size}" for size in SIZES) + " |",
        "|---" * (len(SIZES) + 1) + "|",
        *(f"| `{title}` | {' | '.join(cell(title, size) for size in SIZES)} |" for title in CALLS),
        "\n## Shortfalls\n",
        f"Of {len(rows)} rows, {len(short)} are losses, or under {LARGE_TARGET}x at n = 1e6.\n",
        *(["| Row | Ratio | Our time | Peer |", "|---" * 4 + "|"] if short else []),
        *(
            f"| `{job.name}` | {report.times(row['ratio'])} | {report.duration(row['seconds'])} "
            f"| {row['peer']} |"
            for job, row in short
        ),
        f"\n## Hardware and versions\n\n{report.machine()}\n",
    ]
    PAGE.write_text("\n".join(lines), encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("filters", nargs="*", help="parts of a name; commas join them, ^ starts it")
    parser.add_argument("--part", default="1/1", help="run one of so many interleaved pieces: 2/8")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="name the rows and run nothing")
    mode.add_argument("--ours", action="store_true", help="run our side once, which compiles it")
    mode.add_argument("--write", action="store_true", help="put these rows in docs/sweep.md")
    options = parser.parse_args()
    number, pieces = map(int, options.part.split("/"))
    wanted = [words.split(",") for words in options.filters or [""]]
    chosen = [
        job for job in jobs() if any(all(w in f"^{job.name}" for w in words) for words in wanted)
    ]
    if not (chosen := chosen[number - 1 :: pieces]):
        parser.error("no row has such a name; see --list")
    if options.list:
        print("\n".join(job.name for job in chosen))
        return 0

    warnings.simplefilter("ignore")  # the peers'
    rows: dict[str, dict[str, Any]] = {}
    rehearsed = {OURS}
    for job in chosen:
        rows[job.name] = time_job(job, not options.ours, rehearsed)
        print(line(job, rows[job.name]), file=sys.stderr, flush=True)
    if options.ours:
        return 0
    print(
        "\n".join(
            line(j, rows[j.name]) for j in sorted(chosen, key=lambda j: rows[j.name]["ratio"])
        )
    )
    if options.write:
        write_page({name: row for name, row in rows.items() if row["right"]})
    return not all(row["right"] for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
