"""The numerical M-step that a textbook file's `em_step` takes where there is no closed form."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from derive.runtime.arrays import Matrix, Vector


def raise_bound(terms: Callable[[Vector], tuple[Vector, Vector, Vector]], G: Matrix, theta: Vector) -> Vector:
    """Return theta after Newton steps, each halved until it raises a sum over the rows.

    `terms(G @ theta)` gives each row's value, slope and curvature.
    """
    for _ in range(25):  # any gain will do for EM, so the steps need not converge
        value, slope, curvature = terms(G @ theta)
        weights = np.abs(curvature) if np.any(curvature) else slope**2  # positive, so the step points uphill
        step = np.linalg.lstsq((G.T * weights) @ G, G.T @ slope, rcond=None)[0]
        trials = (theta + step / 2**k for k in range(30))
        better = next((trial for trial in trials if terms(G @ trial)[0].sum() > value.sum()), None)
        if better is None:
            break
        theta = better
    return theta
