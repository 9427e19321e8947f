"""Least squares: the normal equations in a well-conditioned basis, then iterative refinement.

See Björck (1996), sections 2.2 and 2.9. Where there is no usable Gram matrix, Newton's method serves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows
from derive.runtime.jets import Jet
from derive.runtime.links import LINKS
from derive.runtime.numerics.linalg import EPSILON, cholesky_factor, cholesky_solve, norm
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines, with_given
from derive.runtime.problem.variables import Coefficients, Line, Variable
from derive.runtime.solvers.gram_lasso import minimize_on_gram
from derive.runtime.solvers.newton.method import Newton
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget, Outcome
from derive.runtime.solvers.refinement import Refined, refine_in_double_double, refine_in_doubles
from derive.runtime.solvers.solution import Minimizer, Solution
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.stages.family import RowLoss

# Double-double residuals make the answer as good as the data allow. They cost too much past this many cells
# of X, where the answer is still as good as that of a QR factorization.
MOST_DOUBLE_DOUBLE_CELLS = 1e5
HARMLESS_MAGNIFICATION = 500  # of rounding: it costs no more than the last two or three digits
RESOLVED_RESIDUAL = 1e-4  # relative to y; a smaller one keeps under twelve digits once it is added to y
NEUTRAL_SEED = 0.1  # on a link scale; not 0, at which a formula may be singular
_ONE_ROW = MemoryRows(Block((np.empty((1, 0)),), {"y": np.zeros(1)}))


@dataclass(frozen=True, eq=False)
class LeastSquaresSolution(Solution):
    """Its value is that of the objective J, which is the loss less a constant and over a factor."""

    excess: float  # how far J, without the penalty, lies above its floor
    line: tuple[float, Vector] | None = None  # b and W, where they are known more exactly than from theta

    def coefficients(self) -> Lines:
        """Return the estimates in the user's units."""
        main, *others = super().coefficients()
        return [
            main if self.line is None else with_given(Line(*self.line), self.problem.eta.block.fixed),
            *others,
        ]

    @property
    def _rows_at_one_residual(self) -> Rows:
        """Rows that stand for the data if all have the same residual: one, where nothing else matters."""
        problem = self.problem
        loss = problem.loss
        is_alike = problem.structure.location and not loss.model.data and problem.terms is loss
        if not is_alike or any(variable.has_offsets for variable in problem.variables[1:]):
            return problem.rows
        return _ONE_ROW

    def floor_and_factor(self) -> tuple[float, float]:
        """Return the whole loss where J is at its floor, and how fast it rises with J. X is not read."""
        loss = self.problem.loss
        others = self.theta[self.problem.others]

        def task(block: Block) -> Parts:
            target, curvature, _ = _parabolas(loss, block)
            terms = loss(2, block, [target, *others])
            return block.total(terms.value), block.total(terms.at(0, 0)), block.total(curvature)

        rows = self._rows_at_one_residual
        floor, whole_curvature, curvature = rows.reduce(task)
        return floor / rows.total, whole_curvature / curvature

    def information_from_gram(self) -> Matrix | None:
        """Return the mean Hessian of the loss without reading X, unless the Gram matrix cannot give it.

        The loss is linear in the squared residuals, so rows that all have one residual stand for the data.
        """
        problem = self.problem
        basis = self.problem.eta.basis
        if basis.gram is None or basis.whitening is not None or problem.penalty.has_smooth_part:
            return None
        rows = self._rows_at_one_residual
        curvature = rows.reduce(lambda block: (block.total(_parabolas(problem.loss, block)[1]),))[0]
        residual = np.sqrt(2 * self.excess * rows.total / curvature)
        eta = Variable(
            problem.eta.parameter,
            Coefficients.without_estimates(problem.eta.block.name),
            held=lambda block: _parabolas(problem.loss, block)[0] + residual,
        )
        others = replace(problem, rows=rows, variables=(eta, *problem.variables[1:]))
        point = others.evaluate(self.theta[problem.others], 2)
        if residual < RESOLVED_RESIDUAL * point.eta_size:
            return None
        information = np.eye(problem.size)
        information[basis.first_coef : basis.size, basis.first_coef : basis.size] = basis.gram
        information[problem.others, problem.others] = point.hessian
        information[: basis.size] *= point.curvature_sizes[0]
        return information

    def mean_loss(self) -> float:
        """Return the mean of the model's kernel."""
        if self.excess == 0 and self.problem.has_others:
            return -np.inf  # the spread is 0
        floor, factor = self.floor_and_factor()
        return floor + factor * self.excess


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A quadratic problem, standardized. J gives W and b, and the other parameters follow."""

    problem: Problem
    curvature: float  # the means over the rows
    floor: float

    @cached_property
    def _squares(self) -> Problem:
        return self.problem.of_eta_alone(partial(square_terms, self.problem.loss))

    def solve(self, budget: Budget, start: Lines | None = None) -> LeastSquaresSolution:
        """Minimize. Only an iterative solve has any use for a start."""
        squares = self._squares
        budget.constant = self.floor + self.problem.penalty.constant
        factor = _gram_factor(squares)
        if factor is None:
            theta = (
                squares.at_given_start(self._mean_start(squares))
                if start is None
                else squares.coordinates(start[:1])
            )
            main = minimize_on_gram(
                squares, theta, self.curvature, partial(_row_weights, squares.loss), budget
            )
            if main is not None:
                return self._completed(main, "least squares by active sets", budget)
            main = solve_smooth(squares, theta, budget)
            return self._completed(main, "least squares by Newton's method", budget)
        theta, value, line = self._solve_normal_equations(squares, factor)
        budget.record(value)
        return replace(self._completed(Outcome(theta, value), "least squares", budget), line=line)

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> LeastSquaresSolution:
        """Minimize J by another method."""
        budget.constant = self.floor + self.problem.penalty.constant
        return self._completed(minimize(self._squares, theta[self.problem.spans[0]], budget), name, budget)

    def _completed(self, main: Outcome, method: str, budget: Budget) -> LeastSquaresSolution:
        """Return the solution of the whole problem, given the minimum of J."""
        problem = self.problem
        if self._is_exact_fit(main):
            main = replace(main, value=0.0)
        outcome = main.within(np.zeros(problem.size), problem.spans[0])
        excess = max(main.value - float(self._squares.penalty(main.theta)), 0.0)
        if problem.has_others:
            outcome = self.with_other_parameters(outcome, excess, budget)
        return LeastSquaresSolution(problem, outcome, method, excess)

    def _mean_start(self, squares: Problem) -> Vector:
        theta = np.zeros(squares.size)
        if squares.eta.basis.intercept:
            theta[0] = -squares.evaluate(theta).gradient[0] / self.curvature
        return theta

    def _solve_normal_equations(self, squares: Problem, factor: Matrix) -> Refined:
        basis = squares.eta.basis

        def correction(gradient: Vector) -> Vector:
            step = -gradient / self.curvature
            step[basis.first_coef :] = cholesky_solve(factor, step[basis.first_coef :])
            return step

        point = squares.evaluate(np.zeros(squares.size))
        if not point.finite:
            raise ValueError("y or the offset is too large to square: rescale it")
        theta = correction(point.gradient)
        value = max(float(point.value + point.gradient @ theta / 2), 0.0)
        magnification = ((1 + (basis.centre / basis.scale) ** 2) / factor.diagonal() ** 2).max(initial=1.0)
        if basis.whitening is None and magnification * point.value <= HARMLESS_MAGNIFICATION * value:
            return Refined(theta, value)
        if squares.rows.count * (1 + len(basis.spread)) < MOST_DOUBLE_DOUBLE_CELLS:
            return refine_in_double_double(squares, partial(_parabolas, squares.loss), correction, theta)
        return refine_in_doubles(squares, correction, theta)

    def _is_exact_fit(self, main: Outcome) -> bool:
        """Tell whether all that is left of J is the rounding of the terms that make up each row."""
        basis = self.problem.eta.basis
        intercept, coef = basis.on_columns(main.theta)
        terms = norm(main.theta) + abs(intercept) + np.abs(coef) @ basis.spread
        return main.value <= self.curvature * (EPSILON * terms) ** 2 / 2

    def with_other_parameters(self, outcome: Outcome, excess: float, budget: Budget) -> Outcome:
        """Estimate them in closed form if there is one and none is fixed, and else by Newton's method."""
        problem = self.problem
        loss = self.problem.loss
        estimates = self.problem.structure.estimates
        others = loss.variables[1:]
        is_free = all(block.intercept_penalty is None for block in problem.blocks[1:])
        if (
            estimates is not None
            and is_free
            and len(others) == sum(p.value is None for p in loss.model.parameters)
        ):
            values = estimates(np.float64(excess + self.floor), *loss.parameters())
            outcome.theta[problem.others] = [
                LINKS[p.link].link(v) for p, v in zip(others, values, strict=True)
            ]
            return outcome
        rest = problem.holding_eta(outcome.theta)
        seed = tuned_start(rest, np.full(rest.size, NEUTRAL_SEED), np.sqrt(2 * excess) or 1.0)
        found = Newton(rest, budget.inner()).run(seed).within(outcome.theta, problem.others)
        if found.failure and excess and not outcome.failure:  # an exact fit has converged
            return replace(found, value=outcome.value)
        return replace(outcome, theta=found.theta)


def prepare_least_squares(problem: Problem) -> LeastSquares | None:
    """Standardize the problem, or return None unless every row's loss is a parabola that opens upward."""
    if not problem.is_quadratic:
        return None
    loss, rows = problem.loss, problem.rows

    def task(block: Block) -> Parts:
        target, curvature, floor = _parabolas(loss, block)
        opens_upward = np.isfinite(target + curvature) & (curvature >= 0)
        return np.count_nonzero(~opens_upward), block.total(curvature), block.total(floor)

    faults, curvature, floor = rows.reduce(task)
    if faults or not curvature:
        return None
    curvature = curvature / rows.total
    floor = floor / rows.total
    return LeastSquares(problem.standardized(rows, curvature, partial(_row_weights, loss)), curvature, floor)


def _parabolas(loss: RowLoss, block: Block) -> Sequence[Values]:
    """Return each row's target, curvature and floor."""
    assert loss.model.structure.least_squares is not None
    return loss.model.structure.least_squares(block.y, *loss.others(block))


def square_terms(loss: RowLoss, order: int, block: Block, values: Sequence[Values]) -> Jet:
    """Return `Terms` of the objective J, less its floor."""
    target, curvature, _ = _parabolas(loss, block)
    error = values[0] - target
    slope = curvature * error
    return Jet(slope * error / 2, [slope], [curvature])


def _row_weights(loss: RowLoss, block: Block) -> Any:
    """Return the weight of each row in the normal equations, up to a factor that all rows have in common."""
    curvature = _parabolas(loss, block)[1]
    return block.weighted(curvature) if np.ndim(curvature) else block.weight


def _gram_factor(squares: Problem) -> Matrix | None:
    basis = squares.eta.basis
    gram = basis.gram if len(basis.scale) else np.empty((0, 0))
    is_plain = not (squares.penalty.is_nonsmooth or squares.eta.block.intercept_penalty)
    return None if gram is None or not is_plain else cholesky_factor(gram)
