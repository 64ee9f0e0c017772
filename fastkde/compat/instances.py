"""Keeping state for instances of other libraries' classes."""

import weakref
from typing import Any

from fastkde._inputs.pickles import stamp, unstamp


def read_state(stored: dict[str, Any]) -> dict[str, Any]:
    """A pickled state. A user's subclass saved it with no stamp if it had the original as base."""
    return unstamp(stamp({}) | stored)


class SideTable[Value]:
    """A value for each model, which lives as long as the model and is no attribute of it.

    So the model pickles and copies as if fastkde had never seen it. A `WeakKeyDictionary` would
    fail on subclasses that define equality.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Value]] = {}

    def get(self, model: Any) -> Value | None:
        entry = self._entries.get(id(model))
        return None if entry is None else entry[1]

    def put(self, model: Any, value: Value) -> None:
        entries, key = self._entries, id(model)
        entries[key] = (weakref.ref(model, lambda _: entries.pop(key, None)), value)

    def drop(self, model: Any) -> None:
        self._entries.pop(id(model), None)

    def clear(self) -> list[Any]:
        """Drop every value, and return the models that had one."""
        models = [reference() for reference, _ in self._entries.copy().values()]
        self._entries.clear()
        return [model for model in models if model is not None]


class UnchangedOnError:
    """A block that puts a model's attributes back if it fails or is interrupted."""

    def __init__(self, model: Any) -> None:
        self._attributes = vars(model)

    def __enter__(self) -> None:
        self._before = self._attributes.copy()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._attributes.clear()
            self._attributes.update(self._before)
