"""The start for a convex loss of a probability, whose one optimum is reached from any sane point."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.iterative import Starts
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.smooth import screening_budget


def mean_start(problem: Problem) -> Vector:
    """Return the point that predicts the mean of y."""
    theta = np.zeros(problem.size)
    if problem.eta.basis.intercept:
        y, offset = problem.mean(theta, lambda block, values: (block.y, values[0]))
        theta[0] = LINKS[problem.eta.parameter.link].link(y) - offset
    return theta


def neutral_start(problem: Problem, theta: Vector) -> Vector:
    """Return the point nearest to coefficients of 0, to take the place of a theta that is too far out."""
    return problem.penalty.clipped(np.zeros_like(theta))


def convex_starts(problem: Problem, limits: Budget, given: Vector | None, sample: MemoryRows) -> Starts:
    """Begin at the user's start or at the mean of y, and on many rows go on to the optimum of a sample."""
    if given is not None:
        return Starts([given])
    small = replace(problem, rows=sample)
    usual = np.nan_to_num(mean_start(small), posinf=0.0, neginf=0.0)  # as it is where y has one class
    start = problem.at_given_start(usual)
    if not problem.has_whole_start and start is not usual:
        start = min(start, usual, key=lambda theta: np.nan_to_num(small.evaluate(theta).value, nan=np.inf))
    if sample.count == problem.rows.count or problem.has_whole_start:
        return Starts([start])
    return Starts([solve_smooth(small, start, screening_budget(limits, sample, False)).theta, start])
