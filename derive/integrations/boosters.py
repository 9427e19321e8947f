"""Any model as a custom objective for XGBoost or LightGBM. The trees take the place of X @ W + b."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.errors import require
from derive.integrations._booster_curvature import distances, is_canonical, safe_curvature, sample_rows
from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_vector, check_support
from derive.runtime.links import LINKS
from derive.runtime.problem.pointwise import PointwiseLoss

__all__ = ["LightGBMObjective", "XGBoostObjective"]


class _Objective:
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
        away = distances(loss, y[rows], self._first_scores(offset, len(y))[rows])
        self._max_step = (
            0.0 if loss.model.structure.least_squares else float(away[np.isfinite(away)].max(initial=0.0))
        )

    @property
    def _loss(self) -> PointwiseLoss:
        return PointwiseLoss(from_toml(self._spec).MODEL, self.model_params)

    def _first_scores(self, offset: Any, rows: int) -> Vector:
        if self._has_offset != (offset is not None):
            raise ValueError("give an offset both when the objective is made and in predict, or in neither")
        return self.start + (np.zeros(rows) if offset is None else as_vector(offset, "offset", rows))

    def derivatives(self, y: Any, eta: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        """Return the weighted slope and a positive curvature of each row, at scores on the link scale."""
        loss, y, eta = self._loss, as_vector(y, "y"), as_vector(eta, "eta")
        check_support(y, loss.model.support)
        slope, curvature = loss.slope_and_curvature(y, eta)
        if not np.isfinite(slope).all():
            raise ValueError(f"the slope of {self.name} has overflowed: take a smaller learning rate")
        if not self._canonical:
            curvature = safe_curvature(loss, y, eta, slope, curvature, self.start)
        scale = 1.0
        if not self._canonical or loss.model.structure.least_squares:
            scale = 1 / curvature.mean()  # so that the boosters' leaf settings count rows, in any units
        weight = scale if sample_weight is None else scale * as_vector(sample_weight, "sample_weight", len(y))
        return slope * weight, curvature * weight

    def mean_loss(self, y: Any, eta: Any, sample_weight: Any = None) -> float:
        """Return the weighted mean of the model's whole loss, at scores on the link scale."""
        loss, y = self._loss, as_vector(y, "y")
        check_support(y, loss.model.support)
        return float(np.average(loss.value(y, as_vector(eta, "eta", len(y))), weights=sample_weight))

    def _prediction(self, eta: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return LINKS[self._loss.model.predicts.link].inverse(eta)


class XGBoostObjective(_Objective):
    """A model as an objective for `xgboost.train`.

        objective = XGBoostObjective("huber", y)
        booster = xgboost.train(objective.params, data, 100, obj=objective, custom_metric=objective.metric)
        objective.predict(booster, X)

    `start` is the best constant score, and `model_params` holds the model's other parameters. With an
    offset, give each DMatrix `base_margin=objective.start + offset`.
    """

    @property
    def params(self) -> dict[str, Any]:
        """The starting score and the leaf settings, to merge with your own."""
        return {
            "base_score": self.start,
            "max_delta_step": self._max_step,
            "disable_default_eval_metric": True,
        }

    def __call__(self, scores: Any, data: Any) -> tuple[Vector, Vector]:
        return self.derivatives(*self._rows(scores, data))

    def metric(self, scores: Any, data: Any) -> tuple[str, float]:
        """The mean loss, for `custom_metric`. Lower is better."""
        # XGBoost maximizes a metric whose name starts as those of its ranking metrics do.
        return f"loss_{self.name}", self.mean_loss(*self._rows(scores, data))

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        """Return the regressed parameter of each row. `options` go to the booster's own `predict`."""
        data = require("xgboost", "xgboost").DMatrix(X, enable_categorical=True)
        first = self._first_scores(offset, data.num_row())
        if offset is not None:
            data.set_base_margin(first)
        return self._prediction(booster.predict(data, output_margin=True, **options).astype(float))

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        if self._has_offset and not len(data.get_base_margin()):
            raise ValueError("with an offset, each DMatrix needs base_margin=objective.start + offset")
        return data.get_label(), scores, data.get_weight() if len(data.get_weight()) else None


class LightGBMObjective(_Objective):
    """A model as an objective for `lightgbm.train`.

        objective = LightGBMObjective("huber", y)
        booster = lightgbm.train(objective.params, lightgbm.Dataset(X, y), 100, feval=objective.metric)
        objective.predict(booster, X)

    `start` is the best constant score, and `model_params` holds the model's other parameters. LightGBM
    cannot keep a custom objective's start, so the booster's own `predict` lacks it: use this class's. With
    an offset, give each Dataset `init_score=objective.start + offset`.
    """

    @property
    def params(self) -> dict[str, Any]:
        """The objective itself and the leaf settings, to merge with your own."""
        return {"objective": self, "max_delta_step": self._max_step, "metric": "None"}

    def __call__(self, scores: Any, data: Any) -> tuple[Vector, Vector]:
        return self.derivatives(*self._rows(scores, data))

    def metric(self, scores: Any, data: Any) -> tuple[str, float, bool]:
        """The mean loss, for `feval`. Lower is better."""
        return f"loss_{self.name}", self.mean_loss(*self._rows(scores, data)), False

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        """Return the regressed parameter of each row. `options` go to the booster's own `predict`."""
        scores = booster.predict(X, raw_score=True, **options)
        return self._prediction(scores + self._first_scores(offset, len(scores)))

    def _rows(self, scores: Any, data: Any) -> tuple[Any, ...]:
        if data.get_init_score() is None:
            if self._has_offset:
                raise ValueError("with an offset, each Dataset needs init_score=objective.start + offset")
            scores = scores + self.start
        return data.get_label(), scores, data.get_weight()
