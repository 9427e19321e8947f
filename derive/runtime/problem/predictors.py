"""The coordinates theta of all the blocks, and the linear maps between them and the user's estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from derive.runtime.arrays import Array, Vector
from derive.runtime.problem.assembly import spans_of
from derive.runtime.problem.variables import Coefficients, Line, Variable

Lines: TypeAlias = Sequence[Line]  # one for each block


class Predictors:
    """Some linear predictors, and the blocks that they read. theta holds each block's coordinates in turn."""

    variables: tuple[Variable, ...]
    has_eta: bool

    @property
    def has_others(self) -> bool:
        """Whether there are variables besides eta."""
        return len(self.variables) > self.has_eta

    @cached_property
    def blocks(self) -> list[Coefficients]:
        """The blocks that the variables read, each once."""
        return list({variable.block.name: variable.block for variable in self.variables}.values())

    @cached_property
    def block_spans(self) -> list[slice]:
        """Where each block's coordinates lie in theta."""
        return spans_of([block.basis.size for block in self.blocks])

    @cached_property
    def spans(self) -> list[slice]:
        """Where the coordinates that each variable reads lie in theta. Two may be the same."""
        by_name = {block.name: span for block, span in zip(self.blocks, self.block_spans, strict=True)}
        return [by_name[variable.block.name] for variable in self.variables]

    @cached_property
    def named_spans(self) -> list[slice]:
        """Where each block's estimates lie among a fit's names."""
        return spans_of([block.has_intercept + len(block.basis.spread) for block in self.blocks])

    @cached_property
    def size(self) -> int:
        """The length of theta."""
        return sum(block.basis.size for block in self.blocks)

    def placed(self) -> Iterator[tuple[Variable, slice]]:
        """Yield each variable with the place of its coordinates in theta."""
        return zip(self.variables, self.spans, strict=True)

    def placed_others(self) -> list[tuple[Variable, slice]]:
        """Return those of `placed` that are not eta."""
        return list(self.placed())[self.has_eta :]

    def on_columns(self, theta: Array) -> list[Line]:
        """Return each block's intercept and coefficients, with 0 for those that are fixed.

        This map is linear, and takes a matrix by columns, so it carries moves and covariances too.
        """
        pairs = zip(self.blocks, self.block_spans, strict=True)
        lines = {block.name: Line(*block.basis.on_columns(theta[span])) for block, span in pairs}
        for block in self.blocks:
            if block.centred_by is not None:
                shift = lines[block.name].intercept
                carrier = lines[block.centred_by]
                lines[block.centred_by] = carrier._replace(coef=carrier.coef - shift)
                lines[block.name] = lines[block.name]._replace(intercept=0 * shift)
        return list(lines.values())

    def coefficients(self, theta: Vector) -> Lines:
        """Return each block's estimates at theta, in the user's units and on the link scale."""
        lines = zip(self.blocks, self.on_columns(theta), strict=True)
        return [with_given(Line(b, block.penalty.within_bounds(w)), block.fixed) for block, (b, w) in lines]

    def coordinates(self, lines: Lines) -> Vector:
        """Undo `coefficients`."""
        pairs = list(zip(self.blocks, lines, strict=True))
        parts = {block.name: block.basis.coordinates(*line) for block, line in pairs}
        for block in self.blocks:
            if block.centred_by is not None:
                parts[block.centred_by] = (
                    parts[block.centred_by] + block.basis.on_columns(parts[block.name])[0]
                )
        return np.concatenate([np.empty(0), *parts.values()])

    @property
    def has_whole_start(self) -> bool:
        """Whether the user gave a start for every estimate that is not fixed."""

        def is_given(block: Coefficients) -> bool:
            given = [~np.isnan(values) for values in (block.start, block.fixed) if values is not None]
            is_whole = bool(given) and np.any(given, axis=0)[not block.has_intercept :].all()
            return is_whole or not block.labels

        return any(block.start is not None for block in self.blocks) and all(map(is_given, self.blocks))

    def at_given_start(self, theta: Vector) -> Vector:
        """Return theta with each estimate for which the user gave a start put there."""
        if all(block.start is None for block in self.blocks):
            return theta
        lines = zip(self.blocks, self.coefficients(theta), strict=True)
        return self.coordinates([with_given(line, block.start) for block, line in lines])

    @cached_property
    def _sum_spans(self) -> list[slice]:
        return spans_of([1 + len(variable.basis.scale) for variable in self.variables])

    def by_theta(self, sums: Array) -> Array:
        """Turn sums by the variables' matrices (axis 0) into derivatives by theta. A block's add up."""
        if self.has_eta and not self.has_others:
            return self.variables[0].basis.by_theta(sums)
        result = np.zeros((self.size, *sums.shape[1:]))
        for (variable, span), own in zip(self.placed(), self._sum_spans, strict=True):
            result[span] += variable.basis.by_theta(sums[own])
        return result

    def diagonal_by_theta(self, linear: Vector, squares: Vector) -> Vector:
        """Return the Hessian's diagonal from its sums, without the cross terms of a shared block."""
        diagonal = np.zeros(self.size)
        for (variable, span), own in zip(self.placed(), self._sum_spans, strict=True):
            basis = variable.basis
            total = linear[own][0]
            centred = squares[own][1:] - 2 * basis.centre * linear[own][1:] + basis.centre**2 * total
            diagonal[span] += np.r_[[total][: basis.first_coef], centred / basis.scale**2]
        return diagonal


def with_given(line: Line, given: Vector | None) -> Line:
    """Return a line with the entries of `given` that are not NaN in place of its own."""
    if given is None:
        return line
    values = np.where(np.isnan(given), np.append(line.intercept, line.coef), given)
    return Line(values[0], values[1:])
