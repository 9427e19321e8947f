"""The logarithm of a typed formula's mass Z, where only quadrature or summation knows it.

Z is the mass of the whole support, so its derivatives come from the rules of `numeric_mass.py`: the slope of
log Z is the mean of the formula's score. NumPy's warnings must be off.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Mask, Matrix, Values
from derive.runtime.model import Model
from derive.runtime.stages.interpolation import interpolated
from derive.runtime.stages.numeric_mass import (
    RowKernels,
    distinct_rows,
    exact_from_end,
    numeric_interval_loss,
)

# The power of a tail is read between two distances, which lie past any bulk and short of overflow.
_FAR = (1e30, 1e50)
_FAR_COUNTS = (1e6, 1e7)  # further out, log(y!) is rounded by more than 1e-8
_SLOWEST_DECAY = 0.03  # per unit of log(y). A slower tail has 1e-9 of its mass beyond the largest double


def _keeps_its_mass(
    kernels: RowKernels, count: int, end: float, inward: int, far: tuple[float, float]
) -> Mask:
    """Tell the rows in which the mass per unit of log(distance) does not die out towards an end."""
    log_distances = np.log(far) if math.isinf(end) else -np.log(far)
    origin, direction = (0.0, -inward) if math.isinf(end) else (end, inward)
    inner, outer = (each - exact_from_end(kernels, count, origin, direction, each) for each in log_distances)
    return np.isposinf(outer) | (inner - outer < _SLOWEST_DECAY * np.log(far[1] / far[0]))


def has_infinite_mass(kernels: RowKernels, count: int) -> Mask:
    """Tell the rows whose mass is infinite at an end of the support, or lies beyond the reach of doubles."""
    support = kernels.model.support
    if support.whole:
        return _keeps_its_mass(kernels, count, support.high, -1, _FAR_COUNTS)
    return _keeps_its_mass(kernels, count, support.high, -1, _FAR) | _keeps_its_mass(
        kernels, count, support.low, 1, _FAR
    )


def _log_masses(order: int, kernels: RowKernels, count: int) -> Matrix:
    """Return log Z with its derivatives, from a rule for each row."""
    result = np.full((kernels.outputs(order), count), np.inf)
    rows = np.flatnonzero(~has_infinite_mass(kernels, count))
    endless = np.full(len(rows), np.inf)
    result[:, rows] = -numeric_interval_loss(kernels.take(rows), order, -endless, endless)
    result[0, ~np.isfinite(result[0])] = np.inf  # nor is a formula with no mass a density
    return result


def log_normalizer(model: Model, order: int, eta: Values, *others: Values) -> Values:
    """Return log Z and its derivatives, as (outputs of a kernel, *the shape of the arguments).

    Where the mass is infinite so is log Z, and a fit goes elsewhere.
    """
    is_shifted = model.structure.location  # eta moves all of the mass, so one integral serves every row
    arguments = (np.float64(0.0) if is_shifted else eta, *others)
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    flat: list[Any] = [
        np.broadcast_to(values, shape).ravel() if np.ndim(values) else values for values in arguments
    ]
    kernels = RowKernels(model, flat).unnormalized()
    count = math.prod(shape)
    if not count:
        return np.empty((kernels.outputs(order), *shape))
    distinct, places = distinct_rows([np.zeros(count), *filter(np.ndim, flat)])
    result = interpolated(partial(_log_masses, order), kernels.take(distinct), len(distinct))[:, places]
    if is_shifted:
        variables = len(kernels.variable_places)
        result[1:2] = 0.0
        result[1 + variables : 1 + 2 * variables] = 0.0  # the first row of the Hessian
    return result.reshape(len(result), *shape)


def normalized_terms(model: Model, order: int, y: Values, *arguments: Values) -> tuple[Values, ...]:
    """Return the kernel of the density: that of the typed formula, plus log Z."""
    assert model.normalizer is not None
    terms = model.normalizer.unnormalized(order, y, *arguments)
    return tuple(map(np.add, terms, model.normalizer.log_mass(order, *arguments)))
