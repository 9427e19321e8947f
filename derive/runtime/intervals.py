"""Wald intervals and tests, with what a small sample asks of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.links import LINKS


def critical_value(level: float, df: float = np.inf) -> float:
    """Return how many standard errors a two-sided interval reaches: Student's t, or the normal quantile."""
    if not 0 < level < 1:
        raise ValueError(f"level must be strictly between 0 and 1, not {level}")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if np.isinf(df) else special.stdtrit(df, tail))


@dataclass(frozen=True, eq=False)
class Correction:
    """For each estimate: on its link scale, the interval is estimate + shift +- t(df) * stretch * error."""

    df: Vector  # infinite for a normal interval
    stretch: Vector
    shift: Vector


class Estimate(NamedTuple):
    """A coefficient, or a parameter on its natural scale."""

    value: float
    se: float  # NaN where there is none
    parameter: str | None = None  # its name, if it is a parameter
    df: float = np.inf
    stretch: float = 1.0
    shift: float = 0.0

    def interval(self, level: float, link_name: str) -> Vector:
        """Return both ends, made on the link scale and so inside the domain."""
        if self.se == 0:
            return np.array([self.value, self.value])
        link = LINKS[link_name]
        centre = link.link(self.value)
        half = critical_value(level, self.df) * self.stretch * self.se / link.slope(centre)
        return np.asarray(link.inverse(centre + self.shift + np.array([-half, half])))

    def wald_test(self) -> tuple[float, float]:
        """Return the statistic and the two-sided p-value for a coefficient of zero."""
        statistic = (self.value + self.shift) / (self.stretch * self.se)
        below = -abs(statistic)
        return statistic, 2 * (special.ndtr(below) if np.isinf(self.df) else special.stdtr(self.df, below))
