"""Time the default estimators on n and 10 n awkward rows, to find where time grows too fast."""

import functools
import itertools
import sys
from pathlib import Path

import numpy as np

import fastkde
from benchmarks import datasets, runner
from benchmarks.case import OWN, Case, Data, Peer
from benchmarks.results import Saved, comparisons, duration, figures, markdown_table, times
from benchmarks.worker import ROOT
from tests.oracles import sphere

SAVED = Saved(Path(__file__).with_name("sweep.json"))
PAGE = ROOT / "docs" / "sweep.md"
STEEP = 20

_INTRODUCTION = """\
# How time grows

This page shows where ten times the rows cost much more than ten times the time. Each row fits an
estimator with its default settings and scores the same points, first on a tenth of the rows and
then on all of them. A growth of 10x is linear and 100x is quadratic. Below 10x, a fixed cost such
as choosing the bandwidth still dominates. `KNNDensity()` uses √n neighbours, so listing
them all would grow 32 times. The page is generated, with the harness of the
[benchmarks](benchmarks.md), which checks here only that every score is finite.

```sh
python -m benchmarks.sweep cities   # print the rows whose name contains "cities"
python -m benchmarks.sweep --write  # measure every row, and write this page
```

The lognormal columns have σ = 1.5, and Student's t has 2 degrees of freedom. Weights are lognormal
with σ = 1. Bounds are put at the smallest and largest value of the first two columns. Memory is the
peak rise during the larger call, beside the size of its input plus output."""


def lognormal(n, d):
    return np.exp(1.5 * datasets.normal(n, d))


def student(n, d):
    return datasets.normal(n, d) / np.sqrt(np.random.default_rng(1).chisquare(2, (n, 1)) / 2)


# The most rows that are used, and how to get them.
TABLES = {
    "populations-1d": (200_000, datasets.populations),
    "cities-2d": (200_000, datasets.cities),
    "student-2d": (200_000, lambda: student(200_000, 2)),
    "flights-3d": (200_000, datasets.flights),
    "lognormal-4d": (50_000, lambda: lognormal(50_000, 4)),
    "diamonds-7d": (50_000, datasets.diamonds),
    "flights-10d": (50_000, lambda: datasets.flights(datasets.TEN_FLIGHT_COLUMNS)),
    "student-16d": (50_000, lambda: student(50_000, 16)),
}


def shuffled(load, n, weighted=False):
    generator = np.random.default_rng(2)
    X = generator.permutation(load())[:n]
    return Data(X, X, weights=generator.lognormal(size=len(X)) if weighted else None)


def tight_bounds(X):
    return [(x.min(), x.max()) if column < 2 else None for column, x in enumerate(X.T)]


def share_not_finite(data, logs):
    return np.mean(~np.isfinite(logs))


def growth_case(name, work, data, make):
    def scores(data, share=1):
        rows = slice(len(data.X) // share)
        X, weights = data.X[rows], None if data.weights is None else data.weights[rows]
        return make(X).fit(X, sample_weight=weights).score_samples(X)

    tenth = Peer("a tenth", functools.partial(scores, share=10), kind=OWN)
    return Case(name, work, data, scores, [tenth], share_not_finite, tolerance=0, rounds=1)


def default_case(table, estimator, awkward):
    (n, load), bounded = TABLES[table], awkward and estimator != "KNNDensity"
    if bounded and estimator == "AutoDensity":  # these would take most of the sweep's time
        n //= 10 if table.endswith(("10d", "16d")) else 4

    def make(X):
        return getattr(fastkde, estimator)(**{"bounds": tight_bounds(X)} if bounded else {})

    return growth_case(
        name="-".join([estimator, table, *["weights"] * awkward, *["bounds"] * bounded]),
        work=f"`{estimator}()`, {table}" + ", weights" * awkward + " and bounds" * bounded,
        data=functools.partial(shuffled, load, n, awkward),
        make=make,
    )


CASES = [
    *itertools.starmap(
        default_case, itertools.product(TABLES, ("KDE", "AutoDensity", "KNNDensity"), (False, True))
    ),
    *(
        growth_case(
            f"scott-normal-{d}d",
            f'`KDE("scott")`, normal-{d}d',
            datasets.at_themselves(functools.partial(datasets.normal, 10**7, d)),
            lambda _: fastkde.KDE("scott"),
        )
        for d in (1, 2, 3)
    ),
    growth_case(
        "SphericalKDE-uniform",
        "`SphericalKDE()`, uniform on the globe (the target is at most 13x)",
        datasets.at_themselves(lambda: sphere.uniform(10**6)),
        lambda _: fastkde.SphericalKDE(),
    ),
]


def _cells(pair):
    n = pair.ours["queries"]
    return [
        pair.case.work,
        f"{n:,}",
        duration(pair.theirs["seconds"]),
        duration(pair.ours["seconds"]),
        f"**{times(1 / pair.ratio)}**",
        f"{figures(pair.ours)[2]} for {(pair.ours['bytes'] + 8 * n) / 1e6:.0f} MB",
    ]


def write_page():
    rows = SAVED.rows()
    pairs = [pair for case in CASES for pair in comparisons(case, rows.get(case.name, {}))]
    pairs.sort(key=lambda pair: pair.ratio)
    steep = sum(1 / pair.ratio > STEEP for pair in pairs)
    summary = (
        f"Of {len(pairs)} rows, {steep} grow more than {STEEP} times. The steepest come first."
    )
    table = markdown_table(
        ["Work", "Rows", "A tenth", "All", "Growth", "Memory"], map(_cells, pairs)
    )
    closing = SAVED.closing([case.name for case in CASES])
    parts = [_INTRODUCTION, *([summary, table] if pairs else []), closing]
    PAGE.write_text("\n\n".join(parts), encoding="utf-8")


def run(options):
    return runner.run_table("benchmarks.sweep", options, SAVED, write_page)


if __name__ == "__main__":
    parser = runner.parser_for("benchmarks.sweep", __doc__)
    runner.add_timing_options(parser)
    sys.exit(not run(parser.parse_args()))
