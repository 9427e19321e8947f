"""Curvature that a booster can divide by.

A leaf's value is -sum(slope) / sum(curvature). The exact curvature is zero for a quantile loss, negative
for an outlier under Student-t noise, and vanishingly small on the flat side of LINEX. So it gets a floor:
that of a parabola which has a row's slope, and its lowest point at the row's own best score. The floor
follows the units of y, and rises as the fit closes in.
"""

import numpy as np

from derive.integrations.row_loss import RowLoss
from derive.runtime.arrays import Vector

_SAMPLE = 2048
_LOG_REACH = 70.0  # distances are sought from exp(-70) to exp(70)
# LightGBM infers a leaf's number of rows from its share of the curvature, and will not split off none.
_LEAST_SHARE = 0.25


def sample_rows(count: int) -> Vector:
    """Return a bounded number of row indices: the same each time, and blind to any order in the rows."""
    return (
        np.arange(count)
        if count <= _SAMPLE
        else np.random.default_rng(0).choice(count, _SAMPLE, replace=False)
    )


def distances(loss: RowLoss, y: Vector, eta: Vector) -> Vector:
    """Return how far each score is from the best for its row, or infinity if the loss falls for ever."""
    slope = loss.slope(y, eta)
    side = np.sign(slope)
    low, width, last = np.full(len(y), -_LOG_REACH), 2 * _LOG_REACH, np.abs(slope)
    for _ in range(16):  # bisection of the logarithm
        width /= 2
        onward = side * loss.slope(y, eta - side * np.exp(low + width))
        low, last = np.where(onward > 0, low + width, low), np.where(onward > 0, onward, last)
    arrives = (last >= 1e-100 * np.abs(slope)) & (low + 2 * width < _LOG_REACH)  # and does not just underflow
    return np.where(arrives, np.exp(low + width), np.inf)


def is_canonical(loss: RowLoss, y: Vector, start: float) -> bool:
    """Tell whether the curvature is positive and free of y, as for least squares, logistic and Poisson."""
    targets = np.unique(np.r_[y[sample_rows(len(y))], y.min(), y.max()])
    _, curvature = loss.slope_and_curvature(targets[:, np.newaxis], start + np.array([-1.0, 0.0, 1.0]))
    smooth = loss.model.joints is None and not loss.model.kinked
    return smooth and bool(np.all(curvature > 0) and np.allclose(curvature, curvature[0], rtol=1e-9, atol=0))


def safe_curvature(loss: RowLoss, y: Vector, eta: Vector, exact: Vector, start: float) -> Vector:
    """Return the exact curvature where it is large enough, and otherwise one floor for all rows."""
    rows = sample_rows(len(y))
    y, eta = y[rows], eta[rows]
    slope, away = loss.slope(y, eta), distances(loss, y, eta)
    moving = np.isfinite(away) & np.isfinite(slope) & (slope != 0)
    if moving.any():
        y, eta, slope, away = y[moving], eta[moving], slope[moving], away[moving]
        # Tied targets count once, lest a mass of zeros that is already fitted stop all other rows.
        usual = np.median(away[np.unique(y, return_index=True)[1]])
        # Rows that have come far, and have far to go, are no outliers: let them gather speed.
        usual = max(usual, np.mean(np.clip((start - eta) * np.sign(slope), 0, away)))
        floor = np.mean(np.abs(slope) / np.maximum(away, usual))
    else:
        floor = np.mean(np.abs(slope))  # no row has a best score, as in classification: take steps of one
    usable = np.isfinite(exact) & (not loss.model.cusped)
    curvature = np.maximum(np.where(usable, exact, 0.0), floor if floor > 0 else 1.0)
    return np.maximum(curvature, _LEAST_SHARE * curvature.mean())
