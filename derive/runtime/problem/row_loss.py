"""A model's loss for each row of a block, with its settings and fixed parameters bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.data.blocks import Block
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Parameter


@cache
def variable_pairs(count: int) -> list[tuple[int, int]]:
    """Return the pairs of variables, in the order of the second derivatives."""
    return [(j, k) for j in range(count) for k in range(j, count)]


class Derivatives(NamedTuple):
    """The loss of each row, and its derivatives in the variables up to the order that was asked for."""

    value: Values
    first: Sequence[Values] = ()
    second: Sequence[Values] = ()  # the upper triangle, row by row

    @staticmethod
    def from_flat(flat: Any, count: int) -> Derivatives:
        """Read the layout of a kernel's result, in `count` variables."""
        return Derivatives(flat[0], flat[1 : 1 + count], flat[1 + count :])

    def flat(self) -> list[Values]:
        """Return the layout of a kernel's result."""
        return [self.value, *self.first, *self.second]

    def at(self, j: int, k: int) -> Values:
        """Return the second derivative in variables j <= k."""
        return self.second[j * len(self.first) - j * (j + 1) // 2 + k]

    def with_curvature(self, curvature: Values) -> Derivatives:
        """Return these with another second derivative in the first variable."""
        return self._replace(second=[curvature, *self.second[1:]])


# terms(order, block, values) gives the derivatives up to `order`, at a value of each variable.
Terms: TypeAlias = Callable[[int, Block, Sequence[Values]], Derivatives]


def refuse_ordered(model: Model) -> None:
    """Refuse a latent variable's model, whose kernels would take the classes for numbers."""
    if model.ordered:
        raise ValueError(f"this is not supported for ordered classes, as {model.name} has: use its own fit")


def with_eta(values: Sequence[Values], eta: Values) -> list[Values]:
    """Return the variables' values with another for the first."""
    return [eta, *values[1:]]


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A model with a value for each setting and fixed parameter. Calling it gives `Terms`."""

    model: Model
    held: tuple[Values | None, ...]  # as kernels take them; None for a parameter that is a variable

    @staticmethod
    def holding(model: Model, fixed: Mapping[str, Values]) -> RowLoss:
        """Bind the settings, and the parameters named in `fixed`, which are on their natural scales."""
        refuse_ordered(model)
        held = []
        for parameter in model.parameters:
            value = fixed.get(parameter.name, parameter.value)
            link = LINKS[parameter.link if parameter.value is None else "identity"]
            held.append(None if value is None else link.link(np.asarray(value, dtype=float)[()]))
        return RowLoss(model, tuple(held))

    @cached_property
    def variables(self) -> list[Parameter]:
        """The parameters by which the loss is differentiated: the regressed one, then those not held."""
        pairs = zip(self.model.parameters, self.held, strict=True)
        return [self.model.predicts, *(parameter for parameter, value in pairs if value is None)]

    @cached_property
    def _wanted(self) -> list[list[int]]:
        """For each order, the places in a kernel's result that do not belong to fixed parameters."""
        all_variables = [self.model.predicts, *(p for p in self.model.parameters if p.value is None)]
        free = [parameter in self.variables for parameter in all_variables]
        first = [1 + j for j in range(len(free)) if free[j]]
        pairs = enumerate(variable_pairs(len(free)), 1 + len(free))
        second = [place for place, (j, k) in pairs if free[j] and free[k]]
        return [[0], [0, *first], [0, *first, *second]]

    def parameters(self, values: Sequence[Values] | None = None) -> list[Values]:
        """Return the parameters as kernels take them. With no `values`, each variable is 0."""
        free = iter(() if values is None else values[1:])
        return [next(free, np.float64(0.0)) if value is None else value for value in self.held]

    def others(self, block: Block, values: Sequence[Values] | None = None) -> list[Values]:
        """Return the arguments with which every row-wise function of the model ends."""
        return [*self.parameters(values), *(block.columns[column.name] for column in self.model.data)]

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        arguments = (values[0], *self.others(block, values))
        if block.censoring is None:
            result = self.model.exact(order, block.y, *arguments)
        else:
            assert self.model.censoring is not None
            result = self.model.censoring.terms(self.model, order, block, arguments)
        return Derivatives.from_flat([result[place] for place in self._wanted[order]], len(values))

    def constant(self, block: Block) -> Values:
        """Return the terms that kernels leave out."""
        if self.model.constant is None:
            return 0.0
        terms = self.model.constant(block.y, *self.others(block))
        return terms if block.censoring is None else np.where(block.censoring == 0, terms, 0.0)

    def whole(self, order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        """Return `Terms` whose value includes the constant."""
        terms = self(order, block, values)
        return terms._replace(value=terms.value + self.constant(block))

    def breakpoints(self, block: Block, values: Sequence[Values]) -> Matrix:
        """Return (breakpoints, rows), rising down each column; infinity for one that a row never reaches."""
        find = self.model.structure.breakpoints
        assert find is not None
        points = np.array(
            np.broadcast_arrays(block.y, *find(block.y, *self.others(block, values)))[1:], float
        )
        points[~np.isfinite(points)] = np.inf
        return np.sort(points, axis=0) if len(points) > 1 else points
