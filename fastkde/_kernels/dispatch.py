"""Each of the `Formulas`, as one compiled function of any kernel's `Shape`.

The shape's code is tested inside the loops. The branch always goes the same way, so it costs
nothing measurable, and one compilation serves every kernel.
"""

from collections.abc import Callable
from typing import Any

from fastkde._kernels.base import RadialKernel, Shape
from fastkde._kernels.catalogue import KERNELS
from fastkde._runtime.jit import helper, inline

_FORMULAS = {k.shape.code: k.formulas for k in KERNELS.values() if isinstance(k, RadialKernel)}
_UNKNOWN = "No kernel with this code has this formula."


def _with_case(code: int, formula: Any, others: Any) -> Any:
    def select(shape: Shape, *args: Any) -> Any:
        return formula(shape, *args) if shape.code == code else others(shape, *args)

    def only(shape: Shape, *args: Any) -> Any:
        if shape.code != code:
            raise ValueError(_UNKNOWN)
        return formula(shape, *args)

    return inline(only if others is None else select)


def _switch(name: str) -> Callable[..., Any]:
    switch: Any = None
    for code, formulas in sorted(_FORMULAS.items(), reverse=True):
        if (formula := getattr(formulas, name)) is not None:
            switch = _with_case(code, formula, switch)
    return switch


log2_value = _switch("log2_value")
compact_value = _switch("compact_value")
cubic_sum = _switch("cubic_sum")
mass_below = _switch("mass_below")
has_series = _switch("has_series")
differentiate = _switch("differentiate")
_lower_mass_between = _switch("mass_between")


@helper
def mass_between(shape: Shape, a: float, b: float, width: float) -> float:
    """The mass of any interval, which is mirrored if need be to lean towards the lower tail."""
    if a > -b:
        a, b = -b, -a
    return _lower_mass_between(shape, a, b, width)
