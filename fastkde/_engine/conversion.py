"""Turning whatever users hold into an array of real numbers, or an error that names the cause."""

import decimal
import itertools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from fastkde._engine.columns import Columns

_NOT_REAL = {"U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans", "V": "records"}
_REAL_OBJECTS = (numbers.Real, decimal.Decimal, np.bool_)


def real_array(data: Any, argument: str) -> np.ndarray:
    """`data` as an array of real numbers of any shape. A numeric array is not copied."""
    array = _converter(type(data))(data, argument)
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold real numbers.")
    if kind == "O" or (kind == "U" and isinstance(data, list | tuple)):
        return _from_objects(np.asarray(data, dtype=object), argument, column_names(data))
    raise ValueError(f"{argument} holds {_NOT_REAL.get(kind, array.dtype)}; it must hold numbers.")


def column_names(data: Any) -> tuple[str, ...] | None:
    labels = getattr(
        data, "column_names" if hasattr(type(data), "column_names") else "columns", None
    )
    if labels is None:
        return None
    names = tuple(labels)
    return names if all(map(isinstance, names, itertools.repeat(str))) else None


def _pandas_frame(frame: Any, argument: str) -> np.ndarray:
    """A frame's array, without a box around each number if it has nullable or bool columns."""
    dtypes = set(frame.dtypes.values)
    plain = all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes)
    if not plain and all(dtype.kind in "fiub" for dtype in dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return frame.to_numpy()


def _polars_frame(frame: Any, argument: str) -> np.ndarray:
    """Polars turns a date column into plain numbers when it stands beside numeric ones."""
    for axis, dtype in enumerate(frame.dtypes):
        if dtype.is_temporal():
            name = frame.columns[axis]
            raise ValueError(f"{argument} holds dates in column {name!r}; it must hold numbers.")
    return frame.to_numpy()


def _array_like(data: Any, argument: str) -> np.ndarray:
    if hasattr(type(data), "tocsr"):
        raise TypeError(f"{argument} is sparse, which is not supported; pass {argument}.toarray().")
    if isinstance(data, list | tuple) and data and isinstance(data[0], np.ma.MaskedArray):
        data = np.ma.array(data)  # np.asarray would drop the rows' masks
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        place = _place(np.argwhere(np.ma.getmaskarray(data))[0], None)
        raise ValueError(f"{argument} has a masked entry{place}; drop or fill that row.")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of equal length: {error}") from error


def _converter(kind: type) -> Callable[[Any, str], np.ndarray]:
    """How to get the array of an object of this class, which may be a user's subclass."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    if ("pandas", "DataFrame") in bases:
        return _pandas_frame
    return _polars_frame if ("polars", "DataFrame") in bases else _array_like


def _from_objects(array: np.ndarray, argument: str, names: tuple[str, ...] | None) -> np.ndarray:
    """Convert mixed columns, without letting NumPy parse text or count a date's ticks."""
    unreal = {
        kind
        for kind in set(map(type, array.flat))
        if not issubclass(kind, _REAL_OBJECTS) or issubclass(kind, np.timedelta64)
    }
    if not unreal:
        try:
            return array.astype(np.float64)
        except OverflowError:
            place = _place(np.unravel_index(np.abs(array).argmax(), array.shape), names)
            raise ValueError(f"{argument} holds a number too large for float64{place}.") from None
    index, item = next(entry for entry in np.ndenumerate(array) if type(entry[1]) in unreal)
    place = _place(index, names)
    if item is None or item is np.ma.masked or type(item).__name__ == "NAType":
        raise ValueError(f"{argument} has a missing value (NaN){place}; drop or fill that row.")
    if isinstance(item, str | bytes):
        raise ValueError(f"{argument} holds the text {item[:40]!r}{place}; it must hold numbers.")
    if isinstance(item, complex | np.datetime64) or hasattr(item, "isoformat"):
        raise ValueError(f"{argument} holds {item!r}{place}; it must hold real numbers.")
    raise TypeError(
        f"{argument} holds a {type(item).__name__}{place}; "
        "the argument must be made of neither strings nor objects, but of real numbers."
    )


def _place(index: Any, names: tuple[str, ...] | None) -> str:
    if len(index) < 2:
        return f" at row {index[0]}" if len(index) else ""
    return f" at row {index[0]}, {Columns(0, names).label(int(index[1]))}"
