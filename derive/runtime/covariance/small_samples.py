"""What intervals need where few rows or clusters carry an estimate. tests/calibration sets the limits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.covariance.effective_rows import Influence, rows_are_alike
from derive.runtime.covariance.expansion import Expansion, named_places, named_variances, on_users_columns
from derive.runtime.covariance.outcome import WarningOfErrors
from derive.runtime.data.blocks import CLUSTER
from derive.runtime.numerics.linalg import cholesky_factor

ENOUGH_UNITS = 20  # with so many effective rows or clusters, a normal interval covers about 93%
AMPLE_ROWS_PER_COEFFICIENT = 12  # with so many carrying curvature, a fit shrinks the scores by under a tenth
SAMPLE_DISAGREEMENT = 0.15  # one row must hold over 0.22 of a variance to leave it under ENOUGH_UNITS
POOLED_DF = 4  # what the pooled variance adds to the degrees of freedom of an estimate's own rows
FEWEST_ROWS = 0.6  # one row with normal noise has more; a median of one or two rows has less
FEWEST_CLUSTERS = 1.5  # one cluster cannot show its own variance
SPARE_ROWS = 1.5  # the least ratio of the rows that carry curvature to the coefficients that they determine


@dataclass(frozen=True, eq=False)
class Review:
    """A covariance of theta that allows for few rows, and the degrees of freedom of each name."""

    inner: Matrix
    df: Vector
    warnings: tuple[WarningOfErrors, ...] = ()


def review_rows(expansion: Expansion, inner: Matrix, is_sandwich: bool) -> Review | None:
    """Return a safer covariance than `inner`, or None if enough rows carry every estimate.

    Few rows cannot show their own variance, since the fit follows them. So an estimate that rests on few
    takes at least the variance that pooling all rows gives, and a t interval.
    """
    sample = expansion.on_screening_sample()
    screened = Influence.of(sample) if sample is not expansion and _agree(sample, expansion) else None
    if screened is not None and _is_ample(screened, _carrying_units(screened), is_sandwich):
        return None
    influence = Influence.of(expansion)
    if influence is None or _is_ample(influence, units := _carrying_units(influence), is_sandwich):
        return None

    problem, size = expansion.problem, expansion.size
    main = problem.spans[0] if problem.has_eta else slice(None)
    weak = units < ENOUGH_UNITS
    inner = inner.copy()
    carrying = _carrying_rows(influence)
    fitted = problem.eta.basis.size
    if problem.has_eta and (is_sandwich or rows_are_alike(problem)):
        gradients = on_users_columns(problem, np.eye(problem.size))[:, main]
        own = named_places(problem)[0]
        pooled = influence.pooled_covariance()
        inner[main, main] = _at_least(inner[main, main], pooled, gradients[own[weak[own]]])
    if len(expansion.moves) == 1:  # at a kink, fitting does not shrink the scores
        left = 1 - min(fitted / carrying, 1 / SPARE_ROWS)
        # A likelihood's scale is corrected for n - p afterwards.
        inner[main, main] /= left if is_sandwich else min(left * size / max(size - fitted, 1.0), 1.0)
    if CLUSTER in problem.rows.columns:
        df = np.maximum(units - 1, 1.0)
        too_few = units < FEWEST_CLUSTERS
        reason = "hardly more than one cluster carries each, and it cannot show its own variance"
    else:
        df = np.minimum(units + POOLED_DF, max(size - fitted, 1.0))
        too_few = units < FEWEST_ROWS
        reason = (
            "too few rows carry each, as with a rare category or a row of high leverage; merge or drop them"
        )
    warnings = (WarningOfErrors(reason, np.flatnonzero(too_few).tolist()),) if too_few.any() else ()
    return Review(inner, np.where(weak, df, np.inf), warnings)


def _agree(sample: Expansion, whole: Expansion) -> bool:
    """Tell whether a sample's curvature determines each estimate about as well as that of all rows does.

    If a few rows carry an estimate, a sample has none of them or more than their share, and disagrees.
    """
    if sample.bread is None or whole.bread is None:
        return False
    own, true = (named_variances(whole.problem, bread) for bread in (sample.bread, whole.bread))
    return bool(np.allclose(own, true, rtol=SAMPLE_DISAGREEMENT, atol=0.0))


def _carrying_rows(influence: Influence) -> float:
    """Return how many rows carry the curvature, where it is chance that picks them."""
    expansion = influence.expansion
    return expansion.size * (influence.balance.curved_share if rows_are_alike(expansion.problem) else 1.0)


def _carrying_units(influence: Influence) -> Vector:
    """Return the effective rows, or clusters, that carry the curvature of each name."""
    expansion = influence.expansion
    units = influence.effective_units()
    if CLUSTER not in expansion.problem.rows.columns:
        units[named_places(expansion.problem)[0]] *= _carrying_rows(influence) / expansion.size
    return units


def _is_ample(influence: Influence, units: Vector, is_sandwich: bool) -> bool:
    needed = AMPLE_ROWS_PER_COEFFICIENT * influence.expansion.problem.eta.basis.size if is_sandwich else 0
    return bool((units >= ENOUGH_UNITS).all()) and _carrying_rows(influence) >= needed


def _at_least(covariance: Matrix, floor: Matrix, combinations: Matrix) -> Matrix:
    """Raise a covariance until no mix of some combinations of theta varies less than under `floor`."""
    upper = cholesky_factor(floor) if len(combinations) else None
    if upper is None:
        return covariance
    whitened = upper @ combinations.T
    basis = np.linalg.qr(whitened / np.abs(whitened).max(axis=0))[0]  # orthonormal where the floor is I
    back = np.linalg.solve(upper, basis)
    ratios, axes = np.linalg.eigh(back.T @ covariance @ back)
    lift = upper.T @ basis @ axes * np.sqrt(np.maximum(1 - ratios, 0.0))
    return covariance + lift @ lift.T
