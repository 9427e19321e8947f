"""A quantity for each row with its derivatives, and the chain rule between two stages."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.data.blocks import Block


@cache
def variable_pairs(count: int) -> list[tuple[int, int]]:
    """Return the pairs j <= k of so many variables, in the order in which a `Jet` lists them."""
    return [(j, k) for j in range(count) for k in range(j, count)]


def pair_place(j: int, k: int, count: int) -> int:
    """Return where the pair j <= k stands in `variable_pairs(count)`."""
    return j * count - j * (j + 1) // 2 + k


def is_zero(values: Values) -> bool:
    """Tell a derivative that is the bare number 0, and so need not be multiplied out."""
    return not isinstance(values, np.ndarray) and values == 0


class Jet(NamedTuple):
    """A quantity for each of m rows, with its derivatives in k variables, up to the order that was asked for.

    `first` has k entries, and `second` has k(k+1)/2: the upper triangle of each row's Hessian, row by row.
    Each entry has the shape (m,), or is a bare number where it is the same in all rows. A bare 0 costs
    nothing, so a stage pays only for the variables on which it depends.
    """

    value: Values
    first: Sequence[Values] = ()
    second: Sequence[Values] = ()

    @staticmethod
    def from_flat(flat: Any, count: int) -> Jet:
        """Read the layout of a kernel's result, in `count` variables."""
        return Jet(flat[0], flat[1 : 1 + count], flat[1 + count :])

    def flattened(self) -> list[Values]:
        """Return the layout of a kernel's result: the value, the first derivatives and the second."""
        return [self.value, *self.first, *self.second]

    def at(self, j: int, k: int) -> Values:
        """Return the second derivative in variables j <= k."""
        return self.second[pair_place(j, k, len(self.first))]

    def with_curvature(self, curvature: Values) -> Jet:
        """Return the jet with another second derivative in its first variable."""
        return self._replace(second=[curvature, *self.second[1:]])


class Factored(Sequence[Any]):
    """The `second` of a jet in so many variables that it is held in factors, and not pair by pair."""

    @abstractmethod
    def scaled(self, factor: Values) -> Factored:
        """Return each row's Hessian times that row's factor."""

    @abstractmethod
    def times(self, moves: Matrix) -> Matrix:
        """Return each row's Hessian times that row's column of `moves`, (variables, rows)."""

    @abstractmethod
    def design_sums(self, matrices: Sequence[Any]) -> Matrix:
        """Return the Hessian summed over the rows, in each matrix's intercept and columns in turn."""


# terms(order, block, values) gives a jet in the linear predictors, from the value of each in a block's rows.
Terms: TypeAlias = Callable[[int, Block, Sequence[Values]], Jet]


def with_eta(values: Sequence[Values], eta: Values) -> list[Values]:
    """Return the predictors' values with another for the first."""
    return [eta, *values[1:]]


def compose(outer: Jet, inner: Sequence[Jet | int], count: int, order: int) -> Jet:
    """Return a function's jet in `count` variables, from its jet in its own inputs: the chain rule.

    `inner` has each input's jet in those variables, or the input's place among them if it is one itself.
    """
    if order == 0:
        return Jet(outer.value)
    slopes = list(map(_nonzero_slopes, inner))
    first: list[Values] = [0.0] * count
    for by_input, own in zip(outer.first, slopes, strict=True):
        for j, slope in own:
            first[j] = _plus(first[j], _times(by_input, slope))
    if order == 1:
        return Jet(outer.value, first)

    second: list[Values] = [0.0] * len(variable_pairs(count))
    for by_input, jet in zip(outer.first, inner, strict=True):  # where the input bends
        for place, bend in enumerate(() if isinstance(jet, int) else jet.second):
            second[place] = _plus(second[place], _times(by_input, bend))
    for (a, b), curvature in zip(variable_pairs(len(inner)), outer.second, strict=True):  # where outer does
        for left, right in () if is_zero(curvature) else {(a, b): None, (b, a): None}:
            for j, slope in slopes[left]:
                along = _times(curvature, slope)
                for k, other in slopes[right]:
                    if j <= k:
                        place = pair_place(j, k, count)
                        second[place] = _plus(second[place], _times(along, other))
    return Jet(outer.value, first, second)


def _nonzero_slopes(jet: Jet | int) -> list[tuple[int, Values | None]]:
    """Return the variables on which an input depends, each with its slope. None stands for 1."""
    if isinstance(jet, int):
        return [(jet, None)]
    return [(j, slope) for j, slope in enumerate(jet.first) if not is_zero(slope)]


def _times(values: Values, factor: Values | None) -> Values:
    if factor is None:
        return values
    return 0.0 if is_zero(factor) else values * factor


def _plus(total: Values, term: Values) -> Values:
    if is_zero(term):
        return total
    return term if is_zero(total) else total + term
