"""The local method for a smooth loss. Methods for other losses change some of its steps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Rows
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.problem.standardize import standardize
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.solution import Solution

USUAL_ITERATIONS = 60  # a smooth fit that needs more is taken to be in trouble
# A start is screened by following it until a step would lower the summed loss by less than this. On a sample,
# less is lost in the sampling error.
SCREENING_DECREASE, SCREENING_DECREASE_ON_SAMPLE = 1e-4, 0.1
CURVATURE_RANGE = 1e-100, 1e100  # keeps the weighted sums of a standardization finite and positive
SQUEEZED_COLUMN = 1e-5  # its spread in the rows that have curvature, relative to that in all rows
REAL_IMPROVEMENT = 1e-7  # relative; separated rows lose their curvature too, but then there is less to gain


class SmoothMethod:
    """Newton's method, restandardized if it gets into trouble."""

    gains_from_sample = True  # whether solving a sample first shortens the solve of all the rows

    def differentiable(self, problem: Problem, theta: Vector) -> Problem:
        """Return the problem with derivatives that are defined everywhere."""
        return problem

    def minimize(self, problem: Problem, theta: Vector, budget: Budget) -> Outcome:
        """Find the optimum that a start leads to."""
        return solve_smooth(problem, theta, budget)

    def solve(self, problem: Problem, start: Point, budget: Budget, sample: Rows | None) -> Solution:
        """Find the optimum of all the rows, from the best start. The sample may supply Hessians."""
        usual = replace(budget, max_iter=min(budget.max_iter, USUAL_ITERATIONS))
        outcome = solve_smooth(problem, start, usual, sample)
        if outcome.failure and not budget.spent:
            problem, outcome = retry_restandardized(problem, outcome, start, budget)
        if outcome.failure is Failure.BUDGET:
            outcome = solve_smooth(problem, outcome.theta, budget)
        return Solution(problem, outcome, newton_name(problem))


def screening_budget(limits: Budget, rows: Rows, is_whole: bool) -> Budget:
    """Return the budget for following a start only as far as shows where it leads."""
    decrease = (SCREENING_DECREASE if is_whole else SCREENING_DECREASE_ON_SAMPLE) / rows.count
    return Budget(limits.tol, min(limits.max_iter - 1, USUAL_ITERATIONS), least_decrease=decrease)


def newton_name(problem: Problem) -> str:
    """Return the name under which a summary shows Newton's method."""
    return "proximal Newton" if problem.penalty.is_nonsmooth else "Newton's method"


def retry_restandardized(
    problem: Problem, failed: Outcome, start: Point, budget: Budget
) -> tuple[Problem, Outcome]:
    """Go on in a better basis, if there is one and it leads lower; otherwise return what was given."""
    basis = _curvature_basis(problem, failed.theta)
    if basis is None:
        return problem, failed
    restandardized = problem.with_eta_basis(basis)
    theta = restandardized.coordinates(problem.coefficients(failed.theta))
    trial = Budget(budget.tol, budget.max_iter - len(budget.history))
    found = solve_smooth(restandardized, theta, trial)
    is_lower = failed.value - found.value > REAL_IMPROVEMENT * (abs(failed.value) + abs(start.value))
    if found.failure or not is_lower:
        return problem, failed
    for value in trial.history:
        budget.record(value)
    return restandardized, found


def _curvature_basis(problem: Problem, theta: Vector) -> Basis | None:
    """Return eta's basis in the rows that still have curvature, if it is far from the one in use.

    One entry of 1e9 squeezes the rest of its column together, even once its own row is fitted.
    """
    basis = problem.eta.basis
    design = problem.eta.design
    read = problem.reader(theta)
    is_usual = problem.eta.block.intercept_penalty is None and problem.eta.block.fixed is None
    if not is_usual or design is None or basis.whitening is not None or basis.keep is not None:
        return None

    def curvature(block: Block) -> Vector:
        sizes = np.abs(block.weighted(problem.terms(2, block, read(block)).at(0, 0)))
        return np.clip(np.nan_to_num(sizes), *CURVATURE_RANGE)

    is_centred = basis.intercept or problem.eta.block.centred_by is not None
    found = standardize(problem.rows, design, is_centred, find_rank=False, weigh=curvature)
    is_squeezed = (found.scale < SQUEEZED_COLUMN * basis.scale).any()
    return replace(found, intercept=basis.intercept) if is_squeezed else None
