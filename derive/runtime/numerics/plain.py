"""Plain helpers for files in the textbook style, which favour being read over being fast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, optimize

from derive.runtime.arrays import Vector


def flat(values: ArrayLike) -> Vector:
    """Return shape (m,), lest a column broadcast to (m, m)."""
    return np.asarray(values, dtype=float).ravel()


def integral_of(f: Callable[[float], float], low: float, high: float, peaks: Sequence[float]) -> float:
    """Return the integral of f, in pieces that widen away from its peaks, so that quad misses none."""
    distances = np.array([0.0, *np.logspace(-6, 20, 14)])
    cuts = np.unique([[peak - distances, peak + distances] for peak in peaks])
    total = 0.0
    for start, stop in pairwise([low, *cuts[(cuts > low) & (cuts < high)], high]):
        # full_output silences the warnings about pieces that hold no mass.
        total += integrate.quad(f, start, stop, epsabs=0, epsrel=1e-10, full_output=True)[0]
    return total


def root_of(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    """Return the x at which a rising function meets a target, or the end of (low, high) that is nearest."""
    if np.isnan(target):
        return np.nan
    first, last = np.nextafter(low, high), np.nextafter(high, low)
    start = np.clip(0.0, first, last)
    for width in np.logspace(0, 300, 301):  # widen the bracket until it holds the root
        left = max(first, start - width)
        right = min(last, start + width)
        if rising(left) <= target <= rising(right) and np.isfinite(target):
            return optimize.brentq(lambda x: rising(x) - target, left, right, xtol=1e-300, maxiter=5000)
    return low if target < rising(start) else high
