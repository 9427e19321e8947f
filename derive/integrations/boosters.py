"""Any model as a custom objective for XGBoost or LightGBM. The trees take the place of X @ W + b.

For a model of classes, give the booster `objective.labels(y)`. `predict` then returns (m, K) probabilities.
"""

import warnings
from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np

from derive.errors import require
from derive.integrations._booster_classes import ClassScores
from derive.integrations._booster_curvature import distances, is_canonical, safe_curvature, sample_rows
from derive.integrations._booster_rows import TrainingRows, equal_as_singles
from derive.integrations.modules import SpecLike, from_toml, has_class_scores, model_module
from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_vector, check_support
from derive.runtime.links import LINKS
from derive.runtime.problem.pointwise import PointwiseLoss

__all__ = ["LightGBMObjective", "XGBoostObjective"]

# XGBoost makes no split that gains less than 1e-6. With residuals of this size, that is 1% of a row's loss.
_SMALL_RESIDUAL = 1e-2
_LARGEST_ROW_WEIGHT = 2.0**90  # a sum of them must stay within float32


class _Objective:
    _margin: str  # the library's name for the scores that its trees add to
    # The defaults serve objectives that were pickled without them.
    _training = TrainingRows()
    row_weight = 1.0

    def __init__(
        self,
        spec: SpecLike,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        """Fit the model with no features to the training targets, for the start and the other parameters.

        `spec` is a catalog name, a path, a dict with a spec's keys, or a generated module. `fixed` holds a
        parameter or changes a setting. Give the booster the same weights.
        """
        model = model_module(spec).MODEL
        if model.curve is not None:
            raise ValueError(f"{model.name} is a curve, which boosters do not support: give them its family")
        if model.prior is not None:
            raise ValueError(
                f"{model.name} has a prior, which boosters do not support: trees have no weights"
            )
        if model.data:
            raise ValueError(
                f"the boosters do not support data columns, and {model.name} has {model.data[0].name!r}: "
                "a booster passes its objective only the label and the weight of a row"
            )
        y = as_vector(y, "y")
        options = {"sample_weight": sample_weight, "offset": offset, "fixed": fixed, "cov": None}
        constant = model_module(spec).fit(np.empty((len(y), 0)), y, **options)
        self._spec, self._has_offset = constant.spec, offset is not None
        self.name: str = constant.model
        self.start: float = constant.intercept
        self.model_params: dict[str, float] = constant.params
        loss = self._loss
        self._canonical = is_canonical(loss, y, self.start)
        # No leaf need go further than the farthest row. Newton's step on a parabola never does.
        rows = np.r_[sample_rows(len(y)), y.argmin(), y.argmax()]
        first = self._first_scores(offset, len(y))
        away = distances(loss, y[rows], first[rows])
        self._max_step = (
            0.0 if loss.model.structure.least_squares else float(away[np.isfinite(away)].max(initial=0.0))
        )
        weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        self._training = TrainingRows.of(y, weight, first, loss.model.support)
        # Tied targets count once, lest a mass of zeros at the start pass for small units.
        distinct = away[np.unique(y[rows], return_index=True)[1]]
        if self._counts_rows and np.isfinite(distinct).any():
            self.row_weight = self._row_weight_for(float(np.median(distinct[np.isfinite(distinct)])))

    @wraps(__init__, assigned=())  # so that help shows the arguments
    def __new__(cls, spec: SpecLike | None = None, *arguments: Any, **options: Any) -> Any:
        has_classes = spec is not None and has_class_scores(model_module(spec).MODEL)  # None: it is unpickled
        return super().__new__(_FOR_CLASSES.get(cls, cls) if has_classes else cls)

    def _row_weight_for(self, residual: float) -> float:
        """Return the curvature of an average row, given the size of a typical residual."""
        return 1.0

    @property
    def _counts_rows(self) -> bool:
        """Whether the curvature is scaled, so that the boosters' leaf settings count rows in any units."""
        return not self._canonical or bool(self._loss.model.structure.least_squares)

    @property
    def _loss(self) -> PointwiseLoss:
        return PointwiseLoss(from_toml(self._spec).MODEL, self.model_params)

    def _first_scores(self, offset: Any, rows: int) -> Vector:
        if self._has_offset != (offset is not None):
            raise ValueError("give an offset both when the objective is made and in predict, or in neither")
        return self.start + (np.zeros(rows) if offset is None else as_vector(offset, "offset", rows))

    def derivatives(self, y: Any, eta: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        """Return the weighted slope and a positive curvature of each row, at scores on the link scale."""
        loss, y, eta = self._loss, self._targets(y), as_vector(eta, "eta")
        if self._training.weighted and sample_weight is None:
            problem = "the objective was made with sample_weight, but the booster's data has no weights"
            warnings.warn(f"{problem}, so the trees ignore them: give it the same ones", FitWarning, 2)
        slope, curvature = loss.slope_and_curvature(y, eta)
        if not np.isfinite(slope).all():
            raise ValueError(f"the slope of {self.name} has overflowed: take a smaller learning rate")
        if not self._canonical:
            curvature = safe_curvature(loss, y, eta, slope, curvature, self.start)
        scale = self.row_weight / curvature.mean() if self._counts_rows else 1.0
        weight = scale if sample_weight is None else scale * as_vector(sample_weight, "sample_weight", len(y))
        return slope * weight, curvature * weight

    def mean_loss(self, y: Any, eta: Any, sample_weight: Any = None) -> float:
        """Return the weighted mean of the model's whole loss, at scores on the link scale."""
        loss, y = self._loss, self._targets(y)
        return float(np.average(loss.value(y, as_vector(eta, "eta", len(y))), weights=sample_weight))

    def _targets(self, labels: Any) -> Vector:
        support = self._loss.model.support
        y = as_vector(self._training.targets(labels, support), "y")
        check_support(y, support)
        return y

    def _check_margin(self, margin: Vector | None, labels: Any) -> None:
        """Refuse first scores other than those that `predict` will add the trees to."""
        demand = f"the booster's data needs {self._margin}=objective.start + offset"
        if not self._has_offset:
            if margin is not None and not equal_as_singles(margin, self.start):
                raise ValueError(
                    f"the booster's data has its own {self._margin}, which predict would not know of: "
                    f"make the objective with offset=, and then {demand}"
                )
        elif margin is None:
            raise ValueError(f"with an offset, {demand}")
        elif self._training.are(labels) and not self._training.start_at(margin):
            raise ValueError(f"with an offset, {demand}, but its {self._margin} is something else")

    def _prediction(self, eta: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return LINKS[self._loss.model.predicts.link].inverse(eta)


class XGBoostObjective(_Objective):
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
        params = {
            "base_score": self.start,
            "max_delta_step": self._max_step,
            "disable_default_eval_metric": True,
        }
        if self.row_weight != 1:  # XGBoost's defaults are one row each
            params |= {"min_child_weight": self.row_weight, "reg_lambda": self.row_weight}
        return params

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        if _is_from_estimator(data):
            return self.derivatives(scores, data, sample_weight)
        return self.derivatives(*self._rows(scores, data))

    def metric(self, scores: Any, data: Any) -> tuple[str, float]:
        """The mean loss, for `custom_metric`. Lower is better."""
        # XGBoost maximizes a metric whose name starts as those of its ranking metrics do.
        return f"loss_{self.name}", self.mean_loss(*self._rows(scores, data))

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        """Return the regressed parameter of each row, at the best round if training was stopped early.

        `booster` may be an XGBRegressor, and X a DMatrix. `options` go to the booster's own `predict`.
        """
        booster, X = _booster_and_matrix(booster, X, options)
        own_margin = X.get_base_margin()
        if offset is None and len(own_margin):
            self._check_margin(own_margin, X.get_label())
        else:
            first = self._first_scores(offset, X.num_row())
            if offset is not None:
                X.set_base_margin(first)
        try:
            return self._prediction(booster.predict(X, output_margin=True, **options).astype(float))
        finally:
            if offset is not None:
                X.set_base_margin(own_margin)  # the DMatrix may be the caller's

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        labels, margin, weight = data.get_label(), data.get_base_margin(), data.get_weight()
        self._check_margin(margin if len(margin) else None, labels)
        return labels, scores, weight if len(weight) else None


class LightGBMObjective(_Objective):
    """A model as an objective for `lightgbm.train`.

        objective = LightGBMObjective("huber", y)
        booster = lightgbm.train(objective.params, lightgbm.Dataset(X, y), 100, feval=objective.metric)
        objective.predict(booster, X)

    `start` is the best constant score, and `model_params` holds the model's other parameters. LightGBM
    cannot keep a custom objective's start, so the booster's own `predict` lacks it: use this class's. With
    an offset, give each Dataset `init_score=objective.start + offset`.
    """

    _margin = "init_score"

    @property
    def params(self) -> dict[str, Any]:
        """The objective itself and the leaf settings, to merge with your own."""
        return {"objective": self, "max_delta_step": self._max_step, "metric": "None"}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        labels, eta, weight = self._rows(scores, data, sample_weight)
        if _is_from_estimator(data) or _is_continued(data):
            self._warn_of_miscounted_start(labels, eta, weight)
        return self.derivatives(labels, eta, weight)

    def metric(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[str, float, bool]:
        """The mean loss, for `feval` or an LGBMRegressor's `eval_metric`. Lower is better."""
        return f"loss_{self.name}", self.mean_loss(*self._rows(scores, data, sample_weight)), False

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        """Return the regressed parameter of each row. `options` go to the booster's own `predict`."""
        scores = booster.predict(X, raw_score=True, **options)
        return self._prediction(scores + self._first_scores(offset, len(scores)))

    def _rows(self, scores: Any, data: Any, sample_weight: Any) -> tuple[Any, ...]:
        """Return the labels, the scores with the start in them once, and the weights."""
        if _is_from_estimator(data):
            return scores, self._estimator_scores(scores, data), sample_weight
        labels, margin = data.get_label(), data.get_init_score()
        if _is_continued(data):
            if self._has_offset:
                raise ValueError(
                    "LightGBM replaces init_score by the predictions of init_model, which loses the offset: "
                    "train with keep_training_booster=True, and go on by booster.update(fobj=objective)"
                )
            margin = None
        elif margin is not None and not self._has_offset and not margin.any():
            margin = None  # as an earlier init_model leaves it
        self._check_margin(margin, labels)
        return labels, scores + self.start if margin is None else scores, data.get_weight()

    def _estimator_scores(self, labels: Any, scores: Vector) -> Vector:
        """Return eta from an LGBMRegressor's scores. Its init_score shows only before the first tree."""
        if self._has_offset:
            if not scores.any() and self._training.are(labels) and not self._training.start_at(scores):
                self._check_margin(None, labels)
            return scores
        if self.start != 0 and equal_as_singles(scores, self.start):
            raise ValueError("with objective.params, an LGBMRegressor needs no init_score: leave it out")
        return scores + self.start

    def _warn_of_miscounted_start(self, labels: Any, eta: Vector, weight: Any) -> None:
        """Warn of scores that are worse than a constant, and better with one start more or less."""
        loss = self.mean_loss(labels, eta, weight)
        if loss <= self.mean_loss(labels, np.full(len(eta), self.start), weight):
            return
        if any(self.mean_loss(labels, eta + shift, weight) < loss for shift in (-self.start, self.start)):
            warnings.warn(
                "the scores are off by objective.start: an init_model must have been trained with this "
                "objective, and an init_score must be objective.start + offset",
                FitWarning,
                stacklevel=2,
            )


class _XGBoostClasses(ClassScores, XGBoostObjective):
    @property
    def params(self) -> dict[str, Any]:
        return {"num_class": len(self.classes), "base_score": 0.0, "disable_default_eval_metric": True}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        if _is_from_estimator(data):
            raise ValueError(
                "XGBClassifier is not supported, as it would predict without the start: use train"
            )
        return self.derivatives(*self._rows(scores, data))

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        booster, X = _booster_and_matrix(booster, X, options)
        scores = booster.predict(X, output_margin=True, **options)
        return self._probabilities(scores, X.get_base_margin() if offset is None else offset)

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        weight = data.get_weight()
        return (
            data.get_label(),
            self._with_start(scores, data.get_base_margin()),
            weight if len(weight) else None,
        )


class _LightGBMClasses(ClassScores, LightGBMObjective):
    @property
    def params(self) -> dict[str, Any]:
        return {"objective": self, "num_class": len(self.classes), "metric": "None"}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        return self.derivatives(*self._rows(scores, data, sample_weight))

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        return self._probabilities(booster.predict(X, raw_score=True, **options), offset)

    def _rows(self, scores: Any, data: Any, sample_weight: Any) -> tuple[Any, ...]:
        if _is_from_estimator(data):
            return scores, self._with_start(data), sample_weight
        margin = None if _is_continued(data) else data.get_init_score()
        return data.get_label(), self._with_start(scores, margin), data.get_weight()


_FOR_CLASSES: dict[type, type] = {XGBoostObjective: _XGBoostClasses, LightGBMObjective: _LightGBMClasses}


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
    return booster, X


def _is_from_estimator(data: Any) -> bool:
    """The libraries' scikit-learn estimators pass (labels, scores), where `train` passes (scores, data)."""
    return isinstance(data, np.ndarray)


def _is_continued(dataset: Any) -> bool:
    """Tell whether LightGBM has put an init_model's predictions in init_score. Nothing public says so."""
    return dataset._predictor is not None
