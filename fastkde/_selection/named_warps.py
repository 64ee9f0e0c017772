"""The warps that a user can ask for by name."""

import math
from collections.abc import Sequence

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._geometry.warp import ColumnMap, Identity, Logit, Warp
from fastkde._inputs.columns import Columns


def named_warp(names: Sequence[str | None], domain: Domain | None, columns: Columns) -> Warp | None:
    """The logs and logits that were asked for by name, or None if there are none."""
    if not {"log", "logit"} & set(names):
        return None
    lows, highs, periods = (values.tolist() for values in domain or Domain.free(len(names)))
    maps: list[ColumnMap] = []
    for axis, name in enumerate(names):
        if name not in ("log", "logit"):
            maps.append(Identity())
            continue
        if periods[axis] < math.inf:
            raise ValueError(
                f"{columns.label(axis)} has a period, so it cannot have warp={name!r}."
            )
        low = lows[axis] if lows[axis] > -math.inf else 0.0
        high = math.inf if name == "log" else highs[axis] if highs[axis] < math.inf else 1.0
        maps.append(Logit(low, high))
    return Warp(maps)


def check_support(warp: Warp, points: np.ndarray, columns: Columns) -> None:
    """Refuse (n, d) samples at which a named warp is not finite."""
    ranges = column_ranges(points).T.tolist() if len(points) else []
    for axis, (least, most) in enumerate(ranges):
        low, high = warp.columns[axis].support
        if not low < least <= most < high:
            raise ValueError(
                f"warp={'log' if high == math.inf else 'logit'!r} needs values strictly between "
                f"{low:g} and {high:g}, and {columns.label(axis)} of X has "
                f'{most if low < least else least:g}. Set wider bounds, or use warp="auto".'
            )
