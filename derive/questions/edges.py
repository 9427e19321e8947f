"""Which parameters of a fit must go to an end of their domain, for it to become a smaller fit.

The negative binomial becomes the Poisson only as theta grows without bound, but the Weibull is the
exponential at a shape of 1. No model is known by name: each formula is evaluated near the ends.
"""

from collections.abc import Mapping

import numpy as np

from derive.integrations.modules import from_toml
from derive.runtime.arrays import Vector
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Parameter
from derive.runtime.result import Fit

_NEAR_ENDS = {"positive": (1e-7, 1e7), "unit": (1e-7, 1 - 1e-7)}
_AGREEMENT = 1e-4  # well above what is left of a limit that near its end
_USUAL_VALUES = {"real": 0.3, "positive": 1.3, "unit": 0.4}  # at which no formula simplifies
_WHOLE_Y, _OTHER_Y = np.array([0.0, 1.0, 3.0]), np.array([0.2, 0.7, 1.9])
_DATA_VALUE = 5.0  # whole and above each y, as a number of trials must be


@np.errstate(all="ignore")
def names_on_an_edge(smaller: Fit, larger: Fit) -> list[str]:
    """Return the estimates of `larger` that `smaller` puts at an end of their domain, or at a bound."""
    small = from_toml(smaller.spec).MODEL
    large = from_toml(larger.spec).MODEL
    free = {*smaller.names} - {*smaller.held}
    tested = [name for name in larger.names if name not in free and name not in larger.held]
    held = {name: value for name, value in (smaller.params | smaller.estimates).items() if name not in free}
    limits = _bounds(larger)

    def is_on_edge(name: str) -> bool:
        if name in held or name not in large.named:  # a coefficient that is left out is 0
            return held.get(name, 0.0) in limits.get(name, ())
        if small.has_class_scores or large.has_class_scores:  # whose kernels take no single y
            return False
        wanted = _profile(small, held)
        ends = [*_NEAR_ENDS.get(large.named[name].domain, ()), *filter(np.isfinite, limits.get(name, ()))]
        return any(_agree(_profile(large, held | {name: end}), wanted) for end in ends)

    return list(filter(is_on_edge, tested))


def _bounds(fit: Fit) -> dict[str, tuple[float, ...]]:
    """Return the lower and the upper bound of each name that has any."""
    if fit.bounds is None:
        return {}
    names = fit.names if fit.bounds.shape[1] == len(fit.names) else fit.names[fit.fit_intercept :]
    return dict(zip(names, map(tuple, fit.bounds.T), strict=False))


def _profile(model: Model, given: Mapping[str, float]) -> Vector:
    """Return the losses of three made-up rows, and any curve there. What is not given is usual."""

    def natural(parameter: Parameter) -> float:
        usual = _USUAL_VALUES[parameter.domain] if parameter.value is None else parameter.value
        return np.float64(given.get(parameter.name, usual))

    y = _WHOLE_Y if model.support.whole else _OTHER_Y
    others = [LINKS[p.link].link(natural(p)) if p.value is None else natural(p) for p in model.parameters]
    others += [np.full(len(y), _DATA_VALUE) for _ in model.data]
    losses = model.exact(0, y, np.full(len(y), _USUAL_VALUES["real"]), *others)[0]
    losses = losses + (0.0 if model.constant is None else model.constant(y, *others))
    if model.curve is None:
        return np.asarray(losses)
    columns = [_OTHER_Y] * len(model.curve.columns)
    return np.r_[losses, model.curve.kernel(0, *columns, *map(natural, model.curve.coefficients))[0]]


def _agree(first: Vector, second: Vector) -> bool:
    """Tell whether two profiles are alike, in the rows that lie in the support."""
    if first.shape != second.shape or not np.isfinite(second).any():
        return False
    return np.allclose(first, second, rtol=_AGREEMENT, atol=_AGREEMENT, equal_nan=True)
