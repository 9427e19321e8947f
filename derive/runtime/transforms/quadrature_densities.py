"""The transform of a density whose tails are integrated numerically."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.numerics.sign_changes import sign_changes
from derive.runtime.numerics.tail_table import TailTable
from derive.runtime.transforms.densities import DensityColumn, DensityFamily

MASS_TOLERANCE = 1e-6  # lets a constant be typed to seven digits; the quadrature is far more accurate


class QuadratureColumn(DensityColumn):
    """Such a density at given parameters, with the table of its tails."""

    def __init__(self, family: DensityFamily, params: dict[str, float]) -> None:
        super().__init__(family, params)
        if isinstance(family, QuadratureDensity) and (parts := family.unsolved_parts):
            zeros = sign_changes(lambda x: parts(x, *self.values), self.support.low, self.support.high)
            self.breakpoints = np.r_[self.breakpoints, zeros]
        try:
            self.table = TailTable(
                self.typed_log_density, self.support.low, self.support.high, self.breakpoints
            )
        except ValueError as error:
            raise ValueError(f"{self.described()} {error}") from None
        self.log_mass = self.table.log_mass

    def described(self) -> str:
        """Return the subject of a message about this density."""
        at = ", ".join(f"{name} = {value:g}" for name, value in self.params.items())
        return f"the density at {at}" if at else "the density"

    def near_tail(self, x: Vector, side: int) -> Vector:
        """Return the log of the mass below x (side -1) or above it (side 1)."""
        return self.table.log_survival(x) if side > 0 else self.table.log_cdf(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class QuadratureDensity(DensityFamily):
    """A density whose tails are integrated numerically, once for each set of parameters."""

    normalize: bool = False  # divide by whatever mass is found
    unsolved_parts: Callable[..., tuple[Values, ...]] | None = None  # of (x, *parameters)

    def column(self, **state: Any) -> QuadratureColumn:
        """Return the transform at the parameters `params`, and refuse a formula that is no density there."""
        column = QuadratureColumn(self, state["params"])
        undefined = column.table.undefined_points()
        if len(undefined):
            raise ValueError(f"{column.described()} is negative or undefined at x = {undefined[0]:.6g}")
        if not self.normalize and abs(column.log_mass) > MASS_TOLERANCE:
            problem = f"has mass {np.exp(column.log_mass):.10g}, not 1"
            raise ValueError(
                f"{column.described()} {problem}; if a narrow peak was missed, name it in `breaks`"
            )
        return column

    def mass(self, *values: Any) -> float:
        """Return the integral of the typed formula, as the quadrature finds it."""
        column: Any = self.at(0.0, *values).columns[0]
        return float(np.exp(column.log_mass))
