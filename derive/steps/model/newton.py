"""Newton's step for a model whose coefficients are two arrays, as those of classes are."""

from typing import NamedTuple

from derive.notation.lines import Line
from derive.notation.tree import ONE, Term, entry, partial, symbol
from derive.steps.model.prior import Penalized, Q
from derive.steps.model.symbols import ROLES, J
from derive.steps.writer import Writer

NEWTON_ROLES = {"Delta": ROLES["Delta"], "shift": ("delta", "epsilon", "xi"), "move": ("d", "s", "r")}
# The step in the weights, that in the other array, and what the two do to one sample.
DELTA, SHIFT, MOVE = map(symbol, NEWTON_ROLES)


class Block(NamedTuple):
    """One block of Newton's system: the rows that belong to some of the unknowns."""

    unknowns: Term
    derived: Term  # these rows of the Hessian of J, times the step, as sums over the samples
    defining: Term  # the same for the whole objective, in second derivatives, which the checker takes


def objective(penalized: Penalized | None) -> Term:
    return J if penalized is None else Q


def write_newton(r: Writer, weights: Block, others: Block, step: Term, penalized: Penalized | None) -> None:
    """Write the linear system. `step` is the part of the step that moves the first block's unknowns."""
    cost, text = objective(penalized), "solution.newton-blocks"
    if penalized is not None:  # a penalty acts on each weight alone, so this block is given entry by entry
        bend = penalized.curvature() * entry(step)
        weights = Block(entry(weights.unknowns), weights.derived + bend, entry(weights.defining))
        text = "solution.newton-blocks-penalized"
    lines = []
    for block in (weights, others):
        slope = partial(cost, block.unknowns)
        lines.append(Line((-slope, block.derived), "stationary", (-ONE, block.defining + slope)))
    r.step("newton", text, *lines, cost=cost)
