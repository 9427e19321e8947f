"""The solvers by name. An emitted module lists those that its model can reach, and carries no others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.covariance.least_squares import least_squares_covariance
from derive.runtime.covariance.nonsmooth import nonsmooth_covariance, outputs_covariance
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.covariance.smooth import likelihood_covariance, smooth_covariance
from derive.runtime.fitting.precision import with_precision_weights
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.convex_start import convex_starts, neutral_start
from derive.runtime.solvers.iterative import prepare_iterative
from derive.runtime.solvers.least_squares import prepare_least_squares
from derive.runtime.solvers.multistart import searched_starts
from derive.runtime.solvers.nonsmooth.method import prepare_by_breakpoints, prepare_nonsmooth
from derive.runtime.solvers.nonsmooth.outputs import LaterBreakpoints, method_for_outputs
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import PreparedProblem, Solution
from derive.runtime.solvers.start_search import tuned_start


@dataclass(frozen=True)
class Solver:
    """A way to minimize, with the covariance that suits it. A fit takes the first that accepts it."""

    prepare: Callable[[Problem], PreparedProblem | None]  # None: the facts that it needs are not established
    covariance: Callable[[Solution, CovarianceRequest], Covariance]
    # Reads a solution's weights as precisions, where the solver can.
    precision: Callable[[PreparedProblem, Solution, Budget], Solution] | None = None
    # identify(problem, estimates, cov) -> both, where the data cannot tell some shift of the estimates
    identify: Callable[[Problem, Vector, Matrix | None], tuple[Vector, Matrix | None]] | None = None
    # reuse(prepared, earlier) -> the first, with the work of the second that no setting changes
    reuse: Callable[[PreparedProblem, PreparedProblem], PreparedProblem] | None = None


def first_accepting(solvers: Sequence[Solver], problem: Problem) -> tuple[Solver, PreparedProblem]:
    """Return the first solver that accepts a problem, and the problem as that has prepared it."""
    for solver in solvers:
        if (prepared := solver.prepare(problem)) is not None:
            return solver, prepared
    raise ValueError(f"no solver of the model {problem.loss.model.name!r} accepts this problem")


def kinked_outputs(later: LaterBreakpoints) -> Solver:
    """Return the solver of a model whose loss changes case in some outputs after the first."""
    prepare = partial(prepare_by_breakpoints, choose=partial(method_for_outputs, later))
    return Solver(prepare, outputs_covariance)


LEAST_SQUARES = Solver(prepare_least_squares, least_squares_covariance, with_precision_weights)
NONSMOOTH = Solver(prepare_nonsmooth, nonsmooth_covariance)
NEWTON = Solver(
    partial(prepare_iterative, find_starts=searched_starts, repair=tuned_start), smooth_covariance
)
# For a convex likelihood of one probability, which needs no search.
CONVEX_NEWTON = Solver(
    partial(prepare_iterative, find_starts=convex_starts, repair=neutral_start), likelihood_covariance
)
