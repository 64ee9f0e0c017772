"""What the sweep times: every call at every size and width, with the other choices taken in turn.

So each call meets each kind of data, input, kernel, metric and k, without their full product.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.case import Case, Data
from benchmarks.sweep_calls import CALLS
from benchmarks.sweep_calls.call import Call, converting

SIZES = {"1e2": 10**2, "1e4": 10**4, "1e6": 10**6}
WIDTHS = (1, 2, 3, 8, 32)


class Job(NamedTuple):
    """One row of the sweep. Making its case, which holds its data, is slow."""

    name: str
    n: int
    make: Callable[[], Case]


@functools.lru_cache(maxsize=2)
def points(kind: str, n: int, d: int) -> np.ndarray:
    """2n points, for samples and queries."""
    normal = datasets.normal(2 * n, d)
    if kind == "tied":  # in few dimensions, a typical row has tens of copies
        return np.round(normal * max((n / 20) ** (1 / d) / 4, 0.7))
    return np.exp(normal, out=normal) if kind == "skewed" else normal


def make_data(kind: str, n: int, d: int, m: int) -> Data:
    both, random = points(kind, n, d), np.random.default_rng(1)
    weights = random.exponential(size=n) if kind == "weighted" else None
    return Data(both[:n], both[n : n + m] if m else None, random.integers(2, size=n), weights)


def plain(data: Data, names: str = "XQ") -> Data:
    """The data with arrays in place of these frames."""
    for name in names:
        if hasattr(rows := getattr(data, name), "to_numpy"):
            data = data.having(**{name: np.ascontiguousarray(rows.to_numpy())})
    return data


def with_frames(case: Case, data: Data, same_call: bool) -> Case:
    """Every side gets pandas frames. Most peers convert each of them once, within their time."""
    import pandas

    def frame(rows: Any) -> Any:
        return pandas.DataFrame(rows).add_prefix("x") if np.ndim(rows) == 2 else rows

    framed = replace(data, X=frame(data.X), Q=frame(data.Q))
    readers = [functools.partial(plain, names=name) for name in "XQ"]
    peers = case.peers if same_call else [converting(peer, *readers) for peer in case.peers]
    return replace(case, data=lambda: framed, peers=peers)


def _case(call: Call, kind: str, n: int, d: int, choices: list[Any], frames: bool) -> Case:
    data = make_data(kind, n, d, call.queries(n, d, *choices))
    data = call.prepare(data, *choices)
    case = call.make(data, *choices)
    return with_frames(case, data, call.same_call) if frames else replace(case, data=lambda: data)


def jobs() -> list[Job]:
    found = []
    for title, call in CALLS.items():
        kinds = ("skewed", "tied", "weighted" if call.weighted else "normal")
        cells = itertools.product(range(call.rounds), enumerate(SIZES), enumerate(WIDTHS))
        for turn, (lap, (row, size), (column, d)) in enumerate(
            cell for cell in cells if call.narrowest <= cell[2][1] <= call.widest
        ):
            n = SIZES[size]
            if n * d > call.largest:
                continue
            # Each choice advances at its own pace, so that no two stay paired.
            kind, frames = kinds[(lap + row + column) % 3], call.frames and (turn + lap) % 4 == 3
            choices = [
                each[(turn + 3 * lap + place * (turn // 3)) % len(each)]
                for place, each in enumerate(call.choices)
            ]
            choices = [min(item, n // 2) if isinstance(item, int) else item for item in choices]
            labels = [f"k{item}" if isinstance(item, int) else item for item in choices]
            name = "-".join([title, size, f"{d}d", kind, *labels, *["frame"] * frames])
            make = functools.partial(_case, call, kind, n, d, choices, frames)
            found.append(Job(name, n, make))
    return found
