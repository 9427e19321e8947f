"""What a booster's objective does otherwise for several outputs, data columns or censored rows.

Each output has trees of its own, on its link scale. All step at once, each by its own safe curvature.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.integrations.boosters.curvature import output_curvature, sample_rows, typical_distance
from derive.integrations.boosters.known_rows import KnownRows, labels_of
from derive.integrations.boosters.training_rows import TrainingRows
from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.integrations.uses import refuse_use
from derive.runtime.arrays import Array, Matrix, Vector
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import Block
from derive.runtime.data.validation import as_vector
from derive.runtime.links import LINKS
from derive.runtime.stages.family import RowLoss

_SAMPLE = 256  # rows; their median distance only centres a search that spans a factor of 256
# LightGBM infers a leaf's number of rows from its curvature, so no row has less than this much of the mean.
_LEAST_FRACTION = 0.01
# Where a mean overfits, the spread shrinks, which gives those rows more weight, and they overfit further. So
# each leaf of several outputs is shrunk as if it had this many more rows, with no slope.
_SHRINKING_ROWS = 50


@dataclass(frozen=True)
class _OneOutput:
    """The loss of some rows as a function of the score at `place`, with the other scores held."""

    loss: RowLoss
    block: Block
    scores: Matrix  # (K, m)
    place: int

    def slope(self, y: Vector, eta: Vector) -> Vector:
        """Return the derivative in that score. The block has y already."""
        scores = [*self.scores[: self.place], eta, *self.scores[self.place + 1 :]]
        return self.loss(1, self.block, scores).first[self.place]

    def typical_distance(self) -> float:
        """Return how far the score usually is from the best for its row."""
        rows = sample_rows(self.block.count)[:_SAMPLE]
        sample = _OneOutput(self.loss, self.block.take(rows), self.scores[:, rows], self.place)
        return typical_distance(sample, sample.block.y, sample.scores[self.place])


class OutputScores:
    """Scores are (m, K), in the order of `predicts`, or (m,) for one output."""

    _row_weight_for: Any  # the library's

    @np.errstate(all="ignore")
    def __init__(
        self,
        spec: SpecLike,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        fixed: Mapping[str, float] | None = None,
        data: Mapping[str, Any] | None = None,
        censored: Any = None,
        event: Any = None,
        truncated: Any = None,
    ) -> None:
        module = model_module(spec)
        refuse_use(module.MODEL, "a booster")
        if offset is not None:
            problem = "offsets are not supported beside several outputs, data columns or censored rows"
            raise ValueError(f"{problem}: put the offset into the formula, as a data column")
        columns = {"data": data, "censored": censored, "event": event, "truncated": truncated}
        constant = module.fit(None, y, sample_weight=sample_weight, fixed=fixed, cov=None, **columns)
        self._constant = constant
        self._spec = constant.spec
        self.name = constant.model
        self.start: Any = constant.intercept
        self.model_params: dict[str, float] = constant.params
        self._trees_hold_start = True
        self._known = KnownRows()
        if any(given is not None for given in columns.values()):
            self._known.add(module.MODEL, y, **columns)
        labels = self.labels(y)
        self._row_count: float = len(labels)
        weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        self._training = TrainingRows.of(labels, weight, np.ravel(self.start), module.MODEL.support)
        first = np.full((len(labels), *np.shape(self.start)), self.start)
        loss, block, scores = self._at(labels, first)
        unlinked = [k for k, parameter in enumerate(loss.variables) if parameter.link == "identity"]
        distances = [_OneOutput(loss, block, scores, k).typical_distance() for k in unlinked]
        self.row_weight: float = self._row_weight_for(min(distances, default=1.0))

    @property
    def _shrinkage(self) -> dict[str, float]:
        """The setting that shrinks the leaves, under a name that both libraries know."""
        return {"reg_lambda": _SHRINKING_ROWS * self.row_weight} if np.ndim(self.start) else {}

    def labels(self, y: Any) -> Vector:
        """Return the labels to give the booster. They are y, unless that holds the two ends of intervals."""
        return labels_of(y)

    def add_rows(
        self,
        y: Any,
        *,
        data: Mapping[str, Any] | None = None,
        censored: Any = None,
        event: Any = None,
        truncated: Any = None,
    ) -> Vector:
        """Make the data columns and the censoring of other rows known, such as held-out ones.

        Return the labels to give the booster for them.
        """
        if not self._known:
            raise ValueError("this objective was made with no data columns or censoring, so it takes none")
        self._known.add(
            from_toml(self._spec).MODEL, y, data, censored=censored, event=event, truncated=truncated
        )
        return self.labels(y)

    @np.errstate(all="ignore")
    def derivatives(self, y: Any, eta: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """Return the weighted slope and a positive curvature of each row and output, in the shape of eta."""
        loss, block, scores = self._at(y, eta)
        given = self._training.weights(sample_weight, block.count)
        weight = block.weighted(1.0 if given is None else given)
        terms = loss(2, block, list(scores))
        slopes, curvatures = np.empty((2, block.count, len(scores)))
        for k, (column, parameter) in enumerate(zip(self._columns(loss), loss.variables, strict=True)):
            slope = np.where(weight > 0, terms.first[k], 0.0)
            if not np.isfinite(slope).all():
                problem = f"the slope of {self.name} in {parameter.name} has overflowed"
                raise ValueError(f"{problem}: take a smaller learning rate")
            if parameter.link == "identity":
                one = _OneOutput(loss, block, scores, k)
                floor = output_curvature(one, block.y, scores[k], slope, one.typical_distance())
            else:  # a link bends on a scale of 1, so no leaf goes further
                floor = np.abs(slope)
            curvature = np.where(weight > 0, np.fmax(terms.at(k, k), floor), 0.0)
            mean = np.average(curvature, weights=weight) or 1.0
            factor = weight * self.row_weight / mean  # so that the boosters' leaf settings count rows
            slopes[:, column] = slope * factor
            curvatures[:, column] = np.maximum(curvature, _LEAST_FRACTION * mean) * factor
        return slopes.reshape(np.shape(eta)), curvatures.reshape(np.shape(eta))

    @np.errstate(all="ignore")
    def mean_loss(self, y: Any, eta: Any, sample_weight: Any = None) -> float:
        """Return the weighted mean of the model's whole loss, at scores on the link scales."""
        loss, block, scores = self._at(y, eta)
        return float(np.average(loss.with_constant(0, block, list(scores)).value, weights=sample_weight))

    def _at(self, labels: Vector, eta: Any) -> tuple[RowLoss, Block, Matrix]:
        """Return the loss, the rows with these labels, and their scores (K, m) in the order of the loss."""
        model = from_toml(self._spec).MODEL
        if self._known:
            block = self._known.find(labels)
        else:
            block = RowArguments(None, self._training.targets(labels, model.support)).block(model)
        if np.shape(eta) != (shape := (block.count, *np.shape(self.start))):
            raise ValueError(f"the scores must be {shape}, not {np.shape(eta)}")
        loss = RowLoss.holding(model, self.model_params)
        return loss, block, np.asarray(eta, dtype=float).reshape(block.count, -1).T[self._columns(loss)]

    def _columns(self, loss: RowLoss) -> list[int]:
        """Return the column of the scores that holds each variable of the loss."""
        return [self._constant.outputs.index(parameter.name) for parameter in loss.variables]

    @np.errstate(over="ignore")
    def _prediction(self, eta: Any) -> Array:
        columns = zip(self._constant.on_x, eta.reshape(len(eta), -1).T, strict=True)
        return np.column_stack([LINKS[block.link].inverse(own) for block, own in columns]).reshape(eta.shape)
