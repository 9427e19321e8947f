"""Inequalities that the variables of every row must satisfy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from derive.runtime.arrays import Mask, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, Terms, compose, variable_pairs
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.problem.objective import Problem


@dataclass(frozen=True, eq=False)
class Constraint:
    """slack > 0 in every row.

    `slack(order, block, values)` is called as a loss is, and returns `Jet` in the problem's
    variables, on their link scales. It may be nonlinear and read any column of the block, as
    1 + xi*(y - mu)/sigma does for a support that moves with the parameters. It must be finite on both sides
    of 0. For a row that it does not bind, such as a censored one, it returns 1 with no slope. Any part may be
    one number for all rows.

    To supply one, pass `prepare_constrained` a `ConstraintSource` that lists it, as in a `Solver` whose
    `prepare` is `partial(prepare_constrained, NEWTON.prepare, source=...)`.
    """

    slack: Terms
    edge: str  # what a slack of 0 means, for messages: "p = 1"


ConstraintSource: TypeAlias = Callable[[Problem], list[Constraint]]


def domain_constraints(problem: Problem) -> list[Constraint]:
    """Return a constraint for each end of a variable's domain that its link can pass."""
    constraints = []
    for k, parameter in enumerate(variable.parameter for variable in problem.variables):
        link = LINKS[parameter.link]
        ends = DOMAIN_ENDS[parameter.domain]
        direction = float(np.sign(link.slope(np.float64(1.0))))
        with np.errstate(all="ignore"):
            bounds = link.link(np.array(ends))
        for sign, end, bound in zip((direction, -direction), ends, bounds, strict=True):
            if np.isfinite(bound) and parameter.domain != "real":
                slack = partial(_distance_from_bound, k, sign, float(bound))
                constraints.append(Constraint(slack, f"{parameter.name} = {end:g}"))
    return constraints


def _distance_from_bound(
    k: int, sign: float, bound: float, order: int, block: Block, values: Sequence[Values]
) -> Jet:
    first = [sign if j == k else 0.0 for j in range(len(values))]
    return Jet(sign * (values[k] - bound), first, [0.0] * len(variable_pairs(len(values))))


def slacks_of(constraints: Sequence[Constraint], block: Block, values: Sequence[Values]) -> list[Vector]:
    """Return each constraint's slack in each row of a block."""
    return [np.zeros(block.count) + each.slack(0, block, values).value for each in constraints]


def is_outside(constraints: Sequence[Constraint], block: Block, values: Sequence[Values]) -> Mask:
    """Tell for each row whether it breaks a constraint."""
    return ~(np.min(slacks_of(constraints, block, values), axis=0) > 0)


def guarded(problem: Problem, constraints: Sequence[Constraint]) -> Problem:
    """Return the problem with an infinite loss in each row that breaks a constraint."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        exact = problem.terms(order, block, values)
        return exact._replace(value=np.where(is_outside(constraints, block, values), np.inf, exact.value))

    return replace(problem, terms=terms)


# shape(place, block, slack) -> a function of the slack of the constraint at this place, and two derivatives
SlackShape: TypeAlias = Callable[[int, Block, Values], tuple[Values, Values, Values]]


def with_slack_terms(base: Terms | None, constraints: Sequence[Constraint], shape: SlackShape) -> Terms:
    """Return `base` plus a function of each slack, differentiated by the chain rule."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        parts = [] if base is None else [base(order, block, values).flattened()]
        for place, constraint in enumerate(constraints):
            slack = constraint.slack(order, block, values)
            shaped = Jet.from_flat(shape(place, block, slack.value), 1)
            parts.append(compose(shaped, [slack], len(values), order).flattened())
        return Jet.from_flat([sum(column) for column in zip(*parts, strict=False)], len(values))

    return terms
