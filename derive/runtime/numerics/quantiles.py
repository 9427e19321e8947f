"""Weighted quantiles, and robust measures of size."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector

# Where most rows are fitted exactly, the median residual is rounding. These bound it from below:
LEAST_RESIDUAL_DIVISOR = 100  # of the mean residual, or of the typical target if that is smaller
TARGET_ROUNDING = 1e-14  # relative to the typical target


def weighted_quantile(values: Vector, weight: Vector | None, level: Any = 0.5) -> Any:
    """Return a quantile that treats a whole-number weight as so many copies."""
    if weight is None and np.ndim(level) == 0:
        place = max(int(np.ceil(level * len(values))) - 1, 0)
        return np.partition(values, place)[place]
    return np.quantile(values, level, weights=weight, method="inverted_cdf")


def robust_size(values: Vector, weight: Vector | None = None) -> float:
    """Return the median of the magnitudes that are finite and not zero, or 0 if there are none."""
    sizes = np.abs(values)
    used = np.isfinite(sizes) & (sizes > 0)
    if not used.any():
        return 0.0
    return float(weighted_quantile(sizes[used], None if weight is None else weight[used]))


def typical_residual(residuals: Vector, targets: Vector, weight: Vector | None = None) -> float:
    """Return a size for residuals that neither a few outliers nor a majority of exact fits can sway."""
    finite = np.abs(residuals[np.isfinite(residuals)])
    target_size = robust_size(targets)
    floor = min(finite.sum() / max(len(finite), 1), target_size or np.inf) / LEAST_RESIDUAL_DIVISOR
    return max(robust_size(residuals, weight), floor, TARGET_ROUNDING * target_size)
