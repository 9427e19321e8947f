"""The estimates, standard errors and log-likelihood of each group of a stack, at its minimum."""

from typing import Any, NamedTuple

import numpy as np

from derive.groups.algebra import inverse_diagonal
from derive.groups.descent import Descents
from derive.groups.stack import Stack
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.fitting.request import FitRequest
from derive.runtime.links import LINKS

MOST_INFLATION = (
    1e8  # of a variance by the other coefficients; past it, normal equations lose half its digits
)
LEAST_RESIDUAL = 1e-7  # relative to y; a fit that is nearer to exact needs more care with rounding
LEAST_CURVATURE = 1e-9  # of a row's loss; with less, an estimate may be on its way to infinity


class Inference(NamedTuple):
    """For each of g groups, the k estimates and their variances, on the link scales."""

    theta: Matrix  # (k, g): those of eta, then any of the family
    variances: Matrix  # (k, g)
    loglik: Vector
    is_sound: Any  # whether nothing is near to singular, exact or infinite


def infer(stack: Stack, found: Descents, request: FitRequest) -> Inference:
    """Return what `fit` reports by default: classical errors for least squares, and else observed ones."""
    variances = inverse_diagonal(found.hessian)
    inflation = variances * np.einsum("ppg->pg", found.hessian)
    eta = stack.eta(0, found.theta).value
    if stack.is_quadratic:
        inference = _of_least_squares(stack, found, request, eta, variances)
    else:
        terms = stack.loss.with_constant(2, stack.block, [eta])
        is_curved = np.broadcast_to(terms.second[0] > LEAST_CURVATURE, eta.shape).all(axis=0)
        inference = Inference(found.theta, variances, -(stack.weight * terms.value).sum(axis=0), is_curved)
    is_sound = inference.is_sound & (inflation < MOST_INFLATION).all(axis=0) & np.isfinite(inference.loglik)
    return inference._replace(is_sound=is_sound & (inference.variances > 0).all(axis=0))


def _of_least_squares(
    stack: Stack, found: Descents, request: FitRequest, eta: Matrix, variances: Matrix
) -> Inference:
    """Scale the variances by the noise, and add the family's parameter, if it has one, in closed form."""
    loss, weight = stack.loss, stack.weight
    target, curvature, floor = stack.parabolas()
    counts = (weight > 0) * 1.0 if request.weight_type == "precision" else weight
    precisions = np.where(weight > 0, weight / counts, 1.0)
    size = counts.sum(axis=0)
    excess = (weight * curvature * (target - eta) ** 2).sum(axis=0) / 2
    others = []
    if len(loss.variables) > 1:
        estimates = loss.model.structure.estimates
        assert estimates is not None
        cost = (excess + size * (weight * floor).sum(axis=0) / weight.sum(axis=0)) / size
        others = [LINKS[loss.variables[1].link].link(estimates(cost, *loss.parameters())[0])]
    # A row of precision w has the loss of a plain row whose residual is sqrt(w) times as large.
    terms = loss.with_constant(2, stack.block, [target + np.sqrt(precisions) * (eta - target), *others])
    loglik = (counts * (np.log(precisions) / 2 - terms.value)).sum(axis=0)
    spare = size - len(found.theta)
    if loss.model.likelihood and not others:  # the level of the noise is known
        dispersion = (counts * curvature).sum(axis=0) / (counts * terms.at(0, 0)).sum(axis=0)
    else:
        dispersion = 2 * excess / spare
    of_others = [1 / (counts * terms.at(1, 1)).sum(axis=0) for _ in others]
    is_sound = (spare > 0) & (excess > LEAST_RESIDUAL**2 * (weight * curvature * target**2).sum(axis=0))
    is_sound &= (curvature > 0).all(axis=0)
    theta = np.vstack([found.theta, *others])
    return Inference(theta, np.vstack([variances * dispersion, *of_others]), loglik, is_sound)
