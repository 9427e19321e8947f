"""A density in floating point: whether it is one, and which of its closed forms keep their digits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from derive.emit.transform import transform_module
from derive.errors import SpecError
from derive.runtime.densities import QuadratureColumn
from derive.spec.types import TransformSpec
from derive.symbolic.solving import Trial, number_at, trial_values
from derive.symbolic.transform import TransformDerivation
from derive.verify.precise import evaluate

MASS_TOLERANCE = 1e-8
_SCORES = np.r_[-20, -12, np.linspace(-8.2, 8.2, 42), 12, 20]
_MISSED = "if a narrow peak was missed, name its place in `breaks`"


def named_floats(trial: Trial) -> dict[str, float]:
    return {symbol.name: float(value) for symbol, value in trial.items()}


def place_in_words(params: dict[str, float], *first: str) -> str:
    places = [*first, *(f"{name} = {value:.4g}" for name, value in params.items())]
    return f" at {', '.join(places)}" if places else ""


def _family(derivation: TransformDerivation) -> Any:
    """Emit and run the functions that a derivation leads to."""
    namespace: dict[str, Any] = {}
    exec(transform_module(derivation, {}, fitting=False), namespace)
    return namespace["TRANSFORM"]


def typed_value(spec: TransformSpec, x: Any, params: dict[str, float]) -> mpmath.mpf:
    assert spec.formula is not None
    return evaluate(spec.formula.tree, {"x": x, **params})


def _tabulated(spec: TransformSpec, family: Any, params: dict[str, float]) -> QuadratureColumn | str:
    """Return the density's table, or else why the formula is no density at these parameters."""
    try:
        column = QuadratureColumn(family, params)
    except ValueError as error:
        return str(error)
    # NaN in floating point may be mere overflow, so the typed formula has the last word.
    points = column.table.undefined[0]
    points = points[np.argsort(np.abs(points))]
    wide = [at for at in points if abs(at) > 1e-3] or list(points)
    with mpmath.workdps(400):
        for x in [*wide[:8], *wide[:: len(wide) // 24 + 1]]:
            value = typed_value(spec, x, params)
            if value < 0 or (
                mpmath.isnan(value)
                and abs(x) < 100
                and mpmath.isnan(typed_value(spec, x * (1 + 1e-9), params))
            ):
                fault = "negative" if value < 0 else "not a real number"
                return f"the density is {fault}{place_in_words(params, f'x = {x:.6g}')}"
    return column


def _check_mass(derivation: TransformDerivation, trial: Trial, column: QuadratureColumn) -> None:
    spec, found, where = derivation.spec, float(np.exp(column.log_mass)), place_in_words(column.params)
    divided = derivation.density != derivation.typed
    exact = None if derivation.mass is None else 1.0 if divided else float(number_at(derivation.mass, trial))
    if (
        exact is not None
        and abs(found / exact - 1) < MASS_TOLERANCE
        and not spec.normalize
        and abs(exact - 1) > MASS_TOLERANCE
    ):
        shown = (
            derivation.mass
            if derivation.mass is not None and sp.count_ops(derivation.mass) < 12
            else f"{exact:.10g}"
        )
        decimal = "" if isinstance(shown, str) or shown.is_Integer else f" ({exact:.10g}{where})"
        raise SpecError(
            f"is not a density: its mass is {shown}{decimal}, not 1",
            "density",
            hint="to divide by it, add normalize = true",
        )
    if not spec.normalize and abs(found - 1) > MASS_TOLERANCE and exact != 1:
        hint = f"to divide by it, add normalize = true; {_MISSED}"
        raise SpecError(f"is not a density: its mass is {found:.10g}{where}, not 1", "density", hint=hint)


def _closed_forms_hold(family: Any, reference: QuadratureColumn) -> tuple[bool, bool, bool]:
    """Return whether the closed CDF is right in the bulk, whether in the tails, and whether its inverse is."""
    column = family.column(params=reference.params)
    x = reference.backward(_SCORES)
    x = x[(x > column.support.low) & (x < column.support.high) & (np.abs(np.log(np.abs(x))) < 660)]
    z = reference.forward(x)
    x, z = x[np.abs(z) < 21], z[np.abs(z) < 21]
    errors = np.abs(column.forward(x) - z)
    closed = column.quantiles(z)
    closed = np.where(
        np.isnan(closed) & (np.abs(np.log(np.abs(x))) > 340), x, closed
    )  # left to Newton's method
    # Where the CDF is flat, any x with the right score will do.
    inverts = (
        np.abs(closed - x) <= 1e-9 * np.abs(x) + 1e-13 * np.exp(-reference.log_slope(x)).clip(max=1)
    ) | (np.abs(reference.forward(closed) - z) < 1e-11)
    return (
        bool(np.all(errors[np.abs(z) < 2] < 1e-6)),
        bool(np.all(errors < 1e-9 * np.maximum(1, np.abs(z) - 8) ** 2)),
        bool(inverts.all()),
    )


@np.errstate(all="ignore")
def settle(derivation: TransformDerivation) -> TransformDerivation:
    """Refuse a density that is not one, and keep only the closed forms that agree with quadrature."""
    spec = derivation.spec
    if spec.form != "density":
        return derivation
    try:
        family = _family(derivation)
    except SpecError:  # a closed form in a function that NumPy and SciPy lack
        derivation = replace(
            derivation, tails=None, quantile=None, upper_quantile=None, closed_cdf=False, closed_inverse=False
        )
        family = _family(derivation)
    trials = trial_values(spec.parameters)
    columns = [_tabulated(spec, family, named_floats(trial)) for trial in trials]
    sound = [
        (trial, column) for trial, column in zip(trials, columns, strict=True) if not isinstance(column, str)
    ]
    if not sound:
        raise SpecError(
            str(columns[0]).removeprefix("the density "), "density", hint="check the formula and `support`"
        )
    for trial, column in sound:
        _check_mass(derivation, trial, column)
    if derivation.mass is None and not spec.normalize:
        derivation = replace(derivation, mass=sp.Float(1))
    elif derivation.mass is None and len(trials) == 1:
        derivation = replace(derivation, mass=sp.Float(f"{np.exp(sound[0][1].log_mass):.10g}", 10))
    if not derivation.closed_cdf:
        return derivation
    references = [column for _, column in sound]
    for far in _far_values(derivation):
        references += [c for c in [_tabulated(spec, family, far)] if not isinstance(c, str)]
    right, accurate, inverts = map(
        all, zip(*(_closed_forms_hold(family, c) for c in references), strict=True)
    )
    closed = accurate and len(sound) == len(trials)  # only quadrature can refuse bad parameters when it runs
    return replace(
        derivation, closed_cdf=closed, closed_inverse=closed and inverts and derivation.closed_inverse
    )


def _far_values(derivation: TransformDerivation) -> Iterator[dict[str, float]]:
    """Yield parameters that differ from the trials as a user's might, settings included."""
    parameters = derivation.spec.parameters
    if parameters:
        for size in (0.07, 23.0):
            scale = {"real": size, "positive": size, "unit": size / (1 + size)}
            yield {p.name: scale[p.domain] * (1 - place / 97) for place, p in enumerate(parameters)}
