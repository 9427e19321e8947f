"""The solvers for a model whose support moves with the estimates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from derive.runtime.covariance.outcome import Covariance, CovarianceRequest, WarningOfErrors
from derive.runtime.fitting.solvers import NEWTON, NONSMOOTH
from derive.runtime.problem.moving_support import abrupt_edges, moving_edges, support_constraints
from derive.runtime.solvers.constrained.method import prepare_constrained
from derive.runtime.solvers.nonsmooth.smoothing import softened
from derive.runtime.solvers.solution import Solution

# Powers of the distance from an edge. A density must vanish faster there for its score to have these moments.
FINITE_VARIANCE_POWER = 1  # without it, the estimates are never normal (Smith, 1985)
FINITE_SKEWNESS_POWER = 2  # without it, they become normal very slowly
# p coefficients bend an edge towards the rows, by about p / sqrt(n) standard errors. Set by simulation.
ROWS_PER_SQUARED_COEFFICIENT = 5
ROWS_PER_SQUARED_COEFFICIENT_IF_STEEP = 30


def _edge_warnings(solution: Solution, request: CovarianceRequest) -> list[WarningOfErrors]:
    problem, theta = solution.problem, solution.theta
    if not moving_edges(problem):
        return []
    if abrupt := abrupt_edges(problem, theta, FINITE_VARIANCE_POWER):
        reason = (
            "the density falls to 0 too abruptly at {}, an end that is estimated, "
            "for the usual theory to hold"
        )
        return [WarningOfErrors(reason.format(edge.text)) for edge in abrupt]
    is_steep = abrupt_edges(problem, theta, FINITE_SKEWNESS_POWER)
    per_square = ROWS_PER_SQUARED_COEFFICIENT_IF_STEEP if is_steep else ROWS_PER_SQUARED_COEFFICIENT
    needed = per_square * problem.eta.basis.size**2
    rows = problem.rows.total if request.weight_type == "frequency" else problem.rows.count
    reason = "the support moves with the estimates, and so many coefficients bias them with under {} rows"
    return [WarningOfErrors(reason.format(needed))] if rows < needed else []


def _with_edge_warnings(
    estimator: Callable[[Solution, CovarianceRequest], Covariance],
    solution: Solution,
    request: CovarianceRequest,
) -> Covariance:
    found = estimator(solution, request)
    return replace(found, warnings=(*found.warnings, *_edge_warnings(solution, request)))


NEWTON_WITHIN_SUPPORT = replace(
    NEWTON,
    prepare=partial(prepare_constrained, NEWTON.prepare, source=support_constraints),
    covariance=partial(_with_edge_warnings, NEWTON.covariance),
)
NONSMOOTH_WITHIN_SUPPORT = replace(
    NONSMOOTH,
    prepare=partial(prepare_constrained, NONSMOOTH.prepare, source=support_constraints, soften=softened),
    covariance=partial(_with_edge_warnings, NONSMOOTH.covariance),
)
