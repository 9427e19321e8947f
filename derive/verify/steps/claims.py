"""Holds every line of a worked derivation against high-precision values on small data sets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from mpmath import mp, mpf

from derive.notation.lines import Line
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ONE, Term, partial, symbol
from derive.spec.types import ModelSpec
from derive.steps.model.boosting import BOOSTING
from derive.steps.model.canonical import CURVATURE_AS_VARIANCE
from derive.steps.model.censoring import CENSORING
from derive.steps.model.symbols import estimates_y
from derive.steps.outline import Steps
from derive.symbolic.mixture import derive_mixture
from derive.symbolic.model import ModelDerivation
from derive.verify.findings import Finding
from derive.verify.prior import with_prior_truths
from derive.verify.steps.classes import ClassEvaluator, class_examples
from derive.verify.steps.curve_examples import class_curve_examples, curve_examples
from derive.verify.steps.evaluate import Evaluator, Scope, letter
from derive.verify.steps.examples import (
    model_examples,
    transform_examples,
    with_intercept_absorbed,
    with_outputs,
)
from derive.verify.steps.mixtures import with_components
from derive.verify.steps.network import ClassNetworkEvaluator, NetworkEvaluator, network_examples
from derive.verify.steps.ranges import censored_example, ordered_examples, with_break_points
from derive.verify.steps.trees import tree_examples

# Finite differences keep a third of the digits. A gap that more digits close was only their error.
_DIGITS = (80, 240)
_TOLERANCE = 1e-16
_QUADRATURE_TOLERANCE = 1e-9
_SMALLEST_SCALE = 0.01  # sides that are both near zero are compared on this scale
_DECREASE_TOLERANCE = 1e-6  # relative to the decrease that the gradient predicts
_DIGITS_KEPT = 0.8  # the fraction of the working digits that a value of the objective keeps
_DIGITS_SHOWN = 12  # of two sides that differ; twice as many show any gap above the tolerance
_SAME_IN_EVERY_ROW = (
    "J",
    "L",
    "W",
    "b",
    "X",
    "m",
    "alpha",
    "pi",
    "mu",
    "sigma",
    "Z",
    "A",
    "G",
    "Q",
    "Delta",
    "cuts",
    "j",
    "theta",
    "X_tilde",
    "I",
)


def _size(value: Any) -> mpf:
    return mp.mnorm(value, 1) if isinstance(value, mp.matrix) else abs(value)


def _told_apart(left: Any, right: Any) -> list[str]:
    """Return two unequal values as text, with enough digits to differ."""
    for digits in (_DIGITS_SHOWN, 2 * _DIGITS_SHOWN):
        shown = [" ".join(mp.nstr(side, digits).split()) for side in (left, right)]
        if shown[0] != shown[1]:
            break
    return shown


def _has_quadrature(line: Line) -> bool:
    return any(part.kind in ("integral", "series") for term in line.terms for part in term.walk())


def _depends_on_row(term: Term) -> bool:
    """Whether a term may have another value in another row."""
    if (
        term.kind in ("over_rows", "column", "matrix", "shape")
        or term.name.split(" ")[0] in _SAME_IN_EVERY_ROW
    ):
        return False
    parts = term.args[:1] if term.kind in ("of_class", "subscript") else term.args
    return term.kind == "symbol" or any(map(_depends_on_row, parts))


@dataclass(frozen=True)
class _Checker:
    value: Evaluator
    tolerance: float  # of a line that holds no quadrature itself

    def differ(self, first: Term, second: Term, scope: Scope) -> str | None:
        """Say how the values of two terms differ, if they do."""
        left, right = self.value.each((first, second), scope)
        if isinstance(left, mp.matrix) != isinstance(right, mp.matrix):
            return "one side is a matrix and the other a number"
        if left == right or _size(left - right) < self.tolerance * (
            _size(left) + _size(right) + _SMALLEST_SCALE
        ):
            return None
        return "one side is {} and the other {}".format(*_told_apart(left, right))

    def is_no_expansion(self, line: Line, scope: Scope) -> str | None:
        """Say so if the sides, or their first two derivatives, differ where the evidence is 0."""
        (variable,) = line.evidence
        at_zero = {**scope, variable.name: mp.zero}
        sides = line.terms
        for name in ("values", "slopes", "curvatures"):
            if fault := self.differ(sides[0], sides[1], at_zero):
                return f"the {name} differ at 0: {fault}"
            sides = tuple(partial(side, variable) for side in sides)
        return None

    def is_no_solution(self, line: Line, scope: Scope) -> str | None:
        """Say so if the derivative of the evidence is not zero at the stated value."""
        left, right = line.terms[:2]
        if left.kind == "power":
            left, right = left.args[0], right ** (ONE / left.args[1])
        variable = symbol(letter(left))
        there = self.value.moved(scope, variable.name, self.value(right, scope))
        slope = partial(line.evidence[0], variable)
        if _size(self.value(slope, there)) < self.tolerance * (_size(self.value(slope, scope)) + 1):
            return None
        return "the derivative is not zero at this value"

    def is_no_descent(self, line: Line, scope: Scope) -> str | None:
        """Say so if a small step does not lower the evidence by what its gradient predicts."""
        value = self.value
        left, right = line.terms[:2]
        (cost,) = line.evidence
        slope = value(partial(cost, left), scope)
        scope = {**scope, "alpha": mp.mpf(10) ** (-mp.dps // 3) / (1 + _size(slope))}
        fall = value(cost, scope) - value(cost, {**scope, letter(left): value(right, scope)})
        expected = scope["alpha"] * (mp.norm(slope) if isinstance(slope, mp.matrix) else slope) ** 2
        if abs(fall - expected) > _DECREASE_TOLERANCE * expected + mp.eps**_DIGITS_KEPT:
            return "the step does not lower the objective as a step against the gradient would"
        return None

    def faults(self, line: Line, scope: Scope) -> Iterator[str | None]:
        """Yield what is wrong with each link of a line."""
        value = self.value
        left, right = line.terms[:2]
        match line.relation:
            case "near" if line.evidence:
                yield self.is_no_expansion(line, scope)
            case "equal" | "near":
                yield self.differ(left, right, scope)
            case "define" | "assign":
                yield from (self.differ(right, other, scope) for other in line.evidence)
            case "optimum":
                constant, factor = line.evidence
                if (left.name, right.name) != ("max", "min") or not value(factor, scope) > 0:
                    yield "the factor that was dropped is not positive"
                yield self.differ(left.args[0], constant - factor * right.args[0], scope)
                slopes = (partial(part, variable) for part in line.evidence for variable in left.args[1:])
                if any(_size(value(slope, scope)) != 0 for slope in slopes):
                    yield "what was dropped is not constant"
            case "stationary":
                factor, slope = line.evidence
                if value(factor, scope) == 0:
                    yield "the equation does not follow from a zero derivative"
                yield self.differ(left - right, factor * slope, scope)
            case "solves":
                yield self.is_no_solution(line, scope)
            case "update":
                yield self.is_no_descent(line, scope)
        yield from (self.differ(*pair, scope) for pair in pairwise(line.terms[1:]))

    def fault(self, line: Line, example: Scope) -> str | None:
        checker = replace(self, tolerance=_QUADRATURE_TOLERANCE) if _has_quadrature(line) else self
        rows = example["rows"] if any(map(_depends_on_row, line.terms)) else example["rows"][:1]
        for digits in _DIGITS:
            try:
                with mp.workdps(digits):
                    found = next(
                        (f for row in rows for f in checker.faults(line, {**example, **row}) if f), None
                    )
            except (ArithmeticError, ValueError, TypeError, KeyError) as error:
                found = f"it cannot be evaluated: {error!r}"
            if found is None:
                break
        return found


def _checker_of(steps: Steps) -> _Checker:
    """Return a checker that knows the derivation's definitions, and allows for any quadrature in it."""
    lines = [line for step in steps for line in step.claims()]
    is_inexact = any(line.relation == "define" and _has_quadrature(line) for line in lines)
    has_classes = steps.spec.support.kind == "classes"
    evaluator = ClassEvaluator if has_classes else Evaluator
    if isinstance(steps.spec, ModelSpec) and steps.spec.hidden:
        evaluator = ClassNetworkEvaluator if has_classes else NetworkEvaluator
    value = evaluator(lines, steps.spec.formula.tree if steps.spec.formula else None)
    return _Checker(value, _QUADRATURE_TOLERANCE if is_inexact else _TOLERANCE)


def _examples_of_model(derivation: ModelDerivation) -> Iterable[Scope]:
    spec = derivation.spec
    if spec.ordered:
        return ordered_examples(derivation)
    if spec.support.kind == "classes":
        return class_curve_examples(derivation, spec.curve) if spec.curve else class_examples(derivation)
    if spec.curve is not None:
        return curve_examples(derivation, spec.curve)
    return (with_outputs(spec, example) for example in model_examples(derivation))


def _examples_of(steps: Steps) -> list[Scope]:
    """Return the small data sets on which the claims of a derivation are tried."""
    derivation = steps.derivation
    if not isinstance(derivation, ModelDerivation):
        return list(transform_examples(derivation))
    examples = _examples_of_model(derivation)
    if mixture := derive_mixture(derivation):
        examples = (with_components(mixture, example) for example in examples)
    if derivation.spec.statement or CURVATURE_AS_VARIANCE in steps.equations:
        examples = (with_break_points(derivation, example) for example in examples)
    if derivation.spec.statement and estimates_y(derivation):  # its section has the parameter's own letter
        value = _checker_of(steps).value
        own = parameter_symbol(derivation.spec.predicts).name
        examples = ({own: lambda scope: value(symbol("y_hat"), scope), **example} for example in examples)
    if steps.absorbed:
        examples = map(with_intercept_absorbed, examples)
    examples = (with_prior_truths(derivation, example) for example in examples)
    if derivation.spec.hidden:
        examples = network_examples(derivation.spec, examples, _checker_of(steps).value)
    return list(examples)


def evaluator_and_examples(steps: Steps) -> tuple[Evaluator, list[Scope]]:
    """Return what gives the true value of any term of a derivation, and the data sets to take it on."""
    with mp.workdps(_DIGITS[0]):
        return _checker_of(steps).value, _examples_of(steps)


def step_findings(
    steps: Steps, own_examples: Callable[[], Iterable[Scope]] | None = None, number: int = 0
) -> Iterator[Finding]:
    """Yield one finding for each step that makes a claim. `number` is that of the equation before them."""
    checker = _checker_of(steps)
    with mp.workdps(_DIGITS[0]):
        examples = _examples_of(steps) if own_examples is None else list(own_examples())
    if not examples:
        yield Finding("derivation", False, "no data set was found on which the formula has a value")
        return
    held = f"holds on {len(examples)} small data {'sets' if len(examples) > 1 else 'set'}"
    for step in steps:
        if step.lines:
            number += 1
        if claims := step.claims():
            fault = next(filter(None, (checker.fault(line, e) for e in examples for line in claims)), None)
            name = f"equation ({number}), {step.labels[0]}" if step.lines else f"the text after ({number})"
            yield Finding(name, fault is None, fault or held)


def check_steps(steps: Steps) -> list[Finding]:
    """Check the whole derivation."""
    return list(step_findings(steps))


def _check_apart(
    steps: Steps, key: str, examples: Callable[[ModelDerivation], Iterable[Scope]]
) -> list[Finding]:
    """Check a section that stands alone, on data sets of its own."""
    assert isinstance(steps.derivation, ModelDerivation)
    place = [section.key for section in steps.sections].index(key)
    model = steps.derivation
    before = replace(steps, sections=steps.sections[:place])
    section = replace(steps, sections=(steps.sections[place],))
    return list(step_findings(section, lambda: examples(model), max(before.equations.values())))


def check_censored_steps(steps: Steps) -> list[Finding]:
    return _check_apart(steps, CENSORING, censored_example)


def check_boosting_steps(steps: Steps) -> list[Finding]:
    return _check_apart(steps, BOOSTING, tree_examples)
