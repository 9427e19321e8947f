"""A density in floating point: whether it is one, and which of its closed forms keep their digits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp

from derive.emit.code.transform import transform_module
from derive.errors import SpecError
from derive.runtime.transforms.quadrature_densities import MASS_TOLERANCE, QuadratureColumn
from derive.spec.types import TransformSpec
from derive.symbolic.probes import Trial, number_at, trial_values
from derive.symbolic.scales import rescaled, scales_of
from derive.symbolic.transform import TransformDerivation
from derive.verify.oracle import evaluate
from derive.verify.portable_inverses import replace_inverses

_SCORES = np.r_[-20, -12, np.linspace(-8.2, 8.2, 42), 12, 20]
_LARGEST_SCORE = 21  # a score beyond those asked for comes from an x that was rounded to an end
_LARGEST_LOG = 660  # of |x|: nearer the limits of a double, at 709, quadrature has no room
_LARGEST_LOG_TO_SQUARE = 340  # past it squares overflow, and Newton's method takes over

# A closed form that is off by this much near the middle is wrong, and not just rounded.
_BULK_SCORE, _BULK_TOLERANCE = 2, 1e-6
# A tenth of what the accuracy check allows, out to the score that is documented. It grows from there.
_TAIL_SCORE, _TAIL_TOLERANCE = 8, 1e-9
_QUANTILE_TOLERANCE = 1e-9  # relative
_SCORE_ROUNDING = 1e-13  # a quantile near 0 is held only to what this does to it
_SAME_SCORE = 1e-11  # where the CDF is flat, any x with this close a score will do

_DIGITS = 400  # enough to outlast any cancellation between doubles
_NARROWEST_GAP = 1e-6  # relative; an undefined stretch that is narrower is rounding at a singular point
_MOST_HOLES, _MOST_GAPS = 8, 24  # that are evaluated in mpmath, which is slow
_LONGEST_SHOWN_MASS = 12  # operations; a longer formula would not help the message
_FAR_SIZES = (0.07, 23.0)  # of parameters, well below and well above the trial values


class _Agreement(NamedTuple):
    """Where closed forms agree with quadrature."""

    in_bulk: bool
    in_tails: bool
    inverse: bool


def named_floats(trial: Trial) -> dict[str, float]:
    return {symbol.name: float(value) for symbol, value in trial.items()}


def place_in_words(params: dict[str, float], *first: str) -> str:
    places = [*first, *(f"{name} = {value:.4g}" for name, value in params.items())]
    return f" at {', '.join(places)}" if places else ""


def typed_value(spec: TransformSpec, x: Any, params: dict[str, float]) -> mpmath.mpf:
    assert spec.formula is not None
    return evaluate(spec.formula.tree, {"x": x, **params})


def _family(derivation: TransformDerivation) -> Any:
    """Emit and run the functions that a derivation leads to."""
    namespace: dict[str, Any] = {}
    exec(transform_module(derivation, {}, fitting=False), namespace)
    replace_inverses(namespace)
    return namespace["TRANSFORM"]


def _tabulated(spec: TransformSpec, family: Any, params: dict[str, float]) -> QuadratureColumn | str:
    """Return the density's table, or else why the formula is no density at these parameters."""
    try:
        column = QuadratureColumn(family, params)
    except ValueError as error:
        return str(error).removeprefix("the density ")
    # NaN in floating point may be mere overflow, so the typed formula has the last word.
    holes = column.table.undefined_points()
    points, widths = column.table.panels.undefined
    points = np.sort(points[widths > _NARROWEST_GAP * np.abs(points)])
    with mpmath.workdps(_DIGITS):
        for x in [
            *np.sort(holes)[len(holes) // 2 :][:_MOST_HOLES],
            *points[:: len(points) // _MOST_GAPS + 1],
        ]:
            value = typed_value(spec, x, params)
            if value < 0 or (x in holes and mpmath.isnan(value)):
                fault = "negative" if value < 0 else "not a real number"
                return f"is {fault}{place_in_words(params, f'x = {x:.6g}')}"
    return column


def _refuse_mass(derivation: TransformDerivation, column: QuadratureColumn) -> None:
    mass = derivation.mass
    hint = "to divide by it, add normalize = true"
    size = f"{np.exp(column.log_mass):.10g}{place_in_words(column.params)}"
    if mass is None:
        hint += "; if a narrow peak was missed, name its place in `breaks`"
    elif not mass.is_Integer and sp.count_ops(mass) < _LONGEST_SHOWN_MASS:
        size = f"{mass} ({size})".replace("**", "^")
    raise SpecError(f"is not a density: its mass is {size}, not 1", "density", hint=hint)


def _agreement(family: Any, reference: QuadratureColumn) -> _Agreement:
    column = family.column(params=reference.params)
    x = reference.backward(_SCORES)
    z = reference.forward(x)
    size = np.abs(np.log(np.abs(x)))
    kept = (np.abs(z) < _LARGEST_SCORE) & (size < _LARGEST_LOG)
    x = x[kept]
    z = z[kept]
    size = size[kept]
    errors = np.abs(column.forward(x) - z)
    closed = column.quantiles(z)
    slack = _SCORE_ROUNDING * np.exp(-reference.log_slope(x)).clip(max=1)
    inverts = np.abs(closed - x) <= _QUANTILE_TOLERANCE * np.abs(x) + slack
    inverts |= np.abs(reference.forward(closed) - z) < _SAME_SCORE
    inverts |= size > _LARGEST_LOG_TO_SQUARE
    in_bulk = all(errors[np.abs(z) < _BULK_SCORE] < _BULK_TOLERANCE)
    in_tails = all(errors < _TAIL_TOLERANCE * np.maximum(1, np.abs(z) - _TAIL_SCORE) ** 2)
    return _Agreement(in_bulk, in_tails, all(inverts))


def _far_values(spec: TransformSpec) -> list[dict[str, float]]:
    """Return parameters that differ from the trials as a user's might, settings included."""
    if not spec.parameters:
        return []
    return [
        {
            p.name: (size / (1 + size) if p.domain == "unit" else size) * (1 - place / 97)
            for place, p in enumerate(spec.parameters)
        }
        for size in _FAR_SIZES
    ]


def _has_derived_mass(derivation: TransformDerivation, trial: Trial, column: QuadratureColumn) -> bool:
    """Whether quadrature bears out the mass that was found in closed form, if one was."""
    if derivation.mass is None:
        return True
    expected = number_at(derivation.mass, trial) if derivation.density == derivation.typed else 1
    return bool(abs(column.log_mass - np.log(float(expected))) < MASS_TOLERANCE)


def _short_of_mass(derivation: TransformDerivation, trial: Trial) -> Sequence[Trial]:
    """Return one trial on the formula's own scale at which the derived mass is not 1, if there is one."""
    spec, mass = derivation.spec, derivation.mass
    if mass is None or spec.normalize:
        return []
    free = [p.symbol for p in spec.parameters if p.value is None and p.domain != "unit"]
    masses = ((far, number_at(mass, far)) for far in rescaled(trial, scales_of([mass]), free))
    return [far for far, m in masses if m.is_finite and MASS_TOLERANCE < m < 1 - MASS_TOLERANCE][:1]


@np.errstate(all="ignore")
def settle(derivation: TransformDerivation) -> TransformDerivation:
    """Refuse a density that is not one, and keep only the closed forms that agree with quadrature."""
    spec, typed = derivation.spec, derivation.typed
    if spec.form != "density":
        return derivation
    numeric = TransformDerivation(spec, derivation.signs, derivation.split_points, density=typed)
    try:
        family = _family(derivation)
    except SpecError:  # a closed form in a function that NumPy and SciPy lack
        if derivation == numeric:
            raise
        return settle(numeric)
    trials = trial_values(spec.parameters)
    trials += _short_of_mass(derivation, trials[0])
    outcomes = [_tabulated(spec, family, named_floats(trial)) for trial in trials]
    columns = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    if not columns:
        raise SpecError(str(outcomes[0]), "density", hint="check the formula and `support`")
    for trial, column in zip(trials, outcomes, strict=True):
        if isinstance(column, str):
            continue
        if not _has_derived_mass(derivation, trial, column):
            return settle(numeric)
        if not spec.normalize and abs(column.log_mass) > MASS_TOLERANCE:
            _refuse_mass(derivation, column)
    if derivation.mass is None and (len(trials) == 1 or not spec.normalize):
        return replace(derivation, mass=sp.Float(np.exp(columns[0].log_mass) if spec.normalize else 1, 10))
    if not derivation.closed_cdf:
        return derivation

    if not all(_agreement(family, column).in_bulk for column in columns):
        return settle(numeric)
    outcomes += [_tabulated(spec, family, params) for params in _far_values(spec)]
    agreements = [_agreement(family, outcome) for outcome in outcomes if not isinstance(outcome, str)]
    # Only quadrature can notice, when it runs, that some parameters give no density.
    closed = all(agreement.in_tails for agreement in agreements) and len(columns) == len(trials)
    inverts = closed and derivation.closed_inverse and all(agreement.inverse for agreement in agreements)
    return replace(derivation, closed_cdf=closed, closed_inverse=inverts)
