"""A model's own loss as a score, for searches and cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from derive.integrations.modules import SpecLike, from_toml, model_module, portable
from derive.integrations.sklearn.classifier import Classifier
from derive.integrations.sklearn.estimator import ModelEstimator, by_name
from derive.integrations.two_classes import class_codes
from derive.integrations.uses import refuse_use
from derive.runtime.alerts import FitWarning, warn
from derive.runtime.arrays import Array, Vector
from derive.runtime.data.validation import as_vector, check_domain, check_each, check_row_order, check_support
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.problem.pointwise import PointwiseLoss
from derive.runtime.targets.class_functions import class_rows
from derive.runtime.targets.labels import label_column, label_places

_METADATA = ("sample_weight", "data")


@dataclass(frozen=True, eq=False)
class LossScorer:
    """Minus the mean of a loss, with no penalty: a value for `scoring`.

    By default the loss is each estimator's own. To compare candidates whose losses differ, hold one for all:
    `fixed` gives the values of its settings, and `spec` names another model's loss for a Regressor.
    """

    spec: SpecLike | None = None
    fixed: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    _requests: Mapping[str, bool | str | None] = field(default_factory=dict, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spec", portable(self.spec))

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, data: Any = None) -> float:
        """Score a Regressor or a Classifier, a pipeline that ends in one, or a search over one."""
        check_row_order({"X": X, "y": y, "sample_weight": sample_weight, "data": data})
        estimator = getattr(estimator, "best_estimator_", estimator)
        if isinstance(estimator, pipeline.Pipeline):
            features = estimator[:-1].transform(X) if len(estimator) > 1 else X
            return self(estimator[-1], features, y, sample_weight, data)
        if not isinstance(estimator, ModelEstimator):
            raise TypeError(f"a loss scores a Regressor or a Classifier, not {type(estimator).__name__}")
        if self.spec is None:
            losses = self._own_losses(estimator, X, y, data)
        elif isinstance(estimator, Classifier):
            raise ValueError("a scorer with a spec is for a Regressor: give a Classifier's only `fixed`")
        else:
            model = model_module(self.spec).MODEL
            refuse_use(model, "scikit-learn")
            if model.support.classes is not None:
                raise ValueError(f"{model.name} is a model of classes, which cannot score a Regressor")
            eta = LINKS[model.predicts.link].link(estimator.predict(X))
            losses = _row_losses(estimator, model, self._held(estimator, model, {}), eta, y, data)
        return -float(np.average(losses, weights=sample_weight))

    def _own_losses(self, estimator: ModelEstimator, X: Any, y: Any, data: Any) -> Vector:
        """Return each row's loss under the estimator's model, and warn if a search has changed that loss."""
        eta = estimator._eta(X)
        model = from_toml(estimator.fit_.spec).MODEL
        if model.likelihood:  # densities can be compared, whatever their parameters
            return _row_losses(
                estimator, model, self._held(estimator, model, estimator.params_), eta, y, data
            )
        # A setting that follows a candidate's residuals would flatter the candidate that overfits.
        scaled = estimator.fit_.params_note
        own = {name: value for name, value in estimator.params_.items() if name not in scaled}
        params = self._held(estimator, model, own)
        losses = _row_losses(estimator, model, params, eta, y, data)
        is_changed = "spec" in estimator._searched
        if "fixed" in estimator._searched and not is_changed:  # a prior's settings leave the loss as it is
            defaults = self._held(estimator, model, {})
            is_changed = not np.array_equal(losses, _row_losses(estimator, model, defaults, eta, y, data))
        if is_changed:
            warn(
                FitWarning(
                    "each candidate is scored by a loss of its own, and different losses or settings cannot "
                    "be compared. Hold one loss for all, with scoring=LossScorer(spec, fixed={...})"
                )
            )
        return losses

    def _held(self, estimator: ModelEstimator, model: Model, own: Mapping[str, float]) -> dict[str, float]:
        """Return the loss's parameters: the scorer's, else the estimator's `own`, else the defaults."""
        parameters = {parameter.name: parameter for parameter in model.parameters}
        for name, value in self.fixed.items():
            if name not in parameters:
                raise ValueError(f"the scorer's fixed names {name!r}, which is no parameter of {model.name}")
            check_domain(value, parameters[name])
        params = {**own, **self.fixed}
        for name in parameters.keys() - params.keys():
            default, unit = parameters[name].value, parameters[name].unit
            if default is None:
                raise ValueError(f"the scorer needs a value of {name!r} in `fixed`")
            params[name] = default * estimator._target_scales[unit] if unit else default
        return params

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Return a scorer that asks for `sample_weight` and `data` as given. By default it asks for both."""
        if unknown := requests.keys() - _METADATA:
            raise TypeError(f"a loss takes sample_weight and data, not {min(unknown)}")
        return replace(self, _requests={**self._requests, **requests})

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what scikit-learn should route to this scorer."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in _METADATA:
            request.score.add_request(param=name, alias=self._requests.get(name, True))
        return request


negative_loss = LossScorer()


def _row_losses(
    estimator: ModelEstimator, model: Model, params: Mapping[str, float], eta: Array, y: Any, data: Any
) -> Vector:
    """Return each row's loss, given (m,) or (m, K) scores, or the log-probabilities of ordered classes."""
    if model.ordered:
        places = label_places(label_column(y), np.sort(estimator.fit_.classes).tolist()).astype(int)
        return -eta[np.arange(len(eta)), places]
    if model.has_class_scores:
        places = label_places(label_column(y), estimator.fit_.classes.tolist())
        return class_rows(model, 0, places, eta, *(params[p.name] for p in model.parameters))
    if isinstance(estimator, Classifier):
        y = np.ravel(y)
        check_each(np.isin(y, estimator.classes_), y.astype(str), "y must hold the classes of the fit")
        negative, positive = class_codes(model)
        y = np.where(y == estimator.classes_[1], positive, negative)
    y = as_vector(y, "y", len(eta))
    check_support(y, model.support)
    return PointwiseLoss(model, params, by_name(data)).value(y, eta)
