"""A claim and the derived function, evaluated on the same problems."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from derive.errors import SpecError
from derive.lowering.stages import family_spec
from derive.runtime.arrays import Values
from derive.runtime.links import LINKS
from derive.spec.formula import read_formula
from derive.spec.spellings import as_plain
from derive.spec.types import ModelSpec, Spec
from derive.steps.model.symbols import estimates_y
from derive.symbolic.model import derive_model
from derive.verify.oracle import evaluate
from derive.verify.own_work.cases import Branch, case_of, row_values
from derive.verify.own_work.problems import Problem

_DIGITS = 450  # 1 - p at a score of 800 needs 350
_LARGEST = 1e150  # a value whose square overflows is asked of nobody's code
_NUDGE = 1e-9  # of a score; a truth that jumps within it lies on a kink, where any slope will do
_JUMP = 1e-4  # far more than a smooth function moves within the nudge


@dataclass(frozen=True)
class Trial:
    """What both sides gave for one problem. A pair such as (dW, db) is joined into one flat array."""

    call: str  # the arguments, as a message shows them
    problem: Problem
    given: Values
    truth: Values
    parts: tuple[tuple[str, ...], ...]  # for each value, the array, the layer and the output that it is of
    case: frozenset[Branch] | None = None  # of a single row
    without_link: Values | None = None  # the truth, had the derivative of the link been left out


class Unusable(Exception):
    """A claim gave nothing to compare: it cannot be called, or raised, or gave the wrong shape."""


def held_keywords(claim: Callable[..., Any], derived: Callable[..., Any]) -> dict[str, Any]:
    """Return the default of each keyword of the derived function that a claim does not take."""
    slots = inspect.signature(claim).parameters
    if any(slot.kind is slot.VAR_KEYWORD for slot in slots.values()):
        return {}
    ours = inspect.signature(derived).parameters.values()
    return {
        slot.name: slot.default for slot in ours if slot.default is not slot.empty and slot.name not in slots
    }


def _check_arguments(claim: Callable[..., Any], positional: list[str], keywords: list[str]) -> None:
    """Refuse a claim that cannot be called as the derived function is, or that would mix its arguments up."""
    signature = inspect.signature(claim)
    wanted = ", ".join([*positional, *(["*", *keywords] if keywords else [])])
    try:
        bound = signature.bind(*positional, **dict.fromkeys(keywords)).arguments
    except TypeError:
        lacking = [f"`{name}`" for name in keywords if name not in signature.parameters]
        problem = f"it must take {' and '.join(lacking)}" if lacking else "it has other arguments"
    else:
        if all(bound.get(name) in (name, None) for name in positional):
            return
        problem = "it has its arguments in another order"
    raise Unusable(f"{problem}\nit takes ({', '.join(signature.parameters)}), and should take ({wanted})")


def as_function(spec: Spec, key: str, text: object) -> Callable[..., Values]:
    """Return a formula in y, eta, e and the spec's names as a function of rows, exact to rounding."""
    if not isinstance(spec, ModelSpec) or spec.has_labels or spec.outputs or spec.hidden:
        raise ValueError(
            f"`{key}` needs a model with one score for each row and no hidden layer; check a function instead"
        )
    own = ("eta", "e", spec.predicts.name, "y_hat")
    symbols = {name: sp.Symbol(name, real=True) for name in ("y", *own, *(k.name for k in spec.keywords))}
    parts = {part.name: part.text for part in spec.formula.definitions}
    tree = read_formula(key, as_plain(tomllib.loads(spec.toml), key, text, own), symbols, parts).tree
    is_prediction = "y_hat" in tree.names() and "y_hat" not in (each.name for each in spec.keywords)
    if is_prediction and not estimates_y(derive_model(family_spec(spec))):
        hint = f"the predicted parameter is `{spec.predicts.name}`, which is not the mean of y"
        raise SpecError("this model has no `y_hat`", key, hint=hint)

    def of_row(row: Mapping[str, float]) -> float:
        values = row_values(spec, row)
        return float(evaluate(tree, {"y_hat": values[spec.predicts.name], **values}))

    def function(y: Values, eta: Values, **keywords: Values) -> Values:
        given = {"y": y, spec.predicts.name: eta} | {k.name: keywords[k.keyword] for k in spec.keywords}
        with mpmath.workdps(_DIGITS):
            return np.array(
                [
                    of_row(dict(zip(given, map(float, row), strict=True)))
                    for row in np.broadcast(*given.values())
                ]
            )

    return function


def _parts(spec: Spec, name: str, result: Any) -> tuple[tuple[str, ...], ...]:
    """Return what each value of a result is part of, in the order in which `_flat` has them."""
    outputs = [f"`{each.name}`" for each in spec.outputs] if isinstance(spec, ModelSpec) else []

    def of_array(array: Any, *labels: str, has_outputs: bool) -> list[tuple[str, ...]]:
        if not outputs or not has_outputs:
            return [labels] * np.size(array)
        return [(*labels, f"the derivative for {outputs[k % len(outputs)]}") for k in range(np.size(array))]

    if not isinstance(result, tuple):
        return tuple(of_array(result, has_outputs=name == "loss_gradient"))
    parts = []
    is_ordered = isinstance(spec, ModelSpec) and spec.ordered
    for label, part in zip(
        ("`dW`", "the gradient of the cuts" if is_ordered else "`db`"), result, strict=True
    ):
        if not isinstance(part, list):
            parts += of_array(part, label, has_outputs=True)
            continue
        for k, layer in enumerate(part, 1):
            parts += of_array(layer, label, f"layer {k} of {len(part)}", has_outputs=k == len(part))
    return tuple(parts)


def _without_link(spec: ModelSpec, module: ModuleType, name: str, trial: Trial) -> Values | None:
    """Return a row's derivatives in the predicted parameters, where the truth is those in their scores."""
    predicted = spec.outputs or [spec.predicts]
    problem = trial.problem
    if spec.hidden or not problem.row or all(each.link == "identity" for each in predicted):
        return None
    slopes = np.array([LINKS[each.link].slope(problem.row[each.name]) for each in predicted])
    if name in ("gradient", "loss_gradient"):
        return trial.truth / np.resize(slopes, trial.truth.shape)
    if name != "loss_hessian" or spec.outputs:
        return None
    y, eta = problem.arrays["y"], problem.arrays["eta"]
    bend = LINKS[spec.predicts.link].bend(eta)
    return (trial.truth - bend * module.loss_gradient(y, eta, **problem.keywords)) / slopes**2


def _shapes(result: Any, like: Any) -> Any:
    """Return the shape of a result, or those of its parts where `like` is a pair or a list of layers."""
    if isinstance(like, tuple | list) and isinstance(result, tuple | list) and len(result) == len(like):
        return tuple(_shapes(*pair) for pair in zip(result, like, strict=True))
    return np.shape(result)


def _flat(result: Any) -> Values:
    if isinstance(result, tuple | list):
        return np.concatenate([_flat(part) for part in result])
    return np.asarray(result, dtype=float).ravel()


def _shown(arguments: Mapping[str, Any]) -> str:
    def brief(value: Any) -> str:
        is_number = not isinstance(value, list) and np.ndim(value) == 0
        return f"{value:.6g}" if is_number else f"[{', '.join(map(brief, value))}]"

    return ", ".join(f"{name} = {brief(value)}" for name, value in arguments.items())


def _nudged(arrays: Mapping[str, Any], step: float) -> dict[str, Any]:
    """Return the arguments with the scores, or the weights that make them, moved a little."""

    def moved(value: Any) -> Any:
        return [layer + step for layer in value] if isinstance(value, list) else value + step

    return {name: moved(value) if name in ("eta", "W") else value for name, value in arrays.items()}


def _truth(derived: Callable[..., Any], arrays: Mapping[str, Any], keywords: Mapping[str, Any]) -> Any:
    """Return the derived result, or None where it is not finite, or jumps, or the input is refused."""
    inputs = (_nudged(arrays, step) for step in (0, -_NUDGE, _NUDGE))
    try:
        result, below, above = (derived(*each.values(), **keywords) for each in inputs)
    except ValueError:
        return None
    is_finite = np.all(np.abs(_flat(result)) < _LARGEST)
    is_smooth = np.allclose(_flat(below), _flat(above), _JUMP, _JUMP)
    return result if is_finite and is_smooth else None


def _given(claim: Callable[[], Any], expected: Any, problem: Problem, call: str) -> Values:
    """Return what a claim gives, flat. An overflow that it raises at an extreme score counts as NaN."""
    try:
        result = claim()
        given = _flat(result)
        shapes = _shapes(result, expected)
    except (Exception, SystemExit) as error:  # whatever the user's code raises is a finding
        if problem.is_extreme and isinstance(error, ArithmeticError | RuntimeWarning):
            return _flat(expected) * np.nan
        raise Unusable(f"it raises {type(error).__name__}: {error}\nat {call}") from None
    wanted = _shapes(expected, expected)
    if shapes != wanted and (problem.rows > 1 or given.size != _flat(expected).size):
        raise Unusable(f"it has the wrong shape: {shapes} for {wanted}\nat {call}")
    return given


def trials_of(
    spec: Spec, module: ModuleType, name: str, claim: Callable[..., Any], problems: Iterable[Problem]
) -> Iterator[Trial]:
    """Yield a trial of a claim on each problem in which the derived function of that name has a value."""
    derived = getattr(module, name)
    slots = inspect.signature(derived).parameters
    positional = [slot.name for slot in slots.values() if slot.kind is not slot.KEYWORD_ONLY]
    held = held_keywords(claim, derived)
    columns = [each.keyword for each in spec.columns] if isinstance(spec, ModelSpec) else []
    for problem in problems:
        arrays = {key: problem.arrays[key] for key in positional}
        keywords = {
            key: np.full(problem.rows, value) if key in columns else value
            for key, value in problem.keywords.items()
            if key in slots and key not in held
        }
        expected = _truth(derived, arrays, keywords)
        if expected is None:
            continue
        _check_arguments(claim, positional, list(keywords))
        call = _shown(arrays | keywords)
        copies = deepcopy(arrays).values()  # which the claim may write to
        given = _given(partial(claim, *copies, **deepcopy(keywords)), expected, problem, call)
        trial = Trial(call, problem, given, _flat(expected), _parts(spec, name, expected))
        if isinstance(spec, ModelSpec) and problem.row:
            without_link = _without_link(spec, module, name, trial)
            trial = replace(trial, case=case_of(spec, problem.row), without_link=without_link)
        yield trial
