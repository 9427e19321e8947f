"""Holds every line of a worked derivation against high-precision values on small data sets."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from mpmath import mp

from derive.steps.outline import Line, Steps
from derive.steps.terms import Term, partial
from derive.verify.report import Finding
from derive.verify.scenes import model_scenes
from derive.verify.terms import Evaluator, Scope, letter

_DIGITS = 80
_ENDS_ROW = ("over_rows", "column", "shape")


def _size(value: Any) -> Any:
    return mp.mnorm(value, 1) if isinstance(value, mp.matrix) else abs(value)


def _differ(left: Any, right: Any) -> str | None:
    """Say how two values differ. Finite differences keep a third of the digits, and limits a quarter."""
    if isinstance(left, mp.matrix) != isinstance(right, mp.matrix):
        return "one side is a matrix and the other a number"
    tolerance = mp.mpf(10) ** (-mp.dps // 5)
    if left == right or _size(left - right) <= tolerance * (_size(left) + _size(right) + tolerance**0.1):
        return None
    shown = (" ".join(mp.nstr(value, 12).split()) for value in (left, right))
    return "one side is {} and the other {}".format(*shown)


def _relation_faults(line: Line, value: Evaluator, scope: Scope) -> Iterator[str | None]:
    """Yield what is wrong with the link between a line's first two terms."""
    left, right = line.terms[:2]
    match line.relation:
        case "equal":
            yield _differ(value(left, scope), value(right, scope))
        case "define":
            yield from (_differ(value(right, scope), value(other, scope)) for other in line.evidence)
        case "optimum":
            constant, factor = line.evidence
            if (left.name, right.name) != ("max", "min") or not value(factor, scope) > 0:
                yield "the factor that was dropped is not positive"
            yield _differ(value(left.args[0], scope), value(constant - factor * right.args[0], scope))
            for variable in left.args[1:]:
                if any(_size(value(partial(part, variable), scope)) != 0 for part in line.evidence):
                    yield "what was dropped is not constant"
        case "stationary":
            factor, slope = line.evidence
            if value(factor, scope) == 0:
                yield "the equation does not follow from a zero derivative"
            yield _differ(value(left - right, scope), value(factor * slope, scope))
        case "update":
            (cost,) = line.evidence
            before, after = value(cost, scope), value(cost, {**scope, letter(left): value(right, scope)})
            if after > before or (after == before and _size(value(partial(cost, left), scope)) > 1e-12):
                yield "the step does not lower the objective"


def _depends_on_row(term: Term) -> bool:
    """Whether a term may have another value in another row."""
    if term.kind in _ENDS_ROW or term.name in ("J", "L", "W", "b", "X", "m", "alpha") or term.name[:1] == ":":
        return False
    return term.kind == "symbol" or any(map(_depends_on_row, term.args))


def _fault(line: Line, value: Evaluator, scene: Scope) -> str | None:
    rows = scene["rows"] if any(map(_depends_on_row, line.terms)) else scene["rows"][:1]
    for row in rows:
        scope = {**scene, **row}
        try:
            faults = list(_relation_faults(line, value, scope))
            values = value.each(line.terms[1:], scope) if len(line.terms) > 2 else []
            faults += [_differ(*pair) for pair in pairwise(values)]
        except (ArithmeticError, ValueError, TypeError, KeyError) as error:
            return f"it cannot be evaluated: {error!r}"
        if any(faults):
            return next(filter(None, faults))
    return None


def check_steps(steps: Steps) -> list[Finding]:
    """Return one finding for each step that makes a claim, in the order of the derivation."""
    formula = steps.spec.formula
    value = Evaluator((line for step in steps for line in step.claims()), formula.tree if formula else None)
    findings, number = [], 0
    with mp.workdps(_DIGITS):
        assert steps.model
        scenes = list(model_scenes(steps.model))
        if not scenes:
            return [Finding("derivation", False, "no data set was found on which the formula has a value")]
        for step in steps:
            number += bool(step.lines)
            claims = step.claims()
            if claims:
                faults = (_fault(line, value, scene) for scene in scenes for line in claims)
                fault = next(filter(None, faults), None)
                name = (
                    f"equation ({number}), {step.labels[0]}"
                    if step.lines
                    else f"the text after equation ({number})"
                )
                findings.append(
                    Finding(name, fault is None, fault or f"holds on {len(scenes)} small data sets")
                )
    return findings
