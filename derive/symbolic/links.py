"""The link functions, as expressions."""

from collections.abc import Callable

import sympy as sp

from derive.spec.functions import Phi, RealFunction

# The brackets keep this apart from a parameter that the user calls eta.
ETA = sp.Symbol("<eta>", real=True)


class PhiInverse(RealFunction):
    """The standard normal quantile function."""

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return (sp.sqrt(2) * sp.erfinv(2 * self.args[0] - 1))._eval_evalf(precision)


INVERSE_LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda eta: eta,
    "log": sp.exp,
    "logit": lambda eta: 1 / (1 + sp.exp(-eta)),
    "probit": Phi,
    "cloglog": lambda eta: 1 - sp.exp(-sp.exp(eta)),
}
LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda mu: mu,
    "log": sp.log,
    "logit": lambda mu: sp.log(mu / (1 - mu)),
    "probit": PhiInverse,
    "cloglog": lambda mu: sp.log(-sp.log(1 - mu)),
}
