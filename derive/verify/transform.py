"""An emitted transform against its typed formula, in mpmath."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, takewhile
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.symbolic.probes import trial_values
from derive.symbolic.transform import TransformDerivation
from derive.verify.closed_forms import named_floats, place_in_words, typed_value
from derive.verify.findings import Finding

_CHECKED_SCORE = 8  # accuracy is documented out to here
_SCORES = np.arange(-_CHECKED_SCORE, _CHECKED_SCORE + 1) + 0.01  # off the median, which may be a kink
_LARGEST_SCORE = 9  # a score beyond those asked for comes from an x that was rounded to an end
_LARGEST_CUT_SCORE = 11  # a split point further out has no mass around it that matters
_LARGEST_LOG = 690  # of |x|, short of the limits of a double
_TINY = 1e-300  # keeps a divisor off 0
_SMALLEST_TAIL = 1e-30  # keeps the scale of an integral off 0
_INTEGRAL_TOLERANCE = 1e-13  # relative, and far within those of the checks
_NEGLIGIBLE = 1e-14  # of an integrand, beside the size of its integral
_SCORE_ROUNDING = 1e-12  # of z, which an inverse cannot undo
_SAME_VALUE = 1e-25  # relative, between two precisions: neither has lost a digit that a double holds
_FLATTEST_SLOPE = 1e-9  # where a map is flatter, its inverse is ill-conditioned
_EMPIRICAL_TOLERANCE = 1e-14  # rounding alone
_DIGITS = (40, 100, 400)
_TOLERANCES = {"transform": 1e-8, "inverse": 1e-7, "log-Jacobian": 1e-6, "density": 1e-8}
Errors = Iterator[tuple[str, Vector, Vector]]  # a check, some values of x, and its error at each
Formula = Callable[[Any], mpmath.mpf]


def _integral(density: Formula, a: float, b: float, size: float) -> mpmath.mpf:
    """Integrate to relative accuracy, given the rough size of the result; in log |x|, if 0 lies outside."""

    def scaled(s: mpmath.mpf) -> mpmath.mpf:
        if np.sign(a) != np.sign(b):
            return _finite(density(a + (b - mpmath.mpf(a)) * s)) * (b - mpmath.mpf(a)) / size
        x = a * (mpmath.mpf(b) / a) ** s
        return _finite(density(x)) * x * mpmath.log(mpmath.mpf(b) / a) / size

    value, error = mpmath.quad(scaled, [0, 1], maxdegree=4, error=True)
    return size * (value if error < _INTEGRAL_TOLERANCE else mpmath.quad(scaled, [0, 1], maxdegree=7))


def _tail(density: Formula, x: float, end: float, width: float, size: float) -> mpmath.mpf:
    """Integrate out to an end, in the log of the distance. `width` is the rough width of an endless tail."""

    def scaled(t: mpmath.mpf) -> mpmath.mpf:
        if np.isinf(end):
            step = np.sign(end) * width
            return _finite(density(x + step * mpmath.expm1(t))) * width * mpmath.exp(t) / size
        with mpmath.extradps(int(t / 2) if end else 0):
            step = (mpmath.mpf(x) - end) * mpmath.exp(-t)
            return _finite(density(end + step)) * abs(step) / size

    cuts: list[float] = [
        0,
        *takewhile(lambda t: scaled(mpmath.mpf(t) / 4) > _NEGLIGIBLE, (1, 4, 16, 64, 256, 1024, 4096)),
    ]
    if len(cuts) == 1:
        cuts.append(0.25)
    return size * mpmath.quad(scaled, cuts, maxdegree=4, method="gauss-legendre")


def _finite(value: mpmath.mpf) -> mpmath.mpf:
    return value if mpmath.isfinite(value) else mpmath.mpf(0)


def true_scores(density: Formula, column: Any, x: Vector) -> Vector:
    """Return the scores of some points, by integrating the typed formula between them."""
    low, high = column.support.low, column.support.high
    depths = np.abs(column.forward(column.breakpoints))
    cuts = np.unique(np.r_[x, column.breakpoints[(depths < _LARGEST_CUT_SCORE) | np.isinf(depths)]])
    tails = special.ndtr(-np.abs(column.forward(cuts))) + _SMALLEST_TAIL
    widths = tails / column.pdf(cuts).clip(_TINY)
    inner = [_integral(density, a, b, max(tails[i : i + 2])) for i, (a, b) in enumerate(pairwise(cuts))]
    first, last = (_tail(density, cuts[i], end, widths[i], tails[i]) for i, end in ((0, low), (-1, high)))
    masses = [first, *inner, last]
    below = np.array([float(sum(masses[:i]) / sum(masses)) for i in np.searchsorted(cuts, x) + 1])
    above = np.array([float(sum(masses[i:]) / sum(masses)) for i in np.searchsorted(cuts, x) + 1])
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def _inverse_errors(column: Any, x: Vector, z: Vector) -> Vector:
    """Return the relative errors, less what the rounding of z accounts for where the transform is flat."""
    slack = _SCORE_ROUNDING * (1 + np.exp(-column.log_slope(x)))
    return np.maximum(np.abs(column.backward(z) - x) - slack, 0) / np.maximum(np.abs(x), _TINY)


def _with_enough_digits(formula: Formula, x: Vector) -> Formula:
    """Return the formula at a precision that outlasts its own cancellation at x, as in 1 - exp(-x^4)."""

    def at_digits(digits: int, at: Any) -> mpmath.mpf:
        with mpmath.workdps(max(digits, mpmath.mp.dps)):
            return formula(mpmath.mpf(at))

    for digits in _DIGITS:
        if all(mpmath.almosteq(at_digits(digits, at), at_digits(2 * digits, at), _SAME_VALUE, 0) for at in x):
            break
    return partial(at_digits, digits)


def _density_errors(formula: Formula, family: Any, params: dict[str, float], quick: bool) -> Errors:
    column = family.column(params=params)
    x = column.backward(_SCORES)
    in_range = (np.abs(column.forward(x)) < _LARGEST_SCORE) & (np.abs(np.log(np.abs(x))) < _LARGEST_LOG)
    x = x[in_range & ~np.isin(x, column.breakpoints)]
    formula = _with_enough_digits(formula, np.r_[x[:1], x[-1:]])
    log_typed = np.array([float(mpmath.log(formula(mpmath.mpf(at)))) for at in x])
    gaps = column.typed_log_density(x) - log_typed  # all alike, and not 0 if the mass was divided out
    yield "density", x, np.abs(gaps - np.median(gaps))
    z = column.forward(x)
    if not quick:
        scale = mpmath.exp(np.median(gaps) - column.log_mass)  # the tolerances are for a mass of about 1
        z, emitted = true_scores(lambda at: scale * formula(at), column, x), z
        yield "transform", x, np.abs(emitted - z)
        log_slopes = log_typed + np.median(gaps) - column.log_mass + z**2 / 2 + np.log(2 * np.pi) / 2
        yield "log-Jacobian", x, np.abs(column.log_slope(x) - log_slopes)
    yield "inverse", x, _inverse_errors(column, x, z)


def _map_errors(formula: Formula, family: Any, params: dict[str, float], quick: bool) -> Errors:
    low, *_, high = map(float, family.partition(*family.in_order(params)))
    steps = np.array([1e-3, 0.13, 0.7, 1.9, 6.1, 40])
    x = low + steps if np.isfinite(low) else np.r_[-steps[::-1], steps] + min(high - 41, 0)
    x = low + (high - low) * steps / (1 + steps) if np.isfinite(high - low) else x
    slopes = np.array([float(mpmath.diff(formula, at)) for at in x])
    x = x[slopes > _FLATTEST_SLOPE]
    slopes = slopes[slopes > _FLATTEST_SLOPE]
    if len(x):
        middle = len(x) // 2
        column = family.column(params=params, centre=x[middle])
        inside = (x > column.support.low) & (x < column.support.high)
        z = np.array([float(formula(at) - formula(x[middle])) for at in x]) / slopes[middle]
        x = x[inside]
        z = z[inside]
        log_slopes = np.log(slopes / slopes[middle])[inside]
        yield "transform", x, np.abs(column.forward(x) - z) / np.maximum(np.abs(z), 1)
        yield "log-Jacobian", x, np.abs(column.log_slope(x) - log_slopes)
        yield "inverse", x, _inverse_errors(column, x, z)


def _check_empirical(module: ModuleType) -> list[Finding]:
    x = np.array([3.0, -1.0, 3.0, 8.0, 0.5])
    exact = [float(mpmath.sqrt(2) * mpmath.erfinv(2 * (rank - 0.5) / 5 - 1)) for rank in (3.5, 1, 3.5, 5, 2)]
    fitted, _ = module.TRANSFORM.fit_quietly(x)
    error = np.abs(fitted.transform(x) - exact).max()
    return [
        Finding(
            "transform",
            bool(error < _EMPIRICAL_TOLERANCE),
            f"the scores of a sample with a tie are within {error:.0e}",
        )
    ]


@np.errstate(all="ignore")
def check_transform(derivation: TransformDerivation, module: ModuleType, quick: bool) -> list[Finding]:
    """Check the module out to |z| = 8, at a few values of its parameters. If `quick`, integrate nothing."""
    spec = derivation.spec
    if spec.form == "empirical":
        return _check_empirical(module)
    errors_of = _map_errors if spec.form == "map" else _density_errors
    worst: dict[str, tuple[float, str]] = {}
    findings = []
    for params in map(named_floats, trial_values(spec.parameters)):
        try:
            with mpmath.workdps(_DIGITS[0]):
                checks = list(
                    errors_of(partial(typed_value, spec, params=params), module.TRANSFORM, params, quick)
                )
        except ValueError as error:
            findings = [
                Finding("mass", False, f"the formula is a density for only some parameter values: {error}")
            ]
            continue
        column: Any = module.TRANSFORM.column(params=params) if spec.form == "density" else None
        panels = column.table.panels if hasattr(column, "table") else None
        if panels and panels.resolved_score < _CHECKED_SCORE:
            detail = f"the density varies too fast to be resolved past |z| = {panels.resolved_score:.1f}"
            findings = [Finding("quadrature", False, detail + place_in_words(params))]
        elif panels and panels.extrapolated_score < _CHECKED_SCORE:
            detail = f"a tail falls too slowly to be resolved past |z| = {panels.extrapolated_score:.1f}"
            findings = [Finding("quadrature", False, detail + place_in_words(params))]
        for check, x, errors in checks:
            for at, error_here in zip(x, np.nan_to_num(errors, nan=np.inf), strict=True):
                worst[check] = max(
                    worst.get(check, (0.0, "")), (error_here, place_in_words(params, f"x = {at:.6g}"))
                )
    if spec.form == "density" and not findings:
        mass = derivation.mass
        size = (
            "one that depends on the parameters"
            if mass is None or not mass.is_number
            else f"{float(mass):.10g}"
        )
        findings = [Finding("mass", True, f"{size}, which is divided out" if spec.normalize else "1")]
    return findings + [
        Finding(check, bool(error <= _TOLERANCES[check]), f"the largest error is {error:.1e}{where}")
        for check, (error, where) in worst.items()
    ]
