"""The spec of ordered classes: that of the latent noise, which the cut points divide."""

import re
from collections.abc import Mapping
from typing import Any

from derive.errors import SpecError
from derive.spec.types import ModelSpec

_KEYS = (
    "version",
    "kind",
    "name",
    "title",
    "curve",
    "noise",
    "prior",
    "penalty",
    "cdf",
    "support",
    "define",
    "data",
    "parameters",
)


def latent_table(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of the latent variable's model, and refuse those that ordered classes cannot have."""
    for key, value in table.items():
        if key in ("density", "loss"):
            hint = 'type the density of the latent error, as in noise = "exp(-e^2/2)/sqrt(2*pi)"'
            raise SpecError('support = "ordered" needs a `noise` in its place', key, hint=hint)
        if key not in _KEYS and value != {}:
            raise SpecError('is not supported with support = "ordered"', key)
    return {key: value for key, value in table.items() if key != "support"}


def check_latent(spec: ModelSpec) -> None:
    """Refuse a noise that is more than an error added to X @ W, and names that the cuts need."""
    for key, formula in (("noise", spec.formula), ("cdf", spec.cdf)):
        if formula is not None and formula.expr.has(spec.y, spec.predicts.symbol):
            raise SpecError("of ordered classes may use `e`, but neither `y` nor `mu`", key)
    if (spec.predicts.domain, spec.predicts.link) != ("real", "identity"):
        raise SpecError("is X @ W for ordered classes, with no link or domain", "parameters.mu")
    if spec.shared:
        problem = (
            f"is not supported for ordered classes where it shares `{spec.shared[0].name}` with the `noise`"
        )
        raise SpecError(problem, "curve")
    for parameter in (*spec.parameters, *(spec.curve.coefficients if spec.curve else ())):
        if re.fullmatch(r"cuts|cut_\d+", parameter.name):
            raise SpecError("is a name of the cut points; choose another", f"parameters.{parameter.name}")
