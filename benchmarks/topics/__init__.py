"""The table of cases. Each module here has a `TITLE` and a list `CASES`, and imports peers late."""

from collections.abc import Sequence
from importlib import import_module

from benchmarks.case import Case

# In the order of the published page.
MODULES = [
    "kernel_sums",
    "window",
    "grid",
    "selectors",
    "questions",
    "neighbours",
    "gaussian",
    "bayes",
    "drop_ins",
]


def topics() -> dict[str, list[Case]]:
    modules = [import_module(f"{__name__}.{name}") for name in MODULES]
    return {module.TITLE: module.CASES for module in modules}


def select(filters: Sequence[str] = ()) -> list[Case]:
    """The cases whose name contains any of the filters, or all of them if there is no filter."""
    cases = [case for topic in topics().values() for case in topic]
    if len({case.name for case in cases}) < len(cases):
        raise ValueError("Two benchmark cases have the same name.")
    return [case for case in cases if not filters or any(part in case.name for part in filters)]
