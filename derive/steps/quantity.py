"""The steps from a formula of a fit's estimates to its standard error and its interval."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement
from math import isfinite
from typing import NamedTuple

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import INFINITY, TWO, Term, add, estimate, number, partial, symbol
from derive.runtime.arrays import Matrix, Vector
from derive.spec.formula import to_sympy
from derive.spec.syntax import Node
from derive.spec.types import ParameterSpec
from derive.steps.outline import Steps, define
from derive.steps.wording import listed
from derive.steps.writer import Writer
from derive.symbolic.calculus import derivative
from derive.symbolic.intervals import Signs
from derive.symbolic.model import ModelDerivation

_DIGITS = 5
_ROLES = {"q": ("q", "Q", "u"), "error": ("SE",), "low": ("q_low",), "high": ("q_high",)}


class Working(NamedTuple):
    """What a quantity was computed from, for the d estimates in it that have an error."""

    tree: Node
    names: Mapping[str, sp.Symbol]  # the symbol of each name in the tree
    held: Mapping[sp.Symbol, float]
    estimates: Mapping[sp.Symbol, float]
    gradient: Vector  # (d,)
    cov: Matrix  # (d, d)
    reach: float  # of the confidence region, in standard errors


def _rounded(value: float) -> Term:
    if isfinite(value):
        return number(Fraction(f"{value:.{_DIGITS}g}"))
    return INFINITY if value > 0 else -INFINITY


def _near(term: Term, value: float) -> Line:
    return Line((term, _rounded(value)), "near" if isfinite(value) else "equal")


def _numbered(names: list[str]) -> dict[str, str]:
    """Return a numbered letter for each name that has signs in it, unless another name may be shown so."""
    is_free = not any(name.startswith(("theta", "θ")) for name in names if name.isidentifier())
    signed = [name for name in names if is_free and not name.isidentifier()]
    return {name: f"theta_{place}" for place, name in enumerate(signed, 1)}


def quantity_steps(
    model: ModelDerivation,
    working: Working,
    value: float,
    se: float,
    interval: tuple[float, float],
    level: float,
) -> Steps:
    """Return the derivation of a quantity that has this value, standard error and interval at `level`."""
    places = range(len(working.estimates))
    pairs = list(combinations_with_replacement(places, 2))
    roles = {f"g{j}": (f"g_{j + 1}",) for j in places} | {
        f"C{j},{k}": (f"C_{j + 1}{k + 1}",) for j, k in pairs
    }
    declared = {each: ParameterSpec(each.name) for each in (*working.estimates, *working.held)}
    w = Writer(model.spec, _ROLES | roles, declared.values(), _numbered([each.name for each in declared]))
    letters = {each: parameter_symbol(parameter) for each, parameter in declared.items()}
    show = Display(working.tree, working.names, letters, (), Signs({}))
    q = symbol("q")
    error = symbol("error")
    expr = to_sympy(working.tree, working.names)
    g = [symbol(f"g{j}") for j in places]
    C = {(j, k): symbol(f"C{j},{k}") for j, k in pairs}

    w.section("heading.quantity")
    names = listed(map(w.introduce, declared.values()))
    w.step("quantity", "quantity.formula", define(q, show(expr)), names=names)
    values = [_near(estimate(letters[each]), found) for each, found in working.estimates.items()]
    values += [_near(letters[each], found) for each, found in working.held.items()]
    w.step("estimate", "quantity.estimate", *values, _near(estimate(q), value))
    if working.estimates:
        w.section("heading.delta-method")
        slopes = (
            define(name, partial(q, letters[each]), show(sp.factor_terms(derivative(expr, each))))
            for name, each in zip(g, working.estimates, strict=True)
        )
        w.step("gradient", "quantity.gradient", *slopes)
        terms = (g[j] ** TWO * C[j, k] if j == k else TWO * g[j] * g[k] * C[j, k] for j, k in pairs)
        w.step("variance", "quantity.variance", define(error**TWO, add(*terms)))
        known = [*map(_near, g, working.gradient), *(_near(C[pair], working.cov[pair]) for pair in pairs)]
        w.step("error", "quantity.error", *known, _near(error, se))
        w.section("heading.interval")
        ends = map(_near, (symbol("low"), symbol("high")), interval)
        w.step("interval", "quantity.interval", *ends, level=_rounded(level), reach=_rounded(working.reach))
    steps = w.finish({}, model)
    return replace(steps, sections=steps.sections[:-1])  # the last would introduce code
