"""The transformer of columns to normal scores."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn import base
from sklearn.utils import validation

from derive.integrations.modules import (
    SpecLike,
    transform_from_json,
    transform_module,
)
from derive.integrations.sklearn.chosen_columns import ChosenColumns
from derive.integrations.sklearn.estimator import (
    FLOATS,
    SpecEstimator,
)
from derive.runtime.arrays import Matrix
from derive.runtime.transforms.base import FittedTransform


class Gaussianizer(base.OneToOneFeatureMixin, base.TransformerMixin, SpecEstimator):
    """An increasing map of each column to N(0, 1); by default, the empirical one. NaN passes through.

    Parameters
    ----------
    spec : a transform's catalog name, a path, a dict with a spec's keys, or a generated module; or "auto",
        which chooses for each column
    fixed : holds a parameter or changes a setting, with one number or one for each column

    Attributes
    ----------
    params_ : each parameter, with one value for each column
    transform_ : the fitted transform, with `log_jacobian` and `to_json`

    Under "auto", `params_` is a list of dicts, and `transform_.columns` holds each column's fitted transform.
    """

    def __init__(self, spec: SpecLike = "empirical", *, fixed: Mapping[str, Any] | None = None) -> None:
        self.spec = spec
        self.fixed = fixed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit each column."""
        X = validation.validate_data(
            self, X, dtype=FLOATS, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        if self.spec != "auto":
            self.transform_ = transform_module(self.spec).fit(self._named(X), fixed=self.fixed)
        elif self.fixed:
            raise ValueError('`fixed` needs a named transform, and "auto" chooses among several')
        else:
            self.transform_ = ChosenColumns.fit(self._named(X))
        self.params_ = self.transform_.params
        return self

    def transform(self, X: Any) -> Matrix:
        """Return the normal scores."""
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, dtype=FLOATS, ensure_all_finite="allow-nan", reset=False)
        return self.transform_.transform(X)

    def inverse_transform(self, X: Any) -> Matrix:
        """Return the values whose scores these are. Named columns are matched by name."""
        validation.check_is_fitted(self)
        scores = validation.check_array(X, dtype=FLOATS, ensure_all_finite=False)
        return self.transform_.inverse(X if hasattr(X, "columns") else scores)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(state.get("transform_"), FittedTransform):  # it holds its module's functions
            state["transform_"] = self.transform_.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(state.get("transform_"), str):
            self.transform_ = transform_from_json(state["transform_"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
