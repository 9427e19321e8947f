"""Integrals of a density for the checker of derivations, to about twelve digits."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from mpmath import mp, mpf
from scipy import integrate

Integrand = Callable[[Any], Any]
_PANELS = (0, 1, 2, 4, 7, 11, 16, 24, 40, 70, 130, 250, 500, 1000, 2000, 4000)  # x^-0.99 needs them all
_FAR_PANELS = tuple(10.0**k for k in range(4, 50))  # for a tail that falls as a power of log x
_TOLERANCE = 1e-12  # of one panel; near the best that quadrature in doubles can do
_NEGLIGIBLE = 1e-14  # relative to the integral so far
_LEAST_DEPTH = 24  # in log distance: mass may hide this close to a finite end
_MOST_TERMS = 500  # after so many, the formula's first correction leaves twelve digits
_TINY_STEP = 1e-9  # over which the midpoint rule is better than doubles


def _towards(f: Integrand, start: mpf, end: mpf) -> mpf:
    """Integrate between a plain point and an end that may be singular or infinite, in log distance."""
    scale = mp.sign(end) * max(1, abs(start)) if mp.isinf(end) else start - end

    def stretched(s: float) -> float:
        step = scale * mp.exp(s if mp.isinf(end) else -s)
        at = start + step - scale if mp.isinf(end) else end + step
        return 0.0 if at == end else float(mp.re(f(at)) * abs(step))

    whole = 0.0
    for low, high in pairwise(_PANELS + _FAR_PANELS):
        tolerances = {"epsabs": _NEGLIGIBLE * abs(whole), "epsrel": _TOLERANCE}
        part = integrate.quad(stretched, low, high, **tolerances, full_output=True)[0]
        whole += part
        if abs(part) <= _NEGLIGIBLE * abs(whole) and (low >= _LEAST_DEPTH or (whole and mp.isinf(end))):
            break
    return mp.mpf(whole)


def series_sum(f: Integrand, first: mpf, last: mpf) -> mpf:
    """Sum over whole numbers. An endless sum that is slow to settle is finished by Euler-Maclaurin."""
    if mp.isfinite(last):
        return mp.fsum(f(first + k) for k in range(int(last - first) + 1))
    whole = mp.zero
    for k in range(_MOST_TERMS):
        whole += (term := f(first + k))
        small = _NEGLIGIBLE**2 * abs(whole)
        if abs(term) < small and abs(f(first + k + 1)) < small:  # a score may pass through 0
            return whole
    middle = first + _MOST_TERMS - mp.mpf(1) / 2
    return whole + _towards(f, middle, mp.inf) + (f(middle + 0.5) - term) / 24


class Antiderivative:
    """The integral of one function between any two points. It remembers the points that it has reached."""

    def __init__(self, f: Integrand, break_points: Sequence[Any]) -> None:
        self.f = f
        self.break_points = break_points
        self.known: dict[Any, Any] = {}

    def _between(self, low: mpf, high: mpf) -> mpf:
        points = sorted({low, high, *(point for point in self.break_points if low < point < high)})
        if points == [-mp.inf, mp.inf]:
            points.insert(1, mp.zero)
        whole = mp.zero
        for a, b in pairwise(points):
            if b - a < _TINY_STEP:  # the step of a finite difference, which needs every digit
                whole += (b - a) * self.f((a + b) / 2)
            else:
                middle = b - 1 if mp.isinf(a) else a + 1 if mp.isinf(b) else (a + b) / 2
                whole += _towards(self.f, middle, a) + _towards(self.f, middle, b)
        return whole

    def at(self, point: mpf) -> mpf:
        if point not in self.known:
            near = min(self.known, key=lambda other: (abs(other - point), abs(other)), default=point)
            low, high = sorted((near, point))
            gap = self._between(low, high) if low < high else mp.zero
            self.known[point] = self.known.get(near, 0) + (gap if near < point else -gap)
        return self.known[point]

    def __call__(self, low: mpf, high: mpf) -> mpf:
        return -self.at(low) + self.at(high)
