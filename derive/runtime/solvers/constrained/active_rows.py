"""The finish of the barrier method: Newton's method with the active rows held on their edge.

See Nocedal and Wright (2006), section 18.1, for the null-space step. The active rows enter only through the
Gram matrix of their gradients, so they may be many and may repeat each other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, variable_pairs
from derive.runtime.numerics.linalg import EPSILON, cholesky_factor, cholesky_solve, norm
from derive.runtime.problem.constraints import Constraint, with_slack_terms
from derive.runtime.problem.objective import WIDE, Problem

EDGE_STEPS = 3  # the barrier has come near enough for so many to reach rounding
EDGE_CLEARANCE = 256 * EPSILON  # of a predictor's terms, so that a prediction for the row stays inside
ACTIVE_RANK_TOLERANCE = 1e-12  # relative; a smaller eigenvalue of the Gram matrix is rounding
EDGE_VALUE_NOISE = 1e-11  # relative; the clearance may cost this much of the objective

# multipliers(place, block) -> each row's Lagrange multiplier for a constraint; 0 where it is not active
Multipliers: TypeAlias = Callable[[int, Block], Any]


def finish_on_edge(
    problem: Problem, constraints: Sequence[Constraint], multipliers: Multipliers, theta: Vector
) -> Vector:
    """Return the optimum with the active rows on their edge; or theta, if that is no better."""
    if problem.size > WIDE:
        return theta

    def pressure(place: int, block: Block, slack: Values) -> tuple[Values, Values, Values]:
        return 0.0, -multipliers(place, block), 0.0

    lagrangian = replace(problem, terms=with_slack_terms(problem.terms, constraints, pressure))
    gaps = _gap_problem(problem, constraints, multipliers, theta)
    best = problem.evaluate(theta)
    for _ in range(EDGE_STEPS):
        step = _null_space_step(lagrangian, gaps, theta)
        if step is None:
            break
        theta = theta + step
        point = problem.evaluate(theta)
        if point.value <= best.value + EDGE_VALUE_NOISE * abs(best.value):
            best = point
    return best.theta


def _gap_problem(
    problem: Problem, constraints: Sequence[Constraint], multipliers: Multipliers, theta: Vector
) -> Problem:
    """Return the Gauss-Newton model of the squared distances of the active rows from their edge."""
    lines = zip(problem.coefficients(theta), problem.spans, strict=True)
    clearances = [EDGE_CLEARANCE * (abs(intercept) + norm(theta[span])) for (intercept, _), span in lines]

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        parts = []
        for place, constraint in enumerate(constraints):
            slack = constraint.slack(1, block, values)
            is_active = multipliers(place, block) > 0
            slopes = [np.where(is_active, slope, 0.0) for slope in slack.first]
            gap = slack.value - sum(np.abs(s) * c for s, c in zip(slopes, clearances, strict=True))
            products = [slopes[j] * slopes[k] for j, k in variable_pairs(len(values))]
            parts.append([np.zeros(block.count), *(gap * slope for slope in slopes), *products])
        return Jet.from_flat(np.sum(parts, axis=0), len(values))

    return replace(problem, terms=terms).without_penalty()


def _null_space_step(lagrangian: Problem, gaps: Problem, theta: Vector) -> Vector | None:
    """Return a step onto the edge and along it, or None unless the loss curves upward along it."""
    rates = lagrangian.penalty.l1_rates
    free = np.flatnonzero(~lagrangian.penalty.is_pinned(theta))
    point, gap = lagrangian.evaluate(theta, 2), gaps.evaluate(theta, 2)
    gradient = (point.gradient + rates * np.sign(theta))[free]
    hessian = point.hessian[np.ix_(free, free)]
    if not np.isfinite(hessian + gradient).all() or not gap.finite or not len(free):
        return None
    values, vectors = np.linalg.eigh(gap.hessian[np.ix_(free, free)])
    is_bound = values > ACTIVE_RANK_TOLERANCE * values[-1]
    across, along = vectors[:, is_bound], vectors[:, ~is_bound]
    move = -across @ (gap.gradient[free] @ across / values[is_bound])
    if along.size:
        factor = cholesky_factor(along.T @ hessian @ along)
        if factor is None:
            return None
        move -= along @ cholesky_solve(factor, (gradient + hessian @ move) @ along)
    step = np.zeros_like(theta)
    step[free] = move
    return (
        step if np.array_equal(lagrangian.penalty.clipped(theta + step)[free], (theta + step)[free]) else None
    )
