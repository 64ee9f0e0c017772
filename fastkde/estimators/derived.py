"""The marginal and conditional densities of a fitted estimator."""

from typing import Any, NoReturn, Self

import numpy as np

from fastkde._inputs.columns import Columns
from fastkde._models.conditional import Conditional
from fastkde._models.model import Model
from fastkde.estimators.questions import ModelDensity


class DerivedDensity(ModelDensity):
    """A marginal or a conditional of a fitted density, which answers all the same questions.

    It comes from `marginal` or `conditional`, and stays as it is if their model is fitted again.
    Its pickle holds that model's.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if the model's columns have names.
    """

    __module__ = "fastkde"  # the name in pickles

    _fitted: dict[str, Any]

    @classmethod
    def _of(cls, parent: ModelDensity, axes: np.ndarray, values: np.ndarray | None) -> Self:
        """The marginal of `axes`, or with `values` for them the conditional of the other axes."""
        # Fitting replaces attributes and never changes them, so a shallow copy stays as it is.
        kept: Any = object.__new__(type(parent))
        kept.__dict__.update(vars(parent))
        derived = cls()
        derived._fitted = {"parent": kept, "axes": axes, "values": values}
        derived._engine = derived._build_engine()
        columns = parent._columns
        left = axes if values is None else np.delete(np.arange(columns.width), axes)
        derived._remember_columns(columns.on_axes(left.tolist()))
        return derived

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> NoReturn:
        """Refuse, since this density has no parameters of its own."""
        raise TypeError(
            "A marginal or conditional density cannot be fitted. Fit the model that it came from, "
            "and ask that again."
        )

    def _build_engine(self) -> Model:
        parent, axes, values = (self._fitted[name] for name in ("parent", "axes", "values"))
        model: Model = parent._model
        return model.marginal(axes) if values is None else Conditional(model, axes, values)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not self.__sklearn_is_fitted__():
            return "DerivedDensity()"
        parent, axes, values = (self._fitted[name] for name in ("parent", "axes", "values"))
        columns: Columns = parent._columns
        labels = [columns.names[axis] if columns.names else axis for axis in axes.tolist()]
        if values is None:
            return f"{parent!r}.marginal({labels})"
        return f"{parent!r}.conditional({dict(zip(labels, values.tolist(), strict=True))})"
