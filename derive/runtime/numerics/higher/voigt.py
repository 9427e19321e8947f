"""The Voigt profile, and the integrals that are its derivatives.

The profile is the real part of M_0, where pi M_n is the integral over t > 0 of
t^n exp(-(gamma - i x) t - sigma^2 t^2 / 2). So a derivative in x multiplies M_(n+1) by i, one in gamma
multiplies it by -1, and one in sigma multiplies M_(n+2) by -sigma. Integration by parts gives

    sigma^2 M_(n+1) = n M_(n-1) - (gamma - i x) M_n,   with 1/pi as the first term at n = 0.

Near the peak this is run upwards from Faddeeva's function. Further out that cancels, so it is run downwards.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from derive.runtime.arrays import Values, Vector

Complex = NDArray[np.complexfloating]

_HIGHEST_MOMENT = 4  # which the second derivative in sigma needs
# In units of sigma. Beyond either, the continued fraction has full precision at the depth below.
_FAR_DISTANCE = 10.0
_WIDE_GAMMA = 3.0
_FRACTION_DEPTH = 60
_NARROW_GAMMA = 1e-3  # in units of sigma; above it, the Gaussian wing is lost beside the Lorentzian one
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def voigt(x: Values, sigma: Values, gamma: Values) -> Values:
    """Return the convolution of a normal density and a Cauchy one. The sign of sigma plays no part."""
    return special.voigt_profile(x, np.abs(sigma), gamma)


def _upwards(rate: Complex, sigma: Vector, first: Complex, source: float) -> Complex:
    """Return the terms (5, rows) of the recurrence from M_0 = `first`, with `source` in the place of 1/pi."""
    moments = [first, (source - rate * first) / sigma / sigma]
    for n in range(1, _HIGHEST_MOMENT):
        moments.append((n * moments[n - 1] - rate * moments[n]) / sigma / sigma)
    return np.array(moments)


def _downwards(rate: Complex, sigma: Vector) -> Complex:
    """Return the moments (5, rows) less any Gaussian wing, from a continued fraction for their ratios."""
    ratios = [np.zeros_like(rate)]
    for n in range(_FRACTION_DEPTH, -1, -1):
        ratio = (n or 1 / math.pi) / (rate + sigma * (sigma * ratios[0]))
        ratios = [ratio, *ratios[:_HIGHEST_MOMENT]]
    return np.cumprod(ratios, axis=0)


def voigt_moments(x: Values, sigma: Values, gamma: Values) -> tuple[Values, ...]:
    """Return the real and the imaginary part of M_0, and then those of M_1 to M_4."""
    rate, width = np.broadcast_arrays(gamma - 1j * x, np.abs(sigma))
    moments = np.empty((_HIGHEST_MOMENT + 1, *rate.shape), dtype=complex)
    scaled = rate / width
    near = (np.abs(scaled) < _FAR_DISTANCE) & (scaled.real < _WIDE_GAMMA)
    first = special.erfcx(scaled[near] / math.sqrt(2)) / (_ROOT_TWO_PI * width[near])
    moments[:, near] = _upwards(rate[near], width[near], first, 1 / math.pi)
    moments[:, ~near] = _downwards(rate[~near], width[~near])
    # The fraction lacks the Gaussian wing. Past gamma = 0, where a search may step, it counts twice.
    wing = ~near & (scaled.real < _NARROW_GAMMA) & np.isfinite(scaled)
    times = np.where(scaled[wing].real < -_NARROW_GAMMA, 2.0, 1.0)
    first = times * np.exp(scaled[wing] ** 2 / 2) / (_ROOT_TWO_PI * width[wing])
    moments[:, wing] += _upwards(rate[wing], width[wing], first, 0.0)
    return tuple(part for moment in moments for part in (moment.real, moment.imag))
