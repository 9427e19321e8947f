"""A claim and the derived function, evaluated on the same problems."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from derive.runtime.arrays import Values
from derive.runtime.links import LINKS
from derive.spec.formula import read_formula
from derive.spec.spellings import as_plain
from derive.spec.syntax import Node
from derive.spec.types import ModelSpec, Spec
from derive.verify.oracle import evaluate, named_values
from derive.verify.own_work.problems import Problem

_DIGITS = 450  # 1 - p at a score of 800 needs 350
_LARGEST = 1e150  # a value whose square overflows is asked of nobody's code
_NUDGE = 1e-9  # of a score; a truth that jumps within it lies on a kink, where any slope will do
_JUMP = 1e-4  # far more than a smooth function moves within the nudge
_SWITCHES = ("abs", "sign", "min", "max")


@dataclass(frozen=True)
class Trial:
    """What both sides gave for one problem. A pair such as (dW, db) is joined into one flat array."""

    call: str  # the arguments, as a message shows them
    problem: Problem
    given: Values
    truth: Values
    case: tuple[int, ...] = ()  # the side that a single row takes at each switch of the formula
    without_link: Values | None = None  # the truth, had the derivative of the link been left out


class Unusable(Exception):
    """A claim gave nothing to compare: it raised, or its result has the wrong shape."""


def held_keywords(claim: Callable[..., Any], derived: Callable[..., Any]) -> dict[str, Any]:
    """Return the default of each keyword of the derived function that a claim does not take."""
    slots = inspect.signature(claim).parameters
    if any(slot.kind is slot.VAR_KEYWORD for slot in slots.values()):
        return {}
    ours = inspect.signature(derived).parameters.values()
    return {
        slot.name: slot.default for slot in ours if slot.default is not slot.empty and slot.name not in slots
    }


def _row_values(spec: ModelSpec, y: float, eta: float, keywords: Mapping[str, float]) -> dict[str, Any]:
    """Return the value of each name of a formula in one row."""
    row = {"y": y} | {column.name: keywords[column.keyword] for column in spec.columns}
    natural = [(each, keywords[each.keyword]) for each in spec.parameters]
    others = [value if each.value is not None else LINKS[each.link].link(value) for each, value in natural]
    values = named_values(spec, row, eta, [float(other) for other in others])
    return {"e": values["y"] - values[spec.predicts.name], "eta": mpmath.mpf(eta), **values}


def as_function(spec: Spec, key: str, text: object) -> Callable[..., Values]:
    """Return a formula in y, eta, e and the spec's names as a function of rows, exact to rounding."""
    if not isinstance(spec, ModelSpec) or spec.has_labels or spec.outputs or spec.hidden:
        raise ValueError(
            f"`{key}` needs a model with one score for each row and no hidden layer; check a function instead"
        )
    names = ["y", "eta", "e", spec.predicts.name, *(each.name for each in spec.keywords)]
    symbols = {name: sp.Symbol(name, real=True) for name in names}
    parts = {part.name: part.text for part in spec.formula.definitions}
    plain = as_plain(tomllib.loads(spec.toml), key, text, ("eta",))
    tree = read_formula(key, plain, symbols, parts).tree

    def function(y: Values, eta: Values, **keywords: float) -> Values:
        with mpmath.workdps(_DIGITS):
            rows = [_row_values(spec, *row, keywords) for row in zip(y.tolist(), eta.tolist(), strict=True)]
            return np.array([float(evaluate(tree, values)) for values in rows])

    return function


def _side(node: Node, values: Mapping[str, Any]) -> int:
    if node.kind == "compare":
        return int(evaluate(node, values) == 1)
    arguments = [evaluate(argument, values) for argument in node.args]
    if node.text in ("abs", "sign"):
        return int(arguments[0] > 0)
    return arguments.index((min if node.text == "min" else max)(arguments))


def _has_one_score(spec: Spec, problem: Problem) -> bool:
    return isinstance(spec, ModelSpec) and np.ndim(problem.arrays.get("eta", 0.0)) == 1


def _case(spec: Spec, problem: Problem) -> tuple[int, ...]:
    if not isinstance(spec, ModelSpec) or not _has_one_score(spec, problem) or problem.rows > 1:
        return ()
    values = _row_values(
        spec, float(problem.arrays["y"][0]), float(problem.arrays["eta"][0]), problem.keywords
    )
    nodes = spec.formula.tree.walk()
    switches = [
        node for node in nodes if node.kind == "compare" or (node.kind == "call" and node.text in _SWITCHES)
    ]
    return tuple(_side(node, values) for node in switches)


def _without_link(spec: Spec, name: str, problem: Problem, truth: Values) -> Values | None:
    """Return the slope of a single row in the predicted parameter, where the truth is that in its score."""
    is_slope = name in ("gradient", "loss_gradient") and _has_one_score(spec, problem) and problem.rows == 1
    if not isinstance(spec, ModelSpec) or not is_slope or spec.predicts.link == "identity":
        return None
    return truth / LINKS[spec.predicts.link].slope(problem.arrays["eta"])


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


def _truth(derived: Callable[..., Any], arrays: Mapping[str, Any], keywords: Mapping[str, float]) -> Any:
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
    except Exception as error:  # whatever the user's code raises is a finding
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
    for problem in problems:
        arrays = {key: problem.arrays[key] for key in positional}
        keywords = {key: value for key, value in problem.keywords.items() if key in slots and key not in held}
        expected = _truth(derived, arrays, keywords)
        if expected is None:
            continue
        call = _shown(arrays | keywords)
        copies = deepcopy(arrays).values()  # which the claim may write to
        given = _given(partial(claim, *copies, **keywords), expected, problem, call)
        truth = _flat(expected)
        without_link = _without_link(spec, name, problem, truth)
        yield Trial(call, problem, given, truth, _case(spec, problem), without_link)
