"""A model of classes against mpmath: the typed formula over all the classes, differenced in the scores."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

from derive.errors import SpecError
from derive.spec.types import ModelSpec
from derive.verify.findings import Finding
from derive.verify.labels import Case, Results, case_of, check_in_library, compare_cases, trial_keywords
from derive.verify.oracle import evaluate

_QUICK_SCORES = ((0.75, -1.25, 0.25), (800.0, -800.0, 0.5))
_MORE_SCORES = (
    (0.0, 0.0, 0.0),
    (-1.5, 2.25),
    (-800.0, 800.0),
    (40.0, 0.25, -1.0),
    (-19.5, 3.0, 3.0, 0.125),
    (799.0, 800.0, -800.0),
    (-380.0, 11.5, -17.25, 390.0),
)
_LEAST_DIGITS = 80  # a second difference loses 45
_MASS_TOLERANCE = 1e-12


def _by_class(spec: ModelSpec, values: dict[str, float], label: int, scores: Sequence[Any]) -> list[mpf]:
    """Return the typed formula for each class."""
    powers = [mpmath.exp(score) for score in scores]
    p = spec.predicts.name
    found = []
    whole = mpmath.fsum(powers)
    for k, power in enumerate(powers):
        y = 1 if k == label else 0
        own = {"y": y, "K": len(scores), p: power / whole, "e": y - power / whole}
        found.append(evaluate(spec.formula.tree, own | values))
    return found


def class_loss(spec: ModelSpec, values: dict[str, float], label: int, scores: Sequence[mpf]) -> mpf:
    parts = _by_class(spec, values, label, scores)
    if spec.form == "loss":
        return mpmath.fsum(parts)
    return -mpmath.fsum(mpmath.log(part) if part > 0 else mpmath.nan for part in parts)


def _cases(spec: ModelSpec, quick: bool) -> list[Case]:
    cases = []
    for turn, scores in enumerate(_QUICK_SCORES if quick else _QUICK_SCORES + _MORE_SCORES):
        with mpmath.workdps(_LEAST_DIGITS + int(np.ptp(scores) / np.log(10))):  # which 1 - p needs
            for label in range(2 if quick else len(scores)):
                cases.append(
                    case_of(spec, partial(class_loss, spec), trial_keywords(spec, turn), label, scores)
                )
    return cases


def check_class_accuracy(spec: ModelSpec, module: ModuleType, quick: bool) -> Finding:
    """Compare the loss, its gradient and its Hessian, for several numbers of classes and scores to +-800."""

    def results(case: Case) -> Results:
        y = [case.label]
        eta = np.array([case.vector])
        problem = (np.ones((1, 1)), y, eta, np.zeros(len(case.vector)))
        for order, name in enumerate(("loss", "loss_gradient", "loss_hessian")):
            yield name, order, getattr(module, name)(y, eta, **case.keywords)[0]
        if spec.curve is not None:  # whose coefficients cannot give any scores
            return
        if spec.prior is None:  # which has a check of its own
            yield "cost_function", 0, module.cost_function(*problem, **case.keywords)
        yield "gradient", 1, module.gradient(*problem, **case.keywords)[1]

    return compare_cases("accuracy", _cases(spec, quick), results, "float64")


def check_class_autodiff(spec: ModelSpec, style: str, module: ModuleType) -> list[Finding]:
    """Compare a library's loss, and its derivatives in the scores."""
    return check_in_library(_cases(spec, quick=False), module.loss, style, module)


def check_class_mass(spec: ModelSpec) -> Finding:
    """Raise SpecError unless the probabilities of a row's possible classes add up to 1."""
    values = trial_keywords(spec, 0)
    values |= {p.name: float(p.value) for p in spec.parameters if p.value is not None}
    for scores in (_QUICK_SCORES[0], *_MORE_SCORES[:2]):
        labels = range(len(scores))
        mass = float(mpmath.fsum(mpmath.fprod(_by_class(spec, values, label, scores)) for label in labels))
        if not abs(mass - 1) <= _MASS_TOLERANCE:
            hint = "`density` is one class's factor, as in p^y; a formula that is not a density is a `loss`"
            problem = f"is not a density: over {len(scores)} classes its mass is {mass:.7g}, not 1"
            raise SpecError(problem, "density", hint=hint)
    return Finding("mass", True, f"1 to within {_MASS_TOLERANCE:g}, at 3 sets of scores")
