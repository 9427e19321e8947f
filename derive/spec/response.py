"""What the key `response` implies for the other keys: the family, the map's parameters and y's support."""

import math
from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.spec import fields
from derive.spec.definitions import definition_table, partition, undefined_names
from derive.spec.family import FORMS
from derive.spec.formula import read_formula

# The value of each name but y. It is in every domain, and this power of a negative number is not real.
_GENERIC = sp.Rational(3, 7)


def with_response_family(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's keys, with Gaussian noise for a response that is given no law."""
    has_law = any(key in table for key in (*FORMS, "family", "hazard", "cdf", "curve"))
    if "response" not in table or has_law:
        return dict(table)
    return {"title": "Regression of a transformed response", **table, "family": "gaussian"}


def _domain(table: Mapping[str, Any], names: list[str]) -> str | list[float]:
    """Return the widest of the usual supports on which the map has real values."""
    symbols = {name: sp.Symbol(name, real=True) for name in ("y", *names)}
    response = read_formula("response", table["response"], symbols, definition_table(table)).expr
    entries = fields.parameter_table(table.get("parameters", {}))
    values = {name: fields.read_parameter(name, entry).value for name, entry in entries.items()}
    known = {symbols[name]: _GENERIC if values.get(name) is None else values[name] for name in names}

    def is_real_at(y: float) -> bool:
        try:
            return bool(response.xreplace({**known, symbols["y"]: sp.Float(y)}).evalf().is_real)
        except TypeError:  # a comparison of complex numbers
            return False

    if is_real_at(-2):
        return "real"
    if is_real_at(-0.001):  # a shifted map, such as log(y + 1), which is there to admit zeros
        return [0, math.inf]
    return "positive" if is_real_at(2) else "unit"


def with_response_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's keys, with each undeclared name of its response as a real parameter.

    Where no `support` is given or inherited, y lives where the map is defined.
    """
    if "response" not in table:
        return dict(table)
    names = [n for n in undefined_names("response", table["response"], definition_table(table)) if n != "y"]
    parameters = fields.parameter_table(table.get("parameters", {}))
    taken = [*parameters, *fields.data_table(table.get("data", {})), "e", "mu"]
    new = partition(dict.fromkeys(names, "real"), taken)[1]
    support = table["support"] if "support" in table else _domain(table, names)
    return {**table, "support": support, "parameters": {**parameters, **new}}
