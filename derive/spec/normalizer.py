"""The mass Z of a typed formula, as a function of its parameters that has no closed form."""

from functools import cache
from typing import Any, ClassVar

import sympy as sp

from derive.spec.functions import RealFunction


class LogMass(RealFunction):
    """log Z, differentiated once in the argument at each of `places`."""

    is_number = False  # even with no arguments, SymPy cannot evaluate it
    places: ClassVar[tuple[int, ...]] = ()

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _partial(tuple(sorted((*self.places, argindex - 1))))(*self.args)


@cache
def _partial(places: tuple[int, ...]) -> Any:
    members = {"places": places, "__module__": __name__}
    return sp.FunctionClass("_".join(["LogMass", *map(str, places)]), (LogMass,), members)


class Mass(RealFunction):
    """Z itself."""

    is_number = False
    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * LogMass(*self.args).fdiff(argindex)


def without_mass(expr: sp.Expr) -> sp.Expr:
    """Return a density or a loss as it is before the division by Z."""
    return expr.xreplace(dict.fromkeys(expr.atoms(Mass), sp.S.One))
