"""The check of one claim, from the choice of problems to the finding."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from derive.errors import did_you_mean
from derive.spec.types import Spec, TransformSpec
from derive.verify.findings import Finding
from derive.verify.own_work.problems import (
    Problem,
    curve_problems,
    model_problems,
    network_problems,
    transform_problems,
)
from derive.verify.own_work.slips import verdict
from derive.verify.own_work.trials import Unusable, held_keywords, trials_of

FUNCTIONS = ("cost_function", "gradient", "loss", "loss_gradient", "loss_hessian", "transform", "inverse")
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


@np.errstate(all="ignore")
def check_claim(spec: Spec, module: ModuleType, label: str, claim: Callable[..., Any]) -> Finding:
    """Hold a function against the module's own. `label` is its name, or a key of FORMULAS."""
    name = FORMULAS.get(label, label)
    offered = [each for each in FUNCTIONS if hasattr(module, each)]
    if name not in offered:
        hint = did_you_mean(name, offered) or f"it has {', '.join(offered) or 'none that can be checked'}"
        raise ValueError(f"{spec.name} has no function `{name}` to check against; {hint}")
    if not callable(claim):
        raise ValueError(f"`{label}` must be a function; a formula goes in `slope` or `curvature`")
    try:
        return verdict(
            label, list(trials_of(spec, module, name, claim, _problems(spec, module, name, claim)))
        )
    except Unusable as fault:
        return Finding(label, False, str(fault))
