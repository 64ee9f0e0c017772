"""Lending the drop-ins' methods to the classes that they stand in for."""

import threading
from typing import Any, Self

from fastkde.compat import scipy_kde, sklearn_kde

_LOANS = [
    (scipy_kde.gaussian_kde, scipy_kde.Original, scipy_kde.LENT),
    (sklearn_kde.KernelDensity, sklearn_kde.Original, sklearn_kde.LENT),
]
_ABSENT = object()
_lock = threading.RLock()
_active: set[Acceleration] = set()
_replaced: list[tuple[type, str, Any]] = []


class Acceleration:
    """One call of `accelerate`, in force until `undo` or the end of its `with` block."""

    def undo(self) -> None:
        """End this call's effect. The originals return once every call has been undone."""
        with _lock:
            _active.discard(self)
            if not _active and _replaced:
                _restore()

    def __enter__(self) -> Self:
        with _lock:
            if not _active:
                _lend()
            _active.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def accelerate() -> Acceleration:
    """Speed up SciPy's `gaussian_kde` and scikit-learn's `KernelDensity` in place.

    The classes themselves change, in every thread of this process. So code that imported them
    earlier gains too, and so do their subclasses and the models that are already fitted. Those
    models work, and their pickles open, without fastkde.

    Returns
    -------
    Acceleration
        Ignore it to keep the effect, call its ``undo()``, or use it in a ``with`` statement. Calls
        nest, and may be undone in any order.

    Examples
    --------
    >>> from scipy.stats import gaussian_kde
    >>> with accelerate():
    ...     gaussian_kde([-1, 0, 1], bw_method=1)(0).round(4)
    array([0.2943])
    """
    return Acceleration().__enter__()


def _lend() -> None:
    for ours, original, names in _LOANS:
        for name in names:
            _replaced.append((original, name, vars(original).get(name, _ABSENT)))
            setattr(original, name, vars(ours)[name])


def _restore() -> None:
    while _replaced:
        original, name, member = _replaced.pop()
        if member is _ABSENT:
            delattr(original, name)
        else:
            setattr(original, name, member)
    scipy_kde.release()
    sklearn_kde.release()
