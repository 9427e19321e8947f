"""The start of a fit in which a parameter is regressed with no intercept, as on indicators of levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Rows
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.jets import Jet
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.variables import Line, Variable
from derive.runtime.solvers.outcome import Budget


def nearest_to_ones(problem: Problem, variable: Variable) -> tuple[Vector, float]:
    """Return the coefficients with which a variable's columns come nearest to 1, and the mean square miss."""

    def miss(order: int, block: Block, values: Sequence[Values]) -> Jet:
        return Jet((values[0] - 1) ** 2, [2 * (values[0] - 1)], [2.0])

    bare = replace(variable, offset=None, held=None).with_block(penalty=Penalty(), fixed=None)
    alone = replace(problem, terms=miss, variables=(bare,), has_eta=True).standardized(problem.rows)
    point = alone.evaluate(np.zeros(alone.size), 2, matrix=True)
    theta = np.linalg.lstsq(point.hessian, -point.gradient, rcond=None)[0]
    return alone.coefficients(theta)[0].coef, alone.evaluate(theta).value


def _with_intercept(variable: Variable) -> Variable:
    """Return the variable with an intercept, and with no option that speaks of its other coefficients."""
    block = variable.block
    return variable.with_block(
        basis=Basis.constant(),
        labels=(f"{block.prefix}intercept", *block.labels),
        has_intercept=True,
        penalty=Penalty(factor=0.0),
        fixed=None,
        start=None if block.start is None or np.isnan(block.start[0]) else np.nan_to_num(block.start),
    )


def start_with_intercepts(request: FitRequest, solver: Solver, rows: Rows, budget: Budget) -> Lines | None:
    """Return the fit in which no predictor lacks an intercept, with each spread over its block's columns.

    A search for starts moves intercepts, so it needs them. Its iterations count towards the budget.
    """
    problem = Layout(request, rows).problem()
    lacking = request.without_intercept
    variables = (_with_intercept(v) if v.block.name in lacking else v for v in problem.variables)
    wider = None if problem.has_whole_start else solver.prepare(replace(problem, variables=tuple(variables)))
    if wider is None:
        return None
    found = wider.solve(replace(budget, max_iter=(budget.max_iter + 1) // 2))
    lines = dict(zip((block.name for block in problem.blocks), found.coefficients(), strict=True))
    for variable in (v for v in problem.variables if v.block.name in lacking):
        level, coef = lines[variable.block.name]
        lines[variable.block.name] = Line(0.0, coef + level * nearest_to_ones(problem, variable)[0])
    return list(lines.values())
