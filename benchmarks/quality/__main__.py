"""Compare the estimates with other libraries', on known densities and real tables."""

import sys

from benchmarks import runner
from benchmarks.quality import jobs

if __name__ == "__main__":
    parser = runner.parser_for("benchmarks.quality", __doc__)
    parser.add_argument(
        "--processes", type=int, help="how many jobs run at once; one for each core"
    )
    options = parser.parse_args()
    sys.exit(not jobs.run(options, options.processes))
