"""The natural units of a problem, in which a step of 1 changes the fit by about the spread of its noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.linalg import EPSILON, norm
from derive.runtime.problem.objective import Point, Problem

PREDICTOR_ROUNDING = 8 * EPSILON  # of a linear predictor, relative to its size
LEAST_CURVATURE = 1e-290  # keeps a scale positive where every row's curvature has underflowed


@dataclass(frozen=True, eq=False)
class Units:
    """The change in each coordinate that matters to the fit."""

    each: Vector
    typical: Vector  # the ordinary curvature of each coordinate, in these units
    is_linked: Any  # for each coordinate, whether it is on a log or a logit scale
    rounding: float  # the size of a step that is only rounding

    def size(self, step: Vector) -> float:
        """Return the largest coordinate of a step, in these units."""
        return float(np.abs(step / self.each).max(initial=0.0))


def natural_units(
    problem: Problem, point: Point, eta_unit: float | None = None, start: Vector | None = None
) -> Units:
    """Return for each variable the mean |slope| over the mean |curvature|, within plausible bounds.

    Near a cusp the curvature says nothing, so the caller gives `eta_unit` instead. An exact fit at eta = 0
    has no size of its own, and is reached once eta is rounding beside its `start`.
    """
    each = np.empty(problem.size)
    typical = np.empty(problem.size)
    rounding = 0.0
    is_linked = np.zeros(problem.size, bool)
    for k, (variable, span) in enumerate(problem.placed()):
        if not variable.basis.size:
            continue
        slope = point.slope_sizes[k]
        curvature = point.curvature_sizes[k]
        size = norm(point.theta[span]) + (point.eta_size if k == 0 else 0.0)
        if k == 0 and problem.has_eta and start is not None:
            size = max(size, EPSILON * norm(start[span]))
        widest = 1.0 if variable.is_linked else max(size, 1.0)
        unit = slope / curvature if slope < widest * curvature else widest
        if k == 0 and eta_unit:
            unit = eta_unit
        resolution = PREDICTOR_ROUNDING * (size + 1 if variable.is_linked else size)
        each[span] = unit = max(unit, resolution) or widest
        typical[span] = max(slope * unit, 0.0 if eta_unit else curvature * unit * unit, LEAST_CURVATURE)
        is_linked[span] = variable.is_linked
        rounding = max(rounding, resolution / unit)
    return Units(each, typical, is_linked, rounding)
