"""A transform of its own choosing for each column of a matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from derive.integrations.choosing import FEWEST_ROWS, choose
from derive.integrations.modules import transform_from_json, transform_module
from derive.runtime.arrays import Matrix
from derive.runtime.transforms.base import FittedTransform


def _fit_column(x: pd.Series) -> FittedTransform:
    return transform_module("empirical").fit(x) if x.count() < FEWEST_ROWS else choose(x).fitted


@dataclass(frozen=True)
class ChosenColumns:
    """Fitted transforms of one column each, applied together. Each may be of another family."""

    columns: tuple[FittedTransform, ...]

    @classmethod
    def fit(cls, X: Any) -> Self:
        table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
        return cls(tuple(_fit_column(x) for _, x in table.items()))

    @classmethod
    def from_texts(cls, texts: list[str]) -> Self:
        return cls(tuple(map(transform_from_json, texts)))

    @property
    def params(self) -> list[dict[str, float]]:
        return [column.params for column in self.columns]

    def transform(self, X: Any) -> Matrix:
        return np.column_stack([column.transform(x) for column, x in self._paired(X)])

    def log_jacobian(self, X: Any) -> Matrix:
        return np.column_stack([column.log_jacobian(x) for column, x in self._paired(X)])

    def inverse(self, Z: Any) -> Matrix:
        return np.column_stack([column.inverse(z) for column, z in self._paired(Z)])

    def _paired(self, X: Any) -> Any:
        """Return each transform with its values: by name if X has those of the fit, else by position."""
        names = [name for column in self.columns for name in column.features or ()]
        if set(getattr(X, "columns", ())) == set(names):
            X = X[names]
        table = np.asarray(X, dtype=float)
        if table.shape[1:] != (len(self.columns),):
            raise ValueError(f"X has the shape {table.shape}, but the fit has {len(self.columns)} column(s)")
        return zip(self.columns, table.T, strict=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChosenColumns.from_texts, ([column.to_json() for column in self.columns],)
