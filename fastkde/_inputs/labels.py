"""Class labels of any type, as numbered classes, and the priors of those classes."""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastkde._inputs.by_label import by_label, has_labels, label_text
from fastkde._inputs.conversion import as_array, real_array
from fastkde._inputs.limits import check_size
from fastkde._inputs.tables import check_total_weight
from fastkde._runtime.bins import at
from fastkde._runtime.jit import compiled

_WIDEST_COUNTED = 1 << 13  # integer labels that span more are sorted


class Labels(NamedTuple):
    """Row i belongs to `classes[codes[i]]`. The classes are distinct and sorted."""

    classes: np.ndarray
    codes: np.ndarray

    def counts(self, weights: np.ndarray | None) -> np.ndarray:
        """The total weight of each class."""
        counts = np.bincount(self.codes, weights, len(self.classes)).astype(np.float64)
        check_total_weight(counts.max(initial=0.0))
        return counts

    def members(self) -> list[np.ndarray]:
        """The row numbers of each class, in order."""
        if len(self.classes) <= 4:  # a pass for each is quicker than a sort
            return [np.flatnonzero(self.codes == code) for code in range(len(self.classes))]
        narrow = self.codes.astype(np.min_scalar_type(len(self.classes)))  # for a radix sort
        ends = np.bincount(self.codes, minlength=len(self.classes)).cumsum()
        return np.split(np.argsort(narrow, kind="stable"), ends)[:-1]


def label_array(y: Any, argument: str = "y") -> np.ndarray:
    """`y` as an array in which each label keeps its type."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise _missing(argument, int(np.ma.getmaskarray(y).argmax()))
    values = as_array(y)
    if values.dtype.kind in "US" and isinstance(y, list | tuple):
        objects = np.asarray(y, dtype=object)  # NumPy would turn 1 and NaN into text
        if not all(issubclass(kind, str | bytes) for kind in set(map(type, objects.flat))):
            return objects
    return values


def read_labels(y: Any, n: int | None, argument: str = "y") -> Labels:
    """Number n labels, or any number of them if n is None."""
    values = label_array(y, argument)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or n not in (None, len(values)):
        raise ValueError(
            f"{argument} should be a 1d array with one label for each row of X, "
            f"not of shape {values.shape}." + ("" if n is None else f" X has {n} rows.")
        )
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold class labels.")
    check_size(len(values), 1, argument)
    labels = _number(values)
    for code, label in enumerate(labels.classes if values.dtype.kind in "fmMOT" else ()):
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise _missing(argument, int(np.argmax(labels.codes == code)))
        if isinstance(label, numbers.Real) and not isinstance(label, numbers.Integral):
            if float(label).is_integer():
                continue
            raise ValueError(
                f"Unknown label type: {argument} holds the continuous value {label} at row "
                f"{np.argmax(labels.codes == code)}. A class is a whole number, text or an object."
            )
    return labels


def join_classes(*classes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The union of some sets of classes, and where the members of each set are in it."""
    kinds = {part.dtype.kind for part in classes if len(part)}
    alike = len(kinds) == 1 or kinds <= set("biuf")
    parts = [part if alike else part.astype(object) for part in classes if len(part)]
    union, codes = _number(np.concatenate(parts or classes))
    return union, np.split(codes, np.cumsum([len(part) for part in classes]))[:-1]


def read_priors(priors: Any, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The prior of each class: its share of the weight, or as given in order or by label."""
    if priors is None:
        shares = counts / (counts.max(initial=0.0) or 1.0)
        return shares / (shares.sum() or 1.0)
    entries = [prior for _, prior in priors.items()] if has_labels(priors) else priors
    given = real_array(entries, "priors").astype(np.float64)
    if given.ndim != 1 or not ((given >= 0).all() and abs(given.sum() - 1) < 1e-6):
        raise ValueError(f"priors must be non-negative numbers that sum to 1, not {priors!r}.")
    # Labels may name classes that these samples lack.
    given = np.array(by_label(priors, list(classes), "priors", "class"), dtype=np.float64)
    if len(given) != len(classes):
        raise ValueError(f"priors has {len(given)} entries, but there are {len(classes)} classes.")
    if not given[counts > 0].any():
        raise ValueError("priors is 0 for every class that has samples.")
    return given / given.sum()


@contextlib.contextmanager
def naming_class(label: Any) -> Iterator[None]:
    """Put the class in the message of any error, which keeps its type."""
    try:
        yield
    except Exception as error:
        error.args = (f"In class {label_text(label)}: {error}",)
        raise


def _number(values: np.ndarray) -> Labels:
    kind = values.dtype.kind
    if kind in "biu" and len(values):
        classes, codes = np.empty(_WIDEST_COUNTED, np.int64), np.empty(len(values), np.int64)
        count = _number_integers(values.astype(np.int64), classes, codes)
        if count and (kind != "u" or classes[0] >= 0):  # the largest unsigned ones turn negative
            return Labels(classes[:count].astype(values.dtype), codes)
    if kind not in "OT":
        classes = np.unique(values)
        return Labels(classes, np.searchsorted(classes, values))
    items = values.tolist()
    distinct = list(dict.fromkeys(items))
    try:
        distinct = sorted(distinct)
    except TypeError:  # mixed types, or members of an enumeration
        distinct = sorted(distinct, key=lambda label: (type(label).__name__, repr(label)))
    code_of = {label: code for code, label in enumerate(distinct)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int64, len(items))
    return Labels(np.fromiter(distinct, object, len(distinct)), codes)


def _missing(argument: str, row: int) -> ValueError:
    return ValueError(f"{argument} has a missing label (NaN) at row {row}; drop or fill that row.")


@compiled
def _number_integers(values: np.ndarray, classes: np.ndarray, codes: np.ndarray) -> int:
    """Number (n,) integer labels by counting, which beats sorting. Returns how many are distinct.

    `classes` gets the distinct values in order, and `codes` each value's place among them. Returns
    0 if the values span more integers than `classes` has room for.
    """
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    if at(high) - at(low) >= at(len(classes)):
        return 0
    places, count = np.zeros(high - low + 1, np.int64), 0
    for i in range(len(values)):
        places[at(values[i] - low)] = 1
    for offset in range(len(places)):
        if places[offset]:
            classes[count], places[offset] = low + offset, count
            count += 1
    for i in range(len(values)):
        codes[i] = places[at(values[i] - low)]
    return count
