"""The calls that the sweep times. Each module here has a table `CALLS`, and imports peers late.

Where no library has a call, its peer is the few lines that a user would write on the best one.
"""

from benchmarks.sweep_calls import drop_ins, gaussian, neighbours, questions, selectors, sums

CALLS = {
    title: call
    for module in (neighbours, gaussian, sums, questions, selectors, drop_ins)
    for title, call in module.CALLS.items()
}
