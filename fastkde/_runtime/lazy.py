"""Attributes that are computed on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """As in `functools`, without the lock that Python 3.11 shares among all instances.

        That lock makes threads wait for each other's trees, and slows every small job.
        """

        def __init__(self, function):
            self._function = function

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            instance.__dict__[self._function.__name__] = value = self._function(instance)
            return value
