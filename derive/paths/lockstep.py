"""The path of a smooth convex loss: the fits of all folds, and that of all rows, take each penalty together.

With many rows for each column, one matrix product evaluates them all, and one set of sums by fold gives each
its Hessian. Otherwise each works on the columns that the strong rule of Tibshirani et al. (2012) keeps, and
one product checks the other columns for them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from derive.paths.arguments import Setup
from derive.paths.path_fit import Net, PathFit
from derive.paths.scaled_rows import ScaledRows
from derive.paths.tracing import IllConditioned, Strength, Tick, Traced, least_holding_l1, null_bounds
from derive.paths.warm_starts import solve_from
from derive.runtime.arrays import Indices, Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.solvers import LEAST_SQUARES
from derive.runtime.problem.constraints import domain_constraints
from derive.runtime.problem.objective import WIDE, Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.solvers.least_squares import square_terms
from derive.runtime.threads import borrowed_threads

MOST_CELLS = 1e8  # in the standardized copy of X, with the arrays that the fits keep for each row
WIDEST_MADE_DENSE = 50  # columns; on a wider sparse X, the ordinary solver gains more by skipping the zeros
TALL = 20  # rows for each column, from which the folds have nearly the same curvature in a row
STALE_MOVE = 0.03  # of the noise; once the predictor has moved so far, the shared Hessian is renewed
FOLD_TOLERANCE = 100  # times `tol`; a held-out loss changes far less than the coefficients do
MOST_PASSES = 40  # for one descent; a fit that needs more is left to the ordinary solver
MOST_REACH = 2.0  # of an extrapolation, in distances between the last two penalties
CHECKED_SHARE = 0.999  # of its rate, which a slope outside the working set may reach: it is one step old


class Lockstep:
    """A `Tracer` for a smooth convex loss. Its methods may raise `IllConditioned`."""

    def __init__(self, setup: Setup, rows: ScaledRows, constant: Callable[[Block], Values]) -> None:
        self.setup = setup
        self.rows = rows
        self.constant = constant  # the part of each row's loss that the terms leave out
        self.penalty = rows.problem.eta.penalty
        self.is_tall = len(rows.start) <= min(len(rows.weights) / TALL, WIDE)
        self._fits: list[PathFit] = []  # of all the rows, and then without each fold

    def _new_fit(self, held: slice, tolerance: float) -> PathFit:
        total = np.delete(self.rows.weights, held).sum()
        net = self.rows.net(self.penalty, (0.0, 0.0))
        start = np.clip(self.rows.start, net.low, net.high)
        return PathFit(start, held, self.rows.weights, 1 / (total * self.rows.size), tolerance)

    def _evaluate(self, fit: PathFit, design: Matrix, product: Vector) -> tuple[float, list[float]]:
        """Renew a fit's slopes and any missing Hessian. Return its loss, and the other variables' slopes."""
        jet = self.rows.jet(1 if fit.curvature else 2, fit.position, product)
        if fit.curvature is None:
            fit.use_hessian(self.rows.hessian(design, [fit.weighted(each) for each in jet.second]))
        fit.slopes = fit.weighted(jet.first[0])
        pairs = zip(jet.first[1:], self.rows.units[1:], strict=True)
        return fit.weighted(jet.value).sum(), [fit.weighted(slope).sum() * unit for slope, unit in pairs]

    def _descend(self, fits: Sequence[PathFit], design: Matrix) -> None:
        """Bring to their optima some fits that have begun, and that all work on these rows of the design."""
        for _ in range(min(MOST_PASSES, self.setup.request.max_iter)):
            products = np.array([fit.position[self.rows.others :] for fit in fits]) @ design
            found = [self._evaluate(fit, design, eta) for fit, eta in zip(fits, products, strict=True)]
            gradients = np.array([fit.slopes for fit in fits]) @ design.T
            fits = [
                fit
                for fit, (loss, by_others), gradient in zip(fits, found, gradients, strict=True)
                if not fit.advance(loss, np.concatenate([by_others, gradient]))
            ]
            if not fits:
                return
        raise IllConditioned

    def _share_hessian(self, fits: Sequence[PathFit]) -> None:
        """Give each fit the Hessian of its own rows, at the position of the first."""
        rows = self.rows
        position = fits[0].position
        jet = rows.jet(2, position, position[rows.others :] @ rows.design)
        second = [rows.weights * each for each in jet.second]
        parts = [rows.hessian(rows.design, second, fold) for fold in rows.folds]
        for fit in fits:
            own = [part for part, fold in zip(parts, rows.folds, strict=True) if fold != fit.held]
            fit.use_hessian(np.sum(own, axis=0) * fit.share)

    def _gradients(self, fits: Sequence[PathFit]) -> Matrix:
        """Return the slope of each fit's loss in every coordinate of eta, with 0 for the other variables."""
        gradients = np.zeros((len(fits), len(self.rows.start)))
        gradients[:, self.rows.others :] = np.array([fit.slopes for fit in fits]) @ self.rows.design.T
        return gradients

    def _solve_wide(self, fits: Sequence[PathFit], net: Net, pulls: Matrix, strong: Vector) -> None:
        """Solve on working sets, until no other coordinate would leave 0.

        `pulls`, (fits, coordinates), has the slopes that draw each away from 0, and is kept up to date.
        A coordinate begins in the working set if its pull is above `strong`.
        """
        is_free = (net.rates == 0) & (net.low < net.high)
        for fit, pull in zip(fits, pulls, strict=True):
            fit.choose(is_free | (fit.theta != 0), pull - strong)
        pending = list(range(len(fits)))
        while pending:
            for fit in (fits[k] for k in pending):
                if len(fit.working):
                    fit.begin(net)
                    self._descend([fit], self.rows.design[fit.working[self.rows.others :] - self.rows.others])
                else:
                    fit.slopes = fit.weighted(self.rows.jet(1, fit.theta, np.zeros(1)).first[0])
            gradients = self._gradients([fits[k] for k in pending])
            pulls[pending] = np.maximum(-gradients * (net.high > 0), gradients * (net.low < 0))
            pending = [k for k in pending if fits[k].widen(pulls[k] - CHECKED_SHARE * net.rates)]

    @borrowed_threads()  # its products are small, and alternate between NumPy's BLAS and SciPy's
    def _follow(
        self, fits: Sequence[PathFit], penalty: Penalty, strengths: Sequence[Strength], tick: Tick
    ) -> None:
        """Add to each fit its solution at every strength."""
        pulls = np.zeros((len(fits), len(self.rows.start)))
        shared_at = np.full(len(self.rows.start), np.inf)
        gaps = np.linalg.norm(np.diff(strengths, axis=0), axis=1)
        last = self.rows.net(penalty, strengths[0])
        for place, strength in enumerate(strengths):
            net = self.rows.net(penalty, strength)
            reach = (
                min(gaps[place - 1] / gaps[place - 2], MOST_REACH) if place > 1 and gaps[place - 2] else 0.0
            )
            for fit in fits:
                fit.extrapolate(reach, net)
            if self.is_tall:
                for fit in fits:
                    fit.begin(net)
                if (
                    np.linalg.norm(fits[0].theta - shared_at) > STALE_MOVE
                    or (net.ridges != last.ridges).any()
                ):
                    self._share_hessian(fits)
                    shared_at = fits[0].theta.copy()
                self._descend(fits, self.rows.design)
            else:
                self._solve_wide(fits, net, pulls, 2 * net.rates - last.rates)
            last = net
            for fit in fits:
                fit.solutions.append(fit.theta.copy())
                tick()

    def _traced(self, strengths: Sequence[Strength], tick: Tick) -> list[PathFit]:
        """Follow the path of every fit, when any of them is first asked for."""
        if not self._fits:
            tol = self.setup.request.tol
            folds = self.rows.folds if len(self.rows.folds) > 1 else []
            self._fits = [
                self._new_fit(slice(0), tol),
                *(self._new_fit(f, FOLD_TOLERANCE * tol) for f in folds),
            ]
            self._follow(self._fits, self.penalty, strengths, tick)
        return self._fits

    def zeroing_l1(self, l2: float) -> float:
        rows = self.rows
        low, high = null_bounds(self.penalty)
        fit = self._new_fit(slice(0), self.setup.request.tol)
        self._follow([fit], replace(self.penalty, low=low, high=high), [(0.0, l2)], lambda: None)
        jet = rows.jet(1, fit.theta, fit.theta[rows.others :] @ rows.design)
        fit.slopes = fit.weighted(jet.first[0])
        gradient = self._gradients([fit])[0] + rows.net(self.penalty, (0.0, l2)).ridges * fit.theta
        return least_holding_l1(self.penalty, gradient[rows.first_coef :] * rows.scale * rows.size)

    def held_out(self, fold: int, strengths: Sequence[Strength], tick: Tick) -> tuple[list[float], int]:
        fit = self._traced(strengths, tick)[1 + fold]
        return self.rows.losses(fit.held, fit.solutions, self.constant), 0

    def whole(self, strengths: Sequence[Strength], best: int | None, tick: Tick) -> Traced:
        found = [self.rows.lines(theta) for theta in self._traced(strengths, tick)[0].solutions]
        traced = Traced([lines[0] for lines in found], [()] * len(found), [True] * len(found), None, [])
        if best is None:
            return traced
        prepared = self.setup.prepare(self.setup.rows, *strengths[best])
        fit, warnings = prepared.report(*solve_from(prepared, found[best]))
        traced.lines[best] = (fit.intercept, fit.coef)
        traced.converged[best] = fit.converged
        return traced._replace(best=fit, warnings=warnings)


def _is_suited(setup: Setup, problem: Problem) -> bool:
    """Tell whether X gives the one predictor of a smooth convex loss, with no other penalty or constraint."""
    model = problem.loss.model
    structure = problem.structure
    request = setup.request
    if not problem.has_eta or model.target or model.prior or model.edges or request.callback:
        return False
    is_smooth = structure.convex and not (structure.kinked or structure.cusped)
    is_named = any(block.intercept_penalty or block.fixed is not None for block in problem.blocks)
    has_one_design = all(variable.design is None for variable in problem.variables[1:])
    return is_smooth and has_one_design and not (is_named or setup.others or domain_constraints(problem))


def _null_variables(setup: Setup, problem: Problem) -> Vector:
    """Return the value of each variable in the ordinary fit with no columns."""
    whole = setup.rows.whole
    rows = MemoryRows(replace(whole, designs=(whole.designs[0][:, :0],)), setup.rows.labels)
    solution, _ = setup.prepare(
        rows, 0.0, 0.0, penalty_factor=None, bounds=None, l1_scale=1.0, features=(None,), start={}
    ).solve()
    if solution.outcome.failure:
        raise IllConditioned
    return np.array([line.intercept for line in solution.coefficients()[: len(problem.blocks)]])


def lockstep(setup: Setup, folds: Indices) -> Lockstep | None:
    """Standardize the rows, or return None unless the model suits and a dense copy of X is affordable."""
    rows = setup.rows
    problem = Layout(setup.request, setup.rows).problem()
    cells = rows.count * (rows.widths[0] + 4 * (folds.max() + 2))  # a fit has about four arrays of rows
    suits_dense = not rows.sparse or rows.widths[0] <= WIDEST_MADE_DENSE
    if not (suits_dense and rows.widths[0] and cells <= MOST_CELLS and _is_suited(setup, problem)):
        return None
    loss = problem.loss
    parabolas = problem.structure.least_squares
    is_squares = setup.solvers[0] is LEAST_SQUARES and problem.is_quadratic
    if is_squares:
        problem = problem.of_eta_alone(partial(square_terms, loss))

    def constant(block: Block) -> Values:
        return (
            parabolas(block.y, *loss.others(block))[2]
            if parabolas and is_squares
            else loss.constant_terms(block)
        )

    return Lockstep(setup, ScaledRows(problem, rows, folds, _null_variables(setup, problem)), constant)
