"""The table [define]: named formulas, which the other formulas of a spec and each other may use.

Nothing after the spec needs to know of them, since `read_formula` writes each one out where it is used. This
module settles what they mean for the other keys: a defined parameter is no longer one, the names that its
formula does not declare are estimated, and a definition of the predicted parameter is the `curve`.
"""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from derive.errors import SpecError, did_you_mean
from derive.spec import fields, limits
from derive.spec.formula import faults_in
from derive.spec.parser import parse, spelled_out
from derive.spec.syntax import Node
from derive.spec.tokens import tokenize
from derive.spec.types import ParameterSpec

_USERS = (
    "noise",
    "density",
    "loss",
    "map",
    "curve",
    "cdf",
    "response",
    "prior",
    "penalty",
)  # the keys that may use a definition


def typed_names(key: str, text: object) -> list[str]:
    """Return the names in a formula that are neither functions nor pi, in the order in which they appear."""
    if isinstance(text, int | float) and not isinstance(text, bool):
        return []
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


def partition(entries: Mapping[str, Any], names: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the entries that are among some names, and the others."""
    spelled = set(map(spelled_out, names))
    among = {key: entry for key, entry in entries.items() if key and spelled_out(str(key)) in spelled}
    return among, {key: entry for key, entry in entries.items() if key not in among}


def definition_table(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of a spec's [define]."""
    entries = table.get("define", {})
    if not isinstance(entries, Mapping):
        raise SpecError("must be a table", "define", hint='write [define], then z = "(y - mu)/sigma"')
    if len(entries) > limits.MAX_DEFINITIONS:
        raise SpecError(f"{len(entries)} are past the limit of {limits.MAX_DEFINITIONS}", "define")
    names: dict[str, str] = {}
    for typed in entries:
        name = fields.read_free_name(typed, f"define.{typed}", ("pi",))
        if names.setdefault(spelled_out(name), name) is not name:
            raise SpecError(
                f"cannot be told from `{names[spelled_out(name)]}`; rename one", f"define.{typed}"
            )
    return dict(zip(names.values(), entries.values(), strict=True))


def reached_names(key: str, text: object, definitions: Mapping[str, Any]) -> list[str]:
    """Return the names in a formula and in the definitions that it uses, those of the definitions too."""
    found: dict[str, str] = {}

    def visit(key: str, text: object) -> None:
        for name in typed_names(key, text):
            if spelled_out(name) not in found:
                found[spelled_out(name)] = name
                for defined, formula in partition(definitions, [name])[0].items():
                    visit(f"define.{defined}", formula)

    visit(key, text)
    return list(found.values())


def undefined_names(key: str, text: object, definitions: Mapping[str, Any]) -> list[str]:
    """Return the names that a formula has once its definitions are written out, in order."""
    return list(partition(dict.fromkeys(reached_names(key, text, definitions)), definitions)[1])


def refuse_cycle(definitions: Mapping[str, Any]) -> None:
    """Refuse definitions that depend on themselves."""
    uses = {
        name: partition(definitions, typed_names(f"define.{name}", text))[0]
        for name, text in definitions.items()
    }
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        cycle = [f"`{name}`" for name in reversed(error.args[1])]
        problem = f"is defined in terms of itself: {cycle[0]} uses {', which uses '.join(cycle[1:])}"
        raise SpecError(problem, f"define.{error.args[1][0]}") from None


def check_definitions(table: Mapping[str, Any]) -> None:
    """Refuse a definition of something known, and one that no formula uses."""
    definitions = definition_table(table)
    if not definitions:
        return
    for name in partition(definitions, fields.data_table(table.get("data", {})))[0]:
        raise SpecError("is a data column too; a name is either known or defined", f"define.{name}")
    for name in partition(definitions, _variables(table))[0]:
        raise SpecError("has a meaning of its own in this spec; choose another name", f"define.{name}")
    used = [name for key in _USERS if key in table for name in reached_names(key, table[key], definitions)]
    for name in partition(definitions, used)[1]:
        hint = did_you_mean(name, used) or f"the formulas use {', '.join(dict.fromkeys(used)) or 'no names'}"
        raise SpecError("is defined, but no formula uses it", f"define.{name}", hint=hint)


def _variables(table: Mapping[str, Any]) -> list[str]:
    """Return the names that a spec's main formula has without declaring them."""
    if table.get("kind") == "transform":
        return ["x"]
    of_classes = ["K", str(table.get("predicts", "p"))] if table.get("support") == "classes" else []
    return ["y", *([] if "density" in table else ["e"]), *of_classes]


def with_defined_parameters(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a spec's keys with the parameters that its definitions bring in.

    A definition that does not involve the target is a formula for a parameter, so its undeclared names are
    estimated. Anywhere else such a name is more likely a slip, and the parser refuses it.
    """
    definitions = definition_table(table)
    if not definitions:
        return dict(table)
    defined, parameters = partition(fields.parameter_table(table.get("parameters", {})), definitions)
    domains = {spelled_out(name): fields.read_parameter(name, v).domain for name, v in defined.items()}
    variables = _variables(table)
    known = [*variables, *fields.data_table(table.get("data", {})), *(() if "density" in table else ("mu",))]
    key = next((key for key in _USERS if key in table), "")
    used = reached_names(key, table[key], definitions) if key and key != "loss" else []
    for name, text in partition(definitions, used)[0].items():
        names = dict.fromkeys(undefined_names(f"define.{name}", text, definitions), "real")
        if partition(names, variables)[0]:
            continue
        new = partition(names, [*known, *parameters, "e"])[1]  # whoever types e^x means exp(x)
        if domains.get(spelled_out(name)) == "positive":
            new |= dict.fromkeys(_scale_of(name, text, new), "positive")
        parameters |= new
    return {**table, "parameters": defined | parameters}


def split_defined(table: Mapping[str, Any]) -> tuple[tuple[ParameterSpec, ...], dict[str, Any]]:
    """Return the declared parameters that are defined, and the keys of a spec without them."""
    defined, others = partition(fields.parameter_table(table.get("parameters", {})), definition_table(table))
    parameters = tuple(fields.read_parameter(name, entry) for name, entry in defined.items())
    return parameters, {**table, "parameters": others} if defined else dict(table)


def _scale_of(name: str, text: object, candidates: Collection[str]) -> list[str]:
    """Return the first of some names that is a factor of a formula, as s is of s*mu^power, if one is."""

    def factors(node: Node) -> list[str]:
        if node.kind in ("*", "/"):
            return [factor for argument in node.args for factor in factors(argument)]
        return [node.text] if node.kind == "name" and node.text in candidates else []

    key = f"define.{name}"
    with faults_in(key, str(text)):
        return factors(parse(str(text), typed_names(key, text), key))[:1]
