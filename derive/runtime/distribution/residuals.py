"""Quantile residuals (Dunn and Smyth, 1996): N(0, 1) under the right model, whatever its density."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.distribution.law import RowLaw, score_of_tails


@np.errstate(all="ignore")
def quantile_residuals(law: RowLaw, y: Vector, censored: Any = None) -> Vector:
    """Return the normal score of each y. A count or a censored row gets a seeded draw from its range."""
    low, high = y - 1 if law.kernels.model.support.whole else np.nextafter(y, -np.inf), y
    if censored is not None:
        low = np.select([censored == "left", censored == "right"], [-np.inf, y], low)
        high = np.where(censored == "right", np.inf, y)
    fraction = np.random.default_rng(0).uniform(size=len(y))
    below, above = (
        np.logaddexp(at_low + np.log1p(-fraction), at_high + np.log(fraction))
        for at_low, at_high in zip(law.log_tails(low), law.log_tails(high), strict=True)
    )
    return score_of_tails(below, above)
