"""The columns of samples, which queries and other arguments must share."""

import functools
from typing import Any, NamedTuple


class Columns(NamedTuple):
    """What queries must share with the samples."""

    width: int
    names: tuple[str, ...] | None = None
    series_name: str | None = None  # it labels plots, and queries need not share it

    def label(self, axis: int) -> str:
        return f"column {axis if self.names is None else repr(self.names[axis])}"


unnamed = functools.lru_cache(Columns)  # looking one up is quicker than making it


def check_columns(found: Columns, columns: Columns, owner: str, argument: str) -> None:
    width, names, _ = found
    if names is not None and columns.names is not None and names != columns.names:
        raise ValueError(_other_names_message(argument, names, columns.names))
    if width == columns.width:
        return
    hint = " Reshape your data to (1, d) if it is a single point." if width == 1 else ""
    # The second sentence is scikit-learn's wording, which its checks and its users look for.
    raise ValueError(
        f"{argument} has the wrong width. X has {width} features, "
        f"but {owner} is expecting {columns.width} features as input.{hint}"
    )


def check_labels(values: Any, columns: Columns, argument: str) -> None:
    """A Series or frame with a value for each named column must have the columns' order."""
    labels = tuple(values.keys()) if hasattr(values, "keys") else ()
    if len(labels) == columns.width and all(isinstance(label, str) for label in labels):
        check_columns(Columns(columns.width, labels), columns, "the model", argument)


def _other_names_message(argument: str, names: tuple[str, ...], fitted: tuple[str, ...]) -> str:
    """Say how the columns differ, in the words that scikit-learn uses for it."""
    lines = [
        f"{argument} has the columns {list(names)}, but the samples had {list(fitted)}. "
        "The feature names should match those that were passed during fit."
    ]
    for heading, odd in [
        ("Feature names unseen at fit time:", set(names) - set(fitted)),
        ("Feature names seen at fit time, yet now missing:", set(fitted) - set(names)),
    ]:
        if odd:
            lines += [heading, *(f"- {name}" for name in sorted(odd))]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
