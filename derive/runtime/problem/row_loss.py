"""A model's loss for each row of a block, with its parameters bound, and the variants that solvers use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.data.rows import Block
from derive.runtime.model import Model, Parameter

# terms(order, block, values) is laid out like a kernel's result. Its variables are those of `values`:
# eta, then each parameter that the fit estimates.
Terms: TypeAlias = Callable[[int, Block, Sequence[Values]], Sequence[Values]]


@cache
def variable_pairs(count: int) -> list[tuple[int, int]]:
    """Return the pairs of variables, in the order of the second derivatives."""
    return [(j, k) for j in range(count) for k in range(j, count)]


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A model with a value for each setting and fixed parameter. Calling it gives `Terms`."""

    model: Model
    held: tuple[float | None, ...]  # as kernels take them; None for a parameter that the fit estimates

    @cached_property
    def free(self) -> list[Parameter]:
        """The parameters that the fit estimates."""
        return [p for p, value in zip(self.model.parameters, self.held, strict=True) if value is None]

    @cached_property
    def _wanted(self) -> list[list[int]]:
        """For each order, the places in a kernel's result that do not belong to fixed parameters."""
        pairs = zip(self.model.parameters, self.held, strict=True)
        is_free = [True] + [value is None for parameter, value in pairs if parameter.value is None]
        flags = [True, *is_free, *(is_free[j] and is_free[k] for j, k in variable_pairs(len(is_free)))]
        return [list(compress(range(end), flags)) for end in (1, 1 + len(is_free), len(flags))]

    def others(self, values: Sequence[Values]) -> list[Values]:
        """Return the arguments that follow eta in a kernel."""
        free = iter(values[1:])
        return [next(free) if value is None else np.float64(value) for value in self.held]

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        arguments = (block.y, values[0], *self.others(values))
        if block.side is None:
            result = self.model.exact(order, *arguments)
            return [result[place] for place in self._wanted[order]]
        merged = np.empty((len(self._wanted[order]), len(block.y)))
        for side, kernel in ((-1, self.model.left), (0, self.model.exact), (1, self.model.right)):
            index = np.flatnonzero(block.side == side)
            if kernel is not None and len(index):
                result = kernel(order, *(a[index] if np.ndim(a) else a for a in arguments))
                for row, place in zip(merged, self._wanted[order], strict=True):
                    row[index] = result[place]
        return list(merged)

    def constant(self, block: Block) -> Values:
        """Return the terms that kernels leave out."""
        if self.model.constant is None:
            return 0.0
        terms = self.model.constant(block.y, *self.others(self.zeros))
        return terms if block.side is None else np.where(block.side == 0, terms, 0.0)

    def squares(self, block: Block) -> Sequence[Values]:
        """Return the target, the curvature and the floor of a quadratic loss."""
        assert self.model.least_squares is not None
        return self.model.least_squares(block.y, *self.others(self.zeros))

    def square_terms(self, order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        """Return `Terms` of the objective J of a quadratic loss, less its floor."""
        target, curvature, _ = self.squares(block)
        error = values[0] - target
        slope = curvature * error
        return (slope * error / 2, slope, curvature)[: order + 1]

    @property
    def zeros(self) -> list[Values]:
        """Values of the variables, for functions that do not depend on them."""
        return [np.float64(0.0)] * (1 + len(self.free))

    def breakpoints(self, block: Block, values: Sequence[Values]) -> Matrix:
        """Return (breakpoints, rows), rising down each column, with infinity for one that a row never reaches."""
        assert self.model.breakpoints is not None
        breakpoints = np.array(
            np.broadcast_arrays(block.y, *self.model.breakpoints(block.y, *self.others(values)))[1:]
        )
        breakpoints[~np.isfinite(breakpoints)] = np.inf
        return np.sort(breakpoints, axis=0) if len(breakpoints) > 1 else breakpoints

    def nearest_joint(self, block: Block, values: Sequence[Values]) -> Any:
        """Return for each row the joint that is nearest to its eta."""
        breakpoints = self.breakpoints(block, values)
        return np.take_along_axis(breakpoints, np.abs(breakpoints - values[0]).argmin(axis=0)[None], axis=0)[
            0
        ]


def bridge_breakpoints(loss: RowLoss, width: float) -> Terms:
    """Replace the loss within `width` of a joint by a parabola, so that its curvature stays finite."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        result = loss(order, block, values)
        joint = loss.nearest_joint(block, values)
        inside = np.flatnonzero(np.abs(values[0] - joint) < width)
        if not len(inside):
            return result
        rest = [value[inside] if np.ndim(value) else value for value in values[1:]]
        below, above = (
            np.array(np.broadcast_arrays(*loss(max(order, 1), block.take(inside), [end, *rest])))
            for end in (joint[inside] - width, joint[inside] + width)
        )
        gap = (values[0] - joint)[inside]
        bridge = below + (above - below) * (gap / width + 1) / 2
        chord = (above[1] - below[1]) / (2 * width)
        bridge[0] -= chord * (width**2 - gap**2) / 2
        if order == 2:
            bridge[1 + len(values)] = chord
        merged = np.array(np.broadcast_arrays(*result))
        merged[:, inside] = bridge[: len(merged)]
        return list(merged)

    return terms


def with_chords(loss: RowLoss, inner: Terms, reach: float) -> Terms:
    """Raise the curvature of rows within about `reach` of their best eta to that of the chord to it.

    Where most rows have no curvature, or a negative one, Newton's step ignores the bend that they are
    about to meet. A long reach gives reweighted least squares, and a short one Newton's method again.
    """

    def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        result = list(inner(order, block, values))
        if order == 2:
            centre = block.y if loss.model.residual else loss.breakpoints(block, values).mean(axis=0)
            gap, at = values[0] - centre, 1 + len(values)
            chord = (result[1] - inner(1, block, [centre, *values[1:]])[1]) / gap
            extra = (chord - result[at]) * np.minimum(reach / np.abs(gap), 1.0)
            result[at] = result[at] + np.where(np.isfinite(extra) & (extra > 0), extra, 0.0)
        return result

    return terms


def with_secants(inner: Terms, width: float) -> Terms:
    """Average the curvature in eta over `width` on either side, which counts the jumps of the slope too."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        result = list(inner(order, block, values))
        below, above = (inner(1, block, [values[0] + move, *values[1:]])[1] for move in (-width, width))
        result[1 + len(values)] = (above - below) / (2 * width)
        return result

    return terms
