"""What a transform's functions must return, and what its fit must find."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf
from scipy import special

from derive.emit.pytest_file import Call, Data, Expectations, Optimum, Table
from derive.runtime.arrays import Vector
from derive.spec.types import TransformSpec
from derive.symbolic.probes import trial_values
from derive.verify.closed_forms import named_floats, typed_value
from derive.verify.expected.numbers import minimum_near, rounded
from derive.verify.expected.typed_model import from_link, to_link
from derive.verify.transform import true_scores

Params = dict[str, Any]
_TOLERANCE = 1e-6  # quadrature and root finding keep eight digits or so
_DIGITS = 10  # of an expected value
_WORKING_DIGITS = 40
_SCORES = np.array([-5.5, -2.1, -0.3, 0.4, 1.9, 5.5])
_ROWS = 30


def _sample_scores() -> Vector:
    """Return seeded normal scores, one from each of _ROWS equally likely ranges."""
    return special.ndtri((np.arange(_ROWS) + np.random.default_rng(0).uniform(0.2, 0.8, _ROWS)) / _ROWS)


def _table(
    function: str, argument: str, claim: str, at: Any, values: Any, keywords: dict[str, Data]
) -> Table:
    pairs = zip(at, rounded(np.array(values, dtype=float), _DIGITS), strict=True)
    calls = [Call([[float(x)]], keywords, float(value)) for x, value in pairs]
    return Table(function, [argument], claim, calls, _TOLERANCE)


def _best(spec: TransformSpec, params: Params, loss: Callable[[Params], mpf]) -> Params | None:
    """Return all the parameters where a loss is least, or None if it has no clear minimum near `params`."""
    free = [p for p in spec.parameters if p.value is None]

    def named(at: Sequence[Any]) -> Params:
        return params | {p.name: from_link(p, value) for p, value in zip(free, at, strict=True)}

    if not free:
        return params
    found = minimum_near(lambda at: loss(named(at)), [to_link(p, params[p.name]) for p in free])
    return None if found is None else {name: float(value) for name, value in named(found.tolist()).items()}


def _optimum(spec: TransformSpec, x: Vector, best: Params, scores: Any) -> Optimum:
    """Return a fit to x with its estimates. `scores` are those of every tenth value."""
    expected = {f'fit.params["{p.name}"]': best[p.name] for p in spec.parameters if p.value is None}
    expected["fit.transform(np.array(x[::10]))"] = scores
    return Optimum(
        {"x": x.tolist()}, {}, {key: rounded(value, 5).tolist() for key, value in expected.items()}
    )


def _of_density(spec: TransformSpec, module: ModuleType, params: Params, with_fit: bool) -> Expectations:
    """The module only says where to look: the values of x, and where an integral is to be split."""

    def density(params: Params) -> Callable[[Any], mpf]:
        return partial(typed_value, spec, params=params)

    def mass(params: Params) -> mpf:
        if not spec.normalize:
            return mpf(1)
        with mpmath.workdps(15):
            return mpmath.quad(density(params), ends)

    def scores(params: Params, x: Vector) -> Vector:
        whole = mass(params)
        typed = density(params)
        return true_scores(lambda at: typed(at) / whole, module.TRANSFORM.column(params=params), x)

    def loss(params: Params) -> mpf:
        values = [density(params)(at) for at in sample]
        return (
            mpmath.log(mass(params) / mpmath.fprod(values) ** (mpf(1) / _ROWS))
            if min(values) > 0
            else mpmath.nan
        )

    column = module.TRANSFORM.column(params=params)
    x = np.unique(rounded(column.backward(_SCORES), 14))
    x = x[(column.support.low < x) & (x < column.support.high)]
    ends = sorted({column.support.low, *column.breakpoints, *x, column.support.high})
    z = scores(params, x)
    keywords = {p.keyword: params[p.name] for p in spec.parameters}
    pdf = np.array([float(density(params)(at) / mass(params)) for at in x])
    log_slopes = np.log(pdf) + (z**2 + np.log(2 * np.pi)) / 2
    tables = [
        _table(
            "transform",
            "x",
            "A score is the normal quantile of the typed density's integral.",
            x,
            z,
            keywords,
        ),
        _table("inverse", "z", "The inverse finds the value that has a score.", rounded(z, 14), x, keywords),
        _table("log_jacobian", "x", "The slope dz/dx is f(x) / phi(z).", x, log_slopes, keywords),
        _table("pdf", "x", "The density is the typed one, with a mass of 1.", x, pdf, keywords),
    ]
    sample = rounded(column.backward(_sample_scores()), 8)
    best = _best(spec, params, loss) if with_fit else None
    return Expectations(
        tables, None if best is None else _optimum(spec, sample, best, scores(best, sample[::10]))
    )


def _skewed(low: float, high: float, z: Vector) -> Vector:
    """Return values between two ends, which grow with z and are skewed."""
    if np.isfinite(high - low):
        return low + (high - low) * special.expit(z / 2 - 1)
    if np.isfinite(high):
        return high - np.exp(-z / 2)
    return np.exp(z / 2) + (low if np.isfinite(low) else -1)


def _of_map(spec: TransformSpec, params: Params, with_fit: bool) -> Expectations:
    def mapped(params: Params, x: Vector) -> list[mpf]:
        return [typed_value(spec, at, params) for at in x]

    def log_slopes(params: Params, x: Vector) -> list[mpf]:
        slopes = (mpmath.diff(partial(typed_value, spec, params=params), at) for at in x)
        return [mpmath.log(slope) if slope > 0 else mpmath.nan for slope in slopes]

    def loss(params: Params) -> mpf:
        """Return the negative profile log-likelihood of a row, less its constant."""
        return mpmath.log(np.var(mapped(params, sample))) / 2 - np.mean(log_slopes(params, sample))

    settings = {p.symbol: params[p.name] for p in spec.parameters}
    low, high = (float(end.subs(settings)) for end in (spec.support.low, spec.support.high))
    x, sample = (rounded(_skewed(low, high, z), 6) for z in (_SCORES, _sample_scores()))
    values = mapped(params, x)
    keywords = {p.keyword: params[p.name] for p in spec.parameters}
    tables = [
        _table("transform", "x", "Unless it is standardized, the map is the typed one.", x, values, keywords),
        _table("inverse", "z", "The inverse undoes the typed map.", values, x, keywords),
        _table(
            "log_slope", "x", "The slope is that of central differences.", x, log_slopes(params, x), keywords
        ),
    ]
    best = _best(spec, params, loss) if with_fit else None
    if best is None:
        return Expectations(tables)
    fitted = np.array(mapped(best, sample), dtype=float)
    return Expectations(tables, _optimum(spec, sample, best, ((fitted - fitted.mean()) / fitted.std())[::10]))


def _of_ranks(spec: TransformSpec, with_fit: bool) -> Expectations:
    x = rounded(_skewed(0, np.inf, _sample_scores()), 5)
    z = np.array([float(mpmath.sqrt(2) * mpmath.erfinv(mpf(2 * i + 1) / _ROWS - 1)) for i in range(_ROWS)])
    keywords: dict[str, Data] = {"sample": x.tolist()}
    tables = [
        _table("transform", "x", "A score is the normal quantile of a rank.", x[::10], z[::10], keywords),
        _table("inverse", "z", "The inverse finds the value that has a score.", z[::10], x[::10], keywords),
    ]
    return Expectations(tables, _optimum(spec, x, {}, z[::10]) if with_fit else None)


@np.errstate(all="ignore")
def transform_expectations(spec: TransformSpec, module: ModuleType, with_fit: bool) -> Expectations:
    """Return the values of a transform's functions, and if `with_fit` its optimum on seeded data."""
    params = named_floats(trial_values(spec.parameters)[0])
    with mpmath.workdps(_WORKING_DIGITS):
        if spec.form == "density":
            return _of_density(spec, module, params, with_fit)
        return _of_map(spec, params, with_fit) if spec.form == "map" else _of_ranks(spec, with_fit)
