"""The end of lowering: expressions to one list of assignments, in which each shared part is computed once.

Which parts are shared, and the order of the list, are the same for every target. What a part is called, and
whether a name reads better than the part itself, is asked of a `Naming`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import sympy as sp


class Assignment(NamedTuple):
    name: str
    value: sp.Basic
    reused: bool  # later assignments read the name wherever the value occurs


class Naming(Protocol):
    def deserves_name(self, expr: sp.Basic, uses: int) -> bool: ...

    def name_for(self, expr: sp.Basic) -> str: ...

    def length(self, expr: sp.Basic) -> int: ...

    def fits_a_line(self, expr: sp.Basic) -> bool: ...


def _children(expr: sp.Basic) -> Sequence[sp.Basic]:
    if isinstance(expr, sp.Piecewise):
        return [part for value, condition in expr.args for part in (condition, value)]
    if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max | sp.Min | sp.And | sp.Or):
        return list(sp.ordered(expr.args))
    return expr.args


def _core(expr: sp.Basic) -> sp.Basic:
    """Return the part worth sharing: that of -x, and of 1/x, is x."""
    if expr.is_Mul and expr.as_coeff_Mul()[0] < 0:
        return _core(-expr)
    if expr.is_Pow and expr.exp.is_Rational and expr.exp < 0:
        return expr.base**-expr.exp
    return expr


class Assignments:
    """The list for some outputs. Each part is assigned just before it is first needed.

    `names` holds all that has a name so far, and grows with the list.
    """

    def __init__(self, outputs: Sequence[sp.Expr], names: dict[sp.Basic, str], naming: Naming) -> None:
        self.names = names
        self.naming = naming
        self.pending: list[Assignment] = []
        self.uses: Counter[sp.Basic] = Counter()
        for output in outputs:
            self._count(output)

    def shared(self, expr: sp.Basic) -> sp.Basic:
        """Return the core of an expression; of b - a that is a - b, if that came first."""
        core = _core(expr)
        return -core if core.is_Add and -core in self.uses else core

    def _count(self, expr: sp.Basic) -> None:
        expr = self.shared(expr)
        self.uses[expr] += 1
        if self.uses[expr] == 1:
            for child in _children(expr):
                self._count(child)

    def deserves_name(self, expr: sp.Basic) -> bool:
        return self.naming.deserves_name(expr, self.uses[expr])

    def add_parts(self, expr: sp.Basic) -> None:
        """Assign the shared parts below an expression, and then its longest parts until it fits a line."""
        for child in map(self.shared, _children(expr)):
            if child.args and child not in self.names:
                self.add_parts(child)
                if self.deserves_name(child):
                    self.add(child)
        while not expr.is_Add and not self.naming.fits_a_line(expr):
            unnamed = [c for c in map(self.shared, _children(expr)) if c.args and c not in self.names]
            if not unnamed:
                break
            self.add(max(unnamed, key=self.naming.length))

    def add(self, expr: sp.Basic, name: str | None = None, reusable: bool = True) -> None:
        """Assign an expression whose parts are ready."""
        name = name or self.naming.name_for(expr)
        reused = reusable and bool(expr.args) and expr not in self.names
        self.pending.append(Assignment(name, expr, reused))
        if reused:
            self.names[expr] = name

    def take(self) -> list[Assignment]:
        """Return the assignments added since the last call."""
        taken = self.pending
        self.pending = []
        return taken
