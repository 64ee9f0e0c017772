"""The rows of the benchmarks. Each module has a `TITLE`, a `NOTE` and a list of `CASES`.

An earlier revision of fastkde runs these modules too, and a test may lack the peers. So they
look up fastkde's names and import other libraries only inside functions.
"""

from benchmarks.topics import (
    classifiers,
    defaults,
    drop_ins,
    gaussian,
    grid,
    hard_sums,
    kernel_sums,
    neighbours,
    questions,
    window,
)

# In the order of the page and of the run.
TOPICS = [
    kernel_sums,
    grid,
    defaults,
    questions,
    window,
    neighbours,
    gaussian,
    classifiers,
    drop_ins,
    hard_sums,
]
CASES = [case for topic in TOPICS for case in topic.CASES]
