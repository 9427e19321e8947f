"""Newton's step for a model whose coefficients are several arrays, as those of classes are."""

from derive.notation.tree import Term, compare, partial, symbol, transpose
from derive.steps.model.symbols import ROLES
from derive.steps.wording import listed
from derive.steps.writer import Writer

NEWTON_ROLES = {"stack": ("theta", "beta", "omega"), "Hessian": ("H", "M"), "Delta": ROLES["Delta"]}
STACK, HESSIAN, DELTA = map(symbol, NEWTON_ROLES)


def write_newton(r: Writer, cost: Term, arrays: tuple[Term, ...]) -> None:
    """Write the step in all the arrays of coefficients at once, for the objective `cost`."""
    hessian = partial(cost, STACK, transpose(STACK))
    r.section("heading.newton", "solution")
    r.say(
        "solution.newton-stacked",
        arrays=listed(arrays),
        stack=STACK,
        cost=cost,
        hessian=compare(HESSIAN, "==", hessian),
        system=compare(HESSIAN * DELTA, "==", -partial(cost, STACK)),
        moved=STACK + DELTA,
    )
