"""The link functions, as expressions."""

from collections.abc import Callable

import sympy as sp

from derive.spec.functions import Phi
from derive.symbolic.distribution.functions import Probit

# The brackets keep this apart from a parameter that the user calls eta.
ETA = sp.Symbol("<eta>", real=True)

INVERSE_LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda eta: eta,
    "log": sp.exp,
    "logit": lambda eta: 1 / (1 + sp.exp(-eta)),
    "probit": Phi,
    "cloglog": lambda eta: 1 - sp.exp(-sp.exp(eta)),
    "inverse": lambda eta: 1 / eta,
}
LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda mu: mu,
    "log": sp.log,
    "logit": lambda mu: sp.log(mu / (1 - mu)),
    "probit": Probit,
    "cloglog": lambda mu: sp.log(-sp.log(1 - mu)),
    "inverse": lambda mu: 1 / mu,
}
