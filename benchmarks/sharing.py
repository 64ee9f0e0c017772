"""One process for each core, all repeating one call: default threads against one thread each."""

import os
import subprocess
import sys
from statistics import mean, median

SECONDS, ROUNDS = 1.0, 3
CALLS = {
    "`kde`, 30,000 × 2": ((30_000, 2), "auto"),
    "`kde`, 100,000 × 1, given bandwidth": ((100_000, 1), 0.1),
}
CHILD = """
import sys, time
import numpy as np
from fastkde import kde

X = np.random.default_rng(0).normal(size={shape})
kde(X, bandwidth={bandwidth!r})
print(flush=True)
for _ in sys.stdin:
    began, calls = time.perf_counter(), 0
    while time.perf_counter() < began + {seconds}:
        kde(X, bandwidth={bandwidth!r})
        calls += 1
    print((time.perf_counter() - began) / calls, flush=True)
"""


def start(script, **variables):
    """A process for each core, warmed up and waiting for a line."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command, environment = [sys.executable, "-c", script], os.environ | variables
    group = [subprocess.Popen(command, env=environment, **options) for _ in range(os.cpu_count())]
    for process in group:
        process.stdout.readline()
    return group


def seconds_per_call(group):
    for process in group:
        process.stdin.write("\n")
    return mean(float(process.stdout.readline()) for process in group)


def main():
    print("| Call | One thread each | Default threads | Ratio |\n|---|---|---|---|")
    for name, (shape, bandwidth) in CALLS.items():
        script = CHILD.format(shape=shape, bandwidth=bandwidth, seconds=SECONDS)
        groups = start(script, NUMBA_NUM_THREADS="1"), start(script)
        rounds = [[seconds_per_call(group) for group in groups] for _ in range(ROUNDS)]
        single, default = map(median, zip(*rounds, strict=True))
        print(
            f"| {name} | {single * 1e3:.1f} ms | {default * 1e3:.1f} ms | {default / single:.2f} |"
        )
        for process in groups[0] + groups[1]:
            process.communicate()


if __name__ == "__main__":
    main()
