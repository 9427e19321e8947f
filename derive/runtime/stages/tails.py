"""The probability of a tail or an interval under any likelihood, by row, in logarithms.

A closed CDF is used where the model has one, and otherwise the density is integrated or summed. The functions
that take `RowKernels` return -log of a probability with its derivatives, as (outputs of a kernel, rows), and
need NumPy's warnings to be off.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Mask, Matrix, Values, Vector
from derive.runtime.model import Model
from derive.runtime.numerics.special import log1mexp
from derive.runtime.stages.numeric_mass import RowKernels, numeric_interval_loss

_LARGE_TAIL_LOSS = 0.1  # of a probability of 0.9, whose complement loses one digit
_HALF_LOSS = np.log(2.0)
# Two tails whose losses differ by less than this, or by this fraction of them, cancel more than three digits.
_NARROW_GAP, _NARROW_FRACTION = 1e-3, 1e-10


def difference_loss(outer: Matrix, inner: Matrix, variables: int) -> Matrix:
    """Return the loss of the probability P - Q, from the losses of P and of a smaller Q."""
    gap = np.where(np.isposinf(inner[0]), np.inf, inner[0] - outer[0])
    odds = 1 / np.expm1(gap)  # Q / (P - Q)
    changes = np.where(odds > 0, inner[1:] - outer[1:], 0.0)
    result = np.vstack([outer[0] - log1mexp(gap), outer[1:] - odds * changes])
    if len(result) > 1 + variables:
        j, k = np.triu_indices(variables)
        result[1 + variables :] += (odds * changes[j]) * ((1 + odds) * changes[k])
    return result


def is_narrow(outer: Vector, inner: Vector) -> Mask:
    """Tell from the losses of two tails whether their difference cancels."""
    return inner - outer < np.maximum(_NARROW_GAP, _NARROW_FRACTION * outer)


def _numeric_tail(kernels: RowKernels, order: int, y: Vector, is_upper: Mask) -> Matrix:
    return numeric_interval_loss(
        kernels, order, np.where(is_upper, y, -np.inf), np.where(is_upper, np.inf, y)
    )


def _numeric_tails(kernels: RowKernels, order: int, y: Vector) -> tuple[Matrix, Matrix]:
    """Find a tail that is not nearly everything, and take the other as its complement."""
    is_upper = np.full(len(y), False) if kernels.model.support.whole else y > kernels.centres(len(y))
    own = _numeric_tail(kernels, order, y, is_upper)
    large = np.flatnonzero(own[0] < _LARGE_TAIL_LOSS)
    is_upper[large] = ~is_upper[large]
    own[:, large] = _numeric_tail(kernels.take(large), order, y[large], is_upper[large])
    own[0] = np.maximum(own[0], 0.0)
    other = difference_loss(np.zeros_like(own), own, len(kernels.variable_places))
    return np.where(is_upper, other, own), np.where(is_upper, own, other)


def _is_below_support(model: Model, y: Vector) -> Mask:
    """A closed lower end may hold an atom, which only a sum or a typed CDF knows of."""
    support = model.support
    may_have_atom = support.whole or (support.closed and (model.left or model.atoms) is not None)
    return (y < support.low) | (y == -np.inf) | ((y == support.low) & (not may_have_atom))


def tail_losses(kernels: RowKernels, order: int, y: Vector, sides: tuple[int, ...]) -> list[Matrix]:
    """Return the loss of Y <= y for the side -1, and of Y > y for the side 1."""
    model = kernels.model
    y = np.floor(y) if model.support.whole else y
    is_below = _is_below_support(model, y)
    is_above = y >= model.support.high
    inside = np.flatnonzero(~is_below & ~is_above & ~np.isnan(y))
    own = kernels.take(inside)
    if model.left is None or model.right is None:
        found = dict(zip((-1, 1), _numeric_tails(own, order, y[inside]), strict=True))
    else:
        found = {side: own.call(model.left if side < 0 else model.right, order, y[inside]) for side in sides}
    results = []
    for side in sides:
        result = np.zeros((kernels.outputs(order), len(y)))
        result[:, inside] = found[side]
        if (
            model.support.closed and not model.support.whole
        ):  # with no atom, a formula may have no value there
            is_undefined = (y == model.support.low) & ~np.isfinite(result).all(axis=0)
            result[:, is_undefined] = 0.0
            is_below = is_below | is_undefined
        result[0, is_below if side < 0 else is_above] = np.inf
        result[0, np.isnan(y)] = np.nan
        results.append(result)
    return results


def _bounded_loss(kernels: RowKernels, order: int, low: Vector, high: Vector) -> Matrix:
    """Subtract the two tails on the side where they are small, unless even those cancel."""
    if kernels.model.left is None:
        return numeric_interval_loss(kernels, order, low, high)
    is_upper = tail_losses(kernels, 0, low, (1,))[0][0] > _HALF_LOSS
    outer, inner = np.empty((2, kernels.outputs(order), len(low)))
    for side, rows, near, far in ((1, is_upper, low, high), (-1, ~is_upper, high, low)):
        own = kernels.take(rows)
        outer[:, rows], inner[:, rows] = (tail_losses(own, order, y[rows], (side,))[0] for y in (near, far))
    result = difference_loss(outer, inner, len(kernels.variable_places))
    narrow = np.flatnonzero(is_narrow(outer[0], inner[0]))
    result[:, narrow] = numeric_interval_loss(kernels.take(narrow), order, low[narrow], high[narrow])
    return result


def interval_loss(kernels: RowKernels, order: int, low: Vector, high: Vector) -> Matrix:
    """Return -log P(low < Y <= high), for low < high. Either end may be infinite."""
    no_low = _is_below_support(kernels.model, low)
    no_high = high >= kernels.model.support.high
    result = np.zeros((kernels.outputs(order), len(low)))
    for side, is_tail, y in ((-1, no_low & ~no_high, high), (1, no_high & ~no_low, low)):
        if len(rows := np.flatnonzero(is_tail)):
            (result[:, rows],) = tail_losses(kernels.take(rows), order, y[rows], (side,))
    if len(rows := np.flatnonzero(~no_low & ~no_high)):
        result[:, rows] = _bounded_loss(kernels.take(rows), order, low[rows], high[rows])
    return result


@np.errstate(all="ignore")
def log_tails(model: Model, y: Values, eta: Values, *others: Values) -> tuple[Values, Values]:
    """Return log P(Y <= y) and log P(Y > y), for any y. The arguments are a kernel's, and broadcast."""
    shape = np.broadcast_shapes(*map(np.shape, (y, eta, *others)))

    def flat(values: Values) -> Vector:
        return np.broadcast_to(np.asarray(values, dtype=float), shape).ravel()

    kernels = RowKernels(model, [flat(eta), *(flat(a) if np.ndim(a) else a for a in others)])
    below, above = tail_losses(kernels, 0, flat(y), (-1, 1))
    return -below[0].reshape(shape), -above[0].reshape(shape)
