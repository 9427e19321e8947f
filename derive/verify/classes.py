"""A model of classes against mpmath: the typed formula over all the classes, differenced in the scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

from derive.errors import SpecError
from derive.spec.types import ModelSpec
from derive.symbolic.probes import trial_points
from derive.verify.autodiff import TOLERANCES
from derive.verify.findings import Finding
from derive.verify.oracle import differences, evaluate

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


@dataclass(frozen=True)
class _Case:
    """One row, with its true loss, gradient and Hessian."""

    label: int
    scores: tuple[float, ...]  # exact in float32, as the keywords are
    keywords: dict[str, float]
    truths: list[Any]

    def __str__(self) -> str:
        others = "".join(f", {name} = {value:.6g}" for name, value in self.keywords.items())
        return f"y = {self.label}, eta = {list(self.scores)}{others}"


def _by_class(spec: ModelSpec, values: dict[str, float], label: int, scores: Sequence[Any]) -> list[mpf]:
    """Return the typed formula for each class."""
    powers, p = [mpmath.exp(score) for score in scores], spec.predicts.name
    found, whole = [], mpmath.fsum(powers)
    for k, power in enumerate(powers):
        y = 1 if k == label else 0
        own = {"y": y, "K": len(scores), p: power / whole, "e": y - power / whole}
        found.append(evaluate(spec.formula.tree, own | values))
    return found


def _row_loss(spec: ModelSpec, values: dict[str, float], label: int, scores: Sequence[mpf]) -> mpf:
    parts = _by_class(spec, values, label, scores)
    if spec.form == "loss":
        return mpmath.fsum(parts)
    return -mpmath.fsum(mpmath.log(part) if part > 0 else mpmath.nan for part in parts)


def _named_values(spec: ModelSpec, turn: int) -> dict[str, float]:
    points = trial_points(spec)
    return {each.name: float(np.float32(points[turn % len(points)][each.symbol])) for each in spec.keywords}


def _cases(spec: ModelSpec, quick: bool) -> Iterator[_Case]:
    for turn, scores in enumerate(_QUICK_SCORES if quick else _QUICK_SCORES + _MORE_SCORES):
        values, count = _named_values(spec, turn), len(scores)
        for label in range(2 if quick else count):
            with mpmath.workdps(_LEAST_DIGITS + int(np.ptp(scores) / np.log(10))):  # which 1 - p needs
                flat = np.array(differences(partial(_row_loss, spec, values, label), scores), dtype=float)
            hessian = np.zeros((count, count))
            hessian[np.triu_indices(count)] = flat[1 + count :]
            truths = [flat[0], flat[1 : 1 + count], hessian + np.triu(hessian, 1).T]
            yield _Case(label, scores, {each.keyword: values[each.name] for each in spec.keywords}, truths)


Results = Callable[[_Case], dict[str, tuple[int, Any]]]  # by name: the order of a derivative, and its values


def _finding(check: str, cases: Sequence[_Case], results: Results, dtype: str = "float64") -> Finding:
    """Compare wherever the truth fits the type. The entries of a derivative share their absolute error."""
    relative, absolute = TOLERANCES[dtype]
    usable = [case for case in cases if all((np.abs(t) <= np.finfo(dtype).max).all() for t in case.truths)]
    compared, wrong = 0, []
    for case in usable:
        for name, (order, value) in results(case).items():
            truth = case.truths[order]
            allowed = relative * np.abs(truth) + absolute * max(1.0, np.max(np.abs(truth)))
            compared += np.size(truth)
            if not (np.abs(value - truth) <= allowed).all():
                wrong.append(
                    f"{name} is {np.asarray(value).tolist()} at {case}, and should be {truth.tolist()}"
                )
    if wrong:
        return Finding(check, False, f"{len(wrong)} results are off; {wrong[0]}")
    if not usable:
        return Finding(check, False, "the formula has no finite real value at any scores tried")
    rest = len(cases) - len(usable)
    skipped = f" ({rest} more rows overflow or are undefined)" if rest else ""
    return Finding(check, True, f"{compared} values are within {relative:g} of mpmath{skipped}")


def check_class_accuracy(spec: ModelSpec, module: ModuleType, quick: bool) -> Finding:
    """Compare the loss, its gradient and its Hessian, for several numbers of classes and scores to +-800."""

    def results(case: _Case) -> dict[str, tuple[int, Any]]:
        y, eta = [case.label], np.array([case.scores])
        problem = (np.ones((1, 1)), y, eta, np.zeros(len(case.scores)))
        names = enumerate(("loss", "loss_gradient", "loss_hessian"))
        found = {name: (order, getattr(module, name)(y, eta, **case.keywords)[0]) for order, name in names}
        if spec.prior is None:  # which has a check of its own
            found["cost_function"] = 0, module.cost_function(*problem, **case.keywords)
        return found | {"gradient": (1, module.gradient(*problem, **case.keywords)[1])}

    return _finding("accuracy", list(_cases(spec, quick)), results)


def check_class_mass(spec: ModelSpec) -> Finding:
    """Raise SpecError unless the probabilities of a row's possible classes add up to 1."""
    values = _named_values(spec, 0)
    values |= {p.name: float(p.value) for p in spec.parameters if p.value is not None}
    for scores in (_QUICK_SCORES[0], *_MORE_SCORES[:2]):
        labels = range(len(scores))
        mass = float(mpmath.fsum(mpmath.fprod(_by_class(spec, values, label, scores)) for label in labels))
        if not abs(mass - 1) <= _MASS_TOLERANCE:
            hint = "`density` is one class's factor, as in p^y; a formula that is not a density is a `loss`"
            problem = f"is not a density: over {len(scores)} classes its mass is {mass:.7g}, not 1"
            raise SpecError(problem, "density", hint=hint)
    return Finding("mass", True, f"1 to within {_MASS_TOLERANCE:g}, at 3 sets of scores")


def _by_torch(module: ModuleType, dtype: str) -> Callable[[_Case], list[Any]]:
    torch, functional = module.torch, module.torch.autograd.functional

    def run(case: _Case) -> list[Any]:
        loss = partial(module.loss, torch.tensor(case.label), **case.keywords)
        eta = torch.tensor(case.scores, dtype=getattr(torch, dtype))
        return [
            part.numpy()
            for part in (loss(eta), functional.jacobian(loss, eta), functional.hessian(loss, eta))
        ]

    return run


def _by_jax(module: ModuleType, dtype: str) -> Callable[[_Case], list[Any]]:
    jax = module.jax

    @jax.jit  # once for each number of classes; uncompiled, every operation would be compiled alone
    def derivatives(label: Any, eta: Any, keywords: dict[str, float]) -> list[Any]:
        loss = partial(module.loss, label, **keywords)
        return [loss(eta), jax.grad(loss)(eta), jax.hessian(loss)(eta)]

    def run(case: _Case) -> list[Any]:
        with jax.enable_x64(dtype == "float64"):
            return list(map(np.asarray, derivatives(case.label, np.array(case.scores, dtype), case.keywords)))

    return run


def check_class_autodiff(spec: ModelSpec, style: str, module: ModuleType) -> list[Finding]:
    """Compare the loss and the derivatives that the library returns, in single and in double precision."""
    cases, runner = list(_cases(spec, quick=False)), {"torch": _by_torch, "jax": _by_jax}[style]

    def results(run: Callable[[_Case], list[Any]], case: _Case) -> dict[str, tuple[int, Any]]:
        return dict(zip(("loss", "gradient", "Hessian"), enumerate(run(case)), strict=True))

    return [_finding(f"loss in {t}", cases, partial(results, runner(module, t)), t) for t in TOLERANCES]
