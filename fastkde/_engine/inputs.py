"""Turning what users hold into float64 arrays, or into an error that names the cause."""

import decimal
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkde._core.scan import VALUES_PER_TASK, check_and_copy, largest_magnitude
from fastkde._core.weights import weight_range
from fastkde._engine.arrays import for_loops
from fastkde._engine.limits import check_size
from fastkde._engine.slices import map_rows, run, task_count

MAX_DIMENSION = 100_000
_NOT_REAL = {"U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans", "V": "records"}
_REAL_OBJECTS = (numbers.Real, decimal.Decimal, np.bool_)
_ROWS_CHEAP_TO_BOX = 1000


class Columns(NamedTuple):
    """What queries must share with the samples."""

    width: int
    names: tuple[str, ...] | None = None
    series_name: str | None = None  # it labels plots, and queries need not share it

    def label(self, axis: int) -> str:
        return f"column {axis if self.names is None else repr(self.names[axis])}"


_unnamed = functools.lru_cache(Columns)  # looking one up is quicker than making it


class Table(NamedTuple):
    """A user's 2-D array of real numbers, not yet converted, so that it can be read in slices."""

    values: np.ndarray
    columns: Columns
    argument: str

    def points(
        self, start: int = 0, stop: int | None = None, *, copy: bool = False, check: bool = True
    ) -> np.ndarray:
        """Some rows as finite float64 for the loops. Only a `copy` may be kept or written to."""
        rows = self.values[start:stop] if start or stop is not None else self.values
        if large := rows.size > VALUES_PER_TASK:
            check_size(len(rows), self.columns.width, self.argument)
        points = for_loops(rows)
        copy = copy and (points is rows or np.may_share_memory(points, rows))
        if not (large and check):
            if check and not largest_magnitude(points) < math.inf:
                raise self.non_finite_error(points, start)
            return points.copy() if copy else points
        target = np.empty(points.size if copy else 0)
        finite = np.empty(task_count(points.size, VALUES_PER_TASK), np.bool_)
        run(check_and_copy, len(finite), points.reshape(-1), target, finite)
        if not finite.all():
            raise self.non_finite_error(points, start)
        return target.reshape(points.shape) if copy else points

    def map(self, function: Callable[[np.ndarray], np.ndarray], width: int = 0) -> np.ndarray:
        """Apply `function`, which needs `width` more values a row, to the points in slices."""
        n_rows, d = self.values.shape
        if n_rows * (d + width) <= VALUES_PER_TASK:
            return function(self.points())
        check_size(n_rows, 1, self.argument)
        return map_rows(lambda start, stop: function(self.points(start, stop)), n_rows, d + width)

    def non_finite_error(self, points: np.ndarray, first_row: int) -> ValueError:
        row, axis = np.unravel_index(np.argmin(np.isfinite(points)), points.shape)
        kind = "NaN" if np.isnan(points[row, axis]) else "infinity"
        place = f"row {first_row + row}, {self.columns.label(int(axis))}"
        return ValueError(f"{self.argument} contains {kind} at {place}; drop or fill that row.")


def read_samples(X: ArrayLike | Table, argument: str = "X", *, allow_empty: bool = False) -> Table:
    """Check the shape and type of samples."""
    table = _read_table(X, argument)
    n, d = shape = table.values.shape
    if d == 0 or (n == 0 and not allow_empty):
        lacking = "feature" if d == 0 else "sample"
        raise ValueError(
            f"{argument} is empty: it has 0 {lacking}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if d > MAX_DIMENSION:
        raise ValueError(
            f"{argument} has {d:,} columns, and the limit is {MAX_DIMENSION:,}. "
            "Samples belong in rows: is it transposed?"
        )
    return table


def read_queries(
    Q: ArrayLike, columns: Columns, owner: str = "the model", argument: str = "Q"
) -> Table:
    """Check queries against the columns of the samples."""
    table = _read_table(Q, argument)
    if table.columns == columns:
        return table
    if len(table.values) == 0 and table.columns[:2] in ((0, None), (1, None)):  # [] has no width
        return Table(np.empty((0, columns.width)), columns, argument)
    check_columns(table.columns, columns, owner, argument)
    return table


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


def read_weights(
    weights: ArrayLike | None,
    n: int,
    argument: str = "sample_weight",
    *,
    allow_zero: bool = False,
    copy: bool = True,
) -> np.ndarray | None:
    """n non-negative weights, all zero only if `allow_zero`. Only a `copy` may be kept."""
    if weights is None:
        return None
    check_size(n, 1, argument)
    values = real_array(weights, argument)
    if values.ndim == 0:
        values = np.full(n, values)
    if values.shape != (n,):
        raise ValueError(f"{argument} has shape {values.shape}, but needs one value a row: ({n},).")
    values = np.array(values, dtype=np.float64) if copy else for_loops(values)
    low, high = weight_range(values)
    if not low >= 0:
        row = np.argmin(np.isfinite(values) & (values >= 0))
        kind = "NaN" if np.isnan(values[row]) else "negative" if values[row] < 0 else "infinity"
        raise ValueError(f"{argument} is {kind} at row {row}; weights must be finite and >= 0.")
    if high == 0 and not allow_zero:
        raise ValueError(f"{argument} is zero in every row; at least one weight must be positive.")
    return values


def check_total_weight(total: float) -> None:
    if total == math.inf:
        raise ValueError("sample_weight adds up to more than a float can hold; scale it down.")


def read_lengths(value: ArrayLike, d: int, argument: str) -> np.ndarray:
    """A positive length for each axis, from one number or d of them."""
    if isinstance(value, float) and 0 < value < math.inf:
        return np.full(d, value)
    lengths = np.array(real_array(value, argument), dtype=np.float64)
    if lengths.shape not in ((), (d,)):
        raise ValueError(
            f"{argument} must be a number or one for each of the {d} columns, "
            f"not an array of shape {lengths.shape}."
        )
    if not all(0 < length < math.inf for length in lengths.flat):
        raise ValueError(f"{argument} must be positive and finite, not {value!r}.")
    return np.full(d, lengths)


def read_count(value: Any, argument: str, minimum: int = 1) -> int:
    if type(value) is int and value >= minimum:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def read_fraction(value: Any, argument: str) -> float:
    if type(value) is float and 0 <= value <= 1:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{argument} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def read_choice(value: Any, choices: Collection[str], argument: str) -> str:
    if not isinstance(value, str) or value not in choices:
        options = ", ".join(map(repr, choices))
        raise ValueError(f"{argument} must be one of {options}, not {value!r}.")
    return value


def read_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a `Generator` or a `RandomState`, which it advances."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None, a seed or a NumPy generator, not {random_state!r}."
        ) from error


def real_array(data: Any, argument: str) -> np.ndarray:
    """`data` as an array of real numbers of any shape. A numeric array is not copied."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    held_as: type = type(data)
    array = _converter(held_as)(data, argument)
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold real numbers.")
    if kind == "O" or (kind == "U" and isinstance(data, list | tuple)):
        return _from_objects(np.asarray(data, dtype=object), argument, _column_names(data))
    raise ValueError(f"{argument} holds {_NOT_REAL.get(kind, array.dtype)}; it must hold numbers.")


def _read_table(data: Any, argument: str) -> Table:
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind == "f":  # the usual case
        return Table(data, _unnamed(data.shape[1]), argument)
    if isinstance(data, Table):  # one estimator handing rows to another, column names included
        return data
    values = real_array(data, argument)
    if values.ndim > 2:
        raise ValueError(f"{argument} must be 1-D or (rows, columns), not of shape {values.shape}.")
    if values.ndim == 2:
        return Table(values, Columns(values.shape[1], _column_names(data)), argument)
    name = getattr(data, "name", None)
    columns = Columns(1, None, name) if isinstance(name, str) else _unnamed(1)
    return Table(values.reshape(-1, 1), columns, argument)


def _column_names(data: Any) -> tuple[str, ...] | None:
    labels = getattr(
        data, "column_names" if hasattr(type(data), "column_names") else "columns", None
    )
    if labels is None:
        return None
    if getattr(getattr(labels, "dtype", None), "storage", None) == "pyarrow":
        labels = labels.array.__arrow_array__().to_pylist()  # several times quicker than pandas
    names = tuple(labels)
    return names if all(map(isinstance, names, itertools.repeat(str))) else None


def _pandas_frame(frame: Any, argument: str) -> np.ndarray:
    """A frame's array, without a box around each number if it has nullable or bool columns."""
    # Listing the columns' types takes longer than converting a small frame.
    if len(frame) <= _ROWS_CHEAP_TO_BOX and (values := frame.to_numpy()).dtype.kind == "f":
        return values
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


@functools.lru_cache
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
