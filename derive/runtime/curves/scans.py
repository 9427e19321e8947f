"""What a fitted curve has left in its residuals: a bump, or a wave.

Random candidates on a sample of rows miss a peak that spans few rows, and a wave of many cycles. These scans
read every row, and say where to draw. Each scores its find in standard deviations of the noise.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.quantiles import robust_size

CLIPPED_AT = 6.0  # median residuals, or 4 standard deviations, so that a lone outlier is no bump
CLOSE_GAPS = 0.1  # this quantile of the gaps between rows sets the highest frequency that they can show
OVERSAMPLING = 8  # frequencies for each cycle over the data, so that a wave drifts under 1/16 of a turn
LONGEST_TRANSFORM = 2**22  # it takes a tenth of a second, and shows 130,000 cycles
STRONGEST_WAVES = 3  # gaps in the data give a wave aliases, of which one may score a little higher
HARMONICS = (1.0, 1.0, 1.0, 0.5, 2.0)  # a wave in the residuals may be an overtone, as that of sin(w*t)^2 is


def standardized_residuals(errors: Vector, weight: Vector) -> Vector:
    """Return weighted residuals about their median, with outliers clipped, and a mean square of 1."""
    errors = (errors - np.median(errors)) * np.sqrt(weight)
    limit = CLIPPED_AT * robust_size(errors)
    errors = np.clip(errors, -limit, limit)
    return (errors - errors.mean()) / (errors.std() or 1.0)


def strongest_bump(column: Vector, residuals: Vector) -> tuple[float, Any]:
    """Return the score and the rows of the run of neighbours whose residuals lean most to one side."""
    order = np.argsort(column)
    sums = np.r_[0.0, np.cumsum(residuals[order])]
    best, rows = 0.0, order[:0]
    for width in 2 ** np.arange(1, int(np.log2(len(order)))):
        stride = max(width // 4, 1)
        totals = np.abs(sums[width::stride] - sums[:-width:stride])
        first = totals.argmax()
        if totals[first] > best * np.sqrt(width):
            best = totals[first] / np.sqrt(width)
            rows = order[first * stride :][:width]
    return best, rows


def strongest_waves(times: Vector, residuals: Vector) -> tuple[float, Vector]:
    """Return the score of the periodogram's highest peak, and angular frequencies at its highest few."""
    gaps = np.diff(np.unique(times))
    span = gaps.sum()
    if not 0 < span < np.inf:
        return 0.0, np.empty(0)
    step = max(np.quantile(gaps, CLOSE_GAPS) / 2, OVERSAMPLING * span / LONGEST_TRANSFORM)
    binned = np.bincount(np.rint((times - times.min()) / step).astype(np.intp), residuals)
    length = min(2 ** int(np.ceil(np.log2(OVERSAMPLING * len(binned)))), LONGEST_TRANSFORM)
    heights = np.abs(np.fft.rfft(binned, length))[: length // 4 + 1]  # up to half a turn over a close gap
    peaks = 1 + np.flatnonzero((heights[1:-1] >= heights[:-2]) & (heights[1:-1] >= heights[2:]))
    peaks = peaks[np.argsort(-heights[peaks])[:STRONGEST_WAVES]]
    score = heights[peaks].max(initial=0.0) * np.sqrt(2 / (residuals @ residuals or 1.0))
    proposed = np.outer(peaks, HARMONICS).ravel()
    return score, 2 * np.pi * proposed[proposed < len(heights)] / (length * step)
