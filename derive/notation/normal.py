"""The standard normal density and its integral, as functions that stay letters when differentiated."""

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
