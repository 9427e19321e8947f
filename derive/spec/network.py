"""The key `hidden`: dense layers between X and eta, each with an activation that is typed in `z`."""

from collections.abc import Mapping
from typing import Any

from derive.errors import SpecError
from derive.spec import fields
from derive.spec.definitions import definition_table, partition, reached_names, typed_names
from derive.spec.family import FORMS
from derive.spec.formula import read_formula
from derive.spec.prior import PRIOR_KEYS
from derive.spec.types import CurveSpec, ModelSpec, ParameterSpec

WEIGHTED_SUM = ParameterSpec("z")  # of a unit's inputs, with its bias
_MOST_LAYERS = 12  # the derivation and the code write out every layer
_EXAMPLE = 'hidden = ["tanh(z)", "max(0, z)"]'


def _refuse_rivals(table: Mapping[str, Any]) -> None:
    if "curve" in table:
        raise SpecError("cannot stand beside `hidden`: each says how X gives the prediction", "curve")
    if table.get("support") == "ordered":
        hint = 'write support = "classes"'
        raise SpecError("ordered classes are not supported beside `hidden`", "support", hint=hint)


def _activation(key: str, text: object, entries: Mapping[str, Any]) -> CurveSpec:
    """Return an activation as a formula whose one free coefficient is z. `entries` is [parameters]."""
    names = [name for name in typed_names(key, text) if name != WEIGHTED_SUM.name]
    settings = [fields.read_parameter(*item) for item in partition(entries, names)[0].items()]
    for setting in settings:
        if setting.value is None:
            problem = "needs a `value`: an activation in `hidden` has settings, and nothing to estimate"
            raise SpecError(problem, f"parameters.{setting.name}")
    coefficients = (WEIGHTED_SUM, *settings)
    formula = read_formula(key, text, {each.name: each.symbol for each in coefficients}, {})
    if not formula.expr.has(WEIGHTED_SUM.symbol):
        raise SpecError("must depend on `z`, the weighted sum of a unit's inputs", key)
    return CurveSpec(formula, (), coefficients)


def split_hidden(table: Mapping[str, Any]) -> tuple[tuple[CurveSpec, ...], dict[str, Any]]:
    """Return the activations, and the keys of the output layer, less the settings that it does not use."""
    if "hidden" not in table:
        return (), dict(table)
    texts = table["hidden"]
    if not isinstance(texts, list | tuple) or not 0 < len(texts) <= _MOST_LAYERS:
        raise SpecError(f"must be a list of 1 to {_MOST_LAYERS} activations, as in {_EXAMPLE}", "hidden")
    _refuse_rivals(table)
    entries = fields.parameter_table(table.get("parameters", {}))
    hidden = tuple(_activation("hidden", text, entries) for text in texts)
    definitions = definition_table(table)
    keys = [key for key in (*FORMS, *PRIOR_KEYS) if key in table]
    used = [name for key in keys for name in reached_names(key, table[key], definitions)]
    settings = dict.fromkeys(setting.name for layer in hidden for setting in layer.coefficients[1:])
    parameters = partition(entries, partition(settings, used)[1])[1]
    return hidden, {key: value for key, value in table.items() if key != "hidden"} | {
        "parameters": parameters
    }


def activation_settings(spec: ModelSpec) -> list[ParameterSpec]:
    """Return the settings that the activations name, each once."""
    return list(dict.fromkeys(setting for layer in spec.hidden for setting in layer.coefficients[1:]))
