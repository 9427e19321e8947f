"""The edges of a support that moves with the estimates, as constraints on each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import CENSORING, Block
from derive.runtime.data.ranges import HIGH_END, LOW_END
from derive.runtime.jets import Jet
from derive.runtime.model import SupportEdge
from derive.runtime.problem.constraints import Constraint, domain_constraints
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.undefined_rows import name_rows
from derive.runtime.stages.family import RowLoss

# The power with which a density vanishes is read at these fractions of a row's distance from the edge.
_NEAR_EDGE_FRACTIONS = 1e-4, 1e-6


def moving_edges(problem: Problem) -> list[SupportEdge]:
    """Return the edges that depend on a variable of this problem."""
    free = {variable.parameter.name for variable in problem.variables}
    return [edge for edge in problem.loss.model.edges if free.intersection(edge.moves_with)]


def abrupt_edges(problem: Problem, theta: Vector, power: float) -> list[SupportEdge]:
    """Return the moving edges at which the density vanishes more slowly than this power of the distance."""
    model = problem.loss.model
    far, near = _NEAR_EDGE_FRACTIONS

    def is_abrupt(edge: SupportEdge, block: Block, values: list[Values]) -> list[Values]:
        arguments = (values[0], *problem.loss.others(block, values))
        end = edge.end(*arguments)[0]
        outer, inner = (model.exact(0, end + part * (block.y - end), *arguments)[0] for part in (far, near))
        is_inside = (model.support.low < end) & (end < model.support.high)
        return [(inner - outer < power * np.log(far / near)) & is_inside]

    return [edge for edge in moving_edges(problem) if problem.mean(theta, partial(is_abrupt, edge))[0] > 0]


def support_constraints(problem: Problem) -> list[Constraint]:
    """Return the constraints of the variables' domains, and one for each edge that a variable moves."""
    loss = problem.loss
    edges = moving_edges(problem)
    # Quadrature differentiates under the integral, and so would miss the movement of its limit.
    if edges and loss.model.left is None and name_rows(problem.rows, lambda b: b.censoring is not None):
        raise ValueError(
            "censored and truncated rows are not supported where the support moves with the estimates and "
            "the CDF has no closed form: type it in the spec, as `cdf`"
        )
    constraints = [
        Constraint(
            partial(_edge_slack, edge, replace(loss, model=replace(loss.model, exact=edge.slack))), edge.text
        )
        for edge in edges
    ]
    return [*domain_constraints(problem), *constraints]


def _edge_slack(edge: SupportEdge, slack: RowLoss, order: int, block: Block, values: Sequence[Values]) -> Jet:
    """A censored row needs only some of its range inside, and a row at a point mass needs nothing."""
    y = block.y
    arguments = (values[0], *slack.others(block, values))
    atoms = slack.model.atoms
    if block.censoring is None and atoms is None:
        return slack(order, block, values)
    columns = {name: column for name, column in block.columns.items() if name != CENSORING}
    low, high = y, y
    if block.censoring is not None:
        low, high = (np.where(block.censoring == 0, y, columns[end]) for end in (LOW_END, HIGH_END))
        y = np.where(edge.end(*arguments)[1] > 0, high, low)
    is_free = np.isinf(y)
    for place in atoms(*arguments) if atoms else ():
        is_free |= (place == high) | ((low < place) & (place < high))
    value, *slopes = slack(order, replace(block, columns=columns | {"y": y}), values).flattened()
    flat = [np.where(is_free, 1.0, value), *(np.where(is_free, 0.0, slope) for slope in slopes)]
    return Jet.from_flat(flat, len(values))
