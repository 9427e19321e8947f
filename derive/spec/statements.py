"""The keys that state a density without typing it whole: `hazard`, `cdf` alone, `normalize` and `response`.

A hazard or a lone CDF is read in the place of a density, since it has the same names. The calculus that turns
each statement into a density is in `derive.symbolic.statements`.
"""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.errors import SpecError
from derive.spec import fields
from derive.spec.definitions import partition, typed_names
from derive.spec.formula import Formula, read_formula
from derive.spec.types import Statement, SupportSpec

STANDS_IN = "<stands in>"  # the entry of a table that names the key whose formula its `density` holds
_RIVALS = ("noise", "density", "loss", "family")


def _is_of_default_family(table: Mapping[str, Any]) -> bool:
    """Tell whether a `cdf` uses a name that only a curve's default family supplies."""
    declared = fields.parameter_table(table.get("parameters", {}))
    undeclared = partition(dict.fromkeys(typed_names("cdf", table["cdf"])), declared)[1]
    return "curve" in table and bool(partition(undeclared, ["e", "mu", "sigma"])[0])


def with_stand_in(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's keys, with a hazard or a lone CDF as its `density` too."""
    rivals = [key for key in _RIVALS if key in table]
    if "hazard" in table:
        for rival in (key for key in (*_RIVALS, "cdf") if key in table):
            raise SpecError(f"states the whole model, so it cannot stand beside `{rival}`", "hazard")
        return {"support": "positive", **table, "density": table["hazard"], STANDS_IN: "hazard"}
    if "cdf" in table and not rivals and not _is_of_default_family(table):
        return {**table, "density": table["cdf"], STANDS_IN: "cdf"}
    return dict(table)


def statement_key(table: Mapping[str, Any]) -> str | None:
    """Return the key by which a model is stated, if it is one of these. Refuse what cannot go with it."""
    if not isinstance(table.get("normalize", False), bool):
        raise SpecError("must be true or false", "normalize")
    keys: list[str] = [table[STANDS_IN]] if STANDS_IN in table else []
    keys += ["response"] if "response" in table else []
    keys += ["normalize"] if table.get("normalize") else []
    if not keys:
        return None
    rivals = [f"`{key}`" for key in keys[1:]]
    rivals += ["a `loss`, which has no likelihood"] if "loss" in table else []
    rivals += ["a typed `cdf`"] if keys[0] == "normalize" and "cdf" in table else []
    rivals += [f'support = "{kind}"' for kind in ("classes", "ordered") if table.get("support") == kind]
    if rivals:
        raise SpecError(f"is not supported beside {rivals[0]}", keys[0])
    return keys[0]


def read_statement(
    table: Mapping[str, Any],
    formula: Formula,
    support: SupportSpec,
    symbols: Mapping[str, sp.Expr],
    definitions: Mapping[str, Any],
) -> Statement | None:
    """Return how a model is stated, or None if `formula` is all of it. A response may use `symbols`."""
    key = statement_key(table)
    if key is None:
        return None
    if support.discrete and key != "normalize":
        raise SpecError("needs a continuous `support`", key, hint="type the probability of y as a `density`")
    if key == "hazard" and not (support.low.is_finite and support.high == sp.oo):
        raise SpecError('of a hazard runs from a start to infinity, as "positive" does', "support")
    if key != "response":
        return Statement(key, formula)
    response = read_formula(key, table[key], symbols, definitions)
    if not response.expr.has(symbols["y"]):
        raise SpecError("must depend on `y`", key)
    return Statement(key, response)
