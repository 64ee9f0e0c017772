"""What the kernel estimators share, in flat space and on the sphere."""

from typing import Any, Self

from fastkde._inputs.columns import Columns
from fastkde._models.model import Model
from fastkde.estimators.base import Density


class KernelEstimator(Density):
    """A density whose `_engine` is built from the plain values in `_fitted`.

    Those include `early_calls`, which rows are `present` with some weight (None if all are), and
    the `absent_points`.
    """

    _fitted: dict[str, Any]

    def _adopt(self, model: Model, fitted: dict[str, Any], columns: Columns) -> Self:
        """Become fitted. A model that holds no samples needs only its estimate in `fitted`."""
        self._engine, self._fitted = model, fitted
        self._remember_columns(columns)
        return self

    def _use_call_history(self, early_calls: dict[int, float]) -> None:
        """Replace the record of earlier calls, by which a fitted model chooses its sum method."""
        if self.__sklearn_is_fitted__():
            self._fitted = {**self._fitted, "early_calls": early_calls}
            self._engine = self._build_engine()
