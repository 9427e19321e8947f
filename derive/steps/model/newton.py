"""Newton's step for a model whose coefficients are two arrays, as those of classes are."""

from collections.abc import Mapping

from derive.notation.lines import Line
from derive.notation.tree import ONE, ZERO, Term, partial, symbol
from derive.steps.model.prior import Penalized, Q
from derive.steps.model.symbols import ROLES, J, W
from derive.steps.writer import Writer

NEWTON_ROLES = {"Delta": ROLES["Delta"], "shift": ("delta", "epsilon", "xi"), "move": ("d", "s", "r")}
# The step in the weights, that in the other array, and what the two do to one sample.
DELTA, SHIFT, MOVE = map(symbol, NEWTON_ROLES)


def write_newton(r: Writer, others: Term, blocks: Mapping[Term, Term], penalized: Penalized | None) -> None:
    """Write the linear system for a step in W and in the array `others`.

    `blocks` maps some unknowns to their rows of the Hessian of J, times the step. A penalty acts on each
    weight alone, so with one the block of the weights must be that of a single entry.
    """
    cost = J if penalized is None else Q
    lines = []
    for unknowns, product in blocks.items():
        slope = partial(cost, unknowns)
        bend = penalized.curvature() * unknowns.put({W: DELTA}) if penalized and unknowns.has(W) else ZERO
        change = Term("along", (slope, W, DELTA, others, SHIFT))
        lines.append(Line((-slope, product + bend), "stationary", (-ONE, slope + change)))
    text = "solution.newton-blocks" if penalized is None else "solution.newton-blocks-penalized"
    r.step("newton", text, *lines, cost=cost)
