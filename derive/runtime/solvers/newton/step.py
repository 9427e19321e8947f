"""The step: from a point's gradient and curvature to a proposed move.

Newton's own step goes to the minimum of the quadratic model, with any l1 penalty and bounds added to it (Lee,
Sun and Saunders, 2014). That model holds only nearby, and may have no minimum, so the step is kept within a
trust region. The region grows after a step that the search took whole, and shrinks to one that it cut.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.linalg import norm
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.curvature import Curvature
from derive.runtime.solvers.newton.lasso import L1Term
from derive.runtime.solvers.newton.trust_region import trust_region_step
from derive.runtime.solvers.newton.units import Units

# The radius, in natural units. It starts smaller where several variables interact.
FIRST_RADIUS, FIRST_RADIUS_OF_SEVERAL, LEAST_RADIUS = 10.0, 3.0, 0.3
RADIUS_AFTER_FULL_STEP, RADIUS_AFTER_CUT_STEP = 4, 2  # times the move made


@dataclass(frozen=True, eq=False)
class Step:
    """A proposed step, and what is known of it before it is tried."""

    vector: Vector
    units: Units
    is_newton: bool  # not damped or cut short
    size: float
    contraction: float
    decrease: float  # of the objective, as its slope predicts
    value_scale: float  # what a decrease is measured against


class TrustRegion:
    """Proposes the steps of one run, whose objective began at `first_value`."""

    def __init__(self, problem: Problem, first_value: float) -> None:
        self.problem = problem
        self._least_scale = min(abs(first_value), 1.0)  # a loss may fall to 0, so its scale has a floor
        self._radius = FIRST_RADIUS_OF_SEVERAL if problem.has_others else FIRST_RADIUS

    def step(self, point: Point, curvature: Curvature, units: Units, last_size: float) -> Step:
        """Return the step from a point. `last_size` is that of the one before, or else infinity."""
        problem = self.problem
        each = units.each
        l1 = L1Term.of(problem.penalty, point.theta, each) if problem.penalty.is_nonsmooth else None
        scaled, is_newton = trust_region_step(curvature, point.gradient * each, self._radius, l1)
        vector = scaled * each
        if l1 is not None:
            vector = np.where(l1.position + scaled == 0, -point.theta, vector)  # zeros stay exact
        size = units.size(vector)
        contraction = size / last_size if 0 < last_size < np.inf else 1.0
        scale = 1.0 if problem.likelihood else max(abs(point.value), self._least_scale)
        return Step(vector, units, is_newton, size, contraction, -problem.slope(point, vector, 1), scale)

    def resize(self, move: Vector, units: Units, step_length: float) -> None:
        """Set the radius by the move that the search made, which was `step_length` times the step."""
        moved = norm(move / units.each)
        if step_length >= 1:
            self._radius = max(self._radius, RADIUS_AFTER_FULL_STEP * moved)
        else:
            self._radius = max(RADIUS_AFTER_CUT_STEP * moved, LEAST_RADIUS)
