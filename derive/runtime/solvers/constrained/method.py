"""Any solver, held to inequality constraints on each row's variables.

The solver runs first, and its answer stands if that lies well inside. Otherwise the barrier method finds the
optimum. If that is inside after all, the solver finishes from there, so that its covariance applies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from derive.runtime.arrays import Mask, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.problem.constraints import Constraint, ConstraintSource, domain_constraints, guarded
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.undefined_rows import NoStartError, name_rows
from derive.runtime.solvers.constrained.barrier import (
    BARRIER_WEIGHTS,
    BarrierMethod,
    Softener,
    interior_point,
    rows_outside,
)
from derive.runtime.solvers.newton.units import natural_units
from derive.runtime.solvers.outcome import Budget, Failure
from derive.runtime.solvers.solution import Minimizer, PreparedProblem, Solution

UNCONSTRAINED_ITERATIONS = 25  # a solver that needs more is probably creeping along an edge
NEAR_EDGE = 1e-5  # in natural units; a solver that an edge has stopped may take so short a step for its last


@dataclass(frozen=True, eq=False)
class ConstrainedProblem:
    """A prepared problem whose loss is infinite outside its constraints."""

    inner: PreparedProblem
    constraints: Sequence[Constraint]
    barrier: BarrierMethod

    @property
    def problem(self) -> Problem:
        """The problem, in the solver's coordinates."""
        return self.inner.problem

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize inside the constraints or on their edge."""
        first = self._first_attempt(budget, start)
        if not first.outcome.failure and not self._is_near_edge(first):
            return first
        theta = np.nan_to_num(self.problem.coordinates(first.coefficients()), posinf=0.0, neginf=0.0)
        barred = self.solve_by(self.barrier, "barrier method", theta, budget)
        if barred.outcome.is_on_edge or budget.spent:
            return barred
        last = self.inner.solve(budget, barred.coefficients())
        if barred.outcome.failure and not last.outcome.failure and self._is_near_edge(last):
            return barred
        if rows_outside(last.problem, self.constraints, last.theta) is not None:
            return replace(
                barred, outcome=replace(barred.outcome, failure=last.outcome.failure or Failure.STALLED)
            )
        # The cause of a failure shows in the whole way from the start.
        has_cause = first.outcome.failure not in (None, Failure.BUDGET, Failure.STALLED)
        return first if has_cause and last.outcome.failure else last

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        return self.inner.solve_by(minimize, name, theta, budget)

    def _first_attempt(self, budget: Budget, start: Lines | None) -> Solution:
        """Run the solver itself, and keep iterations in hand for the barrier."""
        spare = max(budget.max_iter - len(BARRIER_WEIGHTS), 1)
        short = replace(budget, max_iter=min(spare, UNCONSTRAINED_ITERATIONS))
        try:
            found = self.inner.solve(short, start)
        except NoStartError:
            inside = interior_point(self.problem, self.constraints, np.zeros(self.problem.size))
            found = self.inner.solve(short, self.problem.coefficients(inside))
        budget.constant = short.constant
        return found

    def _is_near_edge(self, solution: Solution) -> bool:
        problem, theta = solution.problem, solution.theta
        each = natural_units(problem, problem.evaluate(theta, 2)).each
        read = problem.reader(theta)
        units = [each[span].max(initial=0.0) for span in problem.spans]

        def is_near(block: Block) -> Mask:
            values = read(block)
            near = np.zeros(block.count, bool)
            for constraint in self.constraints:
                slack = constraint.slack(1, block, values)
                reach = sum(np.abs(slope) * unit for slope, unit in zip(slack.first, units, strict=True))
                near |= slack.value <= NEAR_EDGE * np.nan_to_num(reach)
            return near

        return name_rows(problem.rows, is_near) is not None


def prepare_constrained(
    prepare: Callable[[Problem], PreparedProblem | None],
    problem: Problem,
    *,
    source: ConstraintSource = domain_constraints,
    soften: Softener | None = None,
) -> PreparedProblem | None:
    """Prepare a problem as `prepare` does, under the constraints that `source` lists for it.

    `source` is asked again for any reduced problem that a solver makes, such as that of eta alone, and gives
    derivatives in that problem's variables. See `Constraint`. `soften` is for a loss that has kinks.
    """
    constraints = source(problem)
    if not constraints:  # as when `fixed` holds the only variable that has any
        return prepare(problem)
    inner = prepare(guarded(problem, constraints))
    return None if inner is None else ConstrainedProblem(inner, constraints, BarrierMethod(source, soften))
