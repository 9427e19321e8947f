"""Symbols in place of the parts of an expression that factoring must leave whole."""

import sympy as sp


class Mask:
    """Turns an expression into a rational function of symbols, and back.

    A subclass overrides `hide_factor` to say which powers stay in view.

    >>> x, mask = sp.Symbol("x"), Mask()
    >>> mask.restore(sp.factor(mask.hide(x * sp.exp(x + 1) + sp.exp(x + 1))))
    (x + 1)*exp(x + 1)
    """

    def __init__(self) -> None:
        self._symbols: dict[sp.Expr, sp.Symbol] = {}

    def hide(self, expr: sp.Expr) -> sp.Expr:
        """Return the expression with its sums and products kept, and their other parts hidden."""
        if expr.is_Symbol or expr.is_Rational:
            return expr
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self.hide, expr.args))
        return self.hide_factor(expr)

    def hide_factor(self, part: sp.Expr) -> sp.Expr:
        """Hide a power, a function or an irrational constant."""
        return self.symbol_for(part)

    def symbol_for(self, part: sp.Expr, **assumptions: bool) -> sp.Symbol:
        """Return the symbol that stands for a part. They are numbered, so that results are reproducible."""
        return self._symbols.setdefault(part, sp.Symbol(f"<{len(self._symbols)}>", **assumptions))

    def restore(self, expr: sp.Expr) -> sp.Expr:
        """Put the hidden parts back."""
        return expr.xreplace({symbol: part for part, symbol in self._symbols.items()})
