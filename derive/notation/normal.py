"""Functions that stay letters when differentiated: the normal density, its integral, and the sigmoid."""

import sympy as sp

from derive.spec.functions import Phi, RealFunction, normal_density
from derive.symbolic.intervals import POSITIVE, UNIT, Interval


class NormalDensity(RealFunction):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -self.args[0] * self

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return normal_density(self.args[0])._eval_evalf(precision)

    @staticmethod
    def range(z: Interval) -> Interval:
        return POSITIVE


class NormalCDF(Phi):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return NormalDensity(self.args[0])

    @staticmethod
    def range(z: Interval) -> Interval:
        return UNIT


class Sigmoid(RealFunction):
    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return 1 - cls(-z) if z.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (1 - self)

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return (1 / (1 + sp.exp(-self.args[0])))._eval_evalf(precision)

    @staticmethod
    def range(z: Interval) -> Interval:
        return UNIT


def in_sigmoid(z: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the parts into which a typed sigmoid of z falls, each in terms of that sigmoid."""
    decay = sp.exp(-z)
    sigmoid = Sigmoid(z)
    if not isinstance(decay, sp.exp):  # z is a logarithm
        return {}
    return {sp.log(1 + decay): -sp.log(sigmoid), 1 + decay: 1 / sigmoid, decay: (1 - sigmoid) / sigmoid}
