"""The path of a quadratic loss. One pass finds each fold's Gram matrix, which serves every strength."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from derive.paths.arguments import Setup
from derive.paths.tracing import IllConditioned, Strength, Tick, Traced, least_holding_l1, null_bounds
from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Indices, Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.fitting.fit import PreparedFit
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.solvers import LEAST_SQUARES
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.undefined_rows import mean_constant
from derive.runtime.problem.variables import Line
from derive.runtime.result import Fit
from derive.runtime.solvers.gram_lasso import GramLasso
from derive.runtime.solvers.least_squares import LeastSquares
from derive.runtime.solvers.newton.lasso import L1Term
from derive.runtime.solvers.outcome import Budget, Outcome

MOST_CELLS = 3e7  # in the Gram matrices of all the folds
ORIGIN_ROWS = 256  # whose mean is taken from each column, lest centring the sums lose digits
CONSTANT_VARIANCE = 1e-14  # of a column's mean square; less is the rounding of its centring
TRUSTED_VARIANCE = 1e-7  # and between the two, fewer than nine digits are left


class Moments(NamedTuple):
    """Sums over some rows. The products are those of [X, target, 1] less the origin, times the curvature."""

    products: Matrix
    floor: float
    total: float  # of the weights


@dataclass(frozen=True, eq=False)
class FoldMoments:
    """A `Tracer` for least squares. Any of its methods may raise `IllConditioned`."""

    setup: Setup
    problem: Problem
    origin: Vector  # of X's columns and the target
    folds: list[Moments]

    def _summed(self, without: int | None = None) -> Moments:
        """Add up the other folds. Taking one from the total would lose what is small beside it."""
        first, *others = (fold for number, fold in enumerate(self.folds) if number != without)
        products = first.products.copy()
        for other in others:
            products += other.products
        return Moments(products, *np.sum([fold[1:] for fold in (first, *others)], axis=0))

    def _centred(self, moments: Moments) -> tuple[Vector, Matrix]:
        """Return the means of X and the target, from the origin, and their mean products about those."""
        sums, mass = moments.products[-1, :-1], moments.products[-1, -1]
        means = sums / mass if self.problem.eta.basis.intercept else np.zeros_like(sums)
        gram = moments.products[:-1, :-1] - np.outer(means, sums)
        squares = moments.products.diagonal()[:-1]
        is_constant = gram.diagonal() <= CONSTANT_VARIANCE * squares
        if not mass or (~is_constant & (gram.diagonal() < TRUSTED_VARIANCE * squares)).any():
            raise IllConditioned
        gram[is_constant] = gram[:, is_constant] = 0.0
        gram /= moments.total
        return means, gram

    def _run(self, gram: Matrix, penalty: Penalty, strengths: Sequence[Strength]) -> Iterator[Vector]:
        """Yield the coefficients at each strength."""
        linear = gram[-1, :-1]
        factor, low, high = (
            each * np.ones(len(linear)) for each in (penalty.factor, penalty.low, penalty.high)
        )
        coef = np.clip(0.0, low, high)
        solver = None
        last_l2 = None
        for l1, l2 in strengths:
            if solver is None or l2 != last_l2:
                matrix = gram[:-1, :-1].copy()
                matrix.flat[:: len(matrix) + 1] += l2 * factor
                solver = GramLasso(matrix)
                last_l2 = l2
            found = solver.minimum(linear, L1Term(coef, l1 * penalty.l1_scale * factor, low, high))
            if found is None:
                raise IllConditioned
            yield (coef := found)

    def zeroing_l1(self, l2: float) -> float:
        penalty = self.problem.eta.penalty
        gram = self._centred(self._summed())[1]
        low, high = null_bounds(penalty)
        (null,) = self._run(gram, replace(penalty, low=low, high=high), [(0.0, l2)])
        return least_holding_l1(penalty, gram[:-1] @ np.r_[null, -1.0] + l2 * penalty.factor * null)

    def held_out(self, fold: int, strengths: Sequence[Strength], tick: Tick) -> tuple[list[float], int]:
        means, gram = self._centred(self._summed(without=fold))
        held = self.folds[fold]
        lines = np.full(
            (len(strengths), len(means) + 1), -1.0
        )  # each gives a row's error from [X, target, 1]
        for line, coef in zip(lines, self._run(gram, self.problem.eta.penalty, strengths), strict=True):
            line[:-2] = coef
            line[-1] = means[-1] - means[:-1] @ coef
            tick()
        squares = np.maximum(((lines @ held.products) * lines).sum(axis=1), 0.0)
        return ((squares / 2 + held.floor) / held.total).tolist(), 0

    def whole(self, strengths: Sequence[Strength], best: int | None, tick: Tick) -> Traced:
        moments = self._summed()
        means, gram = self._centred(moments)
        means = means + self.origin
        lines = []
        for coef in self._run(gram, self.problem.eta.penalty, strengths):
            lines.append((means[-1] - means[:-1] @ coef, coef))
            tick()
        traced = Traced(lines, [()] * len(lines), [True] * len(lines), None, [])
        if best is None:
            return traced
        spread = np.sqrt(gram.diagonal()[:-1] * moments.total / moments.products[-1, -1])
        basis = Basis(self.problem.eta.basis.intercept, means[:-1], np.where(spread, spread, 1.0), spread)
        fit, warnings = self._report(moments, basis, strengths[best], lines[best])
        return traced._replace(best=fit, warnings=warnings)

    def _report(
        self, moments: Moments, basis: Basis, strength: Strength, line: tuple[float, Vector]
    ) -> tuple[Fit, list[FitWarning]]:
        """Complete a solution, at the cost of one pass. Only standard errors need the solver's own basis."""
        setup = self.setup
        request = replace(self.setup.request, l1=strength[0], l2=strength[1])
        problem = Layout(request, setup.rows).problem()
        if not problem.eta.penalty.has_l1 or request.weight_type == "precision":
            prepared = setup.prepare(setup.rows, *strength)
            return prepared.report(*prepared.solve([Line(*line)]))

        def accept(squares: Problem, theta: Vector, budget: Budget) -> Outcome:
            budget.record(value := squares.evaluate(theta).value)
            return Outcome(theta, value)

        curvature = moments.products[-1, -1] / moments.total
        floor = moments.floor / moments.total
        solver = LeastSquares(problem.with_eta_basis(basis), curvature, floor)
        budget = Budget(request.tol, request.max_iter)
        solution = solver.solve_by(accept, "least squares by active sets", basis.coordinates(*line), budget)
        prepared = PreparedFit(request, LEAST_SQUARES, solver, mean_constant(problem))
        return prepared.report(replace(solution, line=line), budget)


def _parabolas(problem: Problem, block: Block) -> tuple[Vector, Values, Values]:
    """Return each row's target less its offset, its curvature and its floor."""
    assert problem.structure.least_squares is not None
    target, curvature, floor = problem.structure.least_squares(block.y, *problem.loss.others(block))
    return target - problem.eta.with_offsets(block, np.zeros(block.count)), curvature, floor


def _block_moments(
    problem: Problem, block: Block, origin: Vector, folds: Indices, count: int
) -> list[Moments]:
    """Sort a block by fold, so that each product is of one slice."""
    order = np.argsort(folds, kind="stable")
    target, curvature, floor = _parabolas(problem, block)
    A = np.ones((block.count, len(origin) + 1))
    np.subtract(block.designs[0][order], origin[:-1], out=A[:, :-2])
    A[:, -2] = target[order] - origin[-1]
    if ((weights := block.weighted(curvature)) != 1).any():
        A *= np.sqrt(weights[order, None])
    parts = np.split(A, np.cumsum(np.bincount(folds, minlength=count))[:-1])
    floors, totals = (np.bincount(folds, block.weighted(values), count) for values in (floor, 1.0))
    return [Moments(part.T @ part, *sums) for part, *sums in zip(parts, floors, totals, strict=True)]


def _added(first: Parts, second: Parts) -> Parts:
    pairs = zip(first, second, strict=True)
    return tuple(
        Moments(np.add(a[0], b[0], out=a[0]), a.floor + b.floor, a.total + b.total) for a, b in pairs
    )


def fold_moments(setup: Setup, folds: Indices) -> FoldMoments | None:
    """Make the pass, or return None unless this is plain least squares on dense columns, and not too many."""
    rows = setup.rows
    problem = Layout(setup.request, setup.rows).problem()
    count = int(folds.max()) + 1
    is_plain = setup.solvers[0] is LEAST_SQUARES and problem.is_quadratic and problem.loss.model.prior is None
    is_named = problem.eta.block.fixed is not None or any(block.intercept_penalty for block in problem.blocks)
    if (
        not is_plain
        or is_named
        or setup.others
        or rows.sparse
        or count * (rows.widths[0] + 2) ** 2 > MOST_CELLS
    ):
        return None
    origin = np.zeros(rows.widths[0] + 1)
    if problem.eta.basis.intercept:
        some = rows.take(slice(None, None, max(rows.count // ORIGIN_ROWS, 1)))
        origin = np.r_[some.designs[0].mean(axis=0, dtype=float), _parabolas(problem, some)[0].mean()]
    sums = rows.reduce(lambda b: tuple(_block_moments(problem, b, origin, folds[b.span], count)), _added)
    is_finite = all(np.isfinite(fold.products.trace() + fold.floor) for fold in sums)
    return FoldMoments(setup, problem, origin, list(sums)) if is_finite else None
