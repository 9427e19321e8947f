"""Where a formula changes case as one symbol moves, and which smooth branch holds in between."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice

import sympy as sp

from derive.symbolic.equations import Unsolved, all_roots, some_roots
from derive.symbolic.probes import Trial, number_at

RootFinder = Callable[[sp.Expr, sp.Symbol], list[sp.Expr]]

_SWITCHES = (sp.Abs, sp.sign, sp.Max, sp.Min, sp.Piecewise)
_MOST_BRANCHES = 256  # their number doubles with each nested case


def switches(expr: sp.Basic, moving: sp.Symbol) -> list[sp.Expr]:
    """Return the parts that have cases and depend on a symbol, the smallest first."""
    return [switch for switch in sp.ordered(expr.atoms(*_SWITCHES)) if switch.has(moving)]


def branches(expr: sp.Expr, moving: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield every smooth expression that a formula with cases can stand for."""
    found = switches(expr, moving)
    if not found:
        yield expr
        return
    switch = found[-1]
    if isinstance(switch, sp.Piecewise):
        options = [value for value, _ in switch.args]
    elif isinstance(switch, sp.Max | sp.Min):
        options = list(sp.ordered(switch.args))
    else:
        size = switch.args[0] if isinstance(switch, sp.Abs) else sp.S.One
        options = [size, -size]
    for option in options:
        yield from branches(expr.xreplace({switch: option}), moving)


def branch_at(expr: sp.Expr, point: Trial) -> sp.Expr:
    """Return the branch that holds around a point. Raise TypeError if a case turns on what is not real there.

    >>> x = sp.Symbol("x", real=True)
    >>> branch_at(sp.Max(0, sp.Abs(x) - 2), {x: sp.S(-3)})
    -x - 2
    """
    if not expr.args:
        return expr
    if isinstance(expr, sp.Piecewise):
        return next((branch_at(value, point) for value, holds in expr.args if holds.xreplace(point)), sp.nan)
    args = [branch_at(argument, point) for argument in expr.args]
    if isinstance(expr, sp.Max | sp.Min):
        pick = max if isinstance(expr, sp.Max) else min
        return pick(args, key=lambda argument: number_at(argument, point))
    if isinstance(expr, sp.Abs | sp.sign):
        side = -1 if number_at(args[0], point) < 0 else 1
        return side * args[0] if isinstance(expr, sp.Abs) else sp.S(side)
    return expr.func(*args)


def boundaries(expr: sp.Expr, moving: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the expressions whose change of sign is a change of case."""
    for switch in switches(expr, moving):
        if isinstance(switch, sp.Piecewise):
            for _, condition in switch.args:
                yield from (r.lhs - r.rhs for r in sp.ordered(condition.atoms(sp.core.relational.Relational)))
        elif isinstance(switch, sp.Max | sp.Min):
            yield from (a - b for a, b in combinations(sp.ordered(switch.args), 2))
        else:
            yield switch.args[0]


def has_breakpoints(expr: sp.Expr, x: sp.Symbol) -> bool:
    """Whether a formula changes case as x moves."""
    return any(boundary.has(x) for boundary in boundaries(expr, x))


def roots_of_every_branch(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return a list that holds every root of a formula with cases, or raise Unsolved."""
    found = list(islice(branches(expr, x), _MOST_BRANCHES + 1))
    if len(found) > _MOST_BRANCHES:
        raise Unsolved
    return [root for branch in found for root in all_roots(branch, x)]


def _distinct(points: Iterable[sp.Expr]) -> list[sp.Expr]:
    return sorted({p for p in points if p.is_extended_real is not False}, key=sp.default_sort_key)


def find_breakpoints(expr: sp.Expr, x: sp.Symbol, roots: RootFinder = some_roots) -> list[sp.Expr]:
    """Return the points at which a formula may change case, as far as `roots` finds them.

    >>> x = sp.Symbol("x", real=True)
    >>> find_breakpoints(sp.Max(0, sp.Abs(x) - 2), x)
    [-2, 0, 2]
    """
    return _distinct(root for boundary in boundaries(expr, x) for root in roots(boundary, x))


def _inner_parts(expr: sp.Expr) -> list[sp.Expr]:
    inner = [power.base for power in expr.atoms(sp.Pow)]
    inner += [argument for call in expr.atoms(sp.Function) for argument in call.args]
    return [part for part in inner if isinstance(part, sp.Expr)]


def find_split_points(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return where to split an integral: at breakpoints, and at the likely peaks and singularities.

    Those are the roots of every base of a power, and of every argument of a function.
    """
    roots = (root for part in _inner_parts(expr) for root in some_roots(part, x))
    return _distinct([*find_breakpoints(expr, x), *roots])


def unsolved_parts(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the sums whose roots would be split points too, but have no closed form.

    >>> x = sp.Symbol("x", real=True)
    >>> unsolved_parts(sp.exp(-((x + sp.exp(x)) ** 2)) + (x - 1) ** 2, x)
    [x + exp(x)]
    """
    parts = {*_inner_parts(expr), *boundaries(expr, x)}
    factors = {factor for part in parts for factor in sp.Mul.make_args(part)}
    return [part for part in sp.ordered(factors) if part.is_Add and part.has(x) and not some_roots(part, x)]
