"""Precision weights for least squares: a row of weight w has 1/w of the variance of a row of weight 1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, with_eta
from derive.runtime.solvers.least_squares import LeastSquares, LeastSquaresSolution
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import PreparedProblem, Solution
from derive.runtime.stages.family import RowLoss


@dataclass(frozen=True, eq=False)
class PrecisionSolution(LeastSquaresSolution):
    """Its problem's terms, in their weighted mean, give the plain mean of each row's own loss."""

    mean_weight: float = 1.0

    def floor_and_factor(self) -> tuple[float, float]:
        """Return the floor and the factor, which grows with the weights."""
        floor, factor = super().floor_and_factor()
        return floor, factor * self.mean_weight

    def mean_loss(self) -> float:
        """Return the mean of the model's kernel, with each row's own variance."""
        rows = self.problem.rows
        log_weights = rows.reduce(lambda block: (np.log(block.weighted(1.0)).sum(),))[0]
        return super().mean_loss() - log_weights / rows.count / 2


def with_precision_weights(prepared: PreparedProblem, solution: Solution, budget: Budget) -> Solution:
    """Keep eta, which any type of weight gives alike, and estimate the spread of a row of weight 1."""
    assert isinstance(prepared, LeastSquares) and isinstance(solution, LeastSquaresSolution)
    rows = solution.problem.rows
    outcome = solution.outcome
    mean_weight = rows.total / rows.count
    problem = replace(solution.problem, terms=partial(_precision_terms, solution.problem.loss, mean_weight))
    if problem.has_others:
        weighted = replace(prepared, problem=problem)
        outcome = weighted.with_other_parameters(outcome, solution.excess * mean_weight, budget)
    return PrecisionSolution(problem, outcome, solution.method, solution.excess, solution.line, mean_weight)


def _precision_terms(
    loss: RowLoss, mean_weight: float, order: int, block: Block, values: Sequence[Values]
) -> Jet:
    """Return terms in which a row's weight multiplies its squared residual, and nothing else."""
    assert loss.model.structure.least_squares is not None
    target = loss.model.structure.least_squares(block.y, *loss.others(block))[0]
    whole = loss(order, block, values)
    weight = block.weighted(1.0)
    floor = loss(order, block, with_eta(values, target))
    if order == 2:
        floor = floor.with_curvature(0.0)
    parts = [
        mean_weight * (all_of_it - part + part / weight)
        for all_of_it, part in zip(whole.flattened(), floor.flattened(), strict=True)
    ]
    return Jet.from_flat(parts, len(values))
