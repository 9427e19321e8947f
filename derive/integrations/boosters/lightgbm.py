"""The objective for LightGBM."""

import warnings
from typing import Any

import numpy as np

from derive.integrations.boosters.class_scores import ClassScores
from derive.integrations.boosters.objective import FOR_CLASSES, Objective, is_from_estimator
from derive.integrations.boosters.training_rows import equal_as_singles
from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Vector


class LightGBMObjective(Objective):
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
        if is_from_estimator(data) or _is_continued(data):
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
        if is_from_estimator(data):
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


class _LightGBMClasses(ClassScores, LightGBMObjective):
    @property
    def params(self) -> dict[str, Any]:
        return {"objective": self, "num_class": len(self.classes), "metric": "None"}

    def __call__(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        return self.derivatives(*self._rows(scores, data, sample_weight))

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Vector:
        return self._probabilities(booster.predict(X, raw_score=True, **options), offset)

    def _rows(self, scores: Any, data: Any, sample_weight: Any) -> tuple[Any, ...]:
        if is_from_estimator(data):
            return scores, self._with_start(data), sample_weight
        margin = None if _is_continued(data) else data.get_init_score()
        return data.get_label(), self._with_start(scores, margin), data.get_weight()


FOR_CLASSES[LightGBMObjective] = _LightGBMClasses


def _is_continued(dataset: Any) -> bool:
    """Tell whether LightGBM has put an init_model's predictions in init_score. Nothing public says so."""
    return dataset._predictor is not None
