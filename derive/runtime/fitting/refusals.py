"""The keywords of `fit` that have no meaning for some kind of model. Every other is taken by every kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from derive.runtime.model import Model

_RANGES = ("censored", "event", "truncated")
_SUBJECTS = {"censored": "censored rows are", "event": "censored rows are", "truncated": "truncated rows are"}
_NO_ORDER = {"levels": "y is a number, and no ordered class"}
# For each kind of target, the reason for refusing a keyword.
REFUSALS: dict[str, dict[str, str]] = {
    "a likelihood": _NO_ORDER,
    "a plain loss": {
        **dict.fromkeys(_RANGES, "it is a plain loss, and gives a range no probability"),
        **_NO_ORDER,
    },
    "classes": dict.fromkeys((*_RANGES, "levels"), "its classes have no order"),
    "ordered classes": {},
}


def kind_of(model: Model) -> str:
    """Return the key of REFUSALS that applies to a model."""
    if model.target is not None:
        return model.target.kind
    return "a likelihood" if model.likelihood else "a plain loss"


def refuse_meaningless(model: Model, options: Mapping[str, Any]) -> None:
    """Refuse a keyword that was given, and has no meaning for the model."""
    for name, reason in REFUSALS[kind_of(model)].items():
        given = options.get(name)
        is_all_exact = name == "censored" and given is not None and all(word == "exact" for word in given)
        if given is not None and not is_all_exact:
            raise ValueError(
                f"{_SUBJECTS.get(name, name + ' is')} not supported for the model {model.name!r}: {reason}"
            )
