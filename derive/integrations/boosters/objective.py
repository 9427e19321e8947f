"""What the objectives of both libraries share: the start, and each row's slope and curvature."""

from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from derive.integrations.boosters.curvature import distances, is_canonical, safe_curvature, sample_rows
from derive.integrations.boosters.distribution import BoostedDistribution
from derive.integrations.boosters.training_rows import TrainingRows, equal_as_singles
from derive.integrations.boosters.widening import following_the_residuals, steepest_residual, widening
from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.integrations.uses import refuse_use
from derive.runtime.arrays import Array, Vector
from derive.runtime.data.validation import as_vector, check_row_order, check_support
from derive.runtime.links import LINKS
from derive.runtime.numerics.quantiles import weighted_quantile
from derive.runtime.problem.pointwise import PointwiseLoss

# For each library's objective, the subclass that serves a model with a score for each class.
FOR_CLASSES: dict[type, type] = {}
# Likewise for several outputs, or for rows that come with any of these keywords.
FOR_OUTPUTS: dict[type, type] = {}
_ROW_KEYWORDS = {"data", "censored", "event", "truncated"}


class Objective:
    _margin: str  # the library's name for the scores that its trees add to
    # The defaults serve objectives that were pickled without them.
    _training = TrainingRows()
    _has_offset = False
    _row_count: float = np.inf
    _trees_hold_start = False  # whether a LightGBM model's own scores include the start
    _steepest = np.inf  # the residual at which a bounded loss pulls hardest
    _scaled: tuple[str, ...] = ()  # the settings that follow the scale of the residuals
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
        parameter or changes a setting. Give the booster the same weights. `data`, `censored`, `event` and
        `truncated` may be given too, as they are to `fit`.
        """
        refuse_use(model_module(spec).MODEL, "a booster")
        check_row_order({"y": y, "sample_weight": sample_weight, "offset": offset})
        y = as_vector(y, "y")
        options = {"sample_weight": sample_weight, "offset": offset, "fixed": fixed, "cov": None}
        constant = model_module(spec).fit(np.empty((len(y), 0)), y, **options)
        self._spec = constant.spec
        self._has_offset = offset is not None
        self._constant = constant
        self._trees_hold_start = offset is None
        self._row_count = len(y)
        self.name: str = constant.model
        self.start: float = constant.intercept
        self.model_params: dict[str, float] = constant.params
        loss = self._loss
        self._steepest = steepest_residual(loss)
        units = {parameter.name: parameter.unit for parameter in loss.model.parameters}
        self._scaled = tuple(name for name in constant.params_note if units[name] == "scale")
        self._canonical = is_canonical(loss, y, self.start)
        # No leaf need go further than the farthest row. Newton's step on a parabola never does.
        rows = np.r_[sample_rows(len(y)), y.argmin(), y.argmax()]
        first = self._first_scores(offset, len(y))
        away = distances(loss, y[rows], first[rows])
        if np.isfinite(self._steepest):  # no slope shows how far the farthest rows are
            away = np.abs(y - first)[rows]
        self._max_step = (
            0.0 if loss.model.structure.least_squares else float(away[np.isfinite(away)].max(initial=0.0))
        )
        weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        self._training = TrainingRows.of(y, weight, first, loss.model.support)
        # Tied targets count once, lest a mass of zeros at the start pass for small units.
        distinct = away[np.unique(y[rows], return_index=True)[1]]
        if self._counts_rows and np.isfinite(distinct).any():
            self.row_weight = self._row_weight_for(float(np.median(distinct[np.isfinite(distinct)])))

    @wraps(__init__, assigned=())  # type: ignore[misc]  # so that help shows the arguments
    def __new__(cls, spec: SpecLike | None = None, *arguments: Any, **options: Any) -> Any:
        if spec is None:  # it is being unpickled
            return super().__new__(cls)
        model = model_module(spec).MODEL
        if model.has_class_scores:
            return super().__new__(FOR_CLASSES.get(cls, cls))
        is_general = model.outputs or model.data or options.keys() & _ROW_KEYWORDS
        return super().__new__(FOR_OUTPUTS.get(cls, cls) if is_general else cls)

    def predict(self, booster: Any, X: Any, *, offset: Any = None, **options: Any) -> Array:
        """Return the predicted parameter of each row, (m,), or (m, K) for several outputs or classes.

        It is that of the best round, if training was stopped early. `booster` may be one of the library's
        scikit-learn estimators, and `options` go to its own `predict`.
        """
        check_row_order({"X": X, "offset": offset})
        return self._prediction(self._scores(booster, X, offset, options))

    def distribution(
        self,
        booster: Any,
        X: Any,
        *,
        offset: Any = None,
        data: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> BoostedDistribution:
        """Return the distribution of y in each row. `data` has the formula's data columns for these rows."""
        module = from_toml(self._spec)
        refuse_use(module.MODEL, "distribution")
        check_row_order({"X": X, "offset": offset, "data": data})
        # The trees are an offset to the fit with no features. Whether that converged no longer matters.
        fit = replace(self._constant, converged=True, cov_note="trees have none")
        trees = self._scores(booster, X, offset, options) - self.start
        return BoostedDistribution(module.distribution(fit, offset=trees, data=data))

    def _scores(self, booster: Any, X: Any, offset: Any, options: dict[str, Any]) -> Any:
        """Return a booster's whole scores, on the link scale."""
        raise NotImplementedError

    def _with_start(self, scores: Any, margin: Any = None) -> Array:
        """Return the scores of trees that began at 0, with the start added."""
        if margin is not None and np.size(margin):
            raise ValueError(
                "offsets are not supported for classes, several outputs, data columns or censored rows: "
                "give the data no base_margin or init_score"
            )
        if np.shape(scores)[1:] != np.shape(self.start):
            raise ValueError(f"the booster needs num_class={np.size(self.start)}, as objective.params has")
        return np.asarray(scores, dtype=float) + self.start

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
        y = self._targets(y)
        eta = as_vector(eta, "eta", len(y))
        weight = self._training.weights(sample_weight, len(y))
        loss, stretch = self._loss_of_round(y, eta, weight)
        y, eta = (y, eta) if stretch == 1 else (y / stretch, eta / stretch)
        slope, curvature = loss.slope_and_curvature(y, eta)
        if not np.isfinite(slope).all():
            raise ValueError(f"the slope of {self.name} has overflowed: take a smaller learning rate")
        if not self._canonical:
            curvature = safe_curvature(loss, y, eta, slope, curvature, self.start / stretch)
        scale = self.row_weight / curvature.mean() if self._counts_rows else 1.0
        factor = scale if weight is None else scale * weight
        return slope * (stretch * factor), curvature * factor

    def _loss_of_round(self, y: Vector, eta: Vector, weight: Vector | None) -> tuple[PointwiseLoss, float]:
        """Return the loss that suits these residuals, and the number by which to divide y and eta for it."""
        loss = self._loss
        is_bounded = bool(np.isfinite(self._steepest))
        if not (self._scaled or is_bounded):
            return loss, 1.0
        used = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
        rows = used[sample_rows(len(used))]
        sizes = np.abs(y[rows] - self._prediction(eta[rows]))
        median = float(weighted_quantile(sizes, None if weight is None else weight[rows]))
        if not self._scaled:
            return loss, widening(median, self._steepest)
        params = following_the_residuals(loss.model, self.model_params, self._scaled, median, is_bounded)
        return PointwiseLoss(loss.model, params), 1.0

    def mean_loss(self, y: Any, eta: Any, sample_weight: Any = None) -> float:
        """Return the weighted mean of the model's whole loss, at scores on the link scale."""
        loss = self._loss
        y = self._targets(y)
        return float(np.average(loss.value(y, as_vector(eta, "eta", len(y))), weights=sample_weight))

    def _targets(self, labels: Vector) -> Vector:
        support = self._loss.model.support
        y = as_vector(self._training.targets(labels, support), "y")
        check_support(y, support)
        return y

    def _check_margin(self, margin: Vector | None, labels: Vector) -> None:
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


def is_from_estimator(data: Any) -> bool:
    """The libraries' scikit-learn estimators pass (labels, scores), where `train` passes (scores, data)."""
    return isinstance(data, np.ndarray)
