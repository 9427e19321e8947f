"""The family as a stage: a model's emitted kernel, with its settings and fixed parameters bound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, variable_pairs
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Parameter
from derive.runtime.stages.chain import ETA, LOSS


def kernel_places(is_free: Sequence[bool]) -> list[list[int]]:
    """Return, for each order, the places in a kernel's result that belong to its free variables alone."""
    first = [1 + j for j, free in enumerate(is_free) if free]
    pairs = enumerate(variable_pairs(len(is_free)), 1 + len(is_free))
    second = [place for place, (j, k) in pairs if is_free[j] and is_free[k]]
    return [[0], [0, *first], [0, *first, *second]]


def as_kernels_take(model: Model, values: Sequence[Values]) -> list[Values]:
    """Return the parameters, from their natural scales, and then the data, as a kernel's last arguments."""
    links = [LINKS[p.link if p.value is None else "identity"] for p in model.parameters]
    return [*(link.link(value) for link, value in zip(links, values, strict=False)), *values[len(links) :]]


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A model's loss for each row, as a function of eta and of the parameters that are not held.

    All are on their link scales: the links stay inside the kernel, since its stable forms depend on them.
    """

    model: Model
    held: tuple[Values | None, ...]  # as kernels take them; None for a parameter that is a variable
    output = LOSS

    @staticmethod
    def holding(model: Model, fixed: Mapping[str, Values]) -> RowLoss:
        """Bind the settings, and the parameters named in `fixed`, which are on their natural scales."""
        held: list[Values | None] = []
        for parameter in model.parameters:
            value = fixed.get(parameter.name, parameter.value)
            link = LINKS[parameter.link if parameter.value is None else "identity"]
            held.append(None if value is None else link.link(np.asarray(value, dtype=float)[()]))
        return RowLoss(model, tuple(held))

    @staticmethod
    def holding_all(model: Model) -> RowLoss:
        """Return the loss as a function of eta alone, for a caller that passes the parameters itself."""
        return RowLoss(model, (0.0,) * len(model.parameters))

    @cached_property
    def variables(self) -> list[Parameter]:
        """The parameters by which the loss is differentiated: the regressed one, then those not held."""
        pairs = zip(self.model.parameters, self.held, strict=True)
        return [self.model.predicts, *(parameter for parameter, value in pairs if value is None)]

    @cached_property
    def inputs(self) -> Sequence[str]:
        return (ETA, *(parameter.name for parameter in self.variables[1:]))

    @cached_property
    def _wanted(self) -> list[list[int]]:
        estimated = [p for p in self.model.parameters if p.value is None]
        return kernel_places([True, *(parameter in self.variables for parameter in estimated)])

    def of_free(self, order: int, flat: Any) -> Jet:
        """Return a kernel's result without its derivatives in the parameters that are held."""
        if not self.model.parameters:
            return Jet.from_flat(flat, 1)
        return Jet.from_flat([flat[place] for place in self._wanted[order]], len(self.variables))

    def parameters(self, values: Sequence[Values] | None = None) -> list[Values]:
        """Return the parameters as kernels take them. With no `values`, each variable is 0."""
        free = iter(() if values is None else values[1:])
        return [next(free, np.float64(0.0)) if value is None else value for value in self.held]

    def others(self, block: Block, values: Sequence[Values] | None = None) -> list[Values]:
        """Return the arguments with which every row-wise function of the model ends."""
        return [*self.parameters(values), *(block.columns[column.name] for column in self.model.data)]

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        arguments = (values[0], *self.others(block, values))
        if block.censoring is None:
            result = self.model.exact(order, block.y, *arguments)
        else:
            assert self.model.censoring is not None
            result = self.model.censoring.terms(self.model, order, block, arguments)
        return self.of_free(order, result)

    def constant_terms(self, block: Block) -> Values:
        """Return the terms that kernels leave out."""
        if self.model.constant is None:
            return 0.0
        terms = self.model.constant(block.y, *self.others(block))
        return terms if block.censoring is None else np.where(block.censoring == 0, terms, 0.0)

    def with_constant(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        """Return `Terms` whose value includes the constant."""
        terms = self(order, block, values)
        return terms._replace(value=terms.value + self.constant_terms(block))

    def sorted_breakpoints(self, block: Block, values: Sequence[Values]) -> Matrix:
        """Return (breakpoints, rows), rising down each column; infinity for one that a row never reaches."""
        find = self.model.structure.breakpoints
        assert find is not None
        points = np.array(
            np.broadcast_arrays(block.y, *find(block.y, *self.others(block, values)))[1:], float
        )
        points[~np.isfinite(points)] = np.inf
        return np.sort(points, axis=0) if len(points) > 1 else points
