"""Reading the boxes, positions and masses that users ask about."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_arguments import read_ends
from fastkde._inputs.by_label import by_column, has_labels, label_text, listed
from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._inputs.limits import check_size
from fastkde._inputs.scan import largest_magnitude
from fastkde._inputs.tables import read_queries


def read_boxes(
    low: Any, high: Any, columns: Columns, domain: Domain, owner: str
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The corners of a user's boxes, each (m, d), and whether it was a single box."""
    corners = (
        _read_corner(low, -np.inf, columns, "low", owner),
        _read_corner(high, np.inf, columns, "high", owner),
    )
    single = corners[0].ndim == corners[1].ndim == 1
    try:
        lows, highs = (
            (corners[0][None], corners[1][None]) if single else np.broadcast_arrays(*corners)
        )
    except ValueError:
        counts = " and ".join(str(len(corner)) for corner in corners)
        raise ValueError(f"low and high must hold equally many corners, not {counts}.") from None
    backwards = (lows > highs) & ~domain.periodic
    if np.count_nonzero(backwards):
        row, axis = np.argwhere(backwards)[0]
        raise ValueError(
            f"low must not be above high, but they are {lows[row, axis]} and {highs[row, axis]} "
            f"at row {row}, {columns.label(axis)}."
        )
    return lows, highs, single


def read_positions(values: Any, columns: Columns, argument: str, owner: str) -> np.ndarray:
    """Queries that may be infinite."""
    table = read_queries(values, columns, owner, argument)
    points = table.points(check=False)
    if math.isnan(largest_magnitude(points)):
        raise table.non_finite_error(np.where(np.isnan(points), np.nan, 0.0), 0)
    return points


def _read_corner(
    corner: Any, missing: float, columns: Columns, argument: str, owner: str
) -> np.ndarray:
    """Shape (d,) for the corner of one box, and (m, d) for many."""
    d = columns.width
    # A frame holds many corners, and so does a Series if there is one variable.
    if isinstance(corner, Mapping) or (d > 1 and getattr(corner, "ndim", None) == 1):
        corner = by_column(corner, columns, argument, default=None)
    if corner is None or (isinstance(corner, int | float) and not math.isnan(corner)):
        return np.array([missing if corner is None else corner] * d, np.float64)
    if isinstance(corner, list | tuple) and any(value is None for value in corner):
        corner = read_ends(corner, missing, argument)
    values = real_array(corner, argument)
    if values.ndim == 0:
        return read_positions(np.full((1, d), values), columns, argument, owner)[0]
    if values.ndim == 1 and d > 1:
        if len(values) != d:
            raise ValueError(
                f"{argument} needs a value for each of {d} columns, not {len(values)}."
            )
        return read_positions(values[None], columns, argument, owner)[0]
    return read_positions(corner, columns, argument, owner)


def read_masses(masses: Any, argument: str) -> np.ndarray:
    """Probabilities in an array of any shape."""
    values = real_array(masses, argument)
    check_size(values.size, 1, argument)
    values = np.array(values, dtype=np.float64)
    valid = (values >= 0) & (values <= 1)
    if not valid.all():
        raise ValueError(f"{argument} must be from 0 to 1, not {values[~valid][0]}.")
    return values


def read_columns(chosen: Any, columns: Columns, argument: str) -> np.ndarray:
    """The places of one column or of several. Each is a label, or else a position."""
    labels = list(columns.names or [columns.series_name] * (columns.series_name is not None))
    several = np.iterable(chosen) and not isinstance(chosen, str | bytes)
    if isinstance(chosen, tuple) and chosen in labels:
        several = False
    axes = [
        _read_column(key, labels, columns.width, argument)
        for key in (chosen if several else [chosen])
    ]
    for axis in axes:
        if axes.count(axis) > 1:
            raise ValueError(f"{argument} names {columns.label(axis)} more than once.")
    return np.array(axes, np.intp)


def read_given(given: Any, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The places of the columns in a mapping or Series, and their values."""
    if not has_labels(given):
        raise TypeError(f"given must map columns to values, as in {{0: 1.5}}, not be {given!r}.")
    axes, values = read_columns(list(given.keys()), columns, "given"), []
    for axis, (_, entry) in zip(axes.tolist(), given.items(), strict=True):
        value = real_array(entry, "given")
        if value.size != 1 or not math.isfinite(value.item()):
            raise ValueError(
                f"given needs one finite number for {columns.label(axis)}, not {entry!r}."
            )
        values.append(value.item())
    return axes, np.array(values, np.float64)


def _read_column(key: Any, labels: list[Any], width: int, argument: str) -> int:
    if not isinstance(key, bool | np.bool_) and isinstance(key, Hashable):
        if labels.count(key) > 1:
            raise ValueError(f"{argument} names {label_text(key)}, which labels several columns.")
        if key in labels:
            return labels.index(key)
        if isinstance(key, int | np.integer) and -width <= key < width:
            return int(key) % width
    known = f"one of {listed(labels)} nor" if labels else "a name, since X had none, nor"
    raise ValueError(
        f"{argument} has {label_text(key)}, which is neither {known} a position below {width}."
    )
