"""The starts, the common shift and the diagnosis of a fit of classes, which has a score for each."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import SAMPLING_RATIO, MemoryRows, Parts
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.solvers.iterative import IterativeProblem, Starts, prepare_iterative
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.smooth import USUAL_ITERATIONS
from derive.runtime.solvers.solution import Solution
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.stages.softmax import SoftmaxStage

SCREENED_START_DECREASE = 0.1  # of the summed loss: a start is followed until a step would gain less
FEWEST_SAMPLE_BLOCKS = 4
# The scores are multiplied by these, and the loss may then be higher by this fraction, which is rounding.
SATURATION_PROBES, SATURATION_SLACK = (2, 30), 1e-9


def _softmax(problem: Problem) -> SoftmaxStage:
    assert isinstance(problem.terms, SoftmaxStage)
    return problem.terms


@dataclass(frozen=True, eq=False)
class ClassSolution(Solution):
    """The scores at an optimum, in whichever way the solver settled their common shift."""

    def parameter_count(self) -> int:
        """Return the estimates that are not held at zero, less one for each shift that changes nothing."""
        problem = self.problem
        stage = _softmax(self.problem)
        if stage.has_baseline:
            return super().parameter_count()
        count = len(stage.scores)
        first = problem.blocks[0]
        others = sum(block.basis.size for block in problem.blocks[count:])
        if not problem.penalty.has_l1:
            return (count - 1) * first.basis.size + others
        by_column = np.count_nonzero([line.coef for line in self.coefficients()[:count]], axis=0)
        return int((count - 1) * first.has_intercept + np.minimum(by_column, count - 1).sum() + others)


class ClassProblem(IterativeProblem):
    """The standardized problem of the scores."""

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        found = super().solve(budget, start)
        return ClassSolution(found.problem, _as_separation(found.problem, found.outcome), found.method)


def _starts_at_shares(
    shares: Vector, problem: Problem, limits: Budget, given: Vector | None, sample: MemoryRows
) -> Starts:
    """Begin at the classes' shares. A loss that may not be convex also begins at the softmax fit."""
    stage = _softmax(problem)
    is_whole = sample.count == problem.rows.count
    is_convex = problem.structure.convex and len(stage.scores) == len(problem.variables)
    start = problem.at_given_start(shares) if given is None else given
    if given is not None or problem.has_whole_start or (is_convex and is_whole):
        return Starts([start])
    small = replace(problem, rows=sample)
    fewer = None if is_whole else sample.sample(sample.count // SAMPLING_RATIO)  # for its Hessians

    def screened(stand_in: Problem, theta: Vector) -> Vector:
        budget = Budget(limits.tol, USUAL_ITERATIONS, least_decrease=SCREENED_START_DECREASE / sample.count)
        outcome = solve_smooth(stand_in, theta, budget, fewer)
        return theta if outcome.failure else outcome.theta

    found = [screened(small, start)]
    if not is_convex:
        scores = slice(problem.spans[len(stage.scores) - 1].stop)
        terms = replace(stage, as_cross_entropy=True)
        convex = replace(small, terms=terms, variables=problem.variables[: len(stage.scores)])
        found.append(screened(small, np.r_[screened(convex, start[scores]), start[scores.stop :]]))
        found.sort(key=lambda theta: np.nan_to_num(small.evaluate(theta).value, nan=np.inf))
    return Starts([found[0], start])


def _as_separation(problem: Problem, outcome: Outcome) -> Outcome:
    """Name a failure as separation if ever larger scores do no worse. A bounded loss levels off that way."""
    if outcome.failure in (None, Failure.DIVERGENT) or not outcome.theta.any():
        return outcome
    highest = outcome.value + SATURATION_SLACK * abs(outcome.value)
    is_level = all(problem.evaluate(far * outcome.theta).value <= highest for far in SATURATION_PROBES)
    return replace(outcome, failure=Failure.DIVERGENT, drift=outcome.theta) if is_level else outcome


def _start_at_shares(problem: Problem) -> Vector:
    """Return the point that predicts each class's share of the rows."""
    theta = np.zeros(problem.size)
    count = len(problem.loss.model.support.classes or ())

    def totals(block: Block) -> Parts:
        return (np.bincount(block.y.astype(np.intp), block.weight, count),)

    logs = np.log(problem.rows.reduce(totals)[0])
    if not np.isfinite(logs).all():
        label = (problem.loss.model.support.classes or ())[np.argmin(logs)]
        raise ValueError(
            f"no row has the class {label!r}, so its score has no optimum: leave its column out of y"
        )
    scores = list(problem.placed())[: len(_softmax(problem).scores)]
    if len(scores) < count:
        logs = logs[1:] - logs[0]
    else:
        logs -= logs.mean() if scores[-1][0].basis.intercept else logs[-1]
    for (variable, span), value in zip(scores, logs, strict=True):
        if variable.basis.intercept:
            theta[span.start] = value
    return theta


def prepare_classes(problem: Problem) -> ClassProblem:
    """Standardize the problem, and hold one intercept where nothing else would settle their common shift."""
    stage = _softmax(problem)
    prepared = prepare_iterative(problem, partial(_starts_at_shares, np.empty(0)), tuned_start)
    # A preconditioner would put the Gram matrix within a dense one as wide as all of theta.
    plain = {id(v.basis): replace(v.basis, gram=None) for v in prepared.problem.variables}
    bases = [plain[id(v.basis)] for v in prepared.problem.variables]
    last = len(stage.scores) - 1
    are_free = all(
        block.has_free_intercept and not block.intercept_penalty for block in problem.blocks[: last + 1]
    )
    if are_free and not (stage.has_baseline or stage.is_centred):
        bases[last] = replace(bases[last], intercept=False, centre=np.zeros_like(bases[last].centre))
    problem = prepared.problem.with_bases(bases)
    find_starts = partial(_starts_at_shares, _start_at_shares(problem))
    return ClassProblem(problem, _in_short_blocks(prepared.sample), find_starts, tuned_start)


def _in_short_blocks(sample: MemoryRows | None) -> MemoryRows | None:
    """Cut a sample so that threads can share its Hessian, which is much work for each row."""
    if sample is None:
        return None
    rows = MemoryRows(sample.whole)
    rows.block_rows = min(rows.block_rows, math.ceil(rows.count / FEWEST_SAMPLE_BLOCKS))
    return rows
