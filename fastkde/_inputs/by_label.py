"""Arguments with a value for each column or class, put in order by their labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastkde._inputs.columns import Columns, are_positions, stand_for_positions
from fastkde._inputs.conversion import column_names, real_array

_REQUIRED: Any = object()


def has_labels(values: Any) -> bool:
    """Whether this is a mapping, or a pandas Series or frame."""
    return hasattr(values, "keys") and hasattr(values, "items")


def by_label(
    values: Any, labels: Sequence[Any], argument: str, noun: str, default: Any = _REQUIRED
) -> Any:
    """A list with the entry of a mapping or Series for each of `labels`, which are `noun`s.

    Anything else goes by position, and is returned as it is. So is a Series with pandas' default
    index, unless its numbers are among the labels. A label with no entry gets the `default`, if
    there is one. Entries for other labels are ignored only if none is lacking, so that a misspelt
    label is an error.
    """
    if not has_labels(values):
        return values
    items = list(values.items())
    keys, entries = [key for key, _ in items], dict(items)
    if keys == list(labels):
        return [value for _, value in items]
    if not isinstance(values, Mapping) and stand_for_positions(keys, labels):
        return values
    if len(entries) < len(keys) or len(set(labels)) < len(labels):
        raise ValueError(f"{argument} cannot be matched by label, since a {noun}'s label repeats.")
    if lacking := [label for label in labels if label not in entries]:
        if default is _REQUIRED:
            raise ValueError(
                f"{argument} has no entry for {noun} {label_text(lacking[0])}. "
                f"It goes by label, and has {listed(keys)}."
            )
        if unknown := [key for key in keys if key not in labels]:
            raise ValueError(
                f"{argument} names the {noun} {label_text(unknown[0])}, "
                f"but there are only {listed(labels)}."
            )
    return [entries.get(label, default) for label in labels]


def by_column(values: Any, columns: Columns, argument: str, default: Any = _REQUIRED) -> Any:
    """`by_label` for the samples' columns. Those with no labels are called 0, 1, 2 and so on.

    A frame gives each column its row or its column, whichever bears the label.
    """
    if not has_labels(values):
        return values
    labels = columns.names or tuple(range(columns.width))
    if columns.series_name is not None and columns.series_name in list(values.keys()):
        labels = (columns.series_name,)
    if isinstance(values, Mapping):
        return by_label(values, labels, argument, "column", default)
    if values.ndim == 2 and (
        set(values.index) <= set(labels) or set(values.columns).isdisjoint(labels)
    ):
        values = values.T
    keys = list(values.keys())
    unlabelled = are_positions(labels) and (are_positions(keys) or set(keys).isdisjoint(labels))
    bare_pair = values.ndim == columns.width == 1 and len(keys) == 2 and labels[0] not in keys
    if unlabelled or bare_pair or stand_for_positions(keys, labels):
        return values.to_numpy().T
    return by_label(values, labels, argument, "column", default)


def bandwidth_by_column(bandwidth: Any, columns: Columns) -> Any:
    """`by_column` for lengths, and for both the rows and the columns of a frame that holds H."""
    names = column_names(bandwidth)
    if names is None:
        return by_column(bandwidth, columns, "bandwidth")
    matrix = real_array(bandwidth, "bandwidth")
    labels = columns.names or tuple(range(columns.width))
    rows = tuple(bandwidth.index) if has_labels(bandwidth) else names
    if stand_for_positions(names, rows):
        names = rows
    elif stand_for_positions(rows, names):
        rows = names
    if matrix.shape[0] != matrix.shape[1] or rows == names == labels:
        return matrix
    if stand_for_positions(names, labels) or stand_for_positions(labels, names):
        if len(names) != len(labels):
            return matrix
        labels = names
    places = [{label: place for place, label in enumerate(side)} for side in (rows, names)]
    return matrix[np.ix_(*(by_label(side, labels, "bandwidth", "column") for side in places))]


def label_text(label: Any) -> str:
    """A label as a user would type it."""
    return repr(label.item() if isinstance(label, np.generic) else label)


def listed(labels: Sequence[Any], most: int = 10) -> str:
    shown = [*map(label_text, labels[:most]), *["..."] * (len(labels) > most)]
    return f"[{', '.join(shown)}]"
