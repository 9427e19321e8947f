"""The links between a parameter's natural scale and the whole real line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.jets import Jet


@dataclass(frozen=True)
class Link:
    """A link function. `slope` is the derivative of `inverse`, so both take the link scale."""

    link: Callable[[Values], Values]
    inverse: Callable[[Values], Values]
    slope: Callable[[Values], Values]
    bend: Callable[[Values], Values]  # the second derivative of `inverse` over its first

    def jet(self, order: int, t: Values) -> Jet:
        """Return the parameter on its natural scale, with its derivatives in its link scale `t`."""
        slope = self.slope(t) if order else 0.0
        return Jet(self.inverse(t), [slope], [slope * self.bend(t)] if order == 2 else ())


LINKS = {
    "identity": Link(lambda value: value, lambda t: t, np.ones_like, np.zeros_like),
    "log": Link(np.log, np.exp, np.exp, np.ones_like),
    "logit": Link(
        special.logit,
        special.expit,
        lambda t: special.expit(t) * special.expit(-t),
        lambda t: -np.tanh(t / 2),
    ),
    "probit": Link(
        special.ndtri, special.ndtr, lambda t: np.exp(-t * t / 2) / np.sqrt(2 * np.pi), np.negative
    ),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda t: -np.expm1(-np.exp(t)),
        lambda t: np.exp(t - np.exp(t)),
        lambda t: -np.expm1(t),
    ),
    "inverse": Link(
        lambda value: np.divide(1.0, value),
        lambda t: np.divide(1.0, t),
        lambda t: -1 / t**2,
        lambda t: -2 / t,
    ),
}

DOMAIN_ENDS = {"real": (-np.inf, np.inf), "positive": (0.0, np.inf), "unit": (0.0, 1.0)}
