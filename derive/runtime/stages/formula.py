"""The stages of a curve: each coefficient through its link, the formula, and the family at the result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.jets import Jet, Terms
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Curve, Parameter
from derive.runtime.stages.chain import ETA, LOSS, Stage, chained
from derive.runtime.stages.family import kernel_places

# A curve may touch an end of its domain, as a mean count does at a dose of 0. The loss is then taken this
# far inside: the square of the first is still a double, and the second is the spacing of doubles below 1.
ABOVE_ZERO = 1e-150
BELOW_ONE = 2.0**-53
SINGULAR_AT_EDGE = 1e-6  # a loss that changes by more over that distance is infinite at the end itself


def natural_name(parameter: Parameter) -> str:
    """Return the name under which a chain has a parameter on its natural scale."""
    return parameter.name if parameter.link == "identity" else f"<{parameter.name} itself>"


@dataclass(frozen=True)
class LinkStage:
    """A parameter on its natural scale, from its link scale."""

    parameter: Parameter

    @property
    def inputs(self) -> Sequence[str]:
        return (self.parameter.name,)

    @property
    def output(self) -> str:
        return natural_name(self.parameter)

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        return LINKS[self.parameter.link].jet(order, values[0])


@dataclass(frozen=True, eq=False)
class CurveStage:
    """A curve, as a function of its free coefficients on their natural scales. Any offset is added to it."""

    curve: Curve
    held: Mapping[str, float]  # the settings and the fixed coefficients
    domain: str  # of the parameter that the curve gives
    output: str = ETA

    @staticmethod
    def holding(curve: Curve, fixed: Mapping[str, float], domain: str) -> CurveStage:
        """Bind the settings, and the coefficients named in `fixed`."""
        values = {p.name: fixed.get(p.name, p.value) for p in curve.coefficients}
        return CurveStage(curve, {name: np.float64(v) for name, v in values.items() if v is not None}, domain)

    @cached_property
    def free(self) -> list[Parameter]:
        """The coefficients that are estimated."""
        return [p for p in self.curve.coefficients if p.name not in self.held]

    @cached_property
    def inputs(self) -> Sequence[str]:
        return list(map(natural_name, self.free))

    @cached_property
    def stages(self) -> list[Stage]:
        """The stages from the free coefficients on their link scales, as solvers have them, to the curve."""
        return [*(LinkStage(p) for p in self.free if p.link != "identity"), self]

    @cached_property
    def linked(self) -> Terms:
        """The chain of those stages."""
        return chained([p.name for p in self.free], self.stages)

    @cached_property
    def _wanted(self) -> list[list[int]]:
        return kernel_places([p.name not in self.held for p in self.curve.coefficients if p.value is None])

    def columns(self, block: Block) -> list[Vector]:
        """Return the columns that the curve uses."""
        return [block.columns[column.name] for column in self.curve.columns]

    def natural(self, order: int, columns: Sequence[Values], free: Sequence[Values]) -> Jet:
        """Return the curve's jet at any columns, which broadcast against the coefficients."""
        given = iter(free)
        values = [self.held[p.name] if p.name in self.held else next(given) for p in self.curve.coefficients]
        flat = self.curve.kernel(order, *columns, *values)
        return Jet.from_flat([flat[place] for place in self._wanted[order]], len(free))

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        jet = self.natural(order, self.columns(block), values)
        return jet._replace(value=jet.value + self.offset(block)) if OFFSET in block.columns else jet

    def offset(self, block: Block) -> Vector:
        """Return what is added to the curve, for rows that have an offset."""
        return block.columns[OFFSET]

    def inside(self, eta: Values) -> Values:
        """Return the curve's values as a loss can take them: off the ends of the domain, and NaN beyond."""
        if self.domain == "real":
            return eta
        low, high = DOMAIN_ENDS[self.domain]
        return np.where((eta < low) | (eta > high), np.nan, np.clip(eta, low + ABOVE_ZERO, high - BELOW_ONE))


@dataclass(frozen=True, eq=False)
class ClassCurveStage(CurveStage):
    """The curve of the class at one place among them, with that class's offset against the first."""

    place: int = 1

    def offset(self, block: Block) -> Vector:
        return block.columns[OFFSET][:, self.place] - block.columns[OFFSET][:, 0]


@dataclass(frozen=True, eq=False)
class LossAtCurve:
    """A loss whose first input is a curve, which no link keeps inside its domain."""

    curve: CurveStage
    loss: Any  # a stage, or any terms
    inputs: Sequence[str]
    output: str = LOSS

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        eta, *others = values
        if not np.ndim(eta):
            eta = np.full(block.count, eta)
        if self.curve.domain == "real":
            return self.loss(order, block, [eta, *others])
        inside = self.curve.inside(eta)
        terms = self.loss(max(order, 1), block, [inside, *others])
        is_possible = np.abs(terms.first[0] * (inside - eta)) < SINGULAR_AT_EDGE
        return terms._replace(value=np.where(is_possible, terms.value, np.inf))
