"""What a new process waits for: the first-ever compilation, and a later start.

python -m benchmarks.start_up [--write] [names]
"""

import argparse
import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.results import describe_run, markdown_table
from benchmarks.runner import LAST_RELEASE
from benchmarks.worker import ROOT, checkout

SETUP = "import numpy, fastkde; X = numpy.random.default_rng(0).normal(size=(100_000, 2))\n"
QUESTIONS = """
for rows in X, X[:, :1]:
    model = fastkde.KDE().fit(rows)
    model.score_samples(rows), model.grid(), model.levels(0.9), model.sample(1000, 0)
model.cdf(X[:1000, 0])
"""
PROGRAMS = {
    "`kde`": SETUP + "fastkde.kde(X)",
    "`KDE` and its questions": SETUP + QUESTIONS,
    "`AutoDensity`": SETUP + "fastkde.AutoDensity().fit(X).score_samples(X)",
    "`KNNDensity`": SETUP + "fastkde.KNNDensity(10).fit(X).score_samples(X)",
    "`gaussian_kde`": SETUP + "fastkde.gaussian_kde(X.T)(X.T)",
    "`examples/quickstart.py`": "from examples.quickstart import main; main()",
}
BESIDE_THE_RELEASE = "`KDE` and its questions"

# Prints the seconds that follow the imports of the other libraries, whose own time varies more.
SMALL_SCRIPT = """
import time, numpy, pandas, seaborn, sklearn.neighbors, scipy.stats
from matplotlib.figure import Figure
started = time.perf_counter()
{first_line}
X = numpy.random.default_rng(0).normal(size=(500, 2))
frame = pandas.DataFrame(dict(x=X[:, 0], y=X.sum(axis=1), group=X[:, 1] > 0))
seaborn.kdeplot(frame, x="x", hue="group", ax=Figure().subplots())
seaborn.kdeplot(frame, x="x", y="y", ax=Figure().subplots())
seaborn.violinplot(frame, x="group", y="x", ax=Figure().subplots())
frame[["x", "y"]].plot.kde(ax=Figure().subplots())
sklearn.neighbors.KernelDensity().fit(X).score_samples(X)
print(time.perf_counter() - started)
"""


def run(code: str, cache: str, source: Path = ROOT) -> tuple[float, str]:
    """The seconds that a new interpreter takes to run the code, and what it prints."""
    compileall.compile_dir(source / "fastkde", quiet=1)  # Python's bytecode, as pip leaves it
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(source)}
    command, started = [sys.executable, "-c", code], time.perf_counter()
    output = subprocess.check_output(command, cwd=source, env=environment, text=True)
    return time.perf_counter() - started, output


def program_row(name: str, release: str) -> list[str]:
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other_cache:
        first, later = (run(PROGRAMS[name], cache)[0] for _ in range(2))
        row = [name, f"{first:.1f} s", f"{later:.1f} s", ""]
        if name == BESIDE_THE_RELEASE:
            before = run(PROGRAMS[name], other_cache, checkout(release)[0])[0]
            row[-1] = f"{first / before:.2f} of its {before:.1f} s"
    return row


def small_script() -> str:
    def seconds(first_line: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            return float(run(SMALL_SCRIPT.format(first_line=first_line), cache)[1])

    rounds = [(seconds(""), seconds("import fastkde; fastkde.accelerate()")) for _ in range(3)]
    plain, accelerated = map(min, zip(*rounds, strict=True))
    return (
        "With nothing compiled, a script of seaborn, pandas and scikit-learn on 500 rows takes "
        f"{plain:.2f} s after its\nimports, and {accelerated:.2f} s under `accelerate()`, "
        "fastkde's own import included."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the rows' names, or 'seaborn'")
    parser.add_argument("--release", default=LAST_RELEASE, help="the revision to compare with")
    parser.add_argument("--write", action="store_true", help="put the figures in docs/costs.md")
    options = parser.parse_args()
    if options.write and options.names:
        parser.error("--write needs every row")

    def is_wanted(name: str) -> bool:
        return not options.names or any(part in name for part in options.names)

    rows = [program_row(name, options.release) for name in PROGRAMS if is_wanted(name)]
    heading = ["Program", "First ever", "Later", "First ever, beside the last release"]
    parts = [
        "`python -m benchmarks.start_up` times whole new processes, imports included. The first "
        "ever compiles only\nthe loops that it uses, and later ones load them. Each call is on 1e5 "
        "normal points in 2-D. The questions\nare `score_samples`, `grid`, `levels` and `sample` "
        "in 2-D and in 1-D, and `cdf`.",
        markdown_table(heading, rows),
        *([small_script()] if is_wanted("seaborn") else []),
        describe_run(),
    ]
    print(section := "\n\n".join(parts))
    if options.write:
        page = ROOT / "docs" / "costs.md"
        old = page.read_text(encoding="utf-8")
        new = re.sub(r"(?s)(?<=## Starting\n\n).*?(?=\n\n## )", lambda _: section, old, count=1)
        page.write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main()
