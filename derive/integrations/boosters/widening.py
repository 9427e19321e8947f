"""The width of a robust loss, which must follow the residuals as the trees bring them down.

When boosting starts, the residuals hold the signal. A bounded loss then has no slope for most rows, and a
threshold that was scaled to them is too wide to resist outliers later. So each round takes its slopes from a
loss whose width suits that round's residuals: graduated non-convexity (Blake and Zisserman, 1987).
"""

from collections.abc import Collection, Mapping

import numpy as np

from derive.runtime.fitting.residual_scale import NORMAL_MEDIAN
from derive.runtime.model import Model
from derive.runtime.problem.pointwise import PointwiseLoss

_TRIALS = np.geomspace(1e-30, 1e30, 1201)  # residuals 12% apart, which cover any units
_FAR = 1e3  # times the residual of the steepest slope
_FLAT = 1e-4  # of the steepest slope; Cauchy's, which is not bounded, still has 2e-3 of it that far away
_FADED = 0.05  # of the steepest slope; a row that pulls less no longer moves its leaf
# A loss is exact once its steepest slope lies beyond this many median residuals: one standard deviation of
# normal noise. Until then its width grows as a cube, up to _WIDEST medians, since a row that falls behind the
# width is lost for good.
_EXACT, _WIDEST = 1.5, 12.0


def steepest_residual(loss: PointwiseLoss) -> float:
    """Return the size of residual at which a bounded function of y - eta is steepest, or else infinity."""
    model = loss.model
    if not model.structure.location or model.structure.convex or model.predicts.link != "identity":
        return np.inf
    peaks = []
    for residuals in (-_TRIALS, _TRIALS):
        pull = np.nan_to_num(-np.sign(residuals) * loss.slope(residuals, 0.0))
        peak = residuals[np.flatnonzero(pull == pull.max())[-1]]
        if np.abs(np.nan_to_num(loss.slope(_FAR * peak, 0.0))) < _FLAT * pull.max():
            edge = residuals[np.flatnonzero(pull > _FADED * pull.max())[-1]]
            peaks.append(min(abs(peak), abs(edge) / 2))  # a loss that is cut off is steepest at its very edge
    return float(min(peaks, default=np.inf))


def widening(median: float, steepest: float) -> float:
    """Return the factor, 1 or more, by which to widen a bounded loss, given the median size of a residual."""
    ratio = median / steepest
    return max(1.0, min((_EXACT * min(ratio, _WIDEST)) ** 3, _WIDEST * ratio))


def following_the_residuals(
    model: Model, held: Mapping[str, float], scaled: Collection[str], median: float, is_bounded: bool
) -> dict[str, float]:
    """Return the parameters, with the `scaled` settings at their defaults times the residuals' scale.

    Those of a bounded loss go only halfway from their first values, by ratio, so that no row falls behind.
    """
    params = dict(held)
    for setting in model.parameters:
        if setting.name in scaled and setting.value and median > 0:
            value = setting.value * median / NORMAL_MEDIAN
            params[setting.name] = value * abs(held[setting.name] / value) ** 0.5 if is_bounded else value
    return params
