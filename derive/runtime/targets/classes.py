"""Unordered classes: a score for each on X, and the softmax as the last stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.covariance.joint import joint_covariance
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import OFFSET, SOURCE_ROW, Block
from derive.runtime.data.validation import as_matrix, check_each, check_finite, column_names
from derive.runtime.fitting.layout import Layout, Wiring
from derive.runtime.fitting.named_options import is_by_name
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Model, Parameter, Support
from derive.runtime.results.blocks import class_block
from derive.runtime.solvers.classes import prepare_classes
from derive.runtime.stages.softmax import SoftmaxStage
from derive.runtime.targets.labels import label_places, sorted_classes, weighted_labels


def _is_shares(y: Any) -> bool:
    """Tell a y that has a column for each class, of counts or of soft labels."""
    return len(getattr(y, "shape", None) or np.shape(y[:1])) == 2 and np.shape(y)[1] > 1


class ClassTarget:
    """y holds a label for each row, or a column of counts or soft labels for each class."""

    kind = "classes"

    def labels(self, arguments: RowArguments) -> Any:
        if _is_shares(arguments.y):
            return np.array(column_names(arguments.y) or range(np.shape(arguments.y)[1]))
        labels, is_idle = weighted_labels(arguments.y, arguments.sample_weight)
        return labels[~is_idle]

    def classes(self, labels: Any, y: Any, levels: Any) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(labels.tolist())) if _is_shares(y) else sorted_classes(labels)

    def block(self, model: Model, arguments: RowArguments) -> Block:
        """Return rows whose y is a place among the classes. A row of counts becomes a row for each class."""
        classes = model.support.classes or ()
        seen = replace(model, support=Support())
        if not _is_shares(arguments.y):
            labels, is_idle = weighted_labels(arguments.y, arguments.sample_weight)
            return replace(arguments, y=label_places(labels, classes, is_idle)).block(seen, len(classes))
        shares = as_matrix(arguments.y, "y").astype(float)
        check_finite(shares, "y")
        check_each(shares.min(axis=1) >= 0, shares.min(axis=1), "y must hold no negative count or share")
        block = replace(arguments, y=np.zeros(len(shares))).block(seen, len(classes))
        is_kept = shares > 0
        is_kept[:, 0] |= ~is_kept.any(axis=1)  # a row of zeros stays, with no weight
        rows, places = np.nonzero(is_kept)
        block = block.take(rows)
        columns = {**block.columns, "y": places.astype(float), SOURCE_ROW: rows}
        return replace(block, columns=columns, weight=block.weighted(shares[rows, places]))

    def parts(self, layout: Layout) -> Wiring:
        """Give each class a score. The first is the baseline, and has none, unless a penalty acts on X."""
        request = layout.request
        classes = layout.model.support.classes or ()
        if layout.model.curve is not None:
            stage = SoftmaxStage(layout.loss, tuple(map(class_block, classes[1:])), has_baseline=True)
            return layout.with_eta(stage, layout.other_predictors())
        factor = request.penalty_factor
        has_factors = factor is None or is_by_name(factor) or np.any(np.not_equal(factor, 0))
        has_baseline = not ((request.l1 or request.l2 or layout.prior) and has_factors)
        scores = {}
        for place, label in list(enumerate(classes))[has_baseline:]:
            # A score is the logarithm of a class's probability, up to the shift.
            score = layout.on_x(Parameter(class_block(label), "positive", "log"), f"{label}.", place)
            if score.held is not None:
                score = replace(score, held=partial(_relative_offset, place, has_baseline))
            scores[score.parameter.name] = score
        penalty = next(iter(scores.values())).penalty
        if penalty.has_l1 and not all(np.all(score.penalty.rates) for score in scores.values()):
            raise ValueError(
                "a penalty_factor of 0 is not supported with l1 for classes: give it a small one"
            )
        is_centred = not has_baseline and penalty.is_ridge and _are_alike([s.block for s in scores.values()])
        stage = SoftmaxStage(layout.loss, tuple(scores), has_baseline, is_centred)
        return Wiring(scores | layout.other_predictors(), [stage], layout.loss)


def _relative_offset(place: int, has_baseline: bool, rows: Block) -> Vector:
    """Return one class's offset, less the shift that all have in common."""
    offsets = rows.columns[OFFSET]
    return offsets[:, place] - (offsets[:, 0] if has_baseline else offsets.mean(axis=1))


def _are_alike(blocks: Sequence[Any]) -> bool:
    """Tell whether no option singles out a class."""
    return all(
        block.fixed is None
        and block.intercept_penalty is None
        and all(
            np.array_equal(getattr(block.penalty, k), getattr(blocks[0].penalty, k))
            for k in ("factor", "low", "high")
        )
        for block in blocks
    )


def settle_shift(problem: Any, values: Vector, cov: Matrix | None) -> tuple[Vector, Matrix | None]:
    """Return the estimates, and their covariance, with the shift that no data can tell taken out.

    Without a baseline the intercepts are made to add up to 0, unless an option names one of them.
    """
    stage = problem.terms
    blocks = problem.blocks[: len(stage.scores)]
    if stage.has_baseline:
        return values, cov
    places = np.arange(len(blocks) * len(blocks[0].labels)).reshape(len(blocks), -1)  # (classes, estimates)
    first = int(blocks[0].has_intercept)
    are_alike = _are_alike(blocks)
    is_free = all(block.has_free_intercept and block.intercept_penalty is None for block in blocks)
    values = values.copy()
    if is_free:
        values[places[:, 0]] -= values[places[:, 0]].mean()
    # With l1 alone and an even number of classes, the optimum is a range of shifts.
    if are_alike and not (problem.penalty.has_smooth_part or problem.penalty.has_bounds):
        values[places[:, first:]] -= np.median(values[places[:, first:]], axis=0)
    centred = places if are_alike else places[:, : int(is_free)]
    for _ in range(0 if cov is None else 2):  # its rows, and then its columns
        assert cov is not None
        cov = cov.copy()
        cov[centred] -= cov[centred].mean(axis=0)
        cov = cov.T
    return values, cov


CLASS_TARGET = ClassTarget()
CLASSES = Solver(prepare_classes, joint_covariance, identify=settle_shift)
