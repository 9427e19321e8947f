"""The logarithm of log(1 + k z)/k, which the lower tail of a generalized Pareto law needs."""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.numerics.special import LARGEST_EXPONENT, log1p_over_exp, saturation


def log_of_log1p_over(k: Values, t: Values) -> tuple[Values, ...]:
    """Return the logarithm of `log1p_over` at z = exp(t), with its gradient and Hessian in k and t."""
    floored = np.maximum(t, -LARGEST_EXPONENT / 2)  # further down it is t, and its derivatives are constant
    value, by_k, by_k_twice = (log1p_over_exp(1.0, floored, k, n) for n in range(3))
    by_t = saturation(1.0, floored, k)
    d_k = by_k / value
    d_t = by_t / value
    second = by_k_twice / value - d_k**2, -d_t * (by_t + d_k), d_t * (1 - k * by_t - d_t)
    return np.log(value) + (t - floored), d_k, d_t, *second
