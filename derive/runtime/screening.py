"""Newton's method on a working set: under an l1 penalty, most of many columns never leave zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.newton import Newton
from derive.runtime.objective import Point, Problem
from derive.runtime.progress import Budget, Outcome
from derive.runtime.rows import Rows


def solve_smooth(
    problem: Problem,
    start: Vector | Point,
    budget: Budget,
    sample: Rows | None = None,
    eta_unit: float | None = None,
) -> Outcome:
    """Minimize a smooth objective. The columns left out are checked against the gradient of all."""
    if not problem.l1 or problem.frames[0].size <= 200:
        return Newton(problem, budget, sample, eta_unit).run(start)
    point = start if isinstance(start, Point) else problem.evaluate(start)
    rates, outcome = problem.l1_rates, None
    working = (rates == 0) | (point.theta != 0)
    while True:
        pressure = np.where(working, 0.0, np.abs(point.gradient) - rates * (1 + 1e-9))
        if outcome is not None and (outcome.failure or not (pressure > 0).any()):
            return outcome
        working = (rates == 0) | (point.theta != 0)
        entering = np.argsort(-pressure)[: max(100, working.sum())]
        working[entering[pressure[entering] > 0]] = True
        frames = (problem.frames[0].only(np.flatnonzero(working[problem.penalized])), *problem.frames[1:])
        newton = Newton(replace(problem, frames=frames), budget, None, eta_unit)
        outcome = newton.run(point.theta[working]).within(np.zeros(problem.size), working)
        point = problem.evaluate(outcome.theta)
