"""The estimator of a numeric target."""

from typing import Any, Self

import numpy as np
from sklearn import base

from derive.integrations.modules import (
    model_module,
)
from derive.integrations.sklearn.estimator import ModelEstimator, by_name, model_if_known
from derive.runtime.arrays import Vector
from derive.runtime.data.validation import check_row_order


class Regressor(base.RegressorMixin, ModelEstimator):
    """A linear model or a curve, under any loss or likelihood; by default, least squares.

    Parameters
    ----------
    spec : a catalog name, a path, a dict with a spec's keys, or a generated module
    fixed : holds a parameter or changes a setting, as in {"nu": 4}
    l1, l2 : the penalty l1*|W|_1 + l2/2*|W|^2 on the weighted mean loss
    fit_intercept, cov, weight_type, tol, max_iter : as in the module's `fit`; standard errors need cov="auto"

    Attributes
    ----------
    coef_, intercept_ : on the link scale; for a curve, its coefficients in the formula's order, and 0
    params_ : the other parameters, by name
    fit_ : the whole `Fit`, with `summary()`
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, data: Any = None, cluster: Any = None) -> Self:
        """Fit the model. A whole-number weight equals repeating the row.

        `data` holds the formula's data columns: a dict, or a DataFrame, which cross-validation can split.
        `cluster` has a label for each row, for the standard errors.
        """
        if (model := model_module(self.spec).MODEL).support.classes is not None:
            raise ValueError(f"{model.name} is a model of classes: use Classifier")
        X, y = self._checked(X, y, True, sample_weight=sample_weight, data=data, cluster=cluster)
        self._fit(X, y, sample_weight, data=by_name(data), cluster=cluster)
        self.coef_, self.intercept_ = self.fit_.coef, self.fit_.intercept
        if self.fit_.curve is not None:
            self.coef_ = np.array(
                [self.params_[parameter.name] for parameter in self.fit_.curve.coefficients]
            )
        return self

    def predict(self, X: Any) -> Vector:
        """Return the regressed parameter, which need not be the mean of y."""
        features = self._features(X)
        return self._predicting(features).predict(features)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² of `predict`."""
        check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = model_if_known(self)
        tags.target_tags.positive_only = model is not None and model.support.low >= 0
        return tags
