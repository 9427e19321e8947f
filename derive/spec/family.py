"""The key `family`: a catalog model in place of a typed formula.

The entry's keys are copied into the spec, so a built file never depends on the catalog of a later release.
"""

import tomllib
from collections.abc import Mapping
from typing import Any

from derive import catalog
from derive.errors import SpecError, did_you_mean
from derive.spec import fields
from derive.spec.parser import spelled_out
from derive.spec.statements import with_stand_in

FORMS = ("noise", "density", "loss")
_FAMILY_OF_LABELS = {"ordered": "ordered_probit", "classes": "softmax"}  # for a curve that names no family


def _catalog_model(name: object) -> dict[str, Any]:
    kinds = {entry["name"]: entry["kind"] for entry in catalog.listing()}
    models = [entry for entry, kind in kinds.items() if kind == "model"]
    if not isinstance(name, str) or name not in kinds:
        hint = did_you_mean(str(name), models) or "`derive list` shows the catalog"
        raise SpecError(f"the catalog has no model {name!r}", "family", hint=hint)
    if name not in models:
        raise SpecError(f"`{name}` is a {kinds[name]}, where a model is needed", "family")
    return with_family(with_stand_in(tomllib.loads(catalog.text(name))))


def _overridden(inherited: object, given: object) -> object:
    """Return a parameter's entry. A value or a link changes only that, and a domain alone starts afresh.

    A value that is given is in the units of y, unless a `unit` is given with it.
    """
    own = {"value": given} if isinstance(given, int | float) else given
    if not isinstance(own, Mapping):
        return given
    if isinstance(inherited, str):
        return {"domain": inherited, **own}
    if not isinstance(inherited, Mapping):
        return own
    return {**{key: v for key, v in inherited.items() if key != "unit" or "value" not in own}, **own}


def _same_name(typed: object, names: Mapping[str, Any]) -> str | None:
    """Return the one of some names that is the same as a typed one, as sigma is for σ."""
    return next((name for name in names if typed and spelled_out(name) == spelled_out(str(typed))), None)


def with_family(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's keys with those of its family filled in, and no `family`."""
    typed = [form for form in FORMS if form in table]
    if "family" not in table and (typed or "curve" not in table):
        return dict(table)
    if typed:
        raise SpecError(f"stands in place of `{typed[0]}`; give one of them", "family")
    usual = _FAMILY_OF_LABELS.get(str(table.get("support")), "gaussian")
    family = _catalog_model(table.get("family", usual))
    parameters = family.get("parameters", {})
    data = fields.data_table(family.get("data", {}))

    for typed_name, support in fields.data_table(table.get("data", {})).items():
        name = _same_name(typed_name, parameters | data) or typed_name
        if name in parameters:  # it is now known for each row
            data[name] = fields.read_parameter(name, parameters.pop(name)).domain
        if support != "real" or name not in data:  # a bare name keeps the family's support
            data[name] = support

    for name, entry in fields.parameter_table(table.get("parameters", {})).items():
        if inherited := _same_name(name, parameters):
            parameters[inherited] = _overridden(parameters[inherited], entry)
        else:
            parameters[name] = entry

    own = {key: value for key, value in table.items() if key != "family"}
    return {**family, **own, "data": data, "parameters": parameters}
