"""Unordered classes with a curve for each score: the log odds of a class against the first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Matrix
from derive.runtime.covariance.joint import joint_covariance
from derive.runtime.curves.class_starts import class_curve_starts
from derive.runtime.curves.new_rows import CurveAtRows
from derive.runtime.curves.wiring import curve_predictors
from derive.runtime.fitting.layout import Layout, Wiring
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Structure
from derive.runtime.problem.variables import Variable
from derive.runtime.results.rows import NewRows
from derive.runtime.solvers.iterative import prepare_iterative
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.stages.formula import ClassCurveStage, CurveStage
from derive.runtime.stages.softmax import SoftmaxStage


def class_curve_wiring(layout: Layout, last: SoftmaxStage, others: dict[str, Variable]) -> Wiring:
    """Return the predictors of each class's coefficients and then the others, with a curve for each score."""
    model = layout.model
    curves = []
    for place, (curve, score) in enumerate(zip(model.curves, last.scores, strict=True), 1):
        held = CurveStage.holding(curve, layout.request.fixed, "real").held
        curves.append(ClassCurveStage(curve, held, "real", score, place))
    stages = [stage for curve in curves for stage in curve.stages]
    facts = replace(layout.loss, model=replace(model, structure=Structure()))  # none holds through a curve
    return Wiring(curve_predictors(layout, curves, others), [*stages, last], facts)


class ClassCurvesAtRows:
    """The scores of a fit at m rows."""

    def __init__(self, rows: NewRows) -> None:
        assert rows.fitted_model.curve is not None
        curves = map(rows.fitted_model.curve.of_class, rows.fit.classes[1:].tolist())
        self.curves = [CurveAtRows(rows, curve) for curve in curves]
        self.count = rows.count

    def values(self) -> Matrix:
        """Return the scores, (m, K). Those of the first class are 0."""
        return np.column_stack([np.zeros(self.count), *(curve.values() for curve in self.curves)])

    def slopes(self, some: slice) -> tuple[slice, Matrix]:
        """Return the second class's run of the fit's names, and its score's derivatives in them."""
        return self.curves[0].slopes(some)


CLASS_CURVES = Solver(
    partial(prepare_iterative, find_starts=class_curve_starts, repair=tuned_start), joint_covariance
)
