"""Turning whatever users hold into an array of real numbers, or an error that names the cause."""

import datetime
import decimal
import numbers
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastkde._inputs.columns import Columns

_NOT_REAL = {"U": "text", "S": "text", "T": "text", "V": "records"}
_REAL_OBJECTS = (numbers.Real, decimal.Decimal, np.bool_)


def real_array(data: Any, argument: str) -> np.ndarray:
    """`data` as an array of real numbers of any shape. A numeric array is not copied."""
    array = _converter(type(data))(data, argument)
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold real numbers.")
    if kind in "Mm":
        raise _time_error(argument, kind == "m", _in_column(getattr(data, "name", None) or None))
    if kind == "O" or (kind == "U" and isinstance(data, list | tuple)):
        return _from_objects(np.asarray(data, dtype=object), argument, column_names(data))
    raise ValueError(f"{argument} holds {_NOT_REAL.get(kind, array.dtype)}; it must hold numbers.")


def as_array(data: Any) -> np.ndarray:
    """`np.asarray`, which would fill the gaps in Arrow's categorical columns with a category."""
    if hasattr(getattr(data, "type", None), "index_type"):
        data = data.cast(data.type.value_type)
    return np.asarray(data)


def column_names(data: Any) -> tuple[Hashable, ...] | None:
    """The labels of a frame's columns, of any type. None stands for NaN, which equals nothing."""
    labels = getattr(
        data, "column_names" if hasattr(type(data), "column_names") else "columns", None
    )
    if labels is None:
        return None
    return tuple(None if isinstance(name, float) and name != name else name for name in labels)


def _pandas_frame(frame: Any, argument: str) -> np.ndarray:
    """A frame's array, without a box around each number if it has nullable or bool columns."""
    dtypes = frame.dtypes.tolist()
    for name, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype.kind in "Mm":
            raise _time_error(argument, dtype.kind == "m", _in_column(name))
    if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes):
        return frame.to_numpy()
    if all(dtype.kind in "fiub" for dtype in dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    # Converted as a whole, a gap in a categorical column of integers would become an integer.
    return _side_by_side([np.asarray(column) for _, column in frame.items()])


def _polars_frame(frame: Any, argument: str) -> np.ndarray:
    """Polars turns a date column into plain numbers when it stands beside numeric ones."""
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            raise _time_error(argument, str(dtype).startswith("Duration"), _in_column(name))
    return frame.to_numpy()


def _arrow_table(table: Any, argument: str) -> np.ndarray:
    """Column by column, since NumPy finds no common type for numbers and dates."""
    columns = [as_array(column) for column in table.columns]
    for name, column in zip(table.column_names, columns, strict=True):
        if column.dtype.kind in "Mm":
            raise _time_error(argument, column.dtype.kind == "m", _in_column(name))
    return _side_by_side(columns) if columns else np.empty((len(table), 0))


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    numeric = all(column.dtype.kind in "fiub" for column in columns)
    return np.stack(columns, axis=1, dtype=None if numeric else object)


def _array_like(data: Any, argument: str) -> np.ndarray:
    if hasattr(type(data), "tocsr"):
        raise TypeError(f"{argument} is sparse, which is not supported; pass {argument}.toarray().")
    if isinstance(data, list | tuple) and data and isinstance(data[0], np.ma.MaskedArray):
        data = np.ma.array(data)  # np.asarray would drop the rows' masks
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        place = _place(np.argwhere(np.ma.getmaskarray(data))[0], None)
        raise ValueError(f"{argument} has a masked entry{place}; drop or fill that row.")
    try:
        return as_array(data)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of equal length: {error}") from error


def _converter(kind: type) -> Callable[[Any, str], np.ndarray]:
    """How to get the array of an object of this class, which may be a user's subclass."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    if ("pandas", "DataFrame") in bases:
        return _pandas_frame
    if bases & {("pyarrow", "Table"), ("pyarrow", "RecordBatch")}:
        return _arrow_table
    return _polars_frame if ("polars", "DataFrame") in bases else _array_like


def _from_objects(
    array: np.ndarray, argument: str, names: tuple[Hashable, ...] | None
) -> np.ndarray:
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
    if isinstance(item, datetime.date | np.datetime64 | datetime.timedelta | np.timedelta64):
        raise _time_error(argument, isinstance(item, datetime.timedelta | np.timedelta64), place)
    if isinstance(item, complex | datetime.time):
        raise ValueError(f"{argument} holds {item!r}{place}; it must hold real numbers.")
    raise TypeError(
        f"{argument} holds a {type(item).__name__}{place}; "
        "the argument must be made of neither strings nor objects, but of real numbers."
    )


def _time_error(argument: str, spans: bool, place: str) -> ValueError:
    kind, elapsed = ("time spans", "t") if spans else ("dates", '(t - np.datetime64("2000-01-01"))')
    return ValueError(
        f"{argument} holds {kind}{place}; it must hold real numbers. Convert them to a unit of "
        f'your choice, such as days: {elapsed} / np.timedelta64(1, "D").'
    )


def _in_column(name: Hashable) -> str:
    return "" if name is None else f" in column {name!r}"


def _place(index: Any, names: tuple[Hashable, ...] | None) -> str:
    if len(index) < 2:
        return f" at row {index[0]}" if len(index) else ""
    return f" at row {index[0]}, {Columns(0, names).label(int(index[1]))}"
