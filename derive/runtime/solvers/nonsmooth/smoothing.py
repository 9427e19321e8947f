"""Rounding off kinks and cusps over a width too small to matter, as Huber's loss rounds off |e|."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, Terms
from derive.runtime.numerics.linalg import norm
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.nonsmooth.breakpoints import EXAMINED_ROWS, breakpoint_unit, nearest_breakpoint
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.stages.family import RowLoss

SMOOTHING_WIDTH = 1e-9  # of the typical distance from a breakpoint,
SMOOTHING_ROUNDING = 1e-13  # plus this fraction of eta's size, so as to stay clear of its rounding
VISIBLE_SMOOTHING = 1e-8  # a relative change of the objective that only a cusp steeper than a kink causes


def smoothing_width(problem: Problem, theta: Vector, unit: float) -> float:
    """Return a distance from a breakpoint that is too small to matter."""
    return SMOOTHING_WIDTH * unit + SMOOTHING_ROUNDING * norm(theta[problem.spans[0]])


def smoothed(problem: Problem, theta: Vector, unit: float) -> Problem:
    """Return the problem with its derivatives defined on the breakpoints too."""
    return replace(problem, terms=_smoothed_terms(problem.loss, smoothing_width(problem, theta, unit)))


def softened(problem: Problem, theta: Vector, fraction: float) -> Problem:
    """Return the problem with its breakpoints rounded off over a fraction of a typical residual."""
    if problem.structure.breakpoints is None:
        return problem
    unit = problem.rows.on_sample(
        EXAMINED_ROWS, lambda rows: breakpoint_unit(replace(problem, rows=rows), theta)
    )
    width = fraction * unit + smoothing_width(problem, theta, unit)
    return replace(problem, terms=_smoothed_terms(problem.loss, width))


def _stacked(terms: Jet) -> Matrix:
    return np.array(np.broadcast_arrays(*terms.flattened()))


def _smoothed_terms(loss: RowLoss, width: float) -> Terms:
    """Replace the loss within `width` of a breakpoint by a parabola, so that its curvature stays finite."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        exact = loss(order, block, values)
        nearest = nearest_breakpoint(loss, block, values)
        inside = np.flatnonzero(np.abs(values[0] - nearest) < width)
        if not len(inside):
            return exact
        others = [value[inside] if np.ndim(value) else value for value in values[1:]]
        ends = (nearest[inside] - width, nearest[inside] + width)
        below, above = (loss(max(order, 1), block.take(inside), [end, *others]) for end in ends)
        distance = (values[0] - nearest)[inside]
        secant = (above.first[0] - below.first[0]) / (2 * width)
        low, high = _stacked(below), _stacked(above)
        line = Jet.from_flat(low + (high - low) * (distance / width + 1) / 2, len(values))
        parabola = line._replace(value=line.value - secant * (width**2 - distance**2) / 2)
        merged = _stacked(exact)
        merged[:, inside] = _stacked(parabola.with_curvature(secant))[: len(merged)]
        return Jet.from_flat(list(merged), len(values))

    return terms


def solve_cusped(problem: Problem, theta: Vector, unit: float, budget: Budget) -> Outcome:
    """Minimize by Newton's method, with each cusp rounded off."""
    outcome = solve_smooth(smoothed(problem, theta, unit), theta, budget, eta_unit=unit)
    value = problem.mean(outcome.theta, lambda block, values: [problem.terms(0, block, values).value])[0]
    value += problem.penalty(outcome.theta)
    scale = abs(outcome.value) + (1.0 if problem.likelihood else 0.0)
    is_steep = not problem.structure.convex and abs(value - outcome.value) > VISIBLE_SMOOTHING * scale
    return replace(outcome, value=value, failure=outcome.failure or (Failure.CUSP if is_steep else None))
