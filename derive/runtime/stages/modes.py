"""Where each row's density peaks. An integral or a sum that is cut there misses none of its mass.

A grid that spans all magnitudes shows most peaks. While the mass found falls short of 1, a finer one follows.
NumPy's warnings must be off.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.links import LINKS
from derive.runtime.stages.numeric_mass import RowKernels, distinct_rows, log_height, loss_between_cuts

_DISTANCES = (
    1e-9,
    1e15,
)  # from 0, or from the end of the support nearest to it; counts are exact up to there
_GRID_SIZES = (200, 10_000, 500_000)  # on each side; the last has a point in every 0.01% of the distance
_POINTS_AT_ONCE = 1_000_000  # over all rows, which bounds the memory
_MOST_POINTS = 50_000_000  # of one grid, over all rows: some seconds
_FEW_ROWS = 8  # for which the second grid costs no more than their quadrature
_MOST_MODES = 8
_ZOOMS, _ZOOM_POINTS = 12, 17  # each zoom narrows a bracket eightfold
_MISSING = 1e-6  # a shortfall of mass that the rounding of a typed constant does not explain


def _heights(kernels: RowKernels, y: Matrix) -> Matrix:
    """Return the log-density at points of the shape (points, rows)."""
    return log_height(kernels.exact(0, y)[0])


def _grid(kernels: RowKernels, count: int, size: int) -> Matrix:
    """Return rising points for each row. The parameters are among them, since one is often a peak's place."""
    model = kernels.model
    low, high = model.support.low, model.support.high
    distances = np.geomspace(*_DISTANCES, size)
    points = np.clip(0.0, low, high) + np.r_[-distances, 0.0, distances]
    if np.isfinite(high - low):
        points = np.r_[points, np.linspace(low, high, size)]
    points = np.unique(np.clip(np.round(points) if model.support.whole else points, low, high))
    pairs = zip((model.predicts, *model.parameters), kernels.arguments, strict=False)
    natural = [LINKS[p.link].inverse(value) if p.value is None else value for p, value in pairs]
    own = np.clip([np.broadcast_to(value, count) for value in natural], low, high)
    own = np.round(own) if model.support.whole else own
    return np.sort(np.vstack([np.tile(points[:, np.newaxis], count), own]), axis=0)


def _peaks(kernels: RowKernels, count: int, size: int) -> Matrix:
    """Return the highest peaks of each row as (_MOST_MODES, rows), filled up with NaN."""
    y = _grid(kernels, count, size)
    rows = np.arange(count)
    heights = _heights(kernels, y)
    inner = heights[1:-1]
    scores = np.where((inner > heights[:-2]) & (inner >= heights[2:]), inner, -np.inf)
    best = np.argsort(-scores, axis=0)[:_MOST_MODES]
    is_peak = np.isfinite(scores[best, rows])
    own = kernels.take(np.broadcast_to(rows, best.shape)[is_peak])
    low, modes, high = (y[best + step, rows][is_peak] for step in range(3))
    width = np.maximum(modes - low, high - modes)
    peaks = np.arange(len(modes))
    for _ in range(_ZOOMS):
        finer = np.clip(modes + np.outer(np.linspace(-1, 1, _ZOOM_POINTS), width), low, high)
        finer = np.round(finer) if kernels.model.support.whole else finer
        modes = finer[np.argmax(_heights(own, finer), axis=0), peaks]
        width = width / (_ZOOM_POINTS // 2)
    result = np.full((_MOST_MODES, count), np.nan)
    result[: len(best)][is_peak] = modes
    return result


def modes_and_masses(kernels: RowKernels, count: int) -> tuple[Matrix, Vector]:
    """Return the modes as (modes, rows), filled up with NaN, and the whole mass that they account for."""
    modes = np.full((_MOST_MODES, count), np.nan)
    masses = np.zeros(count)
    for size in _GRID_SIZES:
        short = np.flatnonzero(masses < 1 - _MISSING)
        if not 0 < len(short) * size <= _MOST_POINTS:
            break
        for rows in np.array_split(short, min(len(short), len(short) * size // _POINTS_AT_ONCE + 1)):
            own = kernels.take(rows)
            endless = np.full(len(rows), np.inf)
            modes[:, rows] = _peaks(own, len(rows), size)
            masses[rows] = np.exp(-loss_between_cuts(own, -endless, endless, modes[:, rows]))
    return modes, masses


def modes_of_formula(kernels: RowKernels, count: int) -> Matrix:
    """Return the modes of a formula whose mass is not known, and so cannot show that one was missed."""
    size = _GRID_SIZES[1] if count <= _FEW_ROWS else _GRID_SIZES[0]
    return _peaks(RowKernels(kernels.model, kernels.arguments), count, size)


def modes_of_rows(kernels: RowKernels, count: int) -> Matrix:
    """Return the modes as (modes, rows), filled up with NaN. Rows that are alike are searched once."""
    distinct, places = distinct_rows([np.zeros(count), *filter(np.ndim, kernels.arguments)])
    plain = RowKernels(kernels.model, kernels.arguments)  # without any weight that a subclass adds
    return modes_and_masses(plain.take(distinct), len(distinct))[0][:, places]
