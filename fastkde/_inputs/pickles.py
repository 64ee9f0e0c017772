"""The version stamp on every pickled model.

A pickle holds a format number, parameters and plain arrays. Trees and plans are rebuilt on loading,
so they can change freely. To change what a model stores, raise `FORMAT`, and have its
`__setstate__` migrate the states for which `format_of` is lower.

Format 2 added a `KDE`'s warp, factors and `bw_adjust`.
"""

from typing import Any

FORMAT = 2
_KEY = "fastkde_format"


def stamp(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, _KEY: FORMAT}


def format_of(stored: dict[str, Any]) -> int:
    return stored[_KEY]


def unstamp(stored: dict[str, Any]) -> dict[str, Any]:
    state = dict(stored)
    found = state.pop(_KEY)
    if found > FORMAT:
        raise ValueError(
            f"This model was saved in format {found} by a newer fastkde, "
            f"and this release reads formats up to {FORMAT}. Upgrade fastkde to open it."
        )
    return state
