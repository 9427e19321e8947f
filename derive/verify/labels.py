"""What the checks of classes and of ordered classes share: a row's loss as a function of one vector."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from mpmath import mpf

from derive.spec.types import ModelSpec
from derive.symbolic.probes import trial_points
from derive.verify.findings import Finding
from derive.verify.oracle import differences
from derive.verify.tally import TOLERANCES, Tally, place_of

Loss = Callable[..., Any]  # of a label and the vector, with keywords
Results = Iterable[tuple[str, int, Any]]  # a name, the order of a derivative, and its values


@dataclass(frozen=True)
class Case:
    """One row. Its vector holds the K scores, or eta and the K - 1 cuts."""

    label: int
    vector: tuple[float, ...]  # exact in float32, as the keywords are
    keywords: dict[str, float]
    truths: list[Any]  # the loss, its gradient (K,) and its Hessian (K, K)

    def __str__(self) -> str:
        return place_of({"y": self.label, **self.keywords}) + f" and {list(self.vector)}"


def trial_keywords(spec: ModelSpec, turn: int) -> dict[str, float]:
    """Return a value for each parameter and column, by name, that is exact in float32."""
    points = trial_points(spec)
    return {each.name: float(np.float32(points[turn % len(points)][each.symbol])) for each in spec.keywords}


def case_of(
    spec: ModelSpec, loss: Callable[..., mpf], values: dict[str, float], label: int, vector: tuple[float, ...]
) -> Case:
    """Return a row with the truths of loss(values, label, vector), at mpmath's current precision."""
    count = len(vector)
    flat = np.array(differences(partial(loss, values, label), vector), dtype=float)
    hessian = np.zeros((count, count))
    hessian[np.triu_indices(count)] = flat[1 + count :]
    truths = [flat[0], flat[1 : 1 + count], hessian + np.triu(hessian, 1).T]
    return Case(label, vector, {each.keyword: values[each.name] for each in spec.keywords}, truths)


def compare_cases(
    check: str, cases: Sequence[Case], results: Callable[[Case], Results], dtype: str
) -> Finding:
    """Compare wherever the truth fits the type. The entries of a derivative share their absolute error."""
    tally = Tally(check, *TOLERANCES[dtype])
    for case in cases:
        if not all((np.abs(truth) <= float(np.finfo(dtype).max)).all() for truth in case.truths):
            tally.unknown += sum(map(np.size, case.truths))
            continue
        for name, order, values in results(case):
            truths = np.ravel(case.truths[order])
            for value, truth in zip(np.ravel(values), truths, strict=True):
                tally.compare(name, case, value, truth, max(1.0, *np.abs(truths)))
    return tally.finding()


def _by_torch(module: ModuleType, loss: Loss, dtype: str) -> Callable[[Case], list[Any]]:
    torch = module.torch
    functional = module.torch.autograd.functional

    def run(case: Case) -> list[Any]:
        of_row = partial(loss, torch.tensor(case.label), **case.keywords)
        at = torch.tensor(case.vector, dtype=getattr(torch, dtype))
        return [of_row(at), functional.jacobian(of_row, at), functional.hessian(of_row, at)]

    return run


def _by_jax(module: ModuleType, loss: Loss, dtype: str) -> Callable[[Case], list[Any]]:
    jax = module.jax

    @jax.jit  # once for each number of classes; uncompiled, every operation would be compiled alone
    def derivatives(label: Any, at: Any, keywords: dict[str, float]) -> list[Any]:
        of_row = partial(loss, label, **keywords)
        return [of_row(at), jax.grad(of_row)(at), jax.hessian(of_row)(at)]

    def run(case: Case) -> list[Any]:
        with jax.enable_x64(dtype == "float64"):
            return derivatives(case.label, np.array(case.vector, dtype), case.keywords)

    return run


def check_in_library(cases: Sequence[Case], loss: Loss, style: str, module: ModuleType) -> list[Finding]:
    """Compare the loss and the derivatives that the library returns, in single and in double precision."""

    def results(run: Callable[[Case], list[Any]], case: Case) -> Results:
        return zip(("loss", "gradient", "Hessian"), range(3), map(np.asarray, run(case)), strict=True)

    runner = {"torch": _by_torch, "jax": _by_jax}[style]
    return [
        compare_cases(f"loss in {t}", cases, partial(results, runner(module, loss, t)), t) for t in TOLERANCES
    ]
