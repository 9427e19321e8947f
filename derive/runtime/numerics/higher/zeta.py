"""The logarithm of Hurwitz's zeta function, by the Euler-Maclaurin formula."""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values
from derive.runtime.numerics.higher.log_sums import by_method, log_of_sum

_ZETA_TERMS, _ZETA_CORRECTIONS = 20, 8  # the remainder is below 1e-17 of the sum for every s and q
_LOG_LARGEST_POWER = 300.0  # its square is still a double, and any later term has long vanished


def _euler_maclaurin(t: Matrix, log_q: Matrix) -> list[Values]:
    """Each term is factor(t) * (1 + k/q)^-s * (q + k)^n: the first of the series, its integral, the rest."""
    excess = np.exp(np.minimum(t, _LOG_LARGEST_POWER))
    j = np.arange(1, _ZETA_CORRECTIONS + 1)
    k = np.minimum(np.arange(_ZETA_TERMS + 2 + len(j)), _ZETA_TERMS)
    n = np.r_[np.zeros(_ZETA_TERMS + 1), 1, 1 - 2 * j]
    weights = np.r_[
        np.ones(_ZETA_TERMS), 0.5, 1, special.bernoulli(2 * j[-1])[2::2] / special.gamma(2 * j + 1)
    ]
    rising = excess + np.arange(1, 2 * j[-1])  # s, s + 1, ...

    def factor(of_integral: Values, of_rising: Matrix) -> Matrix:
        first = np.zeros((len(t), _ZETA_TERMS + 1))
        return np.hstack([first, of_integral + 0 * t, np.cumsum(of_rising, axis=1)[:, ::2]])

    log_k = np.log(k)
    log_ratio = np.logaddexp(0.0, log_k - log_q)
    of_k, of_q = special.expit(log_k - log_q), special.expit(log_q - log_k)  # their shares of q + k
    s = 1 + excess
    share = excess / rising
    logs = np.log(np.abs(weights)) + factor(-t, np.log(rising)) - s * log_ratio + n * (log_q + log_ratio)
    first = [factor(-1.0, share) - excess * log_ratio, s * of_k + n * of_q]
    second = [factor(0.0, share * (1 - share)) - excess * log_ratio, excess * of_k, (n - s) * of_k * of_q]
    return log_of_sum(logs, first, second, np.sign(weights))


def log_scaled_zeta(t: Values, log_q: Values) -> tuple[Values, ...]:
    """Return log(q^s zeta(s, q)) at s = 1 + exp(t), with derivatives in t and log(q)."""
    return by_method(t, log_q, (np.isfinite(t + log_q), _euler_maclaurin))
