"""The loss of an ordered class: that of an interval of the latent noise, whose ends are variables.

Let L = -log P(low < eta + e <= high), and let l be the loss of an exact row. The ends enter L through the
ratios r = exp(L - l) at each: dL/dhigh = -r(high) and dL/dlow = r(low). The rest follows from L and l.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.model import Model, Parameter, Prior, Structure, Support
from derive.runtime.problem.numeric_mass import RowKernels
from derive.runtime.problem.tails import interval_loss


def cut_names(class_count: int) -> list[str]:
    """Return the names of the cut points between so many classes."""
    return [f"cut_{k}" for k in range(class_count - 1)]


def _class_ends(cuts: Vector, classes: Any) -> tuple[Vector, Vector]:
    edges = np.r_[-np.inf, cuts, np.inf]
    return edges[classes], edges[classes + 1]


def _at_end(kernels: RowKernels, end: Vector, loss: Vector) -> tuple[Vector, Matrix]:
    """Return the density at one end over the interval's probability, and the slopes of its own loss."""
    exact = kernels.exact(1, np.where(np.isfinite(end), end, 0.0))
    ratio = np.where(np.isfinite(end) & np.isfinite(exact[0]), np.exp(loss - exact[0]), 0.0)
    return ratio, np.where(ratio > 0, exact[1:], 0.0)


def class_terms(kernels: RowKernels, order: int, classes: Any, cuts: Vector) -> list[Values]:
    """Return a kernel's result in eta, the noise's estimated parameters and then every cut but the first."""
    low, high = _class_ends(cuts, classes)
    latent, count = interval_loss(kernels, order, low, high), len(kernels.variable_places)
    if order == 0:
        return [latent[0]]
    (r_low, low_slopes), (r_high, high_slopes) = (_at_end(kernels, end, latent[0]) for end in (low, high))
    places = range(1, len(cuts))

    def by_cut(k: int, as_high_end: Vector, as_low_end: Values) -> Vector:
        return np.where(classes == k, as_high_end, np.where(classes == k + 1, as_low_end, 0.0))

    first = latent[1 : 1 + count]
    result = [latent[0], *first, *(by_cut(k, -r_high, r_low) for k in places)]
    if order == 1:
        return result
    own = iter(latent[1 + count :])
    for j in range(count):
        result += [next(own) for _ in range(j, count)]
        mixed = r_high * (high_slopes[j] - first[j]), r_low * (first[j] - low_slopes[j])
        result += [by_cut(k, *mixed) for k in places]
    curvatures = r_high * (r_high - high_slopes[0]), r_low * (r_low + low_slopes[0])
    for k in places:  # only neighbouring cuts meet in a row
        beside = np.where(classes == k + 1, -r_low * r_high, 0.0)
        result += [by_cut(k, *curvatures), beside, *[0.0] * len(cuts)][: len(cuts) - k]
    return result


def _class_rows(latent: Model, order: int, y: Vector, eta: Vector, *others: Values) -> tuple[Values, ...]:
    own = len(latent.parameters)
    cuts = np.array([0.0, *others[own:]])
    if not (np.diff(cuts) > 0).all():  # a step that has passed one cut by another is refused
        count = 1 + sum(p.value is None for p in latent.parameters) + len(cuts) - 1
        return (np.nan,) * (1 + count + count * (count + 1) // 2)
    return tuple(class_terms(RowKernels(latent, [eta, *others[:own]]), order, y.astype(np.intp), cuts))


def _ignoring_cuts(prior: Prior, count: int) -> Prior:
    """Return the prior of a model whose parameters end in so many cuts."""

    def without(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: function(*arguments[: len(arguments) - count])

    return replace(prior, terms=without(prior.terms), rate=prior.rate and without(prior.rate))


def with_cuts(latent: Model, classes: Sequence[Any]) -> Model:
    """Return the row model of these classes. Its first cut is 0, and an intercept moves them all instead.

    The columns of X can then be centred, and a constant one is seen to be collinear.
    """
    return replace(
        latent,
        parameters=(*latent.parameters, *map(Parameter, cut_names(len(classes))[1:])),
        support=Support(0, len(classes) - 1, closed=True, whole=True, classes=tuple(classes)),
        exact=partial(_class_rows, latent),
        constant=None,
        left=None,
        right=None,
        ordered=False,
        prior=latent.prior and _ignoring_cuts(latent.prior, len(classes) - 2),
        structure=Structure(convex=latent.structure.convex),  # an interval of a log-concave density is too
    )


@np.errstate(all="ignore")
def log_class_probabilities(latent: Model, eta: Vector, cuts: Vector, others: Sequence[Values]) -> Matrix:
    """Return (rows, classes). `others` are the noise's parameters, as kernels take them."""
    kernels = RowKernels(latent, [eta, *others])
    ends = (_class_ends(cuts, np.full(len(eta), k)) for k in range(len(cuts) + 1))
    return -np.column_stack([interval_loss(kernels, 0, low, high)[0] for low, high in ends])
