"""The code of each model by its spec. A Fit holds no functions, and finds those that it needs here.

A model is known once it has been imported or built. Otherwise a builder makes it, which the package has and a
standalone file has not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from derive.runtime.model import Model

_MODELS: dict[str, Model] = {}
MODEL_BUILDERS: list[Callable[[str], Model]] = []


def model_of(spec: str, equivalent: Model | None = None) -> Model:
    """Return the model of a spec. One that is `equivalent` serves from now on, if no other is known."""
    if spec not in _MODELS:
        _MODELS[spec] = equivalent or MODEL_BUILDERS[0](spec)
    return _MODELS[spec]
