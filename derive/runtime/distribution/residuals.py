"""Quantile residuals (Dunn and Smyth, 1996): N(0, 1) under the right model, whatever its density."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import CENSORING
from derive.runtime.data.ranges import HIGH_END, LOW_END, SEEN_ABOVE, SEEN_UP_TO
from derive.runtime.distribution.law import RowLaw, score_of_tails
from derive.runtime.numerics.special import log1mexp


def _log_between(first: tuple[Vector, Vector], second: tuple[Vector, Vector]) -> Vector:
    """Return the log of the mass between two points, each given as the logs of its two tails."""
    is_upper = first[1] < second[0]
    outer, inner = np.where(is_upper, first[1], second[0]), np.where(is_upper, second[1], first[0])
    return np.where(outer > inner, outer + log1mexp(outer - inner), -np.inf)


def quantile_residuals(law: RowLaw, columns: Mapping[str, Any]) -> Vector:
    """Return the normal score of each row of `range_columns`, under the law that truncation leaves.

    A count or a censored row gets a seeded draw from its range.
    """
    y = columns["y"]
    low = y - 1 if law.kernels.model.support.whole else np.nextafter(y, -np.inf)
    high = y
    if CENSORING in columns:
        is_exact = columns[CENSORING] == 0
        low, high = np.where(is_exact, low, columns[LOW_END]), np.where(is_exact, high, columns[HIGH_END])
    fraction = np.random.default_rng(0).uniform(size=len(y))
    with np.errstate(all="ignore"):
        below, above = (
            np.logaddexp(at_low + np.log1p(-fraction), at_high + np.log(fraction))
            for at_low, at_high in zip(law.log_tails(low), law.log_tails(high), strict=True)
        )
        if SEEN_ABOVE not in columns:
            return score_of_tails(below, above)
        first, last = law.log_tails(columns[SEEN_ABOVE]), law.log_tails(columns[SEEN_UP_TO])
        seen = _log_between(first, last)
        own = (below, above)
        return score_of_tails(_log_between(first, own) - seen, _log_between(own, last) - seen)
