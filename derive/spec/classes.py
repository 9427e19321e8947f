"""The spec of a model of classes: one class's term, in y, its probability and the number of classes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal

import sympy as sp

from derive.errors import SpecError
from derive.spec import fields
from derive.spec.definitions import definition_table
from derive.spec.formula import faults_in, read_formula
from derive.spec.parser import refuse_euler_power
from derive.spec.prior import read_prior
from derive.spec.types import Column, ModelSpec, ParameterSpec, SupportSpec

CLASS_COUNT = Column(sp.Symbol("K", positive=True), SupportSpec("interval", sp.Integer(2), sp.oo))
_SUPPORT = SupportSpec("classes", sp.S.Zero, sp.S.One)
_KEYS = (
    "version",
    "kind",
    "name",
    "title",
    "density",
    "loss",
    "prior",
    "penalty",
    "predicts",
    "support",
    "define",
    "data",
    "parameters",
)
_DECLARATION = 'write support = "classes", and under [parameters] p = { link = "softmax" }'


def _softmax_names(table: Mapping[str, Any]) -> list[str]:
    entries = fields.parameter_table(table.get("parameters", {})).items()
    return [name for name, entry in entries if isinstance(entry, Mapping) and entry.get("link") == "softmax"]


def has_classes(table: Mapping[str, Any]) -> bool:
    """Tell whether a model's keys speak of unordered classes."""
    return table.get("support") == "classes" or bool(_softmax_names(table))


def _parameters(
    table: Mapping[str, Any], reserved: Collection[str]
) -> tuple[ParameterSpec, list[ParameterSpec]]:
    """Return the probability and the other parameters. The former is p, unless the spec says otherwise."""
    entries = dict(table.get("parameters", {}))
    linked = _softmax_names(table)
    if len(linked) > 1:
        raise SpecError("only one parameter can have the softmax link", f"parameters.{linked[1]}")
    typed = linked[0] if linked else fields.read_name(table.get("predicts", "p"), "predicts")
    if table.get("predicts", typed) != typed:
        raise SpecError(f"must be `{typed}`, which has the softmax link", "predicts")
    entry = entries.get(typed, "unit")
    if entry not in ("unit", {"link": "softmax"}, {"domain": "unit", "link": "softmax"}):
        raise SpecError(
            "is a class's probability, by the softmax link", f"parameters.{typed}", hint=_DECLARATION
        )
    others = {name: each for name, each in entries.items() if name != typed}
    predicts, *settings = fields.read_parameters({typed: "unit", **others}, reserved, _KEYS)
    for setting in settings:
        if setting.value is None and "loss" in table:
            problem = "needs a `value`: a loss has no likelihood to estimate it from"
            raise SpecError(problem, f"parameters.{setting.name}", hint=None if linked else _DECLARATION)
    return replace(predicts, link="softmax"), settings


def read_classes(table: Mapping[str, Any], name: str, title: str) -> ModelSpec:
    """Return the spec of a density that is one class's factor, or of a loss that is one class's term.

    The caller fills in its `toml`.
    """
    if table.get("support") != "classes":
        raise SpecError('must be "classes", where a parameter has the softmax link', "support")
    for key in table:
        if key not in _KEYS:
            raise SpecError('is not supported with support = "classes"', key)
    is_loss = fields.one_of(table, ("density", "loss")) == "loss"
    form: Literal["density", "loss"] = "loss" if is_loss else "density"
    y = fields.variable("y", _SUPPORT, closed=True)
    e = sp.Symbol("e", real=True) if is_loss else None
    symbols = {symbol.name: symbol for symbol in (y, CLASS_COUNT.symbol, e) if symbol is not None}
    predicts, settings = _parameters(table, list(symbols))
    columns = fields.read_columns(table.get("data", {}), list(symbols), [predicts, *settings], _KEYS)
    declared: list[ParameterSpec | Column] = [*settings, *columns]
    symbols |= {each.name: each.symbol for each in (predicts, *declared)}
    formula = read_formula(form, table[form], symbols, definition_table(table))
    if is_loss:
        with faults_in(form, formula.text):
            refuse_euler_power(formula.tree)
    prior = read_prior(table, [predicts, *settings])
    fields.check_used(
        declared, formula.expr.free_symbols | (prior.expr.free_symbols if prior else set()), form
    )
    if not formula.expr.free_symbols & {y, e}:
        raise SpecError("must depend on `y`, which is 1 for a row's own class and 0 for the others", form)
    data = (Column(y, _SUPPORT), *columns)
    return ModelSpec(name, title, "", form, formula, data, e, predicts, tuple(settings), None, prior=prior)


def term_spec(spec: ModelSpec) -> ModelSpec:
    """Return one class's term as a model of its own: eta is the class's log odds, and K is data."""
    return replace(spec, predicts=replace(spec.predicts, link="logit"), data=(*spec.data, CLASS_COUNT))
