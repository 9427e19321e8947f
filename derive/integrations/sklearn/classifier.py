"""The estimator of two classes or more, ordered or not."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn import base
from sklearn.utils import metaestimators, multiclass

from derive.integrations.modules import (
    SpecLike,
    from_toml,
    model_module,
)
from derive.integrations.sklearn.estimator import (
    ModelEstimator,
    model_if_known,
)
from derive.integrations.two_classes import check_both_classes_count, class_codes
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import check_row_order
from derive.runtime.links import LINKS
from derive.runtime.problem.pointwise import PointwiseLoss


def _has_probabilities(estimator: ModelEstimator) -> bool:
    model = model_if_known(estimator)
    return model is None or model.likelihood or model.predicts.domain == "unit"


def _levels_of(y: Any, levels: Sequence[Any] | None) -> Sequence[Any] | None:
    """Return the levels as y spells them.

    `cross_val_predict` and the ensembles replace each label by its place among the sorted labels.
    """
    if levels is None or isinstance(levels, str) or y.dtype.kind not in "iu":
        return levels
    codes = np.unique(y).tolist()
    if all(code in list(levels) or str(code) in list(levels) for code in codes):
        return levels
    if codes[0] < 0 or codes[-1] != len(levels) - 1:
        raise ValueError(
            f"y holds {codes[0]} to {codes[-1]}, which are neither the levels nor the codes of all "
            f"{len(levels)} of them: list in levels just the classes that the data has"
        )
    return np.unique(np.asarray(levels), return_inverse=True)[1].tolist()


class Classifier(base.ClassifierMixin, ModelEstimator):
    """A linear classifier under any likelihood or loss; by default, logistic regression.

    The spec sees y = 1 for `classes_[1]` and y = 0 for `classes_[0]`, or -1 if its support is "signed".
    A spec with support = "classes", such as "softmax", or "ordered" takes any number of classes.
    Parameters and attributes are `Regressor`'s, and `levels` lists ordered classes from the lowest up.
    With no `l1`, `l2` or prior, the standardized columns get a small ridge, so that separable data has an
    answer in any units.
    """

    def __init__(
        self,
        spec: SpecLike = "logistic",
        *,
        fixed: Mapping[str, float] | None = None,
        levels: Sequence[Any] | None = None,
        l1: float = 0.0,
        l2: float | None = None,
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
        self.levels = levels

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
        if self.levels is not None and not model.ordered:
            raise ValueError(f"levels is for ordered classes, and those of {model.name} have no order")
        declared = y if hasattr(y, "dtype") else None  # its type may give the order of its classes
        X, y = self._checked(X, y, False, sample_weight=sample_weight, cluster=cluster)
        multiclass.check_classification_targets(y)
        if model.ordered:
            levels = _levels_of(y, self.levels)
            self._fit(X, y if declared is None else declared, sample_weight, cluster=cluster, levels=levels)
            self.classes_ = np.sort(self.fit_.classes).astype(y.dtype)
            self.coef_ = self.fit_.coef[np.newaxis]
            self.intercept_ = np.zeros(1)
            return self
        if model.has_class_scores:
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

    def _fit_classes(self, X: Matrix, y: Any, sample_weight: Any, cluster: Any) -> Self:
        self._fit(X, y, sample_weight, cluster=cluster)
        self.classes_ = self.fit_.classes.astype(y.dtype)
        self.coef_, self.intercept_ = self.fit_.coef.T, self.fit_.intercept
        if len(self.classes_) == 2:  # scikit-learn then has one score, of the second class over the first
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
        loss = PointwiseLoss(model, self.fit_.params)
        negative, positive = class_codes(model)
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = model_if_known(self)
        tags.classifier_tags.multi_class = model is not None and model.support.classes is not None
        tags.classifier_tags.poor_score = model is not None and model.ordered  # on classes with no order
        return tags
