"""The objective of a curve's fit, and the linear problems of its family that stand for it nearby."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Mask, Matrix, Values, Vector, is_sparse
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import BLOCK_CELLS, MemoryRows, Parts, Rows
from derive.runtime.jets import Terms, is_zero
from derive.runtime.links import LINKS
from derive.runtime.numerics.linalg import on_both_sides
from derive.runtime.problem.assembly import hessian_sums
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.variables import Coefficients, Variable
from derive.runtime.stages.chain import ETA, Chain, Stage, chained
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.formula import CurveStage, LossAtCurve

SQUARABLE = 1e100  # a slope further than this from 1, as that in a of a*exp(k*year), is rescaled
INSPECTED_ROWS = 100_000  # of rows that are not in memory, so many are gathered for a search or a diagnosis
CURVE_BLOCK_ROWS = 32768  # a curve has few columns, so in a shorter block Python's overhead shows


def in_long_blocks(rows: MemoryRows) -> MemoryRows:
    """Return the same rows, cut for passes that read few columns."""
    if rows.count <= rows.block_rows:
        return rows
    long = MemoryRows(rows.whole, rows.labels)
    long.block_rows = max(rows.block_rows, min(CURVE_BLOCK_ROWS, BLOCK_CELLS // max(sum(rows.widths), 1)))
    return long


def standardized_rows(variable: Variable, block: Block) -> Matrix:
    """Return the dense matrix that multiplies a regressed coefficient's coordinates."""
    assert variable.design is not None
    design = block.designs[variable.design]
    return variable.basis.standardized(design.toarray() if is_sparse(design) else design)


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """A problem whose chain begins with a curve, seen as that curve and the family's loss at it.

    theta holds the coordinates of the curve's free coefficients, and then those of the family's parameters.
    """

    joint: Problem  # in all of theta

    @cached_property
    def _stages(self) -> tuple[CurveStage, list[Stage]]:
        """The curve's own stage, and those that follow it."""
        assert isinstance(self.joint.terms, Chain)
        stages = self.joint.terms.stages
        place, curve = next((k, stage) for k, stage in enumerate(stages) if isinstance(stage, CurveStage))
        return curve, [
            stage.loss if isinstance(stage, LossAtCurve) else stage for stage in stages[place + 1 :]
        ]

    @property
    def curve(self) -> CurveStage:
        """The curve."""
        return self._stages[0]

    @cached_property
    def coefficients(self) -> tuple[Variable, ...]:
        """The predictor of each of its free coefficients."""
        return self.joint.variables[: len(self.curve.free)]

    @cached_property
    def family(self) -> Problem:
        """The problem of the stages after the curve. Their first input is a variable with no coordinates."""
        joint = self.joint
        count = len(self.coefficients)
        stages = self._stages[1]
        assert isinstance(joint.terms, Chain)
        loss = stages[0] if isinstance(stages[0], RowLoss) else joint.loss  # which has the family's facts
        eta = Variable(loss.model.predicts, Coefficients.without_estimates(ETA))
        others = dict(zip(joint.terms.predictors[count:], joint.variables[count:], strict=True))
        if self.shared:  # in the order of the loss, and with no coordinates either
            others |= {
                name: Variable(v.parameter, Coefficients.without_estimates(name))
                for name, v in self.shared.items()
            }
            others = {name: others[name] for name in stages[0].inputs[1:]}
        return Problem(loss, chained((ETA, *others), stages), joint.rows, (eta, *others.values()))

    @cached_property
    def shared(self) -> dict[str, Variable]:
        """The coefficients that the family reads too, by name."""
        inputs = {name for stage in self._stages[1] for name in stage.inputs}
        return {v.parameter.name: v for v in self.coefficients if v.parameter.name in inputs}

    @cached_property
    def size(self) -> int:
        """The number of the curve's own coordinates."""
        return sum(variable.basis.size for variable in self.coefficients)

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the best curve minimizes a sum of squares."""
        return self.family.is_quadratic

    @cached_property
    def is_linked(self) -> Mask:
        """For each of the curve's coordinates, whether it is on a log or a logit scale."""
        return self._by_coordinate([variable.is_linked for variable in self.coefficients])

    @cached_property
    def is_linear(self) -> Mask:
        """For each of them, whether the curve is linear in it."""
        linear = self.curve.curve.linear
        return self._by_coordinate([v.parameter.name in linear for v in self.coefficients]) & ~self.is_linked

    def _by_coordinate(self, facts: list[bool]) -> Mask:
        return np.array(facts, bool).repeat([variable.basis.size for variable in self.coefficients])

    @cached_property
    def is_restricted(self) -> bool:
        """Whether the curve's coefficients have a penalty or bounds."""
        penalty = self.joint.penalty
        if penalty.has_smooth_part or penalty.is_nonsmooth:  # perhaps only for the family's parameters
            penalty = self.of_curve_alone(self.joint.terms).penalty
        return penalty.has_smooth_part or penalty.is_nonsmooth

    def standardized(self) -> CurveProblem:
        """Return the problem with a basis for each design, and its rows in long blocks."""
        problem = self.on(in_long_blocks(self.rows)) if self.is_in_memory else self
        if all(variable.design is None for variable in self.joint.variables):
            return problem
        return CurveProblem(problem.joint.standardized(problem.joint.rows))

    def given_start(self) -> dict[str, float]:
        """Return the natural value that the user's start gives each variable, in a row of zeros."""
        starts = {v.parameter: v.block.start[0] for v in self.joint.variables if v.block.start is not None}
        return {p.name: float(LINKS[p.link].inverse(t)) for p, t in starts.items() if not np.isnan(t)}

    def of_curve_alone(self, terms: Terms) -> Problem:
        """Return the problem of the curve's coordinates, for terms in its coefficients alone."""
        return replace(self.joint, terms=terms, variables=self.coefficients)

    def at_curve(self, loss: Terms) -> Problem:
        """Return the problem of the curve's coordinates, under a loss that is a function of eta alone."""
        stages = [*self.curve.stages, LossAtCurve(self.curve, loss, (ETA,))]
        return self.of_curve_alone(Chain(tuple(p.name for p in self.curve.free), tuple(stages)))

    @property
    def is_in_memory(self) -> bool:
        """Whether single rows can be read. If not, there are only sums over them, and samples."""
        return isinstance(self.joint.rows, MemoryRows)

    @property
    def rows(self) -> MemoryRows:
        """The data, where they are in memory."""
        assert isinstance(self.joint.rows, MemoryRows)
        return self.joint.rows

    def placed(self) -> list[tuple[Variable, slice]]:
        """Return each coefficient with its place in theta."""
        return self._placed

    @cached_property
    def _placed(self) -> list[tuple[Variable, slice]]:
        return list(self.joint.placed())[: len(self.coefficients)]

    def describe_row(self, place: Any) -> str:
        """Return one of the rows in use as the user counts it, with the curve's columns."""
        values = zip(self.curve.curve.columns, self.curve.columns(self.rows.take([place])), strict=True)
        where = ", ".join(f"{column.name} = {value[0]:g}" for column, value in values)
        return f"row {place if self.rows.used is None else self.rows.used[place]} ({where})"

    def on(self, rows: MemoryRows) -> CurveProblem:
        """Return the problem of other rows."""
        return self if rows is self.joint.rows else CurveProblem(replace(self.joint, rows=rows))

    def on_sample(self, size: int, work: Callable[[CurveProblem], Any]) -> Any:
        """Return what `work` makes of the problem of about so many rows, wherever they are held."""
        return self.joint.rows.on_sample(size, lambda rows: work(self.on(rows)))

    def inspect(self, work: Callable[[CurveProblem], Any]) -> Any:
        """Return what `work` makes of this problem, or of a large sample's if the rows are not in memory."""
        return work(self) if self.is_in_memory else self.on_sample(INSPECTED_ROWS, work)

    def coordinates(self, natural: Vector) -> Vector:
        """Return the theta at which each coefficient is the same in every row, and the rest is 0."""
        theta = np.zeros(self.joint.size)
        for (variable, span), value in zip(self.placed(), natural, strict=True):
            theta[span][: variable.basis.first_coef] = LINKS[variable.parameter.link].link(value)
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
                jacobian[span] = standardized_rows(variable, block).T * slope
        eta = np.asarray(found.value, float)
        return eta if eta.ndim else np.full(block.count, eta), jacobian

    def bending(self, theta: Vector, terms: Terms) -> Matrix:
        """Return what Gauss-Newton leaves out of a Hessian: slopes of `terms` times the curve's curvature."""
        read = self.family.reader(theta[self.size :])
        alone = self.of_curve_alone(terms)

        def task(block: Block) -> Parts:
            found = self.curve.linked(2, block, self.linked_values(theta, block))
            slopes = terms(1, block, [self.curve.inside(found.value), *read(block)[1:]]).first
            weight = block.weighted(slopes[0])
            second = [bend if is_zero(bend) else weight * bend for bend in found.second]
            return (hessian_sums(alone.matrices(block), second),)

        return on_both_sides(alone.by_theta, alone.rows.reduce(task)[0]) / alone.rows.total

    def parabolas(self, block: Block) -> Sequence[Values]:
        """Return each row's target, curvature and floor, for a family that is least squares."""
        loss = self.family.loss
        assert loss.model.structure.least_squares is not None
        return loss.model.structure.least_squares(block.y, *loss.others(block))

    @cached_property
    def mean_parabola(self) -> tuple[float, float]:
        """The mean of those curvatures, and of those floors."""
        rows = self.joint.rows
        curvature, floor = rows.reduce(lambda block: tuple(map(block.total, self.parabolas(block)[1:])))
        return curvature / rows.total, floor / rows.total

    def holding_curve(self, theta: Vector) -> Problem:
        """Return the problem of the family's parameters alone."""
        eta = replace(self.family.eta, held=lambda block: self.curve.inside(self.values(theta, block)))
        held = {v.block.name: v.held_at(theta[at]) for v, at in self.placed() if v.block.name in self.shared}
        others = (held.get(variable.block.name, variable) for variable in self.family.variables[1:])
        return replace(self.family, variables=(eta, *others))

    def holding(self, theta: Vector, names: Sequence[str]) -> tuple[CurveProblem, Any]:
        """Return the problem with some coefficients held as in theta, and which coordinates remain."""
        remaining = np.ones(len(theta), bool)
        coefficients = []
        for variable, span in self.placed():
            is_held = variable.parameter.name in names
            coefficients.append(variable.held_at(theta[span]) if is_held else variable)
            remaining[span] = not is_held
        variables = (*coefficients, *self.joint.variables[len(coefficients) :])
        return CurveProblem(replace(self.joint, variables=variables)), remaining

    def on_tangent(self, block: Block, eta: Vector, design: Matrix, shift: Values = 0.0) -> Block:
        """Return the rows with the curve plus `shift` as their offset, and its Jacobian in place of X."""
        columns = {**block.columns, OFFSET: self.curve.inside(eta) + shift}
        return replace(block, designs=(design, *block.designs[1:]), columns=columns)

    def tangent_rows(self, eta: Vector, design: Matrix, shift: Values = 0.0) -> MemoryRows:
        """Return `on_tangent` of all the rows."""
        return in_long_blocks(MemoryRows(self.on_tangent(self.rows.take(slice(None)), eta, design, shift)))

    def linearized(self, rows: Rows, penalty: Penalty, basis: Basis | None = None) -> Problem:
        """Return the family's linear model of a step from the curve, given rows that are `on_tangent`."""
        family = self.family
        step = Coefficients(ETA, basis or Basis.constant(False), penalty=penalty)
        variables = (Variable(family.eta.parameter, step, 0, offset=OFFSET), *family.variables[1:])
        return replace(family, rows=rows, variables=variables)
