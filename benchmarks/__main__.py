"""Time fastkde beside its peers, and print the ratio, error and peak memory of each row."""

import argparse
import functools
import sys
import time

from benchmarks import report, runner, sweep
from benchmarks.quality import jobs as quality

run_speed = functools.partial(
    runner.run_table, "benchmarks.topics", saved=report.SAVED, write_page=report.write_page
)
# Each page's module and how it is measured, in the order of a full run.
PARTS = [(report, run_speed), (quality, quality.run), (sweep, sweep.run)]


def publish(options: argparse.Namespace) -> bool:
    """Measure all three pages within `options.minutes`, and tell whether every row succeeded."""
    end, passed = time.monotonic() + 60 * options.minutes, True
    if not options.missing:
        for page, _ in PARTS:
            page.SAVED.clear()
            page.write_page()
    options.write = True
    for _, run in PARTS:
        options.minutes = (end - time.monotonic()) / 60
        passed &= run(options)
    return passed


def main() -> bool:
    parser = runner.parser_for("benchmarks", __doc__)
    runner.add_timing_options(parser)
    explanation = "measure and write speed, quality and growth afresh, or resume with --missing"
    parser.add_argument("--publish", action="store_true", help=explanation)
    options = parser.parse_args()
    if not options.publish:
        return run_speed(options)
    if any((options.filters, options.list, options.tiny, options.page, options.ours, options.cpu)):
        parser.error("--publish measures every row in full, so it cannot take these arguments")
    return publish(options)


if __name__ == "__main__":
    sys.exit(not main())
