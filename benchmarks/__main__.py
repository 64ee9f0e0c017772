"""Time fastkde beside its peers, and print the ratio, error and peak memory of each row."""

import subprocess
import sys
import time

from benchmarks import report, runner
from benchmarks.quality import jobs as quality
from benchmarks.worker import ROOT

SPEED_MINUTES, QUALITY_MINUTES = 13, 4  # the most that --publish gives to each


def main() -> int:
    parser = runner.parser_for("benchmarks", __doc__)
    runner.add_timing_options(parser)
    explanation = "forget all saved rows, then measure and write speed, quality and start-up"
    parser.add_argument("--publish", action="store_true", help=explanation)
    options = parser.parse_args()
    if not options.publish:
        return not runner.run_table("benchmarks.topics", options, report.SAVED, report.write_page)

    if options != parser.parse_args(["--publish", "--release", options.release]):
        parser.error("--publish runs every row, so it takes no option but --release")
    end = time.monotonic() + 60 * (SPEED_MINUTES + QUALITY_MINUTES)
    for page in (report, quality):
        page.SAVED.clear()
        page.write_page()
    options.write, options.minutes = True, SPEED_MINUTES
    passed = runner.run_table("benchmarks.topics", options, report.SAVED, report.write_page)
    options.minutes = (end - time.monotonic()) / 60
    passed &= quality.run(options)
    start_up = subprocess.run([sys.executable, "-m", "benchmarks.start_up"], cwd=ROOT)
    return not passed or start_up.returncode


if __name__ == "__main__":
    sys.exit(main())
