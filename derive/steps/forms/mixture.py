"""A density that is a sum of positive components, differentiated through its responsibilities."""

from dataclasses import dataclass

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.shortest import tidy
from derive.symbolic.calculus import derivative
from derive.symbolic.logs import split_log

MOST_COMPONENTS = 4
_LOG_OF_SUM = sp.Symbol("<log of the mixture>", real=True)


@dataclass(frozen=True)
class Mixture:
    components: tuple[sp.Expr, ...]  # in the typed order
    show: Display

    @property
    def total(self) -> sp.Expr:
        return sp.Add(*self.components)

    @property
    def named(self) -> tuple[sp.Symbol, ...]:
        """The responsibilities that have a symbol. Of two, the second is written as 1 less the first."""
        count = 1 if len(self.components) == 2 else len(self.components)
        return tuple(sp.Symbol(f"<r{place}>", positive=True) for place in range(count))

    def derivative(self, expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """Differentiate an expression that holds the logarithm of the sum, or the responsibilities."""
        if expr.has(sp.Piecewise) and isinstance(expr := sp.piecewise_fold(expr), sp.Piecewise):
            return sp.Piecewise(*((self.derivative(value, x), when) for value, when in expr.args))
        expr = expr.xreplace({sp.log(self.total): _LOG_OF_SUM})
        first = self.named[0]
        slopes = [self._log_slope(component, x) for component in self.components]
        shares = (first, 1 - first) if len(self.named) == 1 else self.named
        mean = sp.Add(*(share * slope for share, slope in zip(shares, slopes, strict=True)))
        if len(self.named) == 1:
            moves = [first * (1 - first) * tidy(slopes[0] - slopes[1], self.show)]
        else:
            moves = [share * (slope - mean) for share, slope in zip(shares, slopes, strict=True)]
        through = [derivative(expr, share) * move for share, move in zip(self.named, moves, strict=True)]
        whole = sp.Add(derivative(expr, x), derivative(expr, _LOG_OF_SUM) * mean, *through)
        return whole.xreplace({_LOG_OF_SUM: sp.log(self.total)})

    def _log_slope(self, component: sp.Expr, x: sp.Symbol) -> sp.Expr:
        return tidy(derivative(split_log(component, self.show.signs), x), self.show)


def find_mixture(density: sp.Expr, objective: sp.Expr, show: Display) -> Mixture | None:
    """Return the mixture that a density is, or that one of its cases is."""
    cases = [value for value, _ in density.args] if isinstance(density, sp.Piecewise) else [density]
    for case in cases:
        total = case.as_independent(*show.variables, as_Add=False)[1]
        is_sum = total.is_Add and len(total.args) <= MOST_COMPONENTS and objective.has(sp.log(total))
        if is_sum and all(map(show.signs.positive, total.args)):
            return Mixture(tuple(show.in_typed_order(total.args)), show)
    return None
