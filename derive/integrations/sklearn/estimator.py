"""What the estimators share: a spec that clones and pickles, and the fit of a model."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import base, preprocessing
from sklearn.utils import validation

from derive.integrations.modules import (
    SpecLike,
    from_toml,
    model_module,
    portable,
)
from derive.integrations.uses import refuse_use
from derive.runtime.alerts import warn, warn_unless_converged
from derive.runtime.arrays import DesignMatrix, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import as_vector, check_row_order
from derive.runtime.fitting.residual_scale import SCALE_NAMES, target_scale
from derive.runtime.model import Curve, Model
from derive.runtime.result import Fit
from derive.runtime.results.blocks import outside_span_warning

FLOATS = [np.float64, np.float32]
_SCALE_ROWS = 2000  # enough for a median, and no cost beside the fit
STANDARDIZED_L2 = 1e-4  # enough to give separable classes an answer, and too little to move any other


def by_name(data: Any) -> Any:
    return {name: data[name] for name in data.columns} if hasattr(data, "columns") else data


class SpecEstimator(base.BaseEstimator):
    """An estimator that clones and pickles even when `spec` is a module."""

    spec: SpecLike

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, portable(value) if name == "spec" else value)

    def _named(self, X: Any) -> Any:
        """Return a checked matrix under the names of the fit, for the messages and summaries to use."""
        if not hasattr(self, "feature_names_in_") or not isinstance(X, np.ndarray):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=self.feature_names_in_, copy=False)


class ModelEstimator(SpecEstimator):
    """What a Regressor and a Classifier share: the parameters of a module's `fit`, and the call of it."""

    _searched: frozenset[str] = frozenset()  # the parameters that `set_params` has changed
    _target_scales: Mapping[str, float]  # of the training targets, for each `unit` that a setting may have

    def __init__(
        self,
        spec: SpecLike = "gaussian",
        *,
        fixed: Mapping[str, float] | None = None,
        l1: float = 0.0,
        l2: float | None = 0.0,
        fit_intercept: bool = True,
        cov: str | None = None,
        weight_type: str | None = None,
        tol: float = 1e-10,
        max_iter: int = 200,
    ) -> None:
        self.spec = spec
        self.fixed = fixed
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept
        self.cov = cov
        self.tol = tol
        self.max_iter = max_iter
        self.weight_type = weight_type

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as a search does for each candidate. A scorer then knows if their losses differ."""
        self._searched |= params.keys() & {"spec", "fixed"}
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def penalty(self) -> str | None:
        """The kind of penalty. From "l1", SelectFromModel learns to keep every coefficient that is not 0."""
        if self.l1 > 0:
            return "l1"
        return "l2" if self.l2 is None or self.l2 > 0 else None

    def _checked(self, X: Any, y: Any, numeric: bool, **with_rows: Any) -> tuple[Any, Any]:
        """Return X and y as arrays, which have lost any index that could show their rows to be mispaired."""
        check_row_order({"X": X, "y": y, **with_rows})
        return validation.validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS, y_numeric=numeric)

    def _fit(self, X: DesignMatrix, y: Any, sample_weight: Any, **given: Any) -> None:
        """Call the module's `fit`. Of the options that are `given`, those that are None are left out."""
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight", len(y))
        if weight is not None and not weight.any():
            raise ValueError("there are no rows to fit: every sample_weight is zero")
        keys = ("fixed", "l1", "l2", "fit_intercept", "cov", "tol", "max_iter")
        options = {key: getattr(self, key) for key in keys}
        given["weight_type"] = self.weight_type
        options |= {key: value for key, value in given.items() if value is not None}
        module = model_module(self.spec)
        refuse_use(module.MODEL, "scikit-learn")
        if self.l2 is None:
            options |= self._default_penalty(module.MODEL, X, weight)
        X = self._named(X) if module.MODEL.curve is None else self._for_curve(X, module.MODEL.curve)
        self.fit_ = module.fit(X, y, sample_weight=weight, **options)
        self.params_ = self.fit_.params
        self.n_iter_ = max(self.fit_.n_iter, 1)
        if module.MODEL.support.classes is None:
            targets = MemoryRows(Block((), {"y": as_vector(y, "y")}, weight)).sample(_SCALE_ROWS)
            self._target_scales = {unit: target_scale(targets, unit) for unit in SCALE_NAMES}

    def _default_penalty(self, model: Model, X: DesignMatrix, weight: Vector | None) -> dict[str, Any]:
        """Return the options of a small ridge on standardized columns, unless there is a penalty already."""
        if self.l1 or model.prior is not None:
            return {"l2": 0.0}
        sizes = None if weight is None else np.abs(weight)  # a negative weight is for `fit` to refuse
        spread = preprocessing.StandardScaler(with_mean=False).fit(X, sample_weight=sizes).scale_
        return {"l2": STANDARDIZED_L2, "penalty_factor": spread**2}

    def _for_curve(self, X: Any, curve: Curve) -> Any:
        """Return the columns by name if the fit had any of the curve's names, and otherwise in order."""
        names = set(getattr(self, "feature_names_in_", ()))
        return self._named(X) if any(column.name in names for column in curve.columns) else X

    def _features(self, X: Any) -> Any:
        """Return new rows, checked, as the fit takes them."""
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        return self._for_curve(X, self.fit_.curve) if self.fit_.curve is not None else X

    def _predicting(self, X: Any) -> Fit:
        """Return the fit that predicts these rows. scikit-learn needs a number for each of them."""
        if len(outside := self.fit_.on_x[0].rows_outside_span(X)):
            warn(outside_span_warning(outside, "arbitrary"))
        return self.fit_.extrapolating()

    def _eta(self, X: Any) -> Vector:
        X = self._features(X)
        fit = self._predicting(X)
        warn_unless_converged(fit.converged)
        if fit.classes is None or fit.has_class_scores:
            return fit.scores(X)
        return fit.log_probabilities(X)[:, np.argsort(fit.classes)]  # as scikit-learn's metrics take them


def model_if_known(estimator: ModelEstimator) -> Model | None:
    """Return an estimator's model. A faulty spec is for `fit` to report, not for a repr or a tag."""
    try:
        fitted = hasattr(estimator, "fit_")
        return (from_toml(estimator.fit_.spec) if fitted else model_module(estimator.spec)).MODEL
    except ValueError:
        return None
