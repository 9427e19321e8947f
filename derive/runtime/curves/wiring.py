"""The predictors and the stages of a fit in which a curve gives eta."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.fitting.layout import Layout, Wiring
from derive.runtime.model import Structure
from derive.runtime.problem.variables import Variable
from derive.runtime.stages.chain import Stage
from derive.runtime.stages.formula import CurveStage, LossAtCurve


def curve_predictors(
    layout: Layout, curves: Sequence[CurveStage], others: dict[str, Variable]
) -> dict[str, Variable]:
    """Return a predictor for each free coefficient of some curves, and then the others."""
    predictors = {p.name: layout.of_parameter(p, curve.free) for curve in curves for p in curve.free}
    predictors |= {name: each for name, each in others.items() if name not in predictors}  # or else shared
    is_penalized = any(np.any(v.penalty.factor) or v.block.intercept_penalty for v in predictors.values())
    if (layout.request.l1 or layout.request.l2 or layout.prior) and not is_penalized:
        raise ValueError(
            "a curve's coefficients have no common scale: say which are penalized, and how much, as in "
            f"penalty_factor={{{curves[0].free[0].name!r}: 1}}"
        )
    return predictors


def curve_wiring(layout: Layout, last: Stage, others: dict[str, Variable]) -> Wiring:
    """Return the predictors of the curve's coefficients and then the others, with the stages up to `last`."""
    model = layout.model
    assert model.curve is not None
    curve = CurveStage.holding(model.curve, layout.request.fixed, model.predicts.domain)
    stages = [*curve.stages, LossAtCurve(curve, last, last.inputs, last.output)]
    facts = replace(layout.loss, model=replace(model, structure=Structure()))  # none holds through a curve
    return Wiring(curve_predictors(layout, [curve], others), stages, facts)
