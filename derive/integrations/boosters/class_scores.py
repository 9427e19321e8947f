"""What a booster's objective does otherwise for a model of classes, where each class has trees of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.integrations.uses import refuse_use
from derive.runtime.arrays import Indices, Matrix, Vector
from derive.runtime.data.validation import as_vector, check_each
from derive.runtime.jets import Jet
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.low_rank import LowRank
from derive.runtime.stages.softmax import class_derivatives
from derive.runtime.targets.labels import label_column, label_places

_LEAST_CURVATURE = 1e-16  # as XGBoost's own softmax has


class ClassScores:
    """Scores are (m, K), in the order of `classes`. LightGBM's trees hold `start`; XGBoost's add to it."""

    def __init__(
        self,
        spec: SpecLike,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        module = model_module(spec)
        refuse_use(module.MODEL, "a booster")
        if module.MODEL.data:
            raise ValueError(
                f"a booster is not supported for {module.MODEL.name!r}: classes with data columns"
            )
        constant = module.fit(None, y, sample_weight=sample_weight, offset=offset, fixed=fixed, cov=None)
        self._spec = constant.spec
        self.name = constant.model
        self.classes = constant.classes
        self.start: Any = constant.intercept - constant.intercept.mean()
        self._trees_hold_start = True
        self._row_count: float = len(y)
        self.model_params: dict[str, float] = constant.params

    def labels(self, y: Any) -> Indices:
        """Return the labels to give the booster: the place of each row's class in `classes`."""
        return label_places(label_column(y), self.classes.tolist()).astype(int)

    def derivatives(self, y: Any, eta: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """Return the weighted slope and a positive curvature of each row and class, given `labels(y)`."""
        terms = self._terms(2, y, eta)
        count = len(self.classes)
        assert isinstance(terms.second, LowRank)
        slope = np.transpose(terms.first)
        curvature = terms.second.diagonal.T
        if not np.isfinite(slope).all():
            raise ValueError(f"the slope of {self.name} has overflowed: take a smaller learning rate")
        if from_toml(self._spec).MODEL.structure.log_linear is None:  # it may be concave: no leaf passes 1
            curvature = np.maximum(curvature, np.abs(slope))
        # All the classes step at once, and each by its own curvature alone would overshoot (Friedman, 2001).
        curvature = np.maximum(curvature * count / (count - 1), _LEAST_CURVATURE)
        weight = (
            1.0 if sample_weight is None else as_vector(sample_weight, "sample_weight", len(slope))[:, None]
        )
        return slope * weight, curvature * weight

    def mean_loss(self, y: Any, eta: Any, sample_weight: Any = None) -> float:
        """Return the weighted mean of the model's loss, given `labels(y)`."""
        return float(np.average(self._terms(0, y, eta).value, weights=sample_weight))

    @np.errstate(all="ignore")
    def _terms(self, order: int, y: Any, eta: Any) -> Jet:
        model = from_toml(self._spec).MODEL
        places = self._places(y)
        count = len(self.classes)
        if np.shape(eta) != (len(places), count):
            raise ValueError(f"the scores must be ({len(places)}, {count}), not {np.shape(eta)}")
        settings = RowLoss.holding(model, self.model_params).parameters()
        scores = np.array(np.transpose(eta), float, order="C")
        return class_derivatives(RowLoss.holding_all(model), order, places, scores, settings)

    def _places(self, y: Any) -> Vector:
        places = as_vector(y, "y")
        count = len(self.classes)
        demand = f"the booster's labels must be objective.labels(y), from 0 to {count - 1}"
        check_each(np.isin(places, np.arange(count)), places, demand)
        return places

    def _prediction(self, eta: Matrix) -> Matrix:
        return special.softmax(eta, axis=1)
