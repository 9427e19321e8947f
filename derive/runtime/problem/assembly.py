"""The chain rule through the designs: from each row's derivatives in the predictors to sums over the rows.

A sum has a place for an intercept and one for each column of a predictor's matrix, predictor by predictor.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Factored, Jet, is_zero, variable_pairs
from derive.runtime.numerics.linalg import Design, column_sums, matrix_product, square_sums, weighted_product


def spans_of(sizes: Sequence[int]) -> list[slice]:
    """Return where runs of these lengths lie when they are laid end to end."""
    ends = list(accumulate(sizes, initial=0))
    return list(map(slice, ends[:-1], ends[1:]))


def weighted_jet(block: Block, jet: Jet, order: int) -> Jet:
    """Return a jet up to `order`, times each row's weight. Only a second derivative may stay a bare 0."""
    first: Any = jet.first
    if isinstance(first, np.ndarray):  # many predictors in one array
        first = first if block.weight is None else first * block.weight
    else:
        first = list(map(block.weighted, first))
    second = jet.second if order == 2 else ()
    if not isinstance(second, Factored):
        second = [each if is_zero(each) else block.weighted(each) for each in second]
    elif block.weight is not None:
        second = second.scaled(block.weight)
    return Jet(block.weighted(jet.value), first, second)


def gradient_sums(matrices: Sequence[Any], slopes: Any) -> Vector:
    """Return [1 A].T @ slope for each predictor's matrix A. Predictors on one matrix take one product."""
    if len(matrices) == 1:
        return column_sums(matrices[0], slopes[0])
    if all(A is matrices[0] for A in matrices):
        slopes = np.asarray(slopes)
        return np.column_stack([slopes.sum(axis=1), matrix_product(slopes, matrices[0])]).ravel()
    return np.concatenate(list(map(column_sums, matrices, slopes)))


def hessian_sums(matrices: Sequence[Any], second: Sequence[Values]) -> Matrix:
    """Return [1 A].T @ diag(h) @ [1 B] for each pair of predictors, as one symmetric matrix."""
    if isinstance(second, Factored) and not isinstance(matrices[0], Design):  # codes are cheap pair by pair
        return second.design_sums(matrices)
    spans = spans_of([1 + A.shape[1] for A in matrices])
    sums = np.zeros((spans[-1].stop, spans[-1].stop))
    for (j, k), h in zip(variable_pairs(len(matrices)), second, strict=True):
        if is_zero(h):
            continue
        A, B = matrices[j], matrices[k]
        own = sums[spans[j], spans[k]]
        own[:, 0] = column_sums(A, h)
        if B.shape[1]:
            own[0, 1:] = own[1:, 0] if j == k else h @ B
        if A.shape[1] and B.shape[1]:
            own[1:, 1:] = weighted_product(A, h, B)
        if j != k:
            sums[spans[k], spans[j]] = own.T
    return sums


def diagonal_sums(matrices: Sequence[Any], curvatures: Sequence[Vector]) -> Matrix:
    """Return the two rows of sums behind the Hessian's diagonal: of the columns, and of their squares."""
    squares = [np.r_[0.0, square_sums(A, h)] for A, h in zip(matrices, curvatures, strict=True)]
    return np.array([gradient_sums(matrices, curvatures), np.concatenate(squares)])


def curvature_times(second: Sequence[Values], moves: Sequence[Values], rows: int) -> Matrix:
    """Return each row's Hessian in the predictors times its own moves of them, (predictors, rows)."""
    if isinstance(second, Factored):
        is_stacked = isinstance(moves, np.ndarray)
        return second.times(np.asarray(moves if is_stacked else np.broadcast_arrays(*moves)))
    changes = np.zeros((len(moves), rows))
    for (j, k), curvature in zip(variable_pairs(len(moves)), second, strict=True):
        changes[j] += curvature * moves[k]
        if j != k:
            changes[k] += curvature * moves[j]
    return changes
