"""The one reader of `fit`'s arguments. Each keyword is a field of RowArguments, or else of FitRequest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, replace
from functools import cache
from typing import Any, NamedTuple

from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import column_names
from derive.runtime.fitting.refusals import refuse_meaningless
from derive.runtime.fitting.request import FitRequest
from derive.runtime.model import Model


class Plan(NamedTuple):
    """A fit that is ready to be laid out: what is asked, and the checked rows."""

    request: FitRequest
    rows: MemoryRows


def make_plan(model: Model, X: Any, y: Any, options: Mapping[str, Any]) -> Plan:
    """Check all the arguments of a fit. Where y holds labels, the request's model knows their classes."""
    request, arguments = split_options(model, X, y, options)
    if model.target is not None:
        request = with_classes(request, arguments, model.target.labels(arguments))
    return Plan(request, arguments.checked(request.model))


def with_classes(request: FitRequest, arguments: RowArguments, labels: Any) -> FitRequest:
    """Return the request for a model whose classes are those among some labels."""
    model = request.model
    assert model.target is not None
    classes = model.target.classes(labels, arguments.y, request.levels)
    model = replace(model, support=replace(model.support, classes=classes))
    is_counted = request.weight_type is None and arguments.sample_weight is None  # by the shares in y alone
    return replace(request, model=model, weight_type="frequency" if is_counted else request.weight_type)


@cache
def option_fields(holder: Any) -> list[Field[Any]]:
    """Return the fields of RowArguments or FitRequest that are keywords of `fit`."""
    optional = (f for f in fields(holder) if f.default is not MISSING or f.default_factory is not MISSING)
    return [option for option in optional if option.metadata.get("keyword", True)]


def split_options(
    model: Model, X: Any, y: Any, options: Mapping[str, Any]
) -> tuple[FitRequest, RowArguments]:
    """Return the arguments of a fit as a checked request, and those with rows, which are not yet read."""
    for_rows = _options_of(RowArguments, options)
    for_request = _options_of(FitRequest, options)
    for name in options:
        if name not in for_rows and name not in for_request:
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
    refuse_meaningless(model, options)
    arguments = RowArguments(X, y, **for_rows)
    features = (None if model.curve else column_names(X), *map(column_names, arguments.regress.values()))
    return FitRequest(model, regressed=tuple(arguments.regress), features=features, **for_request), arguments


def _options_of(holder: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    given = [(option, options[option.name]) for option in option_fields(holder) if option.name in options]
    return {
        option.name: _as_dict(value, option.name) if option.default_factory is dict else value
        for option, value in given
    }


def _as_dict(argument: Any, name: str) -> dict[str, Any]:
    if argument is not None and not isinstance(argument, Mapping):
        keys = "the formula's data columns" if name == "data" else "parameters or coefficients"
        raise ValueError(f"{name} must be a dict whose keys are names of {keys}")
    return dict(argument or {})
