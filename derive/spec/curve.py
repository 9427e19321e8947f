"""The key `curve`: the predicted parameter as a formula in data columns and coefficients."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from derive.errors import SpecError
from derive.spec import fields, limits
from derive.spec.family import FORMS, with_family
from derive.spec.formula import faults_in, read_formula
from derive.spec.parser import spelled_out
from derive.spec.tokens import tokenize
from derive.spec.types import Column, Curve, Parameter

_ASIDE = "noise_"  # before the name of a family's parameter that the curve uses too, as a peak does sigma


def typed_names(key: str, text: object) -> list[str]:
    """Return the names in a formula that are neither functions nor pi, in the order in which they appear."""
    if not isinstance(text, str):
        raise SpecError("must be a formula in quotes", key)
    with faults_in(key, text):
        tokens = tokenize(text[: limits.MAX_CHARACTERS + 1])
    following = [token.text for token in tokens[1:]] + [""]
    names: dict[str, str] = {}
    for token, after in zip(tokens, following, strict=False):
        if token.kind == "name" and after != "(" and spelled_out(token.text) != "pi":
            names.setdefault(spelled_out(token.text), token.text)
    return list(names.values())


def _partition(entries: Mapping[str, Any], names: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the entries that are among some names, and the others."""
    spelled = set(map(spelled_out, names))
    among = {key: entry for key, entry in entries.items() if key and spelled_out(str(key)) in spelled}
    return among, {key: entry for key, entry in entries.items() if key not in among}


def _renamed(table: Mapping[str, Any], old: str) -> dict[str, Any]:
    """Return a family's keys with one parameter's name set aside."""
    new, renamed = _ASIDE + old, dict(table)
    for key in (*FORMS, "cdf", "predicts"):
        if key in table:
            renamed[key] = re.sub(rf"\b{old}\b(?!\s*\()", new, table[key])
    renamed["parameters"] = {new if name == old else name: v for name, v in table["parameters"].items()}
    return renamed


def with_curve_family(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a curve's keys with those of its family filled in. The curve keeps its names."""
    if any(form in table for form in FORMS):
        return with_family(table)
    names, data = typed_names("curve", table["curve"]), table.get("data", {})
    own, others = _partition(fields.parameter_table(table.get("parameters", {})), names)
    columns, other_columns = _partition(fields.data_table(data), names)
    bare = with_family({key: table[key] for key in ("curve", "family") if key in table})
    clashes = [name for name in _partition(bare["parameters"], names)[0] if name != "mu" or "density" in bare]
    others = {
        name.removeprefix(_ASIDE) if name[len(_ASIDE) :] in clashes else name: v for name, v in others.items()
    }
    other_data = other_columns if isinstance(data, Mapping) else list(other_columns)
    title = f"The curve {table['curve']}"
    default_title = {"title": title if len(title) <= limits.MAX_TITLE else "A curve"}
    merged = with_family({**default_title, **table, "parameters": others, "data": other_data})
    for name in clashes:
        merged = _renamed(merged, name)
    inherited = merged["data"] if isinstance(data, list | tuple) else {}  # a list names no support
    columns = {name: inherited.get(name, support) for name, support in columns.items()}
    data = {**columns, **{name: support for name, support in merged["data"].items() if name not in columns}}
    return {**merged, "data": data, "parameters": {**own, **merged["parameters"]}}


def split_curve(table: Mapping[str, Any], spec_keys: Collection[str]) -> tuple[Curve, dict[str, Any]]:
    """Return the curve, and the keys of the model without it."""
    if table.get("support") in ("classes", "ordered"):
        raise SpecError(f'is not supported with support = "{table["support"]}"', "curve")
    if "prior" in table:
        raise SpecError("is not supported with a `prior`: its coefficients have no common scale", "curve")
    names, form = typed_names("curve", table["curve"]), fields.one_of(table, FORMS)
    family_names = [name for name in typed_names(form, str(table[form])) if name != "e" or form == "density"]
    own, others = _partition(fields.parameter_table(table.get("parameters", {})), names)
    data = fields.data_table(table.get("data", {}))
    declared = fields.read_parameters(own, ("y",), spec_keys)
    columns = fields.read_columns(_partition(data, names)[0], ("y",), declared, spec_keys)
    if "y" in names:
        raise SpecError(
            "cannot use `y`, the target that it predicts", "curve", hint="give only the right-hand side"
        )
    if not columns:
        hint = f'say which of {", ".join(names) or "its names"} are columns, as in data = ["x"]'
        raise SpecError("uses no data column", "curve", hint=hint)
    coefficients = _coefficients(names, {spelled_out(c.name) for c in columns}, declared)
    if shared := _partition({p.name: p for p in coefficients}, family_names)[0]:
        raise SpecError(f"`{min(shared)}` is a name in `{form}` too; rename it in one of them", "curve")
    entries: list[Column | Parameter] = [*columns, *coefficients]
    formula = read_formula("curve", table["curve"], {each.name: each.symbol for each in entries})
    _refuse_euler(formula.text, [*own, *data])
    for each in entries:
        if each.symbol not in formula.expr.free_symbols:
            raise SpecError(f"does not depend on `{each.name}`, which cancels", "curve")
    unshared = _partition(_partition(data, names)[0], family_names)[1]
    family = {**table, "parameters": others, "data": {n: s for n, s in data.items() if n not in unshared}}
    return Curve(formula, tuple(columns), tuple(coefficients)), family


def _coefficients(names: list[str], columns: Collection[str], declared: list[Parameter]) -> list[Parameter]:
    """Return the names that are not columns, in the order of the formula. One not declared is real."""
    by_name = {spelled_out(parameter.name): parameter for parameter in declared}
    free = [name for name in names if spelled_out(name) not in columns]
    coefficients = [
        by_name.get(spelled_out(name)) or Parameter(fields.read_name(name, "curve")) for name in free
    ]
    if len(coefficients) > limits.MAX_COEFFICIENTS:
        raise SpecError(
            f"{len(coefficients)} coefficients are past the limit of {limits.MAX_COEFFICIENTS}", "curve"
        )
    if all(parameter.value is not None for parameter in coefficients):
        raise SpecError("has no coefficient to estimate", "curve")
    for parameter in coefficients:
        if parameter.link == "identity" and parameter.domain != "real":
            hint = "leave `link` out: the curve takes each coefficient on its natural scale anyway"
            raise SpecError(
                "needs a link that keeps it in its domain", f"parameters.{parameter.name}", hint=hint
            )
    return coefficients


def _refuse_euler(text: str, declared: Collection[str]) -> None:
    if "e" not in declared and re.search(r"(?<![\w.])e\s*(\^|\*\*)", text):
        hint = "write exp(x) for e^x, or declare `e` under [parameters]"
        raise SpecError("`e` would be a coefficient here, not Euler's number", "curve", hint=hint)
