"""A typed prior or penalty as a term of the mean loss. Only a module that has one names this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.model import Prior

BESIDE_ZERO = 1e-100  # stands for 0, so that a kernel takes the case on its right; its cube is still a double


@dataclass(frozen=True, eq=False)
class PriorPenalty:
    """-log prior(w) / m, as constant + rate*|w| + ridge/2*w^2, or with a smooth remainder for the ridge."""

    prior: Prior
    parameters: Sequence[Values]
    size: float  # m

    @cached_property
    def at_zero(self) -> tuple[float, ...]:
        """The value, the slope and the curvature, just to the right of 0."""
        terms = self.prior.terms(2, np.float64(BESIDE_ZERO), *self.parameters)
        return tuple(float(term) / self.size for term in terms)

    @cached_property
    def rate(self) -> float:
        """Half the jump of the slope at 0."""
        return 0.0 if self.prior.rate is None else float(self.prior.rate(*self.parameters)) / self.size

    @property
    def ridge(self) -> float:
        """The curvature, if that is all that is left beside the rate."""
        return self.at_zero[2] if self.prior.elastic else 0.0

    def remainder(self, w: Vector) -> tuple[Vector, Vector, Vector]:
        """Return what the constant and the rate leave, with its two derivatives."""
        w = np.where(w == 0, BESIDE_ZERO, w)
        value, slope, curvature = (term / self.size for term in self.prior.terms(2, w, *self.parameters))
        rest = value - self.at_zero[0] - self.rate * np.abs(w)
        return rest, slope - self.rate * np.sign(w), curvature + np.zeros_like(w)


def prior_penalty(prior: Prior, parameters: Sequence[Values], size: float) -> PriorPenalty:
    """Return a prior at these settings, as a term of the mean loss of `size` rows."""
    penalty = PriorPenalty(prior, parameters, size if prior.bayesian else 1)
    if not np.isfinite([*penalty.at_zero, penalty.rate]).all():
        raise ValueError(
            "with these settings, the penalty or prior, or a derivative of it, is not finite at w = 0"
        )
    if penalty.rate < 0 or penalty.ridge < 0:
        raise ValueError("with these settings, the prior grows away from w = 0, or the penalty falls")
    return penalty
