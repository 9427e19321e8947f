"""The CDFs that are not elementary, and their inverses. The last argument is the variable."""

from collections.abc import Callable
from typing import Any

import mpmath
import sympy as sp
from mpmath import mpf

from derive.spec.functions import Phi, RealFunction, normal_density
from derive.symbolic.intervals import POSITIVE, REAL, UNIT, Interval


def _function(
    name: str,
    symbol: str,
    bounds: Interval,
    precise: Callable[..., Any] | None = None,
    slope: Callable[..., sp.Expr] | None = None,
    ends: dict[Any, Any] | None = None,
) -> Any:
    def fdiff(self: Any, argindex: int = 1) -> sp.Expr:
        if slope is None or argindex != len(self.args):
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return slope(*self.args)

    def latex(self: Any, printer: Any, exp: str | None = None) -> str:
        text = rf"{symbol}\left({', '.join(map(printer._print, self.args))}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"

    members = {
        "eval": classmethod(lambda cls, *args: sp.S((ends or {}).get(args[-1]))),
        "fdiff": fdiff,
        "range": lambda self, *arguments: bounds,
        "_latex": latex,
        "__module__": __name__,
    }
    if precise is not None:
        members["_eval_mpmath"] = lambda self: (precise, self.args)
    return type(sp.Function)(name, (RealFunction,), members)


def _gamma_density(a: sp.Expr, v: sp.Expr) -> sp.Expr:
    return v ** (a - 1) * sp.exp(-v) / sp.gamma(a)


def _are_nonnegative(*numbers: Any) -> bool:
    return all(mpmath.im(number) == 0 and mpmath.re(number) >= 0 for number in numbers)


def _precise_gamma(a: Any, low: Any, high: mpf) -> mpf:
    """Outside the domain, as in a case that does not hold, mpmath would recurse without end."""
    return mpmath.gammainc(a, low, high, regularized=True) if _are_nonnegative(a, low, high) else mpmath.nan


def _precise_beta(p: Any, q: Any, v: mpf) -> mpf:
    return mpmath.betainc(p, q, 0, v, regularized=True) if _are_nonnegative(p, q, v, 1 - v) else mpmath.nan


def _precise_t(nu: Any, t: mpf) -> mpf:
    tail = _precise_beta(nu / 2, 0.5, nu / (nu + t * t)) / 2
    return tail if t < 0 else 1 - tail


def beta_function(p: sp.Expr, q: sp.Expr) -> sp.Expr:
    return sp.gamma(p) * sp.gamma(q) / sp.gamma(sp.expand_mul(p + q))


GammaP = _function(
    "GammaP",
    "P",
    UNIT,
    lambda a, v: _precise_gamma(a, 0, v),
    _gamma_density,
    {sp.S.Zero: 0, sp.oo: 1},
)
GammaQ = _function(
    "GammaQ",
    "Q",
    UNIT,
    lambda a, v: _precise_gamma(a, v, mpmath.inf),
    lambda a, v: -_gamma_density(a, v),
    {sp.S.Zero: 1, sp.oo: 0},
)
BetaI = _function(
    "BetaI",
    "I",
    UNIT,
    _precise_beta,
    lambda p, q, v: v ** (p - 1) * (1 - v) ** (q - 1) / beta_function(p, q),
    {sp.S.Zero: 0, sp.S.One: 1},
)
StudentT = _function(
    "StudentT",
    "T",
    UNIT,
    _precise_t,
    lambda nu, t: (1 + t**2 / nu) ** (-(nu + 1) / 2) / (sp.sqrt(nu) * beta_function(nu / 2, sp.S.Half)),
    {-sp.oo: 0, sp.oo: 1},
)


def _inverse(cdf: Any, spread: Callable[[Any], Any]) -> Callable[..., Any]:
    """Invert in mpmath, in a coordinate that `spread` maps onto the whole domain."""

    def precise(*args: Any) -> mpf:
        function = cdf(*sp.symbols(f"a:{len(args)}"))._eval_mpmath()[0]
        target = args[-1]
        if not 0 < target < 1:  # no bracket exists, and the search for one would not end
            return mpmath.nan
        side = -1 if cdf is GammaQ else 1
        below, above = mpmath.mpf(-1), mpmath.mpf(1)

        def gap(t: mpf) -> mpf:
            return side * mpmath.log(function(*args[:-1], spread(t)) / target)

        while gap(below) > 0:
            below *= 2
        while gap(above) < 0:
            above *= 2
        return spread(mpmath.findroot(gap, (below, above), solver="anderson", verify=False, maxsteps=200))

    return precise


_WHOLE_LINE = {sp.S.Zero: -sp.oo, sp.S.Half: 0, sp.S.One: sp.oo}

GammaPInverse = _function(
    "GammaPInverse",
    "P^{-1}",
    POSITIVE,
    _inverse(GammaP, mpmath.exp),
    ends={sp.S.Zero: 0, sp.S.One: sp.oo},
)
GammaQInverse = _function(
    "GammaQInverse",
    "Q^{-1}",
    POSITIVE,
    _inverse(GammaQ, mpmath.exp),
    ends={sp.S.Zero: sp.oo, sp.S.One: 0},
)
BetaIInverse = _function(
    "BetaIInverse",
    "I^{-1}",
    UNIT,
    _inverse(BetaI, mpmath.sigmoid),
    ends={sp.S.Zero: 0, sp.S.One: 1},
)
StudentTInverse = _function(
    "StudentTInverse", "T^{-1}", REAL, _inverse(StudentT, mpmath.sinh), ends=_WHOLE_LINE
)
Probit: Any = _function(
    "Probit",
    r"\Phi^{-1}",
    REAL,
    _inverse(Phi, mpmath.sinh),
    lambda u: 1 / normal_density(Probit(u)),
    _WHOLE_LINE,
)

INVERSES = {
    GammaP: GammaPInverse,
    GammaQ: GammaQInverse,
    BetaI: BetaIInverse,
    StudentT: StudentTInverse,
    Phi: Probit,
}
