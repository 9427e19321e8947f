"""A file for PyTorch or JAX against mpmath: values, and the derivatives that the library itself returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, compress
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from mpmath import mpf

from derive.lowering.kernel import ModelKernel
from derive.runtime.arrays import Matrix
from derive.spec.functions import Phi
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import number_at, trial_points, trial_values
from derive.symbolic.transform import ABOVE, BELOW, TransformDerivation
from derive.verify.findings import Finding
from derive.verify.model import etas_in_domain
from derive.verify.oracle import differences, named_values, row_loss
from derive.verify.tally import TOLERANCES, Tally, derivative_labels, place_of

_ETAS = (1e-3, 0.13, 0.75, 1.9, 4.3, 9.2, 17.3, 40.0, 63.0, 87.0, 100.0)  # each with both signs
_MODERATE = (0.4, -0.9, 1.3, -0.2)  # for the other outputs, while one runs through those
_SCORES = (-4.6, -1.9, -0.3, 0.2, 1.3, 4.6)  # further out, float32 cannot tell x from a finite end
_DIGITS = (70, 100, 200, 450)  # a truth is settled once it is the same at two of these
_DIGITS_LOST = 45  # in a second difference, to the square of the oracle's step
_SETTLED = 1e-11  # relative
_NEGLIGIBLE = 1e-15  # a difference far below every absolute tolerance
_ELEMENTARY: dict[type, Callable[..., Any]] = {
    sp.Add: lambda *terms: mpmath.fsum(terms),
    sp.Mul: lambda *factors: mpmath.fprod(factors),
    sp.Pow: mpmath.power,
    sp.exp: mpmath.exp,
    sp.log: mpmath.log,
    sp.erf: mpmath.erf,
    Phi: mpmath.ncdf,
}


@dataclass(frozen=True)
class Subject:
    """One emitted function, with the points at which to try it."""

    name: str
    arguments: list[str]  # those after the positional ones are passed by keyword
    positional: int
    variables: list[int]  # the positions of the arguments in which it has derivatives
    points: Matrix  # (points, arguments), exact in float32, so that one truth serves both precisions
    truth: Callable[[list[mpf]], mpf]
    is_stacked: bool = False  # the positional arguments after the first are passed as the columns of one

    def call(self, module: ModuleType, *values: Any) -> Any:
        keywords = dict(zip(self.arguments[self.positional :], values[self.positional :], strict=True))
        first, *others = values[: self.positional]
        if self.is_stacked:
            others = [(module.torch if hasattr(module, "torch") else module.jnp).stack(others, -1)]
        return getattr(module, self.name)(first, *others, **keywords)

    def held(self) -> list[bool]:
        """Which results are held to the tolerance: all but the second derivatives that cancel.

        Those are the ones in y, x or z, and those of a log-Jacobian, which are third derivatives of the map.
        """
        pairs = combinations_with_replacement(self.variables, 2)
        return [True] * (1 + len(self.variables)) + [
            0 not in pair and self.name != "log_jacobian" for pair in pairs
        ]

    def labels(self) -> list[str]:
        return derivative_labels([self.arguments[i] for i in self.variables])


def _in_single(points: Sequence[Sequence[Any]]) -> Matrix:
    return np.array(points, dtype=float).astype(np.float32).astype(float)


def _loss_subject(derivation: ModelDerivation) -> Subject:
    """Each output in turn goes far out on its link scale, while any others stay at moderate values."""
    spec = derivation.spec
    outputs = spec.outputs or (spec.predicts,)
    sweep = [side * eta for eta in _ETAS for side in (1, -1)]
    alone = [replace(spec, predicts=output) for output in outputs]
    points = []
    for turn, trial in enumerate(trial_points(spec)):
        moderate = [
            etas_in_domain(each, [_MODERATE[(turn + k) % len(_MODERATE)]])[0] for k, each in enumerate(alone)
        ]
        keywords = [trial[k.symbol] for k in spec.unpredicted]
        for k, each in enumerate(alone):
            etas = etas_in_domain(each, sweep)
            points += [[trial[spec.y], *moderate[:k], eta, *moderate[k + 1 :], *keywords] for eta in etas]
    # The oracle takes a setting on its natural scale, which is how `loss` takes every keyword.
    parameters = tuple(p if p in outputs else replace(p, value=sp.S.One) for p in spec.parameters)
    natural = replace(spec, parameters=parameters)

    def truth(values: list[mpf]) -> mpf:
        y, eta, *others = values
        given = dict(zip((*outputs[1:], *spec.unpredicted), others, strict=True))
        row = {"y": y, **{column.name: given[column] for column in spec.columns}}
        return row_loss(
            derivation, "exact", named_values(natural, row, eta, [given[p] for p in spec.parameters])
        )

    etas_named = [f"eta[{k}]" for k in range(len(spec.outputs))] or ["eta"]
    arguments = ["y", *etas_named, *(keyword.keyword for keyword in spec.unpredicted)]
    discrete = {column.keyword for column in spec.data if column.support.discrete}
    variables = [i for i, name in enumerate(arguments) if name not in discrete]
    return Subject(
        "loss", arguments, 1 + len(outputs), variables, _in_single(points), truth, bool(spec.outputs)
    )


def _precise(expr: sp.Expr, values: dict[sp.Symbol, mpf]) -> mpf:
    """Return a real, finite value, or NaN. SymPy is far slower, and takes only the rarer functions."""
    if expr in values:
        return values[expr]
    if expr.is_Rational:
        return mpf(expr.p) / expr.q
    if expr.func in _ELEMENTARY:
        try:
            value = _ELEMENTARY[expr.func](*(_precise(part, values) for part in expr.args))
        except ZeroDivisionError:
            return mpmath.nan
        return value if isinstance(value, mpf) and mpmath.isfinite(value) else mpmath.nan
    digits = mpmath.mp.dps
    number = number_at(
        expr, {symbol: sp.Float(values[symbol], digits) for symbol in expr.free_symbols}, digits
    )
    return mpf(number) if number.is_finite else mpmath.nan


def _transform_subjects(derivation: TransformDerivation) -> Iterator[Subject]:
    """The closed forms serve as the truth, since `check_transform` holds them against the typed density."""
    spec = derivation.spec
    symbols = [parameter.symbol for parameter in spec.parameters]

    def at(expr: sp.Expr, variable: sp.Symbol, values: Sequence[Any]) -> mpf:
        return _precise(expr, dict(zip((variable, *symbols), map(mpf, values), strict=True)))

    @cache
    def score(below: mpf, digits: int) -> mpf:
        return mpmath.sqrt(2) * mpmath.erfinv(2 * below - 1) if 0 < below < 1 else mpmath.nan

    def transform(values: list[mpf]) -> mpf:
        return score(at(derivation.cdf, spec.x, values), mpmath.mp.dps)

    def log_jacobian(values: list[mpf]) -> mpf:
        density = at(derivation.density, spec.x, values)
        return mpmath.log(density / mpmath.npdf(transform(values))) if density > 0 else mpmath.nan

    def inverse(values: list[mpf]) -> mpf:
        z, *others = values
        quantile, tail = (derivation.quantile, BELOW) if z < 0 else (derivation.upper_quantile, ABOVE)
        return at(quantile, tail, [mpmath.ncdf(-abs(z)), *others])

    trials = [[float(trial[symbol]) for symbol in symbols] for trial in trial_values(spec.parameters)]
    scores = _in_single([[z, *trial] for trial in trials for z in _SCORES])
    features = _in_single([[inverse(list(point)), *point[1:]] for point in scores])
    keywords = [p.keyword for p in spec.parameters]
    variables = list(range(1 + len(symbols)))
    yield Subject("transform", ["x", *keywords], 1, variables, features, transform)
    yield Subject("inverse", ["z", *keywords], 1, variables, scores, inverse)
    yield Subject("log_jacobian", ["x", *keywords], 1, variables, features, log_jacobian)


def _truths_at(subject: Subject, point: Sequence[float]) -> list[float]:
    """Return the true value and derivatives, or NaN where no precision settles one."""

    def moved(variables: list[mpf]) -> mpf:
        values = dict(enumerate(map(mpf, point))) | dict(zip(subject.variables, variables, strict=True))
        return subject.truth(list(values.values()))

    previous = [mpmath.nan] * len(subject.labels())
    for digits in _DIGITS:
        with mpmath.workdps(digits):
            truths = differences(moved, [point[i] for i in subject.variables])
        noise = abs(truths[0]) * mpf(10) ** (_DIGITS_LOST - digits)
        settled = [
            abs(truth - before) + noise <= _SETTLED * abs(truth) + _NEGLIGIBLE
            for truth, before in zip(truths, previous, strict=True)
        ]
        if all(settled):
            break
        previous = truths
    return [float(t) if done and settled[0] else np.nan for t, done in zip(truths, settled, strict=True)]


def _by_torch(module: ModuleType, subject: Subject, dtype: str) -> list[Any]:
    torch = module.torch
    columns = [torch.tensor(column, dtype=getattr(torch, dtype)) for column in subject.points.T]
    variables = [columns[i].requires_grad_() for i in subject.variables]

    def slope(value: Any, variable: Any) -> Any:
        return torch.autograd.grad(value.sum(), variable, create_graph=True)[0]

    value = subject.call(module, *columns)
    first = [slope(value, variable) for variable in variables]
    pairs = combinations_with_replacement(range(len(variables)), 2)
    second = [slope(first[i], variables[j]) for i, j in pairs]
    return [result.detach().numpy(force=True) for result in (value, *first, *second)]


def _by_jax(module: ModuleType, subject: Subject, dtype: str) -> list[Any]:
    jax = module.jax

    def slope(function: Callable[..., Any], position: int) -> Callable[..., Any]:
        return jax.grad(lambda *columns: function(*columns).sum(), position)

    def value(*columns: Any) -> Any:
        return subject.call(module, *columns)

    first = {i: slope(value, i) for i in subject.variables}
    second = [slope(first[i], j) for i, j in combinations_with_replacement(subject.variables, 2)]
    with jax.enable_x64(dtype == "float64"):
        columns = [jax.numpy.asarray(column, dtype) for column in subject.points.T]
        return [np.asarray(function(*columns)) for function in (value, *first.values(), *second)]


EVALUATORS = {"torch": _by_torch, "jax": _by_jax}


def _finding(subject: Subject, dtype: str, values: Matrix, truths: Matrix) -> Finding:
    """Compare wherever the truth fits the type. Both matrices are (points, value and derivatives)."""
    tally = Tally(f"{subject.name} in {dtype}", *TOLERANCES[dtype])
    overflows = np.abs(truths) > float(np.finfo(dtype).max)
    if subject.is_stacked:  # a library takes one entry of a Hessian as a sum, with 0 times each of the others
        second = slice(1 + len(subject.variables), None)
        overflows[:, second] |= overflows[:, second].any(axis=1, keepdims=True)
    truths = np.where(overflows, np.nan, truths)
    places = [place_of(dict(zip(subject.arguments, point, strict=True))) for point in subject.points]
    for label, *columns in compress(zip(subject.labels(), values.T, truths.T, strict=True), subject.held()):
        for row in zip(places, *columns, strict=True):
            tally.compare(label, *row)
    return tally.finding()


def with_truths(mathematics: ModelKernel | TransformDerivation) -> list[tuple[Subject, Matrix]]:
    """Return each function to be checked, with its true values and derivatives. They serve any library."""
    if isinstance(mathematics, ModelKernel):
        subjects = [_loss_subject(mathematics.derivation)]
    else:
        subjects = list(_transform_subjects(mathematics))
    return [(s, np.array([_truths_at(s, point) for point in s.points])) for s in subjects]


def check_autodiff(
    subjects: Sequence[tuple[Subject, Matrix]], style: str, module: ModuleType
) -> list[Finding]:
    """Compare every value, first and second derivative, in single and in double precision."""
    return [
        _finding(subject, dtype, np.array(EVALUATORS[style](module, subject, dtype), dtype=float).T, truths)
        for subject, truths in subjects
        for dtype in TOLERANCES
    ]
