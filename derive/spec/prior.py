"""The key `prior`: the density of each coefficient `w`, up to a constant, in settings."""

from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

from derive.errors import SpecError
from derive.spec.definitions import definition_table
from derive.spec.formula import Formula, read_formula
from derive.spec.types import ModelSpec, Parameter

COEFFICIENT = sp.Symbol("<w>", real=True)  # apart from a data column of the same name


def read_prior(table: Mapping[str, Any], declared: Collection[Parameter]) -> Formula | None:
    """Return the prior's formula, if the spec's keys have one."""
    if "prior" not in table:
        return None
    if any(parameter.name == "w" for parameter in declared):
        raise SpecError("`w` is the coefficient in a `prior`; choose another name", "parameters.w")
    symbols = {"w": COEFFICIENT, **{parameter.name: parameter.symbol for parameter in declared}}
    prior = read_formula("prior", table["prior"], symbols, definition_table(table))
    if not prior.expr.has(COEFFICIENT):
        raise SpecError("must depend on the coefficient `w`", "prior")
    for parameter in declared:
        if parameter.value is None and parameter.name in prior.tree.names():
            problem = "needs a `value`: estimating a parameter of the prior is not supported"
            hint = f'write {parameter.name} = {{ domain = "{parameter.domain}", value = ... }}'
            raise SpecError(problem, f"parameters.{parameter.name}", hint=hint)
    return prior


def prior_settings(spec: ModelSpec) -> list[Parameter]:
    """Return the settings that the prior names."""
    return [p for p in spec.parameters if spec.prior is not None and spec.prior.expr.has(p.symbol)]
