"""The solver for an estimated map T of y, which takes it about a centre c among the data.

With a `power` of 1, the model that is solved has the map c + (T(y) - T(c)) / T'(c). Its coefficients and its
scale are in the units of y whatever T is, so Newton's method finds no bent valley, and nothing cancels. With
a `power` of 0 the map is T(y) - T(c), which leaves a penalty, a bound, an offset or a held value its meaning.
Either way, the estimates and their covariance are carried back to the map as it was typed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.intercepts import nearest_to_ones
from derive.runtime.fitting.solvers import Solver
from derive.runtime.links import LINKS
from derive.runtime.model import Kernel
from derive.runtime.problem.objective import Problem, can_factor
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.variables import Line, Variable
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.smooth import USUAL_ITERATIONS
from derive.runtime.solvers.solution import Minimizer, PreparedProblem, Solution

PLAIN_START_ROWS = 100_000  # with more, a search on a sample saves more passes than it costs
CENTRING_ROWS = 1000  # any value among the data will do
# Indicators of all the levels sum to 1. Rounding leaves this mean square miss, and this error in a weight.
CONSTANT_MISS, WHOLE_ROUNDING = 1e-18, 1e-7
MOST_SHIFT = 1e12  # in spreads of y; past this, the intercept leaves a prediction under four digits
RESCALING_ADVICE = "the map of y changes too little beside its own size: divide y by a typical value"


@dataclass(frozen=True, kw_only=True)
class CentredResponse:
    """A model's functions with its map taken about a centre. Each takes (centre, power) first."""

    parameters: tuple[str, ...]  # those of the map that are estimated
    exact: Kernel | None = None  # a curve has none of these, and is fitted as it stands
    left: Kernel | None = None
    right: Kernel | None = None
    breakpoints: Callable[..., tuple[Values, ...]] | None = None
    # The model's own eta is shift + exp(log_unit) * eta. Each gives its value and its first derivatives.
    shift: Callable[..., tuple[Values, ...]]
    log_unit: Callable[..., tuple[Values, ...]]
    scale: tuple[str, int] | None = None  # the noise's scale, and its power of that unit


class BlockChange(NamedTuple):
    """A block in the user's terms is exp(log_factor) * its centred line + shift * `ones`.

    The first two are (1 + variables,): a value, and its slope in each variable.
    """

    log_factor: Vector
    shift: Vector
    ones: Vector  # (1 + n,): the intercept and the coefficients whose predictor is 1 in every row


@dataclass(frozen=True, eq=False)
class CentredProblem:
    """A problem that a solver has prepared about a centre. Its starts and results are in the user's terms."""

    inner: PreparedProblem
    typed: Problem
    response: CentredResponse
    centre: float
    spread: float  # of y about the centre
    power: float
    ones: dict[int, Vector]  # by the place of each variable that is shifted: eta, and perhaps the scale

    @property
    def problem(self) -> Problem:
        """The problem about the centre."""
        return self.inner.problem

    def changes(self, lines: Lines) -> list[BlockChange]:
        """Return how each block changes, at the values that some lines give to the map's parameters."""
        loss = self.problem.loss
        at = self.centre, self.power, *loss.parameters([line.intercept for line in lines])
        shift, log_unit = (
            np.array(loss.of_free(1, function(*at)).flattened(), float)
            for function in (self.response.shift, self.response.log_unit)
        )
        none = np.zeros_like(shift)
        changes = [BlockChange(none, none, np.zeros(1 + len(line.coef))) for line in lines]
        for place, ones in self.ones.items():
            if place == 0:
                changes[place] = BlockChange(log_unit, shift, ones)
            elif self.response.scale:
                changes[place] = BlockChange(none, self.response.scale[1] * log_unit, ones)
        return changes

    def converted(self, lines: Lines, to_centred: bool) -> Lines:
        """Return the user's lines about the centre, or the reverse."""
        converted = []
        for line, (log_factor, shift, ones) in zip(lines, self.changes(lines), strict=True):
            values = np.r_[line]
            factor = np.exp(log_factor[0])
            level = shift[0] * ones
            values = (values - level) / factor if to_centred else factor * values + level
            converted.append(Line(values[0], values[1:]))
        return converted

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize from a start, or from the solver's own."""
        if start is None and self.typed.has_whole_start:
            given = self.typed.standardized(self.typed.rows)
            start = given.coefficients(given.at_given_start(np.zeros(given.size)))
        if start is None and (plain := self._plain_start()):
            trial = Budget(budget.tol, min(budget.max_iter, USUAL_ITERATIONS))
            found = self.inner.solve(trial, plain)
            if not found.outcome.failure:
                for value in trial.history:
                    budget.record(value)
                return self._restored(found)
        return self._restored(self.inner.solve(budget, start and self.converted(start, True)))

    def _plain_start(self) -> Lines | None:
        """Return a flat fit through the centre, for a convex loss whose map has at most one parameter."""
        problem = self.problem
        scale = self.response.scale
        is_plain = problem.structure.convex and len(problem.variables) <= len(self.ones) + 1
        is_plain &= problem.structure.breakpoints is None and problem.rows.count <= PLAIN_START_ROWS
        if not (self.power and scale and self.spread and is_plain):
            return None
        values = [
            np.zeros(1 + len(block.columns)) if block.start is None else block.start
            for block in problem.blocks
        ]
        for place, ones in self.ones.items():
            values[place] = ones * (scale[1] * np.log(self.spread) if place else self.centre)
        lines = [Line(each[0], each[1:]) for each in values]
        return lines if problem.evaluate(problem.coordinates(lines)).finite else None

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        return self._restored(self.inner.solve_by(minimize, name, theta, budget))

    def _restored(self, found: Solution) -> CentredSolution:
        return CentredSolution(found.problem, found.outcome, found.method, found, self)


@dataclass(frozen=True, eq=False)
class CentredSolution(Solution):
    """A solution about a centre, whose coefficients are those of the map as it was typed."""

    inner: Solution
    prepared: CentredProblem

    def coefficients(self) -> Lines:
        """Return the estimates in the user's units."""
        return self.prepared.converted(self.inner.coefficients(), False)

    def warnings(self) -> list[str]:
        """Return the solver's warnings, and one if the estimates cannot hold what it found."""
        prepared = self.prepared
        log_unit, shift, _ = replace(prepared, power=1.0).changes(self.inner.coefficients())[0]
        is_lost = abs(shift[0]) > MOST_SHIFT * np.exp(log_unit[0]) * prepared.spread > 0
        lost = (
            f"the estimates are right, but predictions from them lose their digits, since {RESCALING_ADVICE}"
        )
        return self.inner.warnings() + [lost] * int(is_lost)


def _restored_covariance(solver: Solver, solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the solver's covariance about the centre, carried to the user's terms by the delta method."""
    assert isinstance(solution, CentredSolution)
    found = solver.covariance(solution.inner, request)
    problem = solution.problem
    if found.matrix is None:
        return found
    lines = solution.inner.coefficients()
    jacobian = np.zeros_like(found.matrix)
    firsts = [span.start for span in problem.named_spans]  # where a parameter of the map lies
    before = [
        LINKS[block.link].slope(line.intercept) for block, line in zip(problem.blocks, lines, strict=True)
    ]
    parts = zip(lines, solution.coefficients(), solution.prepared.changes(lines), strict=True)
    factors = np.ones(len(jacobian))
    for block, span, (line, restored, change) in zip(problem.blocks, problem.named_spans, parts, strict=True):
        factors[span] = factor = np.exp(change.log_factor[0])
        moves = factor * np.outer(np.r_[line], change.log_factor[1:]) + np.outer(
            change.ones, change.shift[1:]
        )
        slope = LINKS[block.link].slope
        jacobian[span, span] = np.eye(span.stop - span.start) * factor / slope(line.intercept)
        jacobian[span, firsts] += moves[not block.has_intercept :] / before
        jacobian[span] *= slope(restored.intercept)
    matrix = np.where(np.isnan(found.matrix), np.nan, jacobian @ np.nan_to_num(found.matrix) @ jacobian.T)
    correction = found.correction and replace(found.correction, shift=factors * found.correction.shift)
    return replace(found, matrix=matrix, correction=correction)


def _is_unitless(variable: Variable) -> bool:
    """Tell whether no option gives the size of a variable's coefficients a meaning."""
    penalty = variable.penalty
    return penalty.is_ridge and not np.any(penalty.ridges) and not variable.has_offsets


def _ones(problem: Problem, variable: Variable) -> Vector | None:
    """Return the line that adds 1 to a predictor at no cost: its intercept, or all the levels."""
    block = variable.block
    if block.has_free_intercept:
        return None if block.intercept_penalty else np.r_[1.0, np.zeros(len(block.columns))]
    if not (_is_unitless(variable) and can_factor(problem.rows, len(block.columns))):
        return None

    coef, miss = nearest_to_ones(problem, variable)
    is_whole = miss < CONSTANT_MISS and np.allclose(coef, np.round(coef), rtol=0, atol=WHOLE_ROUNDING)
    return np.r_[0.0, np.round(coef)] if is_whole else None


def _central_value(rows: MemoryRows) -> tuple[float, float]:
    """Return the y of median size, and the spread about it. It is not 0, where a power may have no slope."""
    y = rows.collect(lambda block: block.y)
    y = y[np.isfinite(y) & (y != 0)]
    if not len(y):
        return 0.0, 0.0
    centre = float(y[np.argsort(np.abs(y))[len(y) // 2]])
    return centre, float(np.median(np.abs(y - centre)))


def _with_hint(variable: Variable, is_shifted: bool, response: CentredResponse) -> Variable:
    """Return a variable with the start that a search about the centre is to try."""
    if is_shifted:  # short of a whole start, a value on the scale of the map means nothing
        return variable.with_block(start=None)
    if variable.parameter.name in response.parameters and variable.block.start is None:
        return variable.with_block(start=np.zeros(1))  # which suits a rate in any unit of y
    return variable


def _prepare_about_centre(
    solver: Solver, response: CentredResponse, problem: Problem
) -> CentredProblem | None:
    """Prepare a problem whose map is the same in every row, and whose eta can be shifted."""
    places = {variable.parameter.name: place for place, variable in enumerate(problem.variables)}
    is_regressed = any(
        v.design is not None and v.parameter.name in response.parameters for v in problem.variables
    )
    if is_regressed or response.exact is None or (of_eta := _ones(problem, problem.eta)) is None:
        return None
    ones = {0: of_eta}
    place = places.get(response.scale[0]) if response.scale else None
    if (
        place
        and _is_unitless(problem.eta)
        and (of_scale := _ones(problem, problem.variables[place])) is not None
    ):
        ones[place] = of_scale
    centre, spread = problem.rows.on_sample(CENTRING_ROWS, _central_value)
    power = float(len(ones) > 1)

    def bound(function: Kernel | None) -> Kernel | None:
        return function and partial(function, centre, power)

    model = problem.loss.model
    twin = replace(
        model,
        exact=partial(response.exact, centre, power),
        left=bound(response.left),
        right=bound(response.right),
        structure=replace(model.structure, breakpoints=bound(response.breakpoints)),
    )
    loss = replace(problem.loss, model=twin)
    variables = tuple(_with_hint(v, k in ones, response) for k, v in enumerate(problem.variables))
    inner = solver.prepare(replace(problem, loss=loss, terms=loss, variables=variables))
    return None if inner is None else CentredProblem(inner, problem, response, centre, spread, power, ones)


def about_centre(solver: Solver, response: CentredResponse) -> Solver:
    """Return a solver that takes a model's response about a centre, and leaves the rest to another."""
    return Solver(partial(_prepare_about_centre, solver, response), partial(_restored_covariance, solver))
