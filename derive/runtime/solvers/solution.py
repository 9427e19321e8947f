"""What a solver is asked, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.solvers.outcome import Budget, Outcome

Minimizer: TypeAlias = Callable[[Problem, Vector, Budget], Outcome]  # from a start


@dataclass(frozen=True, eq=False)
class Solution:
    """An outcome, with the problem in whose coordinates it is given."""

    problem: Problem
    outcome: Outcome
    method: str  # as a summary names it

    @property
    def theta(self) -> Vector:
        """The coordinates at which the solver stopped."""
        return self.outcome.theta

    @property
    def description(self) -> str:
        """The method, and how many optima it met if there were several."""
        count = self.outcome.optima
        return self.method if count == 1 else f"{self.method} (best of {count} local optima)"

    def coefficients(self) -> Lines:
        """Return the estimates in the user's units."""
        return self.problem.coefficients(self.theta)

    def predicted(self) -> Callable[[Block], Values]:
        """Return the function that gives each row's predicted parameter, on its natural scale."""
        read = self.problem.reader(self.theta)
        link = LINKS[self.problem.eta.parameter.link]
        return lambda block: link.inverse(read(block)[0])

    def of_family(self) -> tuple[Problem, Vector]:
        """Return a problem whose variables are those of the family's loss, and this solution in it."""
        return self.problem, self.theta

    def cause(self) -> str | None:
        """Return the cause of a failure, if the solver knows it better than the outcome says."""
        return None

    def warnings(self) -> list[str]:
        """Return whatever else the solver would warn of."""
        return [] if self.outcome.failure else list(self.outcome.warnings)

    def parameter_count(self) -> int:
        """Return the number of estimates, less those that an l1 penalty or a bound holds."""
        size, penalty = self.problem.size, self.problem.penalty
        return size - int(penalty.is_pinned(self.theta).sum()) if penalty.is_nonsmooth else size

    def mean_loss(self) -> float:
        """Return the mean of the model's kernel there, without the penalty."""
        return self.outcome.value - self.problem.penalty(self.theta)


class PreparedProblem(Protocol):
    """A problem for which a solver has done all the work that does not depend on the start."""

    @property
    def problem(self) -> Problem:
        """The problem, in the solver's coordinates."""

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize from a start, or from starts of the solver's own."""

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize the same objective by another method, which has this name."""
