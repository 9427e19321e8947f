"""Named blocks of coefficients, and the linear predictors that they make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.model import Parameter
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.penalties import Penalty


class Line(NamedTuple):
    """A block's values in the user's units, on the link scale. With no intercept, that is 0."""

    intercept: float
    coef: Vector  # (n,)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A named block of estimates: an intercept, if it has one, and a coefficient for each of n columns.

    A parameter that is the same in every row is a block with an intercept alone. Solvers move a block in the
    coordinates of its `basis`. All else here is in the user's units.
    """

    name: str
    basis: Basis
    labels: tuple[str, ...] = ()  # the names of its estimates in a fit, the intercept's first
    has_intercept: bool = False
    penalty: Penalty = Penalty()  # of the coefficients
    intercept_penalty: Penalty | None = None  # on the scale that `link` leads to
    # Values that the user gave, (1 + n,) on the link scale: the intercept's first, and NaN for none.
    fixed: Vector | None = None
    start: Vector | None = None
    prefix: str = ""  # with which each label begins
    link: str = "identity"  # of a parameter, whose estimate is named on its natural scale
    # Centring the columns shifts the predictor. The intercept takes that up, or else the block named here.
    centred_by: str | None = None

    @staticmethod
    def without_estimates(name: str) -> Coefficients:
        """Return a block with no estimates, for a predictor that is known."""
        return Coefficients(name, Basis.constant(False))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its coefficients, without the block's own in front."""
        return tuple(label.removeprefix(self.prefix) for label in self.labels[self.has_intercept :])

    @property
    def is_linked(self) -> bool:
        """Whether it is one parameter, whose coordinate is not its estimate."""
        return self.link != "identity"

    @property
    def has_free_intercept(self) -> bool:
        """Whether a solver moves an intercept."""
        return self.has_intercept and (self.fixed is None or bool(np.isnan(self.fixed[0])))

    @property
    def held_columns(self) -> Any:
        """The columns whose coefficients are fixed."""
        return () if self.fixed is None else np.flatnonzero(~np.isnan(self.fixed[1:]))


@dataclass(frozen=True, eq=False)
class Variable:
    """A linear predictor: a block of coefficients read through a design, plus any parts that are known.

    Its value is `parameter` on the link scale. The design is one of a `Block`'s matrices, or an indicator of
    levels, or there is none. Two variables may read one block, as both ends of an ordered class do the cuts.
    """

    parameter: Parameter
    block: Coefficients
    design: int | None = None  # its place among the matrices of the rows
    levels: Callable[[Block], Any] | None = None  # gives an indicator, in place of such a matrix
    offset: str | None = None  # the name of a column of the rows
    held: Callable[[Block], Values] | None = None  # a part of the predictor that a solver does not move

    @property
    def basis(self) -> Basis:
        """The coordinates of its block."""
        return self.block.basis

    @property
    def penalty(self) -> Penalty:
        """The penalty on its block's coefficients."""
        return self.block.penalty

    @property
    def is_linked(self) -> bool:
        """Whether it is on a log or a logit scale, where 1 is a large change whatever the data."""
        return self.parameter.link not in ("identity", "inverse")

    def with_block(self, **changes: Any) -> Variable:
        """Return the variable with some fields of its block changed."""
        return replace(self, block=replace(self.block, **changes))

    def _columns(self, rows: Block) -> Any:
        if self.design is not None:
            return rows.designs[self.design]
        return np.empty((rows.count, 0)) if self.levels is None else self.levels(rows)

    def matrix(self, rows: Block) -> Any:
        """Return the matrix that multiplies its free coefficients, (rows, coefficients)."""
        if self.design is None and self.levels is None:
            return self._columns(rows)
        return self.basis.matrix(self._columns(rows))

    @property
    def has_offsets(self) -> bool:
        """Whether any part of the predictor is known."""
        return not (self.offset is None and self.held is None and self.block.fixed is None)

    def with_offsets(self, rows: Block, value: Values) -> Values:
        """Add the known parts of the predictor to the part that theta gives."""
        if self.offset is not None:
            value = value + rows.columns[self.offset]
        if self.block.fixed is not None:
            fixed = np.nan_to_num(self.block.fixed)
            value = value + fixed[0] + self._columns(rows) @ fixed[1:]
        return value if self.held is None else value + self.held(rows)

    def held_at(self, theta: Vector) -> Variable:
        """Return the variable with no coordinates, and its predictor held where these put it."""
        intercept, coef = self.basis.on_matrix(theta)

        def predictor(rows: Block) -> Vector:
            return self.with_offsets(rows, self.matrix(rows) @ coef + intercept)

        return Variable(self.parameter, Coefficients.without_estimates(self.block.name), held=predictor)
