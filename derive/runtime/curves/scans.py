"""What a fitted curve has left in its residuals: a bump, or a wave.

Random candidates on a sample of rows miss a peak that spans few rows, and a wave of many cycles. These scans
read every row, and say where to draw. Each scores its find in standard deviations of the noise.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.sampling import sample_marks
from derive.runtime.numerics.quantiles import robust_size

CLIPPED_AT = 6.0  # median residuals, or 4 standard deviations, so that a lone outlier is no bump
MANY_ROWS = 100_000  # past this, a sort or a median of all the rows costs as much as the fit
SCALING_ROWS = 20_000  # they give the noise's scale to half a percent
ROWS_PER_BIN, FULLEST_BIN = 16, 200  # a bump in fewer rows than its bin holds scores less than it could
CLOSE_GAPS = 0.1  # this quantile of the gaps between rows sets the highest frequency that they can show
OVERSAMPLING = 8  # frequencies for each cycle over the data, so that a wave drifts under 1/16 of a turn
LONGEST_TRANSFORM = 2**22  # it takes a tenth of a second, and shows 130,000 cycles
STRONGEST_WAVES = 3  # gaps in the data give a wave aliases, of which one may score a little higher
HARMONICS = (1.0, 1.0, 1.0, 0.5, 2.0)  # a wave in the residuals may be an overtone, as that of sin(w*t)^2 is


def standardized_residuals(errors: Vector, weight: Vector) -> Vector:
    """Weight residuals in place about their median, with outliers clipped and a mean square near 1."""
    some = sample_marks(SCALING_ROWS, len(errors)).astype(np.intp) if len(errors) > MANY_ROWS else slice(None)
    errors -= np.median(errors[some])
    if weight.min() < weight.max():
        errors *= np.sqrt(weight)
    limit = CLIPPED_AT * robust_size(errors[some])
    np.clip(errors, -limit, limit, out=errors)
    errors -= errors.mean()
    errors /= errors[some].std() or 1.0
    return errors


def strongest_bump(column: Vector, residuals: Vector) -> tuple[float, Any]:
    """Return the score and the rows of the run of neighbours whose residuals lean most to one side."""
    bins, sizes = _bins(column)
    sums = np.r_[0.0, np.cumsum(np.bincount(bins, residuals))]
    counts = np.r_[0, np.cumsum(sizes)]
    best, first, last = 0.0, 0, 0
    for width in 2 ** np.arange(int(np.log2(len(sums)))):
        stride = max(width // 4, 1)
        rows = counts[width::stride] - counts[:-width:stride]
        scores = np.abs(sums[width::stride] - sums[:-width:stride]) / np.sqrt(np.maximum(rows, 2))
        if scores[at := scores.argmax()] > best:
            best = scores[at]
            first = at * stride
            last = at * stride + width
    return best, np.flatnonzero((bins >= first) & (bins < last))


def _bins(column: Vector) -> tuple[Any, Any]:
    """Return a bin for each row, in the order of a column, and the size of each bin.

    They have equal widths if that shares many rows out, and else one row each.
    """
    low = column.min()
    high = column.max()
    bins = np.empty(len(column), np.intp)
    if len(column) > MANY_ROWS and low < high:
        for first in range(0, len(column), MANY_ROWS):  # in pieces that stay in cache
            rows = slice(first, first + MANY_ROWS)
            bins[rows] = (column[rows] - low) * (len(column) / ROWS_PER_BIN / (high - low))
        if (sizes := np.bincount(bins)).max() <= FULLEST_BIN:
            return bins, sizes
    bins[np.argsort(column)] = np.arange(len(column))
    return bins, np.ones(len(column), np.intp)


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
