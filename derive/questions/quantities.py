"""`derive.quantity`: a typed formula of a fit's estimates, with its standard error and its interval.

The standard error is the delta method's, from the formula's exact gradient. The interval is the range of the
formula over the Wald ellipsoid of the estimates, on their link scales. So it holds only values that the
formula can take. For a monotone function of one estimate it is the image of `conf_int`, and for a ratio of
two coefficients it is Fieller's interval.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp
from scipy import optimize

from derive.emit.documents.explanation import Explanation
from derive.errors import SpecError, did_you_mean
from derive.languages import ENGLISH, language
from derive.lowering.stages import family_spec
from derive.runtime.alerts import listed, warn_unless_converged
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.intervals import critical_value
from derive.runtime.links import LINKS, Link
from derive.runtime.result import Fit
from derive.spec.definitions import typed_names
from derive.spec.formula import faults_in, to_sympy
from derive.spec.loading import parse_toml
from derive.spec.parser import parse
from derive.spec.spellings import as_plain, is_latex
from derive.spec.syntax import Node
from derive.spec.types import ModelSpec
from derive.steps.quantity import Working, quantity_steps
from derive.symbolic.intervals import Interval, Signs
from derive.symbolic.model import derive_model

_END_TOLERANCE = 1e-12  # of the interval's half-width: far below any digit that is reported
_SCAN = np.linspace(-1.0, 1.0, 25)  # along a diameter: enough for a dozen turns of a formula such as a sine


@dataclass(frozen=True)
class Quantity:
    """A formula's value at the estimates, its standard error, and its confidence interval at `level`."""

    formula: str
    estimate: float
    se: float
    interval: tuple[float, float]
    level: float
    _spec: str = field(repr=False, compare=False)  # of the fit
    _working: Working = field(repr=False, compare=False)

    def explain(self, lang: str = ENGLISH) -> Explanation:
        """Return the worked derivation: the gradient, the delta method and the interval."""
        spec = parse_toml(self._spec)
        assert isinstance(spec, ModelSpec)
        model = derive_model(family_spec(spec), censoring=False)
        steps = quantity_steps(model, self._working, self.estimate, self.se, self.interval, self.level)
        return Explanation(steps, None, language(lang))

    def __str__(self) -> str:
        low, high = self.interval
        interval = f"{100 * self.level:g}% interval {low:.5g} to {high:.5g}"
        return f"{self.formula} = {self.estimate:.6g} (std. error {self.se:.4g}, {interval})"


@np.errstate(all="ignore")
def quantity(fit: Fit, formula: str, level: float = 0.95) -> Quantity:
    """Return the estimate, standard error and interval of a formula in `fit.names` and `fit.params`.

    A name with signs in it goes between backticks, as in "exp(`kind[T.steel]`)".
    """
    critical_value(level)  # refuses a wrong level before any work is done
    if fit.cov is None:
        raise ValueError(f"this fit has no standard errors: {fit.cov_note}")
    warn_unless_converged(fit.converged)
    values = {sp.Symbol(name, real=True): value for name, value in (fit.params | fit.estimates).items()}
    tree, names = _read(formula, {symbol.name: symbol for symbol in values})
    with faults_in("quantity", formula):
        expr = to_sympy(tree, names)
    errors = fit.standard_errors
    held = {s: v for s, v in values.items() if expr.has(s) and (s.name in fit.held or not errors.get(s.name))}
    expr = expr.xreplace({symbol: sp.Float(value) for symbol, value in held.items()})
    point = {symbol: value for symbol, value in values.items() if symbol in expr.free_symbols}
    for symbol in point:
        if not np.isfinite(errors[symbol.name]):
            raise ValueError(f"{symbol.name} has no standard error in this fit, so {formula} has none")
    estimate = _value(expr, point)
    gradient = np.array([_value(expr.diff(symbol), point) for symbol in point])
    if not np.isfinite([estimate, *gradient]).all():
        raise ValueError(f"{formula} has no finite value and slope at the estimates")
    places = [fit.names.index(symbol.name) for symbol in point]
    cov = fit.cov[np.ix_(places, places)]
    se = float(np.sqrt(max(gradient @ cov @ gradient, 0.0)))
    interval = (estimate, estimate)
    reach = 0.0
    if point:
        region = _wald_region(fit, list(point), places, cov, gradient, level)
        interval = region.range_of(expr)
        reach = region.reach
    working = Working(tree, names, held, point, gradient, cov, reach)
    return Quantity(formula, estimate, se, interval, level, fit.spec, working)


def _read(formula: str, symbols: Mapping[str, sp.Symbol]) -> tuple[Node, dict[str, sp.Symbol]]:
    """Parse a formula, plain or in LaTeX, in which any of the names may stand between backticks.

    Return its tree, and the symbol of each name in that.
    """
    if not isinstance(formula, str):
        raise TypeError(f"a quantity is a formula in quotes, not {formula!r}")
    plain = {name: symbol for name, symbol in symbols.items() if name.isidentifier()}

    def unknown(name: str, column: int | None) -> SpecError:
        hint = did_you_mean(name, symbols) or f"its names are {listed(symbols)}"
        return SpecError(f"this fit has no `{name}`", column=column, hint=hint)

    def stand_in(quoted: re.Match[str]) -> str:
        if quoted.group(1) not in symbols:
            raise unknown(quoted.group(1), quoted.start() + 1)
        alias = f"q{quoted.start()}"
        while alias in plain:
            alias += "0"
        plain[alias] = symbols[quoted.group(1)]
        spelled = rf"\mathrm{{{alias}}}" if is_latex(formula) else f" {alias} "
        return spelled.ljust(len(quoted.group()))  # so that an error keeps its column

    longest_first = sorted(symbols, key=len, reverse=True)  # a name may hold backticks of its own
    with faults_in("quantity", formula):
        text = re.sub(f"`({'|'.join(map(re.escape, longest_first))}|[^`]*)`", stand_in, formula)
        try:
            text = as_plain({"parameters": dict.fromkeys(plain, "real")}, "quantity", text)
            for name in typed_names("quantity", text):
                if name not in plain:
                    raise unknown(name, None)
            return parse(text, plain), plain
        except SpecError as error:
            if bare := [name for name in longest_first if name not in plain and name in text]:
                raise SpecError(f"write `{bare[0]}` between backticks, as it has signs in it") from error
            raise


def _value(expr: sp.Expr, point: Mapping[sp.Symbol, float]) -> float:
    """Return an expression's value at a point, or NaN where it has no real one."""
    try:
        return float(expr.xreplace({symbol: sp.Float(value) for symbol, value in point.items()}))
    except (TypeError, ValueError, ZeroDivisionError):
        return np.nan


@dataclass(frozen=True)
class _Region:
    """An ellipsoid of d estimates on their link scales: `centre + axes @ z`, for all z with |z| <= 1."""

    symbols: list[sp.Symbol]
    links: list[Link]
    centre: Vector  # (d,)
    axes: Matrix  # (d, d)
    reach: float  # in standard errors

    def range_of(self, expr: sp.Expr) -> tuple[float, float]:
        """Return the least and the greatest value of an expression in the region.

        Where the region reaches a pole, or an end of a function's domain, these are bounds on its values.
        """
        parts = {part: self.range_of(part) for part in _singular_at_zero(expr)}
        if not any(low <= 0 <= high for low, high in parts.values()):
            low, high = self._extreme(expr, -1), self._extreme(expr, 1)
            if low <= high:  # neither is NaN
                return low, high
        known = {part: Interval.between(*ends, closed=True) for part, ends in (self._box | parts).items()}
        bounds = Signs(known).interval(expr)
        return float(bounds.low.at), float(bounds.high.at)

    @cached_property
    def _box(self) -> dict[sp.Expr, tuple[float, float]]:
        """The range of each estimate, on its natural scale."""
        reaches = np.linalg.norm(self.axes, axis=1)
        return {
            symbol: (link.inverse(centre - reach), link.inverse(centre + reach))
            for symbol, link, centre, reach in zip(
                self.symbols, self.links, self.centre, reaches, strict=True
            )
        }

    def _extreme(self, expr: sp.Expr, side: int) -> float:
        """Return an expression's least (-1) or greatest (1) value, from each peak of a scan up its slope."""
        derivatives = [expr.diff(symbol) for symbol in self.symbols]

        def point(z: Vector) -> dict[sp.Symbol, float]:
            linked = zip(self.symbols, self.links, self.centre + self.axes @ z, strict=True)
            return {symbol: float(link.inverse(t)) for symbol, link, t in linked}

        def height(z: Vector) -> float:
            return side * _value(expr, point(z))

        def slope(z: Vector) -> Vector:
            at = point(z)
            linked = zip(derivatives, self.links, self.centre + self.axes @ z, strict=True)
            return side * np.array([_value(each, at) * link.slope(t) for each, link, t in linked]) @ self.axes

        origin = np.zeros(len(self.symbols))
        uphill = slope(origin)
        direction = uphill if uphill.any() else origin + 1
        scan = np.outer(_SCAN, direction / np.linalg.norm(direction))
        heights = [height(z) for z in scan]
        rises = np.diff(heights, prepend=-np.inf, append=-np.inf) > 0
        # In units of its sharpest bend, the formula is gentle enough for a first step to stay on its peak.
        scale = max(np.ptp(heights), np.abs(np.diff(heights, 2)).max() / np.diff(_SCAN)[0] ** 2)
        for start in scan[rises[:-1] & ~rises[1:]] if 0 < scale < np.inf else ():
            found = optimize.minimize(
                lambda z: (heights[0] - height(z)) / scale,
                start,
                jac=lambda z: -slope(z) / scale,
                method="SLSQP",
                constraints={"type": "ineq", "fun": lambda z: 1 - z @ z, "jac": lambda z: -2 * z},
                tol=_END_TOLERANCE,
            )
            heights.append(height(found.x / max(1.0, float(np.linalg.norm(found.x)))))
        return side * float(np.max(heights))


def _singular_at_zero(expr: sp.Expr) -> set[sp.Expr]:
    """Return the parts of an expression at whose zeros it may have a pole, or cease to be real."""
    parts = {power.base for power in expr.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0)}
    parts |= {call.args[0] for call in expr.atoms(sp.log, sp.gamma)}
    parts |= {sp.cos(call.args[0]) for call in expr.atoms(sp.tan)}
    return {part for part in parts if part.free_symbols}


def _wald_region(
    fit: Fit, symbols: list[sp.Symbol], places: list[int], cov: Matrix, gradient: Vector, level: float
) -> _Region:
    """Return the ellipsoid of the d estimates at `places`, given their covariance and a formula's gradient.

    It reaches as many standard errors as `conf_int` does for them, each counting by its share of the
    formula's variance.
    """
    everything = fit.all_estimates()
    estimates = [everything[place] for place in places]
    links = [LINKS[fit.params_link.get(each.parameter or "", "identity")] for each in estimates]
    centre = np.array([link.link(each.value) for link, each in zip(links, estimates, strict=True)])
    slopes = np.array([link.slope(t) for link, t in zip(links, centre, strict=True)])
    errors = np.sqrt(cov.diagonal())
    shares = (gradient * errors) ** 2
    reaches = np.array([each.stretch * critical_value(level, each.df) for each in estimates])
    radius = np.sqrt(np.average(reaches**2, weights=shares if shares.any() else None))
    variances, directions = np.linalg.eigh(cov / errors / errors[:, np.newaxis])  # free of the units
    axes = radius * (errors / slopes)[:, np.newaxis] * directions * np.sqrt(variances.clip(0))
    return _Region(symbols, links, centre + np.array([each.shift for each in estimates]), axes, radius)
