"""The keys `prior` and `penalty`: formulas in each coefficient `w`, and in settings.

A prior is a density, up to a constant, whose negative logarithm is added to the summed loss. A penalty is
added as it stands to the mean loss. Both are a spec's `prior`, whose key tells them apart.
"""

from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

from derive.errors import SpecError
from derive.spec.definitions import definition_table
from derive.spec.formula import Formula, read_formula
from derive.spec.types import ModelSpec, ParameterSpec

COEFFICIENT = sp.Symbol("<w>", real=True)  # apart from a data column of the same name
PRIOR_KEYS = ("prior", "penalty")


def read_prior(table: Mapping[str, Any], declared: Collection[ParameterSpec]) -> Formula | None:
    """Return the formula of the prior or of the penalty, if the spec's keys have one."""
    key, *rivals = [key for key in PRIOR_KEYS if key in table] or [""]
    if not key:
        return None
    if rivals:
        raise SpecError("is not supported beside `prior`; give one of the two", "penalty")
    if any(parameter.name == "w" for parameter in declared):
        raise SpecError(f"`w` is the coefficient in a `{key}`; choose another name", "parameters.w")
    symbols = {"w": COEFFICIENT, **{parameter.name: parameter.symbol for parameter in declared}}
    prior = read_formula(key, table[key], symbols, definition_table(table))
    if not prior.expr.has(COEFFICIENT):
        raise SpecError("must depend on the coefficient `w`", key)
    for parameter in declared:
        if parameter.value is None and parameter.name in prior.tree.names():
            problem = f"needs a `value`: estimating a parameter of the {key} is not supported"
            hint = f'write {parameter.name} = {{ domain = "{parameter.domain}", value = ... }}'
            raise SpecError(problem, f"parameters.{parameter.name}", hint=hint)
    return prior


def prior_settings(spec: ModelSpec) -> list[ParameterSpec]:
    """Return the settings that the prior names."""
    return [p for p in spec.parameters if spec.prior is not None and spec.prior.expr.has(p.symbol)]
