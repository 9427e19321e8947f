"""What is known of a density's mass without a number: that it is 1, or that it may lie in several places."""

import tomllib
from functools import cache

import sympy as sp

from derive import catalog
from derive.spec.types import ModelSpec
from derive.symbolic.equations import limit_at
from derive.symbolic.model import ERROR, ModelDerivation

_MOST_OPERATIONS = 60  # a longer sum is slow to multiply out


@cache
def _catalog_laws() -> set[tuple[str, str]]:
    """Return the text of each catalog density, with its support as it is typed."""
    tables = (tomllib.loads(catalog.text(name)) for name in catalog.names())
    return {_law_of(table) for table in tables}


def _law_of(table: dict[str, object]) -> tuple[str, str]:
    return str(table.get("density", table.get("noise"))), str(table.get("support", "real"))


def _is_from_catalog(spec: ModelSpec) -> bool:
    return spec.statement is None and _law_of(tomllib.loads(spec.toml)) in _catalog_laws()


def maps_catalog_noise(spec: ModelSpec) -> bool:
    """Whether a response follows noise from the catalog, whose mass is 1 however far the map reaches."""
    table = tomllib.loads(spec.toml)
    return "response" in table and (table.get("noise"), "real") in _catalog_laws()


def has_unit_mass(derivation: ModelDerivation) -> bool:
    """Whether the mass is 1 for all parameters: as the catalog's is, or as two derived tails show."""
    spec = derivation.spec
    if _is_from_catalog(spec):
        return True
    if spec.cdf is not None or derivation.cdf is None or derivation.parts is not None:
        return False
    variable = spec.y if derivation.cdf.has(spec.y) else ERROR
    last = derivation.cdf.args[-1].expr if isinstance(derivation.cdf, sp.Piecewise) else derivation.cdf
    mass = limit_at(last, variable, spec.support.high)
    return sp.count_ops(mass) < _MOST_OPERATIONS and sp.expand_mul(mass) == 1


def may_have_far_modes(derivation: ModelDerivation) -> bool:
    """Whether a typed density adds up several functions of y, or has several cases that depend on it."""

    def is_mixture(expr: sp.Basic) -> bool:
        if isinstance(expr, sp.Piecewise):
            parts = [value for value, _ in expr.args]
        elif expr.is_Add or expr.is_Mul:
            parts = expr.args
        else:
            return False
        varying = [part for part in parts if part.has(derivation.spec.y, ERROR)]
        return (len(varying) > 1 and not expr.is_Mul) or any(map(is_mixture, varying))

    return is_mixture(derivation.formula) and not _is_from_catalog(derivation.spec)
