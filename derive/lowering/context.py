"""What a rewrite rule may ask about an expression, and how it rewrites the parts that it makes."""

from collections.abc import Callable, Collection, Sequence

import sympy as sp

from derive.lowering.functions import Expit, Expm1, LogAddExp, LogCosh, Mills, Sech, Softplus
from derive.spec.functions import Phi
from derive.symbolic.calculus import size
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import split_log

Rule = Callable[[sp.Expr, "Context"], sp.Expr | None]  # None: the rule does not apply

GROWING = (sp.exp, Expm1, sp.sinh, sp.cosh)
DECAYING = (Expit, Sech, Phi, Mills)

_MOST_GROWTH = 400  # nodes that one rewrite may add; past that, speed and readability count for more
_LARGEST_EXPONENT = 700  # exp overflows a double past 709
_MOST_MAXIMA = 6  # that are resolved in one exponent; each doubles the work


def parts(expr: sp.Expr) -> Sequence[sp.Expr]:
    """Return the arguments whose size carries over to the expression's own."""
    if isinstance(expr, sp.Piecewise):
        return [value for value, _ in expr.args]
    if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max | sp.Min):
        return expr.args
    return expr.args[:1] if expr.is_Pow or isinstance(expr, sp.Abs) else ()


class Context:
    """Applies rules from the leaves up. `fixed` holds the symbols that are never differentiated by."""

    def __init__(
        self,
        signs: Signs,
        rules: Sequence[Rule] = (),
        log_rules: Sequence[Rule] = (),
        fixed: Collection[sp.Symbol] = (),
    ) -> None:
        self.signs = signs
        self.rules = rules
        self.log_rules = log_rules
        self.fixed = frozenset(fixed)
        self._done: dict[sp.Basic, sp.Basic] = {}

    def rewrite(self, expr: sp.Expr) -> sp.Expr:
        """Return the stable form of an expression."""
        if not expr.args:
            return expr
        if expr not in self._done:
            arguments = tuple(map(self.rewrite, expr.args))
            result = expr if arguments == expr.args else expr.func(*arguments)
            self._done[expr] = self.apply(result) if isinstance(result, sp.Expr) else result
        return self._done[expr]

    def apply(self, expr: sp.Expr) -> sp.Expr:
        """Apply each rule once, in order, at the top of an expression whose parts are stable."""
        for rule in self.rules:
            result = rule(expr, self)
            if result is not None and size(result) <= _MOST_GROWTH + 2 * size(expr):
                expr = result
        return expr

    def log(self, expr: sp.Expr) -> sp.Expr:
        """Return the stable logarithm of a stable expression."""

        def leaf(part: sp.Expr) -> sp.Expr:
            results = (rule(part, self) for rule in self.log_rules)
            return next((result for result in results if result is not None), sp.log(part))

        return split_log(expr, self.signs, leaf)

    def moves(self, expr: sp.Expr) -> bool:
        return not expr.free_symbols <= self.fixed

    def is_exponential(self, expr: sp.Expr) -> bool:
        """Whether an expression may overflow or underflow at arguments of moderate size."""
        if isinstance(expr, GROWING + DECAYING):
            return not expr.is_number
        return any(map(self.is_exponential, parts(expr)))

    def overflows(self, expr: sp.Expr) -> bool:
        """Whether an expression may overflow at arguments of moderate size."""
        if isinstance(expr, sp.exp | Expm1):
            return not self._bounded_above(expr.args[0])
        if isinstance(expr, GROWING):
            return not expr.is_number
        if expr.is_Pow and expr.exp.is_negative:
            return isinstance(expr.base, DECAYING)
        return any(map(self.overflows, parts(expr)))

    def _bounded_above(self, exponent: sp.Expr, depth: int = _MOST_MAXIMA) -> bool:
        """Take each log-sum-exp as the maximum that it is close to: z - softplus(z) is bounded."""
        if self.signs.interval(exponent).high.at < _LARGEST_EXPONENT:
            return True
        terms = [term.as_coeff_Mul() for term in sp.Add.make_args(exponent)]
        maxima = [(c, f) for c, f in terms if isinstance(f, Softplus | LogAddExp | LogCosh)]
        if not maxima or depth == 0:
            return False
        c, f = max(maxima, key=lambda term: (bool(term[0] > 0), size(term[1])))
        other = f.args[1] if isinstance(f, LogAddExp) else -f.args[0] if isinstance(f, LogCosh) else 0
        cases = (
            self._bounded_above(exponent + c * option - c * f, depth - 1) for option in (f.args[0], other)
        )
        return all(cases) if c > 0 else any(cases)

    def has_smooth_log(self, expr: sp.Expr) -> bool:
        """Whether a term is never negative, and reaches 0 only through factors that do not move."""
        moving = sp.Mul(*filter(self.moves, sp.Mul.make_args(expr)))
        return self.signs.nonnegative(expr) and (self.signs.positive(moving) or self.signs.positive(-moving))
