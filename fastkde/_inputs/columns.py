"""The columns of samples, which queries and other arguments must share."""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Columns(NamedTuple):
    """The number and the labels of the samples' columns, which queries must match."""

    width: int
    names: tuple[Hashable, ...] | None = None  # a frame's column labels, of any type
    series_name: str | None = None  # it labels plots, and queries need not share it

    def label(self, axis: int) -> str:
        return f"column {axis if self.names is None else repr(self.names[axis])}"

    def on_axes(self, axes: Sequence[int]) -> Columns:
        """These columns, in this order. Labels that only count places are dropped."""
        if self.names is None or are_positions(self.names):
            return Columns(len(axes), None, self.series_name)
        return Columns(len(axes), tuple(self.names[axis] for axis in axes))

    @property
    def feature_names(self) -> tuple[Hashable, ...] | None:
        """The names if all are text, which is when scikit-learn heeds them."""
        return self.names if all(isinstance(name, str) for name in self.names or ()) else None


unnamed = functools.lru_cache(Columns)  # looking one up is quicker than making it


def are_positions(labels: Sequence[Hashable]) -> bool:
    """Whether these are 0, 1, 2 and so on, which pandas gives to data that has no labels."""
    return all(type(label) is int and label == place for place, label in enumerate(labels))


def stand_for_positions(labels: Sequence[Hashable], others: Sequence[Hashable]) -> bool:
    """Whether `labels` only count places, and none of them could mean one of the `others`."""
    return are_positions(labels) and set(labels).isdisjoint(others)


def check_columns(found: Columns, columns: Columns, owner: str, argument: str) -> None:
    """Refuse another width, and other labels if both sides have labels."""
    width, names, fitted = found.width, found.names, columns.names
    if (
        names is not None
        and fitted is not None
        and names != fitted
        and not (stand_for_positions(names, fitted) or stand_for_positions(fitted, names))
    ):
        raise ValueError(_other_names_message(argument, names, fitted))
    if width == columns.width:
        return
    hint = " Reshape your data to (1, d) if it is a single point." if width == 1 else ""
    # The second sentence is scikit-learn's wording, which its checks and its users look for.
    raise ValueError(
        f"{argument} has the wrong width. X has {width} features, "
        f"but {owner} is expecting {columns.width} features as input.{hint}"
    )


def _other_names_message(
    argument: str, names: Sequence[Hashable], fitted: Sequence[Hashable]
) -> str:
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
            lines += [heading, *(f"- {name}" for name in sorted(odd, key=str))]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
