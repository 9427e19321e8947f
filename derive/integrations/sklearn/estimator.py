"""What the estimators share: a spec that clones and pickles, and the fit of a model."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from sklearn import base
from sklearn.utils import validation

from derive.integrations.modules import (
    SpecLike,
    from_toml,
    model_module,
    portable,
)
from derive.runtime.arrays import Vector
from derive.runtime.classes.result import ClassFit
from derive.runtime.curves.result import CurveFit
from derive.runtime.model import Curve, Model
from derive.runtime.ordered.fit import OrderedFit

FLOATS = [np.float64, np.float32]


def by_name(data: Any) -> Any:
    return {name: data[name] for name in data.columns} if hasattr(data, "columns") else data


class SpecEstimator(base.BaseEstimator):
    """An estimator that clones and pickles even when `spec` is a module."""

    spec: SpecLike

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, portable(value) if isinstance(value, ModuleType) else value)

    def _named(self, X: Any) -> Any:
        """Return a checked matrix under the names of the fit, for the messages and summaries to use."""
        if not hasattr(self, "feature_names_in_") or not isinstance(X, np.ndarray):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=self.feature_names_in_, copy=False)


class ModelEstimator(SpecEstimator):
    def __init__(
        self,
        spec: SpecLike = "gaussian",
        *,
        fixed: Mapping[str, float] | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        cov: str | None = None,
        weight_type: str | None = None,
        tol: float = 1e-10,
        max_iter: int = 200,
    ) -> None:
        self.spec, self.fixed, self.l1, self.l2 = spec, fixed, l1, l2
        self.fit_intercept, self.cov, self.tol, self.max_iter = fit_intercept, cov, tol, max_iter
        self.weight_type = weight_type

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def penalty(self) -> str | None:
        """The kind of penalty. From "l1", SelectFromModel learns to keep every coefficient that is not 0."""
        if self.l1 > 0:
            return "l1"
        return "l2" if self.l2 > 0 else None

    def _fit(self, X: Any, y: Any, sample_weight: Any, data: Any = None, cluster: Any = None) -> None:
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        keys = ("fixed", "l1", "l2", "fit_intercept", "cov", "tol", "max_iter")
        options = {key: getattr(self, key) for key in keys}
        if self.weight_type is not None:
            options["weight_type"] = self.weight_type
        if cluster is not None:
            options["cluster"] = cluster
        if data is not None:
            options["data"] = by_name(data)
        module = model_module(self.spec)
        X = self._named(X) if module.MODEL.curve is None else self._for_curve(X, module.MODEL.curve)
        self.fit_ = module.fit(X, y, sample_weight=sample_weight, **options)
        self.params_, self.n_iter_ = self.fit_.params, max(self.fit_.n_iter, 1)

    def _for_curve(self, X: Any, curve: Curve) -> Any:
        """Return the columns by name if the fit had any of the curve's names, and otherwise in order."""
        names = set(getattr(self, "feature_names_in_", ()))
        return self._named(X) if any(column.name in names for column in curve.columns) else X

    def _features(self, X: Any) -> Any:
        """Return new rows, checked, as the fit takes them."""
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        return self._for_curve(X, self.fit_.curve) if isinstance(self.fit_, CurveFit) else X

    def _eta(self, X: Any) -> Vector:
        X = self._features(X)
        if isinstance(self.fit_, CurveFit):
            return self.fit_.predict(X)
        if isinstance(self.fit_, ClassFit):
            return self.fit_.scores(X)
        if isinstance(self.fit_, OrderedFit):  # scikit-learn's metrics take the columns in sorted order
            return self.fit_.log_probabilities(X)[:, np.argsort(self.fit_.classes)]
        return replace(self.fit_, link="identity", domain="real").predict(X)


def model_if_known(estimator: ModelEstimator) -> Model | None:
    """Return an estimator's model. A faulty spec is for `fit` to report, not for a repr or a tag."""
    try:
        fitted = hasattr(estimator, "fit_")
        return (from_toml(estimator.fit_.spec) if fitted else model_module(estimator.spec)).MODEL
    except ValueError:
        return None
