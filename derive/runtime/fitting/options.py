"""The keywords of `fit`. Each is a field of RowArguments, if it has rows, or else of FitRequest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields
from functools import cache
from typing import Any

from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.validation import check_row_order, column_names
from derive.runtime.fitting.request import FitRequest
from derive.runtime.model import Model


@cache
def option_fields(holder: Any) -> list[Field[Any]]:
    """Return the fields of RowArguments or FitRequest that are keywords of `fit`."""
    optional = (f for f in fields(holder) if f.default is not MISSING or f.default_factory is not MISSING)
    return [option for option in optional if option.metadata.get("keyword", True)]


def check_arguments_order(X: Any, y: Any, options: Mapping[str, Any]) -> None:
    """Refuse arguments of a fit whose rows, as pandas labels them, are not in one order."""
    with_rows = {option.name: options.get(option.name) for option in option_fields(RowArguments)}
    check_row_order({"X": X, "y": y, **with_rows})


def split_options(
    model: Model, X: Any, y: Any, options: Mapping[str, Any]
) -> tuple[FitRequest, RowArguments]:
    """Return the arguments of a fit as a checked request and the arguments that have rows."""
    check_arguments_order(X, y, options)
    for_rows, for_request = _options_of(RowArguments, options), _options_of(FitRequest, options)
    for name in options:
        if name not in for_rows and name not in for_request:
            raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
    arguments = RowArguments(X, y, **for_rows)
    request = FitRequest(model, regressed=tuple(arguments.regress), features=column_names(X), **for_request)
    return request, arguments


def _options_of(holder: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    given = [(option, options[option.name]) for option in option_fields(holder) if option.name in options]
    return {
        option.name: _as_dict(value, option.name) if option.default_factory is dict else value
        for option, value in given
    }


def _as_dict(argument: Any, name: str) -> dict[str, Any]:
    if argument is not None and not isinstance(argument, Mapping):
        keys = "the formula's data columns" if name == "data" else "parameters"
        raise ValueError(f"{name} must be a dict whose keys are names of {keys}")
    return dict(argument or {})
