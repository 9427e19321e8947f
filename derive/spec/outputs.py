"""The key `predicts`: the parameters that have a linear predictor on X."""

from collections.abc import Mapping, Sequence
from typing import Any

from derive.errors import SpecError, did_you_mean
from derive.spec import fields
from derive.spec.definitions import definition_table
from derive.spec.hints import PREDICTION_HINT
from derive.spec.parser import spelled_out
from derive.spec.types import ParameterSpec


def with_plain_predicts(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a model's keys, with a list of one name as that name. Refuse a longer one where it cannot be."""
    names = table.get("predicts")
    if not isinstance(names, list | tuple):
        return table
    if not names:
        raise SpecError('must be a name, or a list of names, as in ["mu", "sigma"]', "predicts")
    if len(names) == 1:
        return {**table, "predicts": names[0]}
    rivals = ["`curve`"] if "curve" in table else []
    rivals += [f'support = "{kind}"' for kind in ("classes", "ordered") if table.get("support") == kind]
    if rivals:
        hint = "predict one parameter, and give the others to `regress` in the fit"
        raise SpecError(f"several outputs are not supported beside {rivals[0]}", "predicts", hint=hint)
    is_mu_later = any(name in ("mu", "μ") for name in names[1:])
    return _noise_as_density(table) if "noise" in table and is_mu_later else table


def _noise_as_density(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a noise's keys as those of a density of y, whose outputs may come in any order."""
    keys = {"density" if key == "noise" else key: value for key, value in table.items()}
    parameters = fields.parameter_table(table.get("parameters", {}))
    mu = {} if parameters.keys() & {"mu", "μ"} else {"mu": "real"}
    return {**keys, "define": {"e": "y - mu", **definition_table(table)}, "parameters": {**mu, **parameters}}


def _only_free(parameters: Sequence[ParameterSpec]) -> ParameterSpec:
    """Return what a density predicts if it does not say."""
    free = [parameter for parameter in parameters if parameter.value is None]
    if not free:
        hint = 'for a fixed density of a feature, write kind = "transform"'
        raise SpecError("a density needs a parameter with no `value`, to regress", "parameters", hint=hint)
    if len(free) > 1:
        names = ", ".join(parameter.name for parameter in free)
        raise SpecError(f"is required, to say which of {names} is regressed on X", "predicts")
    return free[0]


def read_outputs(
    table: Mapping[str, Any], form: str, parameters: Sequence[ParameterSpec]
) -> list[ParameterSpec]:
    """Return the parameters that the linear predictors stand for, in the order of `predicts`."""
    if form == "density" and "predicts" not in table:
        return [_only_free(parameters)]
    given = table.get("predicts", "mu")
    typed = given if isinstance(given, list | tuple) else [given]
    names = [spelled_out(fields.read_name(name, "predicts")) for name in typed]
    if form != "density" and len(names) == 1 and names != ["mu"]:
        problem = f"a `{form}` always predicts `mu`; only a `density` has a choice"
        raise SpecError(problem, "predicts", hint=f"rename `{given}`: {PREDICTION_HINT}")
    by_name = {} if form == "density" else {"mu": ParameterSpec("mu")}
    by_name |= {spelled_out(parameter.name): parameter for parameter in parameters}
    for name, as_typed in zip(names, typed, strict=True):
        if name not in by_name:
            hint = did_you_mean(name, by_name) or f"the parameters are {', '.join(by_name) or 'none'}"
            raise SpecError(f"`{as_typed}` is not declared under [parameters]", "predicts", hint=hint)
        if names.count(name) > 1:
            raise SpecError(f"names `{as_typed}` twice", "predicts")
        if by_name[name].value is not None:
            key = f"parameters.{by_name[name].name}"
            raise SpecError("is regressed on X, so it cannot have a `value`", key)
    return [by_name[name] for name in names]


def check_outputs(
    outputs: Sequence[ParameterSpec], others: Sequence[ParameterSpec], names_error: bool
) -> None:
    """Refuse what has no meaning with several outputs. `names_error` tells whether the formula has `e`."""
    if names_error and spelled_out(outputs[0].name) != "mu":
        raise SpecError("must begin with `mu`, since the formula names `e`, which is y - mu", "predicts")
    for parameter in others:
        if parameter.unit:
            problem = "needs one scale of the residuals, which a model with several outputs lacks"
            raise SpecError(problem, f"parameters.{parameter.name}.unit")
