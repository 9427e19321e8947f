"""The barrier method: Newton's method on the loss plus a barrier whose weight falls towards zero.

See Nocedal and Wright (2006), section 19.6. It keeps nothing for each row, so the rows may be anywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.problem.constraints import (
    Constraint,
    ConstraintSource,
    guarded,
    is_outside,
    slacks_of,
    with_slack_terms,
)
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.undefined_rows import name_rows, no_start_error
from derive.runtime.solvers.constrained.active_rows import finish_on_edge
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.start_search import tuned_start

BARRIER_DECAY = 0.1
BARRIER_WEIGHTS = BARRIER_DECAY ** np.arange(1, 11)  # in units of the loss
SUFFICIENT_WEIGHT = 2e-6  # if rounding ends the path after this, the edge has still been found
# From one weight to the next, a slack on the edge shrinks by BARRIER_DECAY, or by its square root if nothing
# presses on it. Any other stays as it is.
ACTIVE_SHRINKAGE = 0.5
INTERIOR_MARGINS = (0.1, 1e-2, 1e-4, 1e-7)  # of a typical slack, tried in turn
INTERIOR_TOLERANCE = 1e-3  # any point well inside will do

# soften(problem, theta, fraction) -> the problem with its kinks rounded off over a fraction of a residual
Softener: TypeAlias = Callable[[Problem, Vector, float], Problem]


def typical_slacks(problem: Problem, constraints: Sequence[Constraint], theta: Vector) -> list[float]:
    """Return the mean size of each slack, or 1 where that is 0."""
    sizes = problem.mean(theta, lambda block, values: list(np.abs(slacks_of(constraints, block, values))))
    return [size if 0 < size < np.inf else 1.0 for size in sizes]


def interior_point(problem: Problem, constraints: Sequence[Constraint], theta: Vector) -> Vector:
    """Return a point near theta that keeps clear of every edge, by least squares on the shortfalls."""
    sizes = typical_slacks(problem, constraints, theta)

    def shortfall(margin: float, place: int, block: Block, slack: Values) -> tuple[Values, Values, Values]:
        short = np.minimum(slack / sizes[place] - margin, 0.0)
        return short**2 / 2, short / sizes[place], np.where(short < 0, sizes[place] ** -2, 0.0)

    for margin in INTERIOR_MARGINS:
        terms = with_slack_terms(None, constraints, partial(shortfall, margin))
        shortfalls = replace(problem, terms=terms).without_penalty()
        theta = solve_smooth(shortfalls, theta, Budget(INTERIOR_TOLERANCE, 1).inner()).theta
        if (outside := rows_outside(problem, constraints, theta)) is None:
            return theta
    edges = " or ".join(constraint.edge for constraint in constraints)
    raise ValueError(
        f"no estimates were found that keep every row inside the model's domain, which ends at {edges}: "
        f"{outside} cannot be brought in. Fit an intercept, or use a link that covers the domain"
    )


def rows_outside(problem: Problem, constraints: Sequence[Constraint], theta: Vector) -> str | None:
    """Return words for the rows that break a constraint, or None if there are none."""
    read = problem.reader(theta)
    return name_rows(problem.rows, lambda block: is_outside(constraints, block, read(block)))


def _barrier_shape(
    weight: float, sizes: list[float], place: int, block: Block, slack: Values
) -> tuple[Values, Values, Values]:
    """log(1 + size/slack) is the log barrier near the edge, but does not push a variable on to infinity."""
    size = sizes[place]
    slack = np.where(slack > 0, slack, np.nan)
    slope = -weight * size / (slack * (slack + size))
    return weight * np.log1p(size / slack), slope, -slope * (1 / slack + 1 / (slack + size))


@dataclass(frozen=True, eq=False)
class BarrierMethod:
    """A `Minimizer` whose outcome names the edge that it lies on. Each weight counts as one iteration."""

    source: ConstraintSource
    soften: Softener | None

    def __call__(self, problem: Problem, theta: Vector, budget: Budget) -> Outcome:
        constraints = self.source(problem)
        problem = guarded(problem, constraints)
        theta = interior_point(problem, constraints, theta)
        if not np.isfinite(_objective(problem, theta)):
            theta = tuned_start(problem, theta, 1.0)
        if not np.isfinite(_objective(problem, theta)):
            raise no_start_error(problem, theta)
        sizes = typical_slacks(problem, constraints, theta)
        is_in_nats = problem.likelihood and not problem.is_quadratic  # least squares minimizes J instead
        unit = 1.0 if is_in_nats else _loss_size(problem, theta)
        path: list[Vector] = []
        reached = np.inf
        for weight in BARRIER_WEIGHTS:
            if budget.spent:
                return Outcome(theta, _objective(problem, theta), Failure.BUDGET)
            smooth = problem if self.soften is None else self.soften(problem, theta, weight)
            shape = partial(_barrier_shape, weight * unit, sizes)
            barred = replace(smooth, terms=with_slack_terms(smooth.terms, constraints, shape))
            found = solve_smooth(barred, _extrapolated(barred, path, theta), budget.inner())
            is_inside = np.isfinite(_objective(problem, found.theta))
            if found.failure or not is_inside:
                if reached < SUFFICIENT_WEIGHT:
                    break
                theta = found.theta if is_inside else theta
                return Outcome(
                    theta, _objective(problem, theta), found.failure or Failure.STALLED, found.drift
                )
            theta = found.theta
            reached = weight
            path.append(theta)
            budget.record(_objective(problem, theta))
        return self._finish(problem, constraints, path, reached * unit)

    def _finish(
        self, problem: Problem, constraints: Sequence[Constraint], path: list[Vector], weight: float
    ) -> Outcome:
        """Tell from the end of the path which rows lie on an edge, and put them there."""
        theta = path[-1]
        read_before = problem.reader(path[-2])
        read = problem.reader(path[-1])

        def multipliers(place: int, block: Block) -> Vector:
            before, last = (slacks_of(constraints, block, at(block))[place] for at in (read_before, read))
            return np.where(last < ACTIVE_SHRINKAGE * before, weight / last, 0.0)

        places = [name_rows(problem.rows, partial(multipliers, place)) for place in range(len(constraints))]
        edges = [f"{each.edge} in {rows}" for each, rows in zip(constraints, places, strict=True) if rows]
        if edges and self.soften is None:
            theta = finish_on_edge(problem, constraints, multipliers, theta)
        warning = (
            f"the optimum lies on the edge of the model's domain: {', and '.join(edges)}. The usual standard "
            "errors do not hold there, and predictions for new rows may leave the domain"
        )
        warnings = (warning,) if edges else ()
        return Outcome(theta, _objective(problem, theta), is_on_edge=bool(edges), warnings=warnings)


def _objective(problem: Problem, theta: Vector) -> float:
    mean = problem.mean(theta, lambda block, values: [problem.terms(0, block, values).value])[0]
    return mean + problem.penalty(theta)


def _loss_size(problem: Problem, theta: Vector) -> float:
    return (
        problem.mean(theta, lambda block, values: [np.abs(problem.terms(0, block, values).value)])[0] or 1.0
    )


def _extrapolated(barred: Problem, path: list[Vector], theta: Vector) -> Vector:
    """Return the next point of the path if it is linear in the weight, unless theta is the better start."""
    if len(path) < 2:
        return theta
    ahead = np.where(theta == 0, 0.0, theta + BARRIER_DECAY * (theta - path[-2]))  # l1 keeps its zeros
    return ahead if _objective(barred, ahead) < _objective(barred, theta) else theta
