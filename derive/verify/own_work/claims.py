"""The check of one claim, from the choice of problems to the finding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from derive.errors import did_you_mean
from derive.spec.types import ModelSpec, Spec, TransformSpec
from derive.verify.findings import Finding
from derive.verify.own_work.cases import missed_by
from derive.verify.own_work.problems import (
    Problem,
    curve_problems,
    model_problems,
    network_problems,
    transform_problems,
)
from derive.verify.own_work.slips import verdict
from derive.verify.own_work.trials import Trial, Unusable, held_keywords, trials_of

OF_MODELS = ("cost_function", "gradient", "loss", "loss_gradient", "loss_hessian")
OF_TRANSFORMS = ("transform", "inverse")
FORMULAS = {"slope": "loss_gradient", "curvature": "loss_hessian"}


def _problems(spec: Spec, module: ModuleType, name: str, claim: Callable[..., Any]) -> Iterable[Problem]:
    defaults = held_keywords(claim, getattr(module, name))
    held = {key: value for key, value in defaults.items() if value is not None}
    if isinstance(spec, TransformSpec):
        return transform_problems(spec, module, held)
    if spec.hidden:
        return network_problems(spec, held)
    if spec.curve is not None and name in ("cost_function", "gradient"):
        return curve_problems(spec, held)
    return model_problems(spec, held)


def _cases_left(spec: Spec, trials: Sequence[Trial]) -> str:
    """Return a line for each choice of the formula of which some case was never tried."""
    rows = [trial.problem.row for trial in trials if trial.problem.row]
    missed = missed_by(spec, rows) if isinstance(spec, ModelSpec) and rows else ()
    places = sorted({(branch.key, branch.choice.column) for branch in missed})
    return "".join(f"\nbut none reaches one of the cases at column {at} of `{key}`" for key, at in places)


@np.errstate(all="ignore")
def check_claim(spec: Spec, module: ModuleType, label: str, claim: Callable[..., Any]) -> Finding:
    """Hold a function against the module's own. `label` is its name, or a key of FORMULAS."""
    name = FORMULAS.get(label, label)
    offered = [each for each in (*OF_MODELS, *OF_TRANSFORMS) if hasattr(module, each)]
    if name not in offered:
        hint = did_you_mean(name, offered) or f"it has {', '.join(offered) or 'none that can be checked'}"
        raise ValueError(f"{spec.name} has no function `{name}` to check against; {hint}")
    if not callable(claim):
        raise ValueError(f"`{label}` must be a function; a formula goes in `slope` or `curvature`")
    try:
        trials = list(trials_of(spec, module, name, claim, _problems(spec, module, name, claim)))
    except Unusable as fault:
        return Finding(label, False, str(fault))
    finding = verdict(label, trials, is_exact=label in FORMULAS)
    return replace(finding, detail=finding.detail + _cases_left(spec, trials)) if finding.passed else finding
