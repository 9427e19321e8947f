"""A model's own loss as a score, for searches and cross-validation."""

from typing import Any

import numpy as np
from sklearn import pipeline

from derive.integrations.modules import (
    from_toml,
    has_class_scores,
)
from derive.integrations.sklearn.classifier import Classifier
from derive.integrations.sklearn.estimator import ModelEstimator, by_name
from derive.integrations.two_classes import class_codes
from derive.runtime.classes.textbook import class_rows
from derive.runtime.data.labels import label_column, label_places
from derive.runtime.data.validation import as_vector, check_each, check_support
from derive.runtime.problem.pointwise import PointwiseLoss


def negative_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None, data: Any = None) -> float:
    """Return minus the mean of the model's own loss, with no penalty: a value for `scoring`.

    `estimator` is a Regressor or a Classifier, a pipeline that ends in one, or a search over one.
    """
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, pipeline.Pipeline):
        features = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return negative_loss(estimator[-1], features, y, sample_weight, data)
    if not isinstance(estimator, ModelEstimator):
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
    loss = PointwiseLoss(model, estimator.params_, by_name(data))
    return -float(np.average(loss.value(y, eta), weights=sample_weight))
