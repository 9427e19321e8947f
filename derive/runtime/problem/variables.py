"""A variable of the loss, with the linear predictor, the offset and the penalty that a fit gives it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.model import Parameter
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.penalties import Penalty


@dataclass(frozen=True, eq=False)
class Variable:
    """A parameter on its link scale. With no design and no offset, it is the same in every row."""

    parameter: Parameter
    basis: Basis
    design: int | None = None  # its place among a block's designs
    offset: str | None = None  # the name of a block's column
    penalty: Penalty = Penalty()
    held: Callable[[Block], Values] | None = None  # a part of the predictor that a solver does not move

    @property
    def is_linked(self) -> bool:
        """Whether it is on a log or a logit scale, where 1 is a large change whatever the data."""
        return self.parameter.link not in ("identity", "inverse")

    def matrix(self, block: Block) -> Any:
        """Return the matrix of its predictor, for a block."""
        if self.design is None:
            return np.empty((block.count, 0))
        return self.basis.matrix(block.designs[self.design])

    def with_offsets(self, block: Block, value: Values) -> Values:
        """Add the known parts of the predictor to the part that theta gives."""
        if self.offset is not None:
            value = value + block.columns[self.offset]
        return value if self.held is None else value + self.held(block)

    def held_at(self, theta: Vector) -> Variable:
        """Return the variable with no coordinates, and its predictor held where these put it."""
        intercept, coef = self.basis.on_matrix(theta)

        def predictor(block: Block) -> Vector:
            return self.matrix(block) @ coef + intercept

        return replace(self, basis=Basis.constant(False), design=None, penalty=Penalty(), held=predictor)
