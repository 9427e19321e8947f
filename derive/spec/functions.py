"""The function table: every function that a formula may call, for SymPy and for mpmath."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp

from derive.spec import higher_functions as higher

_SMALL_GAMMA_ARGUMENT = 20  # below it, gamma of a whole number fits a 64-bit integer


class RealFunction(sp.Function):
    """A function of real arguments. SymPy would otherwise allow for complex ones, and answer in re and im."""

    is_real = True
    is_extended_real = True
    is_finite = True


class Phi(RealFunction):
    """The standard normal CDF, kept whole because its erf form cancels in the lower tail."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return normal_density(self.args[0])

    def _eval_rewrite_as_erf(self, z: sp.Expr, **hints: Any) -> sp.Expr:
        return (1 + sp.erf(z / sp.sqrt(2))) / 2

    def _eval_mpmath(self) -> tuple[Callable[..., Any], tuple[sp.Expr, ...]]:
        return mpmath.ncdf, self.args


class erfcx(RealFunction):
    """exp(z^2) erfc(z), kept whole because one factor overflows where the other vanishes."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.One, sp.oo: sp.S.Zero, -sp.oo: sp.oo}.get(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 2 * self.args[0] * self - 2 / sp.sqrt(sp.pi)

    def _eval_mpmath(self) -> tuple[Callable[..., Any], tuple[sp.Expr, ...]]:
        return higher.precise_erfcx, self.args


class sign(sp.sign):  # SymPy's printers dispatch on the class name
    """The sign of a real number. Its derivative is 0, with no DiracDelta."""

    is_real = True

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero


class Abs(sp.Abs):
    """The absolute value of a real number."""

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        if argument.is_extended_nonnegative:
            return argument
        if argument.is_extended_nonpositive:
            return -argument
        factors = sp.Mul.make_args(argument)
        known, rest = sp.sift(factors, lambda f: bool(f.is_positive or f.is_negative), binary=True)
        if known:  # not by division, since SymPy does not cancel exp(a + b) * exp(-a - b)
            return sp.Mul(*(f if f.is_positive else -f for f in known)) * cls(sp.Mul(*rest))
        return None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sign(self.args[0]) * self.args[0].diff(symbol)


def _all_numbers(args: tuple[sp.Expr, ...]) -> bool:
    return all(sp.S(argument).is_number for argument in args)


def _all_numerals(args: tuple[sp.Expr, ...]) -> bool:
    """Tell whether Python can compare the arguments, which is far quicker than asking SymPy's assumptions."""
    return bool(args) and all(isinstance(argument, sp.Float | sp.Rational) for argument in args)


class Max(sp.Max):
    """The largest argument. SymPy's own compares every pair at every substitution, which takes minutes."""

    def __new__(cls, *args: sp.Expr, **options: Any) -> sp.Expr:
        if _all_numerals(args):
            return max(args)
        return sp.Max(*args) if _all_numbers(args) else super().__new__(cls, *args, evaluate=False)


class Min(sp.Min):
    """The smallest argument, as lazy as Max."""

    def __new__(cls, *args: sp.Expr, **options: Any) -> sp.Expr:
        if _all_numerals(args):
            return min(args)
        return sp.Min(*args) if _all_numbers(args) else super().__new__(cls, *args, evaluate=False)


class loggamma(sp.loggamma):
    """The logarithm of gamma. SymPy's own turns into log(gamma(n)) for a whole n, which overflows."""

    is_real = True

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return super().eval(argument) if argument.is_Rational and argument < _SMALL_GAMMA_ARGUMENT else None


def normal_density(z: sp.Expr) -> sp.Expr:
    """Return the standard normal density at z."""
    return sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi)


@dataclass(frozen=True)
class Function:
    """One entry of the table. `precise` shares nothing with `symbolic`, so that it can check it."""

    symbolic: Callable[..., sp.Expr]
    precise: Callable[..., Any]
    arity: int | None = 1  # None: two or more
    optional: int = 0  # how many of the last arguments may be left out


FUNCTIONS: dict[str, Function] = {
    "exp": Function(sp.exp, mpmath.exp),
    "log": Function(sp.log, mpmath.log),
    "log2": Function(lambda z: sp.log(z) / sp.log(2), lambda z: mpmath.log(z, 2)),
    "log10": Function(lambda z: sp.log(z) / sp.log(10), mpmath.log10),
    "log1p": Function(lambda z: sp.log(1 + z), mpmath.log1p),
    "expm1": Function(lambda z: sp.exp(z) - 1, mpmath.expm1),
    "sqrt": Function(sp.sqrt, mpmath.sqrt),
    "abs": Function(Abs, abs),
    "sign": Function(sign, mpmath.sign),
    "min": Function(Min, min, None),
    "max": Function(Max, max, None),
    "sin": Function(sp.sin, mpmath.sin),
    "cos": Function(sp.cos, mpmath.cos),
    "tan": Function(sp.tan, mpmath.tan),
    "asin": Function(sp.asin, mpmath.asin),
    "acos": Function(sp.acos, mpmath.acos),
    "atan": Function(sp.atan, mpmath.atan),
    "sinh": Function(sp.sinh, mpmath.sinh),
    "cosh": Function(sp.cosh, mpmath.cosh),
    "tanh": Function(sp.tanh, mpmath.tanh),
    "sech": Function(lambda z: 1 / sp.cosh(z), mpmath.sech),
    "asinh": Function(sp.asinh, mpmath.asinh),
    "atanh": Function(sp.atanh, mpmath.atanh),
    "expit": Function(lambda z: 1 / (1 + sp.exp(-z)), mpmath.sigmoid),
    "softplus": Function(lambda z: sp.log(1 + sp.exp(z)), lambda z: mpmath.log1p(mpmath.exp(z))),
    "erf": Function(sp.erf, mpmath.erf),
    # SymPy would turn erfc(-z) into 2 - erfc(z), which cancels.
    "erfc": Function(lambda z: 2 * Phi(-sp.sqrt(2) * z), mpmath.erfc),
    "erfcx": Function(erfcx, higher.precise_erfcx),
    "phi": Function(normal_density, mpmath.npdf),
    "Phi": Function(Phi, mpmath.ncdf),
    "gamma": Function(sp.gamma, mpmath.gamma),
    "loggamma": Function(loggamma, mpmath.loggamma),
    "beta": Function(sp.beta, mpmath.beta, 2),
    "factorial": Function(sp.factorial, mpmath.factorial),
    "binomial": Function(sp.binomial, mpmath.binomial, 2),
    "gammainc": Function(higher.gammainc, higher.precise_gammainc, 2),
    "gammaincc": Function(higher.gammaincc, higher.precise_gammaincc, 2),
    "besseli": Function(higher.besseli, higher.precise_besseli, 2),
    "besselk": Function(higher.besselk, higher.precise_besselk, 2),
    "zeta": Function(higher.zeta, higher.precise_zeta, 2, optional=1),
    "voigt": Function(higher.voigt, higher.precise_voigt, 3),
}

# Other spellings of a called function.
ALIASES = {
    "ln": "log",
    "Abs": "abs",
    "Min": "min",
    "Max": "max",
    "minimum": "min",
    "maximum": "max",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arcsinh": "asinh",
    "arctanh": "atanh",
    "sigmoid": "expit",
    "gammaln": "loggamma",
    "lgamma": "loggamma",
    "Gamma": "gamma",
    "iv": "besseli",
    "kv": "besselk",
    "voigt_profile": "voigt",
    "ζ": "zeta",
    "Γ": "gamma",
    "φ": "phi",
    "Φ": "Phi",
}
