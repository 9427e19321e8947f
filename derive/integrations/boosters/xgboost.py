"""The objective for XGBoost."""

from typing import Any

import numpy as np

from derive.errors import require
from derive.integrations.boosters.callers import held_by_caller
from derive.integrations.boosters.class_scores import ClassScores
from derive.integrations.boosters.objective import FOR_CLASSES, FOR_OUTPUTS, Objective, is_from_estimator
from derive.integrations.boosters.output_scores import OutputScores
from derive.runtime.arrays import Vector

# XGBoost makes no split that gains less than 1e-6. With residuals of this size, that is 1% of a row's loss.
_SMALL_RESIDUAL = 1e-2
_LARGEST_ROW_WEIGHT = 2.0**90  # a sum of them must stay within float32


class XGBoostObjective(Objective):
    """A model as an objective for `xgboost.train`.

        objective = XGBoostObjective("huber", y)
        booster = xgboost.train(objective.params, data, 100, obj=objective, custom_metric=objective.metric)
        objective.predict(booster, X)

    `start` is the best constant score, and `model_params` holds the model's other parameters. With an
    offset, give each DMatrix `base_margin=objective.start + offset`. For a target in small units, a row
    counts as `row_weight` towards `min_child_weight` and `reg_lambda`.
    """

    _margin = "base_margin"

    def _row_weight_for(self, residual: float) -> float:
        """Return a power of 4 that lifts the gains of splits to what they are in units of the residual."""
        if residual >= _SMALL_RESIDUAL:
            return 1.0
        return min(4.0 ** round(-np.log2(residual)), _LARGEST_ROW_WEIGHT)

    @property
    def params(self) -> dict[str, Any]:
        """The starting score and the leaf settings, to merge with your own."""
        params = {**self._score_params, "disable_default_eval_metric": True}
        if self.row_weight != 1:  # XGBoost's defaults are one row each
            params |= {"min_child_weight": self.row_weight, "reg_lambda": self.row_weight}
        return params

    @property
    def _score_params(self) -> dict[str, Any]:
        return {"base_score": self.start, "max_delta_step": self._max_step}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        if not is_from_estimator(data):
            return self.derivatives(*self._rows(scores, data))
        matrix = held_by_caller(require("xgboost", "xgboost").DMatrix)
        return self.derivatives(
            *((scores, data, sample_weight) if matrix is None else self._rows(data, matrix))
        )

    def derivatives(self, y: Any, eta: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        """Return the weighted slope and a positive curvature of each row, at scores on the link scale."""
        if held_by_caller(require("xgboost", "xgboost").XGBClassifier) is not None:
            raise ValueError(
                "XGBClassifier is not supported, as it takes the start for a probability and the scores for "
                "log-odds: use XGBRegressor or train, and objective.predict for the probabilities"
            )
        return super().derivatives(y, eta, sample_weight)

    def metric(self, scores: Any, data: Any) -> tuple[str, float]:
        """The mean loss, for `custom_metric`. Lower is better."""
        # XGBoost maximizes a metric whose name starts as those of its ranking metrics do.
        return f"loss_{self.name}", self.mean_loss(*self._rows(scores, data))

    def _scores(self, booster: Any, X: Any, offset: Any, options: dict[str, Any]) -> Any:
        booster, X = _booster_and_matrix(booster, X, options)
        own_margin = X.get_base_margin()
        if offset is None and len(own_margin):
            self._check_margin(own_margin, X.get_label())
        else:
            first = self._first_scores(offset, X.num_row())
            if offset is not None:
                X.set_base_margin(first)
        try:
            return booster.predict(X, output_margin=True, **options).astype(float)
        finally:
            if offset is not None:
                X.set_base_margin(own_margin)  # the DMatrix may be the caller's

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        labels = data.get_label()
        margin = data.get_base_margin()
        weight = data.get_weight()
        self._check_margin(margin if len(margin) else None, labels)
        return labels, scores, weight if len(weight) else None


class _XGBoostColumns(XGBoostObjective):
    """A tree a round for each column of scores. XGBoost's scores begin at 0, and the start is added here."""

    @property
    def _score_params(self) -> dict[str, Any]:
        return {"num_class": np.size(self.start), "base_score": 0.0}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        if is_from_estimator(data):
            raise ValueError(
                "XGBClassifier is not supported for this model, nor is XGBRegressor, as they would predict "
                "without the start: use train"
            )
        return self.derivatives(*self._rows(scores, data))

    def _scores(self, booster: Any, X: Any, offset: Any, options: dict[str, Any]) -> Any:
        booster, X = _booster_and_matrix(booster, X, options)
        scores = booster.predict(X, output_margin=True, **options)
        return self._with_start(scores, X.get_base_margin() if offset is None else offset)

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        weight = data.get_weight()
        return (
            data.get_label(),
            self._with_start(scores, data.get_base_margin()),
            weight if len(weight) else None,
        )


class _XGBoostClasses(ClassScores, _XGBoostColumns):
    """The objective for a model of classes."""


class _XGBoostOutputs(OutputScores, _XGBoostColumns):
    """The objective for several outputs, data columns or censored rows."""

    @property
    def params(self) -> dict[str, Any]:
        return super().params | self._shrinkage


FOR_CLASSES[XGBoostObjective] = _XGBoostClasses
FOR_OUTPUTS[XGBoostObjective] = _XGBoostOutputs


def _booster_and_matrix(booster: Any, X: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Return XGBoost's own types, and put the best round of an early stop among the options of `predict`."""
    xgboost = require("xgboost", "xgboost")
    missing = getattr(booster, "missing", None)
    if isinstance(booster, xgboost.XGBModel):
        booster = booster.get_booster()
    if booster.attr("best_iteration") is not None:
        options.setdefault("iteration_range", (0, booster.best_iteration + 1))
    if not isinstance(X, xgboost.DMatrix):
        X = xgboost.DMatrix(X, missing=missing, enable_categorical=True)
        if X.feature_names is None:  # an array's columns are taken in order, as the estimators take them
            X.feature_names = booster.feature_names
    return booster, X
