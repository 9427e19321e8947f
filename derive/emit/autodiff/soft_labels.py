"""A loss of a label that is 0 or 1, extended to the labels between them."""

import math
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.curve import LimitAtZero
from derive.lowering.elementwise import HIGHEST_ORDER, Elementwise


class SoftLabels(Elementwise):
    """The expected loss y L(1) + (1 - y) L(0), where the first argument y is the probability of a 1."""

    def _at_outcome(self, expr: sp.Expr, outcome: int) -> sp.Expr:
        expr = expr.replace(fn.Label, fn.Label.plain)
        return expr.xreplace({self.arguments[0]: sp.Integer(outcome)})

    def _expected(self, expr: sp.Expr) -> sp.Expr:
        """Weigh the two outcomes. One that cannot happen adds nothing, even if its loss is infinite."""
        y = self.arguments[0]
        cases = [self._at_outcome(expr, outcome) for outcome in (0, 1)]
        if cases[0] == cases[1]:
            return cases[0]
        terms = []
        for weight, case in zip((1 - y, y), cases, strict=True):
            is_bounded = all(math.isfinite(end.at) for end in self.signs.interval(case))
            terms.append(weight * case if is_bounded else LimitAtZero(weight, weight * case))
        return sp.Add(*terms)

    @cached_property
    def derivatives(self) -> Mapping[tuple[int, ...], sp.Expr]:
        """The value and its derivatives, by the sorted positions of the arguments that they are in."""
        hard = super().derivatives
        soft = {key: self._expected(expr) for key, expr in hard.items()}
        for key, expr in hard.items():
            if len(key) < HIGHEST_ORDER:
                soft[0, *key] = self._at_outcome(expr, 1) - self._at_outcome(expr, 0)
        return {**soft, (0, 0): sp.S.Zero}


def with_soft_labels(loss: Elementwise) -> SoftLabels:
    """Return a loss whose first argument is 0 or 1 as one that takes any probability there."""
    return SoftLabels(**{field.name: getattr(loss, field.name) for field in fields(loss)})
