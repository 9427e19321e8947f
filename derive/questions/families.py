"""Whether one fit's family can become another's, whatever each calls its parameters.

The smaller family gives the losses of some made-up rows, and the larger one's are fitted to them.
"""

import numpy as np
from scipy import optimize

from derive.integrations.modules import from_toml
from derive.questions.edges import NEAR_ENDS, USUAL_VALUES, bounds_by_name
from derive.runtime.arrays import Vector
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Parameter, Support
from derive.runtime.result import Fit
from derive.runtime.stages.numeric_mass import RowKernels

_DATA_VALUE = 5.0  # whole and not below any y, as a number of trials must be
_ETAS = np.array([0.3, 1.2, 2.6])  # positive, for a link that does not keep its parameter so
_DISTANCES = np.array([0.2, 0.5, 0.9, 1.4, 2.1, 3.2])  # of y from an end of its support
_SAME_LOSS = 1e-3  # above what is left of a slow limit, and far below the gap between two families
_RANDOM_STARTS = 4
_MOST_STEPS = 300  # a limit is approached along a curved valley


def _values_of_y(first: Support, second: Support) -> Vector:
    low = max(first.low, second.low)
    high = min(first.high, second.high)
    if first.whole:
        return np.minimum(low + np.arange(_DATA_VALUE + 1), high)
    if np.isfinite(high - low):
        return np.linspace(low, high, 2 * len(_DISTANCES))[1:-1]
    return high - _DISTANCES if np.isfinite(high) else max(low, -1.0) + _DISTANCES


def _is_estimated(fit: Fit, parameter: Parameter) -> bool:
    is_regressed = parameter.name not in fit.params
    return is_regressed or (parameter.name in fit.names and parameter.name not in fit.held)


def _usual_arguments(fit: Fit, model: Model) -> Vector:
    """Return what a kernel takes after eta: a usual value for each estimate, no two of them equal."""
    arguments = []
    for place, parameter in enumerate(model.parameters):
        usual = USUAL_VALUES[parameter.domain] * (1 + place / 17)
        value = np.float64(usual if _is_estimated(fit, parameter) else fit.params[parameter.name])
        arguments.append(LINKS[parameter.link].link(value) if parameter.value is None else value)
    return np.r_[arguments, np.full(len(model.data), _DATA_VALUE)]


@np.errstate(all="ignore")
def family_edges(smaller: Fit, larger: Fit) -> list[str] | None:
    """Return the parameters that must go to an end or a bound, for one family and link to become the other.

    Return None if no values were found at which it does. Classes are not tried.
    """
    small, large = (from_toml(fit.spec).MODEL for fit in (smaller, larger))
    if smaller.spec == larger.spec or small.target or large.target or small.support.signed:
        return []
    has_line = bool(np.size(smaller.coef)) and not (small.curve or large.curve)  # so that the link matters
    grid = np.meshgrid(_values_of_y(small.support, large.support), _ETAS if has_line else _ETAS[0])
    y, eta = map(np.ravel, grid)
    wanted = RowKernels(small, [eta, *_usual_arguments(smaller, small)]).exact(0, y)[0]
    y, eta, wanted = (values[np.isfinite(wanted)] for values in (y, eta, wanted))
    if not len(y):  # a support that moves has left them all out
        return []
    usual = _usual_arguments(larger, large)
    free = [place for place, parameter in enumerate(large.parameters) if _is_estimated(larger, parameter)]

    def misses(x: Vector) -> Vector:
        """`x` has an intercept and a slope that map one eta to the other, and then the free parameters."""
        others = usual.copy()
        others[free] = x[2:]
        losses = RowKernels(large, [x[0] + x[1] * eta, *others]).exact(0, y)[0]
        return np.arctan(np.nan_to_num(losses - wanted, nan=np.inf))

    def agrees(x: Vector) -> bool:
        return bool(np.all(np.abs(misses(x)) < _SAME_LOSS))

    starts = [np.r_[0.0, slope, usual[free]] for slope in (1, -1)]
    starts += list(np.random.default_rng(0).normal(size=(_RANDOM_STARTS, 2 + len(free))))
    found = (optimize.least_squares(misses, start, x_scale="jac", max_nfev=_MOST_STEPS).x for start in starts)
    if (match := next(filter(agrees, found), None)) is None:
        return None

    def agreeing_ends(at: int, parameter: Parameter) -> int:
        bounds = filter(np.isfinite, bounds_by_name(larger).get(parameter.name, ()))
        link = LINKS[parameter.link].link
        ends = list(map(link, bounds))
        if parameter.domain in NEAR_ENDS:
            low, high = map(link, NEAR_ENDS[parameter.domain])
            ends += [min(low, match[at]), max(high, match[at])]
        return sum(agrees(np.r_[match[:at], end, match[at + 1 :]]) for end in ends)

    estimated = [large.parameters[place] for place in free]
    counts = {parameter: agreeing_ends(at, parameter) for at, parameter in enumerate(estimated, 2)}
    # One that may go to either end belongs to a term that has vanished, or acts only beyond these rows.
    if shares := [p.name for p, count in counts.items() if count > 1 and p.domain == "unit"]:
        return shares
    spans_support = np.isfinite(large.support.high - large.support.low)
    return [p.name for p, count in counts.items() if count == 1 or (count and spans_support)]
