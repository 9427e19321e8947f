"""Which estimates of a fit must go to a bound or an end of their domain, for it to become a smaller fit.

No model is known by name: a curve is evaluated near the ends. The parameters of a family are in families.py.
"""

from collections.abc import Mapping

import numpy as np

from derive.integrations.modules import from_toml
from derive.runtime.arrays import Vector
from derive.runtime.model import Curve
from derive.runtime.result import Fit

NEAR_ENDS = {"positive": (1e-7, 1e7), "unit": (1e-7, 1 - 1e-7)}
_AGREEMENT = 1e-4  # well above what is left of a limit that near its end
USUAL_VALUES = {"real": 0.3, "positive": 1.3, "unit": 0.4}  # at which no formula simplifies
_COLUMN = np.array([0.2, 0.7, 1.9])


@np.errstate(all="ignore")
def names_on_an_edge(smaller: Fit, larger: Fit) -> list[str]:
    """Return the estimates of `larger` that `smaller` puts at an end of their domain, or at a bound."""
    small = from_toml(smaller.spec).MODEL
    large = from_toml(larger.spec).MODEL
    free = {*smaller.names} - {*smaller.held}
    tested = [name for name in larger.names if name not in free and name not in larger.held]
    held = {name: value for name, value in (smaller.params | smaller.estimates).items() if name not in free}
    limits = bounds_by_name(larger)

    def is_on_edge(name: str) -> bool:
        if name in held or name not in large.named:  # a coefficient that is left out is 0
            return held.get(name, 0.0) in limits.get(name, ())
        if small.curve is None or large.curve is None or large.named[name] not in large.curve.coefficients:
            return False
        wanted = _profile(small.curve, held)
        ends = [*NEAR_ENDS.get(large.named[name].domain, ()), *filter(np.isfinite, limits.get(name, ()))]
        return any(_agree(_profile(large.curve, held | {name: end}), wanted) for end in ends)

    return list(filter(is_on_edge, tested))


def bounds_by_name(fit: Fit) -> dict[str, tuple[float, ...]]:
    """Return the lower and the upper bound of each name that has any."""
    if fit.bounds is None:
        return {}
    names = fit.names if fit.bounds.shape[1] == len(fit.names) else fit.names[fit.fit_intercept :]
    return dict(zip(names, map(tuple, fit.bounds.T), strict=False))


def _profile(curve: Curve, given: Mapping[str, float]) -> Vector:
    """Return a curve in three made-up rows. What is not given is usual."""
    usual = {p.name: USUAL_VALUES[p.domain] if p.value is None else p.value for p in curve.coefficients}
    coefficients = (np.float64(given.get(name, value)) for name, value in usual.items())
    return np.asarray(curve.kernel(0, *[_COLUMN] * len(curve.columns), *coefficients)[0])


def _agree(first: Vector, second: Vector) -> bool:
    """Tell whether two profiles are alike, in the rows where they are defined."""
    if first.shape != second.shape or not np.isfinite(second).any():
        return False
    return np.allclose(first, second, rtol=_AGREEMENT, atol=_AGREEMENT, equal_nan=True)
