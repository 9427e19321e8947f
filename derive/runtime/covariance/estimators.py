"""Covariance of the estimates, from exact derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.rows import Block, MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem, can_factor
from derive.runtime.problem.row_loss import variable_pairs, with_secants
from derive.runtime.solvers.least_squares import whole_loss_of_squares
from derive.runtime.solvers.nonsmooth.breakpoints import Breakpoints, nearest_breakpoints
from derive.runtime.solvers.select import Solution
from derive.runtime.solvers.starts import typical_residual, weighted_quantile
from derive.runtime.solvers.trust_region import cholesky_root

ESTIMATORS = {
    "classical": "classical (residual variance on n - p degrees of freedom, t intervals)",
    "observed": "observed information (inverse of the exact Hessian, normal intervals)",
    "robust": "robust (sandwich, HC0, normal intervals)",
    # Where the loss has a kink or a cusp, its Hessian misses curvature or is swamped by it.
    "scores": "information from the outer product of the scores (BHHH, normal intervals)",
    "kernel": "robust (Powell's kernel sandwich, Hall-Sheather bandwidth, normal intervals)",
}
SINGULAR = "none, since the Hessian at the estimate is not positive definite"


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix in the order of a fit's names, or the reason for having none."""

    note: str
    matrix: Matrix | None = None
    kind: str | None = None
    df_resid: float | None = None


def estimate_covariance(solution: Solution, kind: str | None) -> Covariance:
    """Return the covariance that was asked for, or the reason why there is none."""
    problem, theta = solution.problem, solution.outcome.theta.astype(float)
    if kind is None:
        return Covariance("none were asked for (cov=None)")
    if solution.outcome.failure:
        return Covariance("none, since the fit did not converge")
    if problem.l1:
        return Covariance("none, since no estimator is valid after an l1 penalty has selected the columns")
    if not can_factor(problem.rows, max(problem.rows.widths)):
        return Covariance("none, since the covariance matrix of so many columns would be too large")
    if solution.excess is not None:
        found = _squares_covariance(problem, theta, "classical" if kind == "auto" else kind, solution.excess)
    else:
        is_observed = kind != "robust" and problem.loss.model.likelihood
        found = _loss_covariance(
            problem, theta, "observed" if is_observed else "robust", solution.breakpoints
        )
    if problem.l2 and found.matrix is not None:
        return replace(found, note=f"{found.note}; they leave out the bias of the l2 penalty")
    return found


def _loss_covariance(problem: Problem, theta: Vector, kind: str, breakpoints: Breakpoints) -> Covariance:
    """Return the observed or the robust covariance, or what stands for it at a kink or a cusp."""
    loss = replace(problem, l2=0.0)
    if breakpoints.shape == "smooth":
        hessian = loss.evaluate(theta, 2, matrix=True).hessian
    else:
        size = 20_000 if isinstance(problem.rows, MemoryRows) else 2000
        bandwidth = problem.rows.on_sample(size, partial(_bandwidth, problem, theta))
        breakpoints = replace(breakpoints, unit=bandwidth)
        loss = breakpoints.bridged(loss, theta)
        secant = (
            replace(loss, terms=with_secants(loss.terms, bandwidth)).evaluate(theta, 2, matrix=True).hessian
        )
        hessian = loss.evaluate(theta, 2, matrix=True).hessian if breakpoints.shape == "cusp" else None
        if hessian is None or not (hessian.diagonal() <= 1.25 * np.abs(secant.diagonal())).all():
            kind, hessian = "kernel" if kind == "robust" else "scores", secant
    spread = (
        hessian if kind == "observed" else _score_products(loss, theta, 2 * breakpoints.width(problem, theta))
    )
    bread = problem.add_ridge(np.array(spread if kind == "scores" else hessian))
    inner = _sandwich(bread, spread if problem.l2 or kind in ("robust", "kernel") else None)
    if inner is None:
        return Covariance(SINGULAR)
    return Covariance(ESTIMATORS[kind], _on_names(problem, theta, inner / problem.rows.total), kind)


def _squares_covariance(problem: Problem, theta: Vector, kind: str, excess: float) -> Covariance:
    """Return a covariance for least squares, whose objective J lies `excess` above its floor."""
    total, main, size = problem.rows.total, problem.spans[0], problem.frames[0].size
    df_resid = total - size if kind == "classical" else None
    if df_resid is not None and df_resid <= 0:
        return Covariance("none, since no degrees of freedom are left for the residuals")
    inner = np.zeros((problem.size, problem.size))
    if excess or not problem.loss.free:  # otherwise the spread is 0, and so is every error
        loss = replace(problem, l2=0.0)
        hessian = loss.evaluate(theta, 2, matrix=True).hessian
        hessian[main, size:] = hessian[size:, main] = 0.0  # W and b do not depend on the other parameters
        # The penalty was added to J, which is the loss divided by this factor.
        factor = whole_loss_of_squares(problem, theta)[1]
        spread = _score_products(loss, theta) if kind == "robust" else hessian
        found = _sandwich(problem.add_ridge(hessian.copy(), factor), spread)
        if found is None:
            return Covariance(SINGULAR)
        inner = found / total
        if df_resid is not None:
            inner[main, main] *= factor * 2 * excess * total / df_resid
    return Covariance(ESTIMATORS[kind], _on_names(problem, theta, inner), kind, df_resid)


def _score_products(problem: Problem, theta: Vector, nudge: float = 0.0) -> Matrix:
    """Return the mean outer product of each row's gradient; with a `nudge`, over both sides of eta."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        sides = [problem.terms(1, block, [values[0] + move, *values[1:]])[1:] for move in {-nudge, nudge}]
        products = [sum(s[j] * s[k] for s in sides) / len(sides) for j, k in variable_pairs(len(values))]
        return [0.0, *sides[0], *products]

    return replace(problem, terms=terms).evaluate(theta, 2, matrix=True).hessian


def _sandwich(hessian: Matrix, spread: Matrix | None) -> Matrix | None:
    """Return inv(hessian) @ spread @ inv(hessian), or with no `spread` the inverse alone."""
    if cholesky_root(hessian) is None:
        return None
    norms = np.sqrt(hessian.diagonal())
    inverse = np.linalg.inv(hessian / norms / norms[:, None]) / norms / norms[:, None]
    return inverse if spread is None else inverse @ spread @ inverse


def _on_names(problem: Problem, theta: Vector, inner: Matrix) -> Matrix:
    """Carry a covariance of theta over to the user's coefficients and natural scales (the delta method)."""
    dropped = []

    def carried(matrix: Matrix) -> Matrix:
        parts = []
        for parameter, frame, source, span in problem.variables():
            intercept, coef = frame.on_columns(matrix[span])
            if source is None:
                intercept = intercept * LINKS[parameter.link].slope(theta[span])
            parts += [intercept[None], coef][not frame.intercept :]
        return np.vstack(parts)

    for frame in problem.frames:
        columns = np.arange(len(frame.spread))
        dropped += [False] * frame.intercept + list(
            ~np.isin(columns, columns if frame.keep is None else frame.keep)
        )
    matrix = carried(carried(inner).T)
    matrix = (matrix + matrix.T) / 2
    matrix[np.array(dropped, bool)] = matrix[:, np.array(dropped, bool)] = np.nan
    return matrix


def _bandwidth(problem: Problem, theta: Vector, sample: MemoryRows) -> float:
    """Return the bandwidth of Hall and Sheather (1988), on the scale of eta as in Koenker (2005)."""
    breakpoints, distance = nearest_breakpoints(replace(problem, rows=sample), theta)
    weight = sample.weights
    typical = typical_residual(distance, breakpoints, weight) or 1.0
    used = np.isfinite(distance)
    distance, weight = distance[used], None if weight is None else weight[used]
    lower, upper = weighted_quantile(distance, weight, [0.25, 0.75])
    deviation = np.sqrt(np.average((distance - np.average(distance, weights=weight)) ** 2, weights=weight))
    spread = min(deviation, (upper - lower) / 1.34)
    spread = spread if spread > 1e-6 * typical else typical  # most rows may be tied
    sides = np.sign(distance) * (np.abs(distance) > 1e-9 * spread)
    share = np.clip(np.average(1 + sides, weights=weight) / 2, 0.001, 0.999)
    z = special.ndtri(share)
    reach = (1.5 * 1.96**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / problem.rows.total) ** (1 / 3)
    reach = min(reach, 0.9 * min(share, 1 - share))
    return spread * (special.ndtri(share + reach) - special.ndtri(share - reach))
