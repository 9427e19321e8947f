"""The distribution of y that a booster predicts."""

from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.distribution.fitted import FittedDistribution
from derive.runtime.intervals import critical_value


class BoostedDistribution(FittedDistribution):
    """A fitted distribution that takes the trees as the truth, since they have no standard errors."""

    def __init__(self, fitted: FittedDistribution) -> None:
        vars(self).update(vars(fitted))

    def prediction_interval(self, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return the quantiles between which a new y lies with this probability."""
        tail = special.ndtr(-critical_value(level))
        return self.ppf(tail), self.ppf(1 - tail)
