"""The objective of a curve's fit, and the linear problems of its family that stand for it nearby."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.curves.terms import BoundCurve, CurveTerms
from derive.runtime.data.blocks import Block, offset_column
from derive.runtime.data.rows import BLOCK_CELLS, MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.model import Structure
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.row_loss import Derivatives, Terms
from derive.runtime.problem.variables import Variable

SQUARABLE = 1e100  # a slope further than this from 1, as that in a of a*exp(k*year), is rescaled
CURVE_BLOCK_ROWS = 32768  # a curve has few columns, so in a shorter block Python's overhead shows


def in_long_blocks(rows: MemoryRows) -> MemoryRows:
    """Return the same rows, cut for passes that read few columns."""
    long = MemoryRows(rows.whole, rows.labels)
    long.block_rows = max(rows.block_rows, min(CURVE_BLOCK_ROWS, BLOCK_CELLS // max(sum(rows.widths), 1)))
    return long


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """A curve under the loss of a family, on rows in memory.

    theta holds the coordinates of the curve's free coefficients, and then those of the family's parameters.
    """

    curve: BoundCurve
    coefficients: tuple[Variable, ...]
    family: Problem  # its eta has no coordinates

    @cached_property
    def joint(self) -> Problem:
        """The problem in all of theta. No fact about the family's loss holds through a curve."""
        family = self.family
        loss = replace(family.loss, model=replace(family.loss.model, structure=Structure()))
        variables = (family.eta, *self.coefficients, *family.variables[1:])
        return replace(family, loss=loss, terms=CurveTerms(self.curve, family.terms), variables=variables)

    @cached_property
    def size(self) -> int:
        """The number of the curve's own coordinates."""
        return sum(variable.basis.size for variable in self.coefficients)

    @property
    def rows(self) -> MemoryRows:
        """The data."""
        assert isinstance(self.family.rows, MemoryRows)
        return self.family.rows

    def placed(self) -> list[tuple[Variable, slice]]:
        """Return each coefficient with its place in theta."""
        return self._placed

    @cached_property
    def _placed(self) -> list[tuple[Variable, slice]]:
        return list(self.joint.placed())[1 : 1 + len(self.coefficients)]

    def describe_row(self, place: Any) -> str:
        """Return one of the rows in use as the user counts it, with the curve's columns."""
        values = zip(self.curve.curve.columns, self.curve.columns(self.rows.take([place])), strict=True)
        where = ", ".join(f"{column.name} = {value[0]:g}" for column, value in values)
        return f"row {place if self.rows.used is None else self.rows.used[place]} ({where})"

    def on(self, rows: MemoryRows) -> CurveProblem:
        """Return the problem of other rows."""
        return replace(self, family=replace(self.family, rows=rows))

    def coordinates(self, natural: Vector) -> Vector:
        """Return the theta at which each coefficient is the same in every row, and the rest is 0."""
        theta = np.zeros(self.joint.size)
        for (variable, span), value in zip(self.placed(), natural, strict=True):
            theta[span.start] = LINKS[variable.parameter.link].link(value)
        return theta

    def linked_values(self, theta: Vector, block: Block) -> list[Values]:
        """Return each coefficient on its link scale: one number, unless it is regressed."""
        values = []
        for variable, span in self.placed():
            if variable.design is None and variable.basis.intercept:
                value = theta[span.start]
            else:
                intercept, coef = variable.basis.on_matrix(theta[span])
                value = variable.matrix(block) @ coef + intercept if len(coef) else intercept
            values.append(variable.with_offsets(block, value))
        return values

    def values(self, theta: Vector, block: Block) -> Vector:
        """Return the curve at each row."""
        return self.curve.linked(0, block, self.linked_values(theta, block)).value + np.zeros(block.count)

    def tangent(self, theta: Vector, block: Block, spare: int = 0) -> tuple[Vector, Matrix]:
        """Return the curve, and its Jacobian in theta as (coordinates + spare, rows)."""
        found = self.curve.linked(1, block, self.linked_values(theta, block))
        jacobian = np.empty((self.size + spare, block.count))
        for (variable, span), slope in zip(self.placed(), found.first, strict=True):
            if variable.design is None:
                jacobian[span] = slope
            else:
                jacobian[span] = variable.basis.standardized(block.designs[variable.design]).T * slope
        eta = np.asarray(found.value, float)
        return eta if eta.ndim else np.full(block.count, eta), jacobian

    def bending(self, theta: Vector, terms: Terms) -> Matrix:
        """Return what Gauss-Newton leaves out of a Hessian: slopes of `terms` times the curve's curvature."""
        count = 1 + len(self.coefficients)
        read = self.joint.reader(theta)

        def slope_alone(order: int, block: Block, values: Sequence[Values]) -> Derivatives:
            return Derivatives(0.0, terms(1, block, [values[0], *read(block)[count:]]).first[:1], [0.0])

        curve_alone = CurveTerms(self.curve, slope_alone)
        return replace(self.joint, terms=curve_alone, variables=self.joint.variables[:count]).hessian(
            theta[: self.size]
        )

    def parabolas(self, block: Block) -> Sequence[Values]:
        """Return each row's target, curvature and floor, for a family that is least squares."""
        loss = self.family.loss
        assert loss.model.structure.least_squares is not None
        return loss.model.structure.least_squares(block.y, *loss.others(block))

    def floor(self) -> float:
        """Return the mean of those floors."""
        return self.rows.reduce(lambda block: (block.total(self.parabolas(block)[2]),))[0] / self.rows.total

    def column_sizes(self, theta: Vector) -> Vector:
        """Return the largest slope of the curve in each coordinate, or 1 where it has none."""

        def task(block: Block) -> tuple[Any]:
            return ([np.abs(self.tangent(theta, block)[1]).max(axis=1)],)

        sizes = np.max(self.rows.reduce(task)[0], axis=0)
        return np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)

    def holding_curve(self, theta: Vector) -> Problem:
        """Return the problem of the family's parameters alone."""
        eta = replace(self.family.eta, held=lambda block: self.curve.inside(self.values(theta, block)))
        return replace(self.family, variables=(eta, *self.family.variables[1:]))

    def holding(self, theta: Vector, names: Sequence[str]) -> tuple[CurveProblem, Any]:
        """Return the problem with some coefficients held as in theta, and which coordinates remain."""
        remaining, coefficients = np.ones(len(theta), bool), []
        for variable, span in self.placed():
            is_held = variable.parameter.name in names
            coefficients.append(variable.held_at(theta[span]) if is_held else variable)
            remaining[span] = not is_held
        return replace(self, coefficients=tuple(coefficients)), remaining

    def linearized_rows(self, eta: Vector, design: Matrix) -> MemoryRows:
        """Return the rows of a linear model: the curve is its offset, and a Jacobian is its design."""
        block = self.rows.take(slice(None))
        columns = {**block.columns, offset_column(self.family.eta.parameter.name): self.curve.inside(eta)}
        return in_long_blocks(
            MemoryRows(replace(block, designs=(design, *block.designs[1:]), columns=columns))
        )
