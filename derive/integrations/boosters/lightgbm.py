"""The objective for LightGBM."""

from typing import Any

import numpy as np

from derive.errors import require
from derive.integrations.boosters.callers import held_by_caller
from derive.integrations.boosters.class_scores import ClassScores
from derive.integrations.boosters.first_round import grow_first_trees
from derive.integrations.boosters.objective import FOR_CLASSES, FOR_OUTPUTS, Objective, is_from_estimator
from derive.integrations.boosters.output_scores import OutputScores
from derive.runtime.arrays import Array, Vector

# With a custom objective, LightGBM crashes once it has filtered out every feature, as it does on under 40
# rows. The filter cannot be turned off for a Dataset that is already built, so it is left on for more rows
# than would leave so few in a fold.
_FEW_ROWS = 100


class LightGBMObjective(Objective):
    """A model as an objective for `lightgbm.train`.

        objective = LightGBMObjective("huber", y)
        booster = lightgbm.train(objective.params, lightgbm.Dataset(X, y), 100, feval=objective.metric)
        objective.predict(booster, X)

    `start` is the best constant score, and `model_params` holds the model's other parameters. The first tree
    holds the start, so the booster's own scores are whole. With an offset, give each Dataset
    `init_score=objective.start + offset`, which the trees then add to.
    """

    _margin = "init_score"

    @property
    def params(self) -> dict[str, Any]:
        """The objective itself and the leaf settings, to merge with your own."""
        return {"max_delta_step": self._max_step, **self._shared_params}

    @property
    def _shared_params(self) -> dict[str, Any]:
        unfiltered = {"feature_pre_filter": False} if self._row_count < _FEW_ROWS else {}
        return {"objective": self, "metric": "None", **unfiltered}

    def __call__(self, scores: Array, data: Any, sample_weight: Any = None) -> tuple[Vector, Vector]:
        booster = _training_booster()
        labels, scores, weight = _arguments(scores, data, sample_weight)
        if booster is not None:
            self._check_first_scores(booster, scores, labels)
        slope, curvature = self.derivatives(labels, self._whole(scores), weight)
        if booster is None or not self._trees_hold_start or (booster.num_trees() and scores.any()):
            return slope, curvature
        grow_first_trees(booster, slope, curvature, self.start, scores_lack_it=not scores.any())
        return np.zeros_like(slope), curvature  # the round is made, and a slope of 0 adds no tree

    def metric(self, scores: Any, data: Any, sample_weight: Any = None) -> tuple[str, float, bool]:
        """The mean loss, for `feval` or an LGBMRegressor's `eval_metric`. Lower is better."""
        labels, scores, weight = _arguments(scores, data, sample_weight)
        eta = self._whole(scores)
        booster = _training_booster()
        if booster is not None and not is_from_estimator(data):
            eta = eta + self._lacking_in(data, booster.train_set)
        return f"loss_{self.name}", self.mean_loss(labels, eta, weight), False

    def _scores(self, booster: Any, X: Any, offset: Any, options: dict[str, Any]) -> Any:
        scores = booster.predict(X, raw_score=True, **options)
        first = self._first_scores(offset, len(scores))
        return scores if self._trees_hold_start else scores + first

    def _whole(self, scores: Any) -> Any:
        """Return LightGBM's running scores with the start in them once. They are 0 until a tree splits."""
        is_whole = self._has_offset or (self._trees_hold_start and scores.any())
        return scores if is_whole else scores + self.start

    def _check_first_scores(self, booster: Any, scores: Any, labels: Any) -> None:
        """Refuse an init_score that `predict` would not know of. An init_model's predictions may be there."""
        margin = booster.train_set.get_init_score()
        if booster.num_trees() == 0:
            is_unset = margin is None or not (self._has_offset or margin.any())  # an init_model leaves zeros
            self._check_margin(None if is_unset else margin, labels)
        elif self._has_offset and np.array_equal(scores, margin) and booster.feature_importance().any():
            raise ValueError(
                "LightGBM replaces init_score by the predictions of init_model, which loses the offset: "
                "train with keep_training_booster=True, and go on by booster.update(fobj=objective)"
            )

    def _lacking_in(self, data: Any, training: Any) -> Any:
        """Return what held-out scores lack where only one of two Datasets has the start as its init_score."""
        margin, trained_from = data.get_init_score(), training.get_init_score()
        if self._has_offset:
            self._check_margin(margin, data.get_label())
        elif trained_from is None and margin is not None and margin.any():
            self._check_margin(margin, data.get_label())
            return -self.start
        elif margin is None and trained_from is not None and trained_from.any():
            return self.start
        return 0.0


class _LightGBMColumns(LightGBMObjective):
    """A tree a round for each column of scores, and no offset."""

    @property
    def params(self) -> dict[str, Any]:
        return {"num_class": np.size(self.start), **self._shared_params}

    def _scores(self, booster: Any, X: Any, offset: Any, options: dict[str, Any]) -> Any:
        scores = booster.predict(X, raw_score=True, **options)
        return self._with_start(scores - self.start if self._trees_hold_start else scores, offset)

    def _whole(self, scores: Any) -> Any:
        started = self._with_start(scores)
        return scores if self._trees_hold_start and scores.any() else started

    def _check_first_scores(self, booster: Any, scores: Any, labels: Any) -> None:
        if booster.num_trees() == 0 and scores.any():
            self._with_start(scores, booster.train_set.get_init_score())

    def _lacking_in(self, data: Any, training: Any) -> Any:
        if training.get_init_score() is None:
            self._with_start(np.array([self.start]), data.get_init_score())
        return 0.0


class _LightGBMClasses(ClassScores, _LightGBMColumns):
    """The objective for a model of classes."""


class _LightGBMOutputs(OutputScores, _LightGBMColumns):
    """The objective for several outputs, data columns or censored rows."""

    @property
    def params(self) -> dict[str, Any]:
        return super().params | self._shrinkage


FOR_CLASSES[LightGBMObjective] = _LightGBMClasses
FOR_OUTPUTS[LightGBMObjective] = _LightGBMOutputs


def _training_booster() -> Any:
    return held_by_caller(require("lightgbm", "lightgbm").Booster)


def _arguments(first: Array, second: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return the labels, the scores and the weights, from the arguments of `train` or of an estimator."""
    if is_from_estimator(second):
        return first, second, sample_weight
    return second.get_label(), first, second.get_weight()
