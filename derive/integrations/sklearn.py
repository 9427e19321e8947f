"""scikit-learn estimators for any model or transform.

`spec` is a catalog name, the path of a TOML file, a dict with a spec's keys, or a generated module.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy import special

from derive.errors import require
from derive.integrations._chosen_columns import ChosenColumns
from derive.integrations.modules import (
    SpecLike,
    from_toml,
    has_class_scores,
    model_module,
    portable,
    transform_from_json,
    transform_module,
)
from derive.integrations.two_classes import check_both_classes_count, class_codes
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.classes.result import ClassFit
from derive.runtime.classes.textbook import class_rows
from derive.runtime.curves.result import CurveFit
from derive.runtime.data.labels import label_column, label_places
from derive.runtime.data.validation import as_vector, check_each, check_support
from derive.runtime.links import LINKS
from derive.runtime.model import Curve, Model
from derive.runtime.ordered.fit import OrderedFit
from derive.runtime.problem.pointwise import PointwiseLoss
from derive.runtime.transforms.base import FittedTransform

require("sklearn", "sklearn")

from sklearn import base, pipeline  # noqa: E402
from sklearn.utils import metaestimators, multiclass, validation  # noqa: E402

__all__ = ["Classifier", "Gaussianizer", "Regressor", "negative_loss"]

_FLOATS = [np.float64, np.float32]


def _by_name(data: Any) -> Any:
    return {name: data[name] for name in data.columns} if hasattr(data, "columns") else data


class _Derived(base.BaseEstimator):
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


class _Linear(_Derived):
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
            options["data"] = _by_name(data)
        module = model_module(self.spec)
        X = self._named(X) if module.MODEL.curve is None else self._for_curve(X, module.MODEL.curve)
        self.fit_ = module.fit(X, y, sample_weight=sample_weight, **options)
        self.params_, self.n_iter_ = self.fit_.params, max(self.fit_.n_iter, 1)

    def _for_curve(self, X: Any, curve: Curve) -> Any:
        """Return the columns by name if the fit had any of the curve's names, and otherwise in order."""
        names = set(getattr(self, "feature_names_in_", ()))
        return self._named(X) if any(column.name in names for column in curve.columns) else X

    def _eta(self, X: Any) -> Vector:
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, reset=False)
        if isinstance(self.fit_, CurveFit):
            return self.fit_.predict(self._for_curve(X, self.fit_.curve))
        if isinstance(self.fit_, ClassFit):
            return self.fit_.scores(X)
        if isinstance(self.fit_, OrderedFit):  # scikit-learn's metrics take the columns in sorted order
            return self.fit_.log_probabilities(X)[:, np.argsort(self.fit_.classes)]
        return replace(self.fit_, link="identity").predict(X)


class Regressor(base.RegressorMixin, _Linear):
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
        X, y = validation.validate_data(self, X, y, accept_sparse="csr", dtype=_FLOATS, y_numeric=True)
        self._fit(X, y, sample_weight, data, cluster)
        self.coef_, self.intercept_ = self.fit_.coef, self.fit_.intercept
        if isinstance(self.fit_, CurveFit):
            self.coef_ = np.array(
                [self.params_[parameter.name] for parameter in self.fit_.curve.coefficients]
            )
        return self

    def predict(self, X: Any) -> Vector:
        """Return the regressed parameter, which need not be the mean of y."""
        eta = self._eta(X)
        with np.errstate(over="ignore"):
            return LINKS[self.fit_.link].inverse(eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = _model_if_known(self)
        tags.target_tags.positive_only = model is not None and model.support.low >= 0
        return tags


def _model_if_known(estimator: _Linear) -> Model | None:
    """Return an estimator's model. A faulty spec is for `fit` to report, not for a repr or a tag."""
    try:
        fitted = hasattr(estimator, "fit_")
        return (from_toml(estimator.fit_.spec) if fitted else model_module(estimator.spec)).MODEL
    except ValueError:
        return None


def _has_probabilities(estimator: _Linear) -> bool:
    model = _model_if_known(estimator)
    return model is None or model.likelihood or model.predicts.domain == "unit"


class Classifier(base.ClassifierMixin, _Linear):
    """A linear classifier under any likelihood or loss; by default, logistic regression.

    The spec sees y = 1 for `classes_[1]` and y = 0 for `classes_[0]`, or -1 if its support is "signed".
    A spec with support = "classes", such as "softmax", or "ordered" takes any number of classes.
    Parameters and attributes are `Regressor`'s, but `l2` is small and not zero, so that separable data has
    an answer.
    """

    def __init__(
        self,
        spec: SpecLike = "logistic",
        *,
        fixed: Mapping[str, float] | None = None,
        l1: float = 0.0,
        l2: float = 1e-4,
        fit_intercept: bool = True,
        cov: str | None = None,
        weight_type: str | None = None,
        tol: float = 1e-10,
        max_iter: int = 200,
    ) -> None:
        super().__init__(
            spec, fixed=fixed, l1=l1, l2=l2, fit_intercept=fit_intercept, cov=cov, tol=tol, max_iter=max_iter
        )
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Fit the model to any two labels, or a model of classes to two or more."""
        model = model_module(self.spec).MODEL
        is_binary = model.support.whole and model.support.high == 1
        if model.likelihood and not (is_binary or model.support.classes is not None):
            raise ValueError(
                f'Classifier needs a loss, or a density with support = "binary" or "signed", not {model.name}'
            )
        if model.curve is not None:
            raise ValueError(f"Classifier does not support curves, and {model.name} is one: use Regressor")
        if model.data:
            raise ValueError(
                f"Classifier does not support data columns, and {model.name} has {model.data[0].name!r}: "
                "use sample_weight, or the module's own fit"
            )
        declared = y if hasattr(y, "dtype") else None  # its type may give the order of its classes
        X, y = validation.validate_data(self, X, y, accept_sparse="csr", dtype=_FLOATS)
        multiclass.check_classification_targets(y)
        if model.ordered:
            self._fit(X, y if declared is None else declared, sample_weight, cluster=cluster)
            self.classes_ = np.sort(self.fit_.classes).astype(y.dtype)
            self.coef_, self.intercept_ = self.fit_.coef[np.newaxis], np.zeros(1)
            return self
        if has_class_scores(model):
            return self._fit_classes(X, y, sample_weight, cluster)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes: take the spec "
                '"softmax", or wrap this estimator in OneVsRestClassifier'
            )
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}, and two are needed")
        check_both_classes_count(model, self.fixed)
        self._fit(X, np.take(class_codes(model), codes), sample_weight, cluster=cluster)
        self.classes_ = classes
        self.coef_, self.intercept_ = self.fit_.coef[np.newaxis], np.array([self.fit_.intercept])
        return self

    def _fit_classes(self, X: Any, y: Any, sample_weight: Any, cluster: Any) -> Self:
        self._fit(X, y, sample_weight, cluster=cluster)
        self.classes_ = self.fit_.classes.astype(y.dtype)
        self.coef_, self.intercept_ = self.fit_.coef.T, self.fit_.intercept
        if (
            len(self.classes_) == 2
        ):  # scikit-learn then has one score, that of the second class over the first
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)
        return self

    def decision_function(self, X: Any) -> Vector:
        """Return `classes_[1]`'s log-odds; a signed loss's score; or how much lower its loss is.

        With more than two classes, return the score of each.
        """
        eta = self._eta(X)
        if eta.ndim == 2:
            return eta if eta.shape[1] > 2 else eta[:, 1] - eta[:, 0]
        model = from_toml(self.fit_.spec).MODEL
        if not model.likelihood and model.predicts.domain == "unit":
            return eta if self.fit_.link == "logit" else special.logit(LINKS[self.fit_.link].inverse(eta))
        if not model.likelihood and model.support.signed and model.predicts.domain == "real":
            return eta
        loss, (negative, positive) = PointwiseLoss(model, self.fit_.params), class_codes(model)
        return loss.value(negative, eta) - loss.value(positive, eta)

    def predict(self, X: Any) -> Any:
        """Return the class of each row."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    @metaestimators.available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Matrix:
        """Return the probability of each class."""
        scores = self.decision_function(X)
        return (
            special.softmax(scores, axis=1) if scores.ndim == 2 else special.expit(np.outer(scores, [-1, 1]))
        )

    @metaestimators.available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Matrix:
        """Return the logarithm of each class's probability."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = _model_if_known(self)
        tags.classifier_tags.multi_class = model is not None and model.support.classes is not None
        return tags


def negative_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None, data: Any = None) -> float:
    """Return minus the mean of the model's own loss, with no penalty: a value for `scoring`.

    `estimator` is a Regressor or a Classifier, a pipeline that ends in one, or a search over one.
    """
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, pipeline.Pipeline):
        features = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return negative_loss(estimator[-1], features, y, sample_weight, data)
    if not isinstance(estimator, _Linear):
        raise TypeError(f"negative_loss scores a Regressor or a Classifier, not {type(estimator).__name__}")
    eta, model = estimator._eta(X), from_toml(estimator.fit_.spec).MODEL
    if model.ordered:
        places = label_places(label_column(y), np.sort(estimator.fit_.classes).tolist()).astype(int)
        return float(np.average(eta[np.arange(len(eta)), places], weights=sample_weight))
    if has_class_scores(model):
        places = label_places(label_column(y), estimator.fit_.classes.tolist())
        losses = class_rows(model, 0, places, eta, *(estimator.params_[p.name] for p in model.parameters))
        return -float(np.average(losses, weights=sample_weight))
    if isinstance(estimator, Classifier):
        y = np.ravel(y)
        check_each(np.isin(y, estimator.classes_), y.astype(str), "y must hold the classes of the fit")
        negative, positive = class_codes(model)
        y = np.where(y == estimator.classes_[1], positive, negative)
    y = as_vector(y, "y", len(eta))
    check_support(y, model.support)
    loss = PointwiseLoss(model, estimator.params_, _by_name(data))
    return -float(np.average(loss.value(y, eta), weights=sample_weight))


class Gaussianizer(base.OneToOneFeatureMixin, base.TransformerMixin, _Derived):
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
        self.spec, self.fixed = spec, fixed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit each column."""
        X = validation.validate_data(
            self, X, dtype=_FLOATS, ensure_all_finite="allow-nan", ensure_min_samples=2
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
        X = validation.validate_data(self, X, dtype=_FLOATS, ensure_all_finite="allow-nan", reset=False)
        return self.transform_.transform(X)

    def inverse_transform(self, X: Any) -> Matrix:
        """Return the values whose scores these are. Named columns are matched by name."""
        validation.check_is_fitted(self)
        scores = validation.check_array(X, dtype=_FLOATS, ensure_all_finite=False)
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
