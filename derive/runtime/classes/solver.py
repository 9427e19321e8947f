"""Newton's method on the scores of all the classes, each a variable on the same design."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.classes.chain_rule import ScoreTerms
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import SAMPLING_RATIO, MemoryRows, Parts
from derive.runtime.model import Parameter
from derive.runtime.problem.objective import Coefficients, Point, Problem
from derive.runtime.problem.shared_design import SharedDesignProblem
from derive.runtime.problem.undefined_rows import no_start_error
from derive.runtime.solvers.iterative import prepare_iterative
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.smooth import PATIENCE, newton_name, retry_restandardized
from derive.runtime.solvers.solution import Minimizer, Solution

ROUGH_START_DECREASE = 0.1  # of the summed loss: a start is followed until a step would gain less
FEWEST_SAMPLE_BLOCKS = 4
# The scores are multiplied by these, and the loss may then be higher by this fraction, which is rounding.
SATURATION_PROBES, SATURATION_SLACK = (2, 30), 1e-9


@dataclass(frozen=True, eq=False)
class ClassSolution(Solution):
    """The scores at an optimum, in whichever way the solver settled their common shift."""

    @property
    def has_baseline(self) -> bool:
        """Whether the first class is held at zero."""
        return len(self.problem.variables) < len(self.problem.loss.model.support.classes or ())

    def parameter_count(self) -> int:
        """Return the estimates that are not zero, less one for each shift that changes nothing."""
        problem, most = self.problem, len(self.problem.loss.model.support.classes or ()) - 1
        if not problem.penalty.has_l1:
            return most * problem.eta.basis.size
        by_column = np.count_nonzero([coef for _, coef in self.coefficients()], axis=0)
        return int(most * problem.eta.basis.first_coef + np.minimum(by_column, most).sum())


@dataclass(frozen=True, eq=False)
class ClassProblem:
    """The standardized problem of the scores."""

    problem: Problem
    sample: MemoryRows | None  # where the rows are many, dense and in memory

    def solve(self, budget: Budget, start: Coefficients | None = None) -> Solution:
        """Minimize from a start, or from the classes' shares of the rows."""
        problem = self.problem
        if not problem.size:
            outcome = Outcome(np.empty(0), problem.evaluate(np.empty(0)).value)
            return ClassSolution(problem, outcome, newton_name(problem))
        point = self._start(budget) if start is None else problem.evaluate(problem.coordinates(start))
        if not point.finite:
            problem.rows.check()
            raise no_start_error(problem, point.theta)
        patient = replace(budget, max_iter=min(budget.max_iter, PATIENCE))
        outcome = solve_smooth(problem, point, patient, self.sample)
        if outcome.failure and not budget.spent:
            problem, outcome = retry_restandardized(problem, outcome, point, budget)
        if outcome.failure is Failure.BUDGET:
            outcome = solve_smooth(problem, outcome.theta, budget)
        return ClassSolution(problem, _as_separation(problem, outcome), newton_name(problem))

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        return ClassSolution(self.problem, minimize(self.problem, theta, budget), name)

    def _start(self, budget: Budget) -> Point:
        """Return the best end of rough solves. A loss that may not be convex tries cross-entropy's too."""
        problem, shares = self.problem, _start_at_shares(self.problem)
        if problem.structure.convex and self.sample is None:
            return problem.evaluate(shares)
        small = replace(problem, rows=self.sample or problem.rows)
        fewer = self.sample and self.sample.sample(self.sample.count // SAMPLING_RATIO)  # for its Hessians

        def rough(stand_in: Problem, theta: Vector) -> Vector:
            limits = Budget(budget.tol, PATIENCE, least_decrease=ROUGH_START_DECREASE / small.rows.count)
            outcome = solve_smooth(stand_in, theta, limits, fewer)
            return theta if outcome.failure else outcome.theta

        found = [rough(small, shares)]
        if not problem.structure.convex:
            assert isinstance(problem.terms, ScoreTerms)
            convex = replace(small, terms=replace(problem.terms, as_cross_entropy=True))
            found.append(rough(small, rough(convex, shares)))
            found.sort(key=lambda theta: small.evaluate(theta).value)
        best = problem.evaluate(found[0])
        is_sound = best.finite and best.value <= small.evaluate(shares).value  # a sample may lack an outlier
        return best if is_sound else problem.evaluate(shares)


def _as_separation(problem: Problem, outcome: Outcome) -> Outcome:
    """Name a failure as separation if ever larger scores do no worse. A bounded loss levels off that way."""
    if outcome.failure in (None, Failure.DIVERGENT) or not outcome.theta.any():
        return outcome
    highest = outcome.value + SATURATION_SLACK * abs(outcome.value)
    is_level = all(problem.evaluate(far * outcome.theta).value <= highest for far in SATURATION_PROBES)
    return replace(outcome, failure=Failure.DIVERGENT, drift=outcome.theta) if is_level else outcome


def _start_at_shares(problem: Problem) -> Vector:
    """Return the point that predicts each class's share of the rows."""
    theta, count = np.zeros(problem.size), len(problem.loss.model.support.classes or ())
    if not problem.eta.basis.intercept:
        return theta

    def totals(block: Block) -> Parts:
        return (np.bincount(block.y.astype(np.intp), block.weight, count),)

    logs = np.log(problem.rows.reduce(totals)[0])
    if len(problem.variables) < count:
        logs = logs[1:] - logs[0]
    else:
        logs -= logs.mean() if problem.variables[-1].basis.intercept else logs[-1]
    for (variable, span), value in zip(problem.placed(), logs, strict=True):
        if variable.basis.intercept:
            theta[span.start] = value
    return theta


def prepare_classes(problem: Problem) -> ClassProblem:
    """Give each class a variable with the design and the penalty of the problem's own, and standardize."""
    model, eta = problem.loss.model, problem.eta
    if not model.support.classes:
        raise ValueError(f"{model.name} has a score for each class, which is not supported here: use its fit")
    if eta.penalty.has_l1 and not np.all(eta.penalty.rates):
        raise ValueError("a penalty_factor of 0 is not supported with l1 for classes: give it a small one")
    is_centred = eta.penalty.is_ridge and bool(np.any(eta.penalty.ridges))
    has_baseline = not (eta.penalty.has_l1 or eta.penalty.has_remainder or np.any(eta.penalty.ridges))
    labels = model.support.classes[1:] if has_baseline else model.support.classes
    # A score is the logarithm of a class's probability, up to the shift.
    variables = tuple(replace(eta, parameter=Parameter(f"class {k!r}", "positive", "log")) for k in labels)
    terms = ScoreTerms(problem.loss, has_baseline, is_centred)
    prepared = prepare_iterative(SharedDesignProblem(problem.loss, terms, problem.rows, variables))
    *bases, last = (variable.basis for variable in prepared.problem.variables)
    if not (has_baseline or is_centred):  # the penalty settles the coefficients' shift, but no intercept's
        last = replace(last, intercept=False, centre=np.zeros_like(last.centre))
    return ClassProblem(prepared.problem.with_bases([*bases, last]), _in_short_blocks(prepared.sample))


def _in_short_blocks(sample: MemoryRows | None) -> MemoryRows | None:
    """Cut a sample so that threads can share its Hessian, which is much work for each row."""
    if sample is None:
        return None
    rows = MemoryRows(sample.whole)
    rows.block_rows = min(rows.block_rows, math.ceil(rows.count / FEWEST_SAMPLE_BLOCKS))
    return rows
