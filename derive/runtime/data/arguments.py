"""The arguments of a fit that have rows, checked against each other and the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from derive.runtime.data.blocks import CLUSTER, OFFSET, Block
from derive.runtime.data.clusters import cluster_labels
from derive.runtime.data.columns import data_columns
from derive.runtime.data.idle_rows import certain_at_infinite_offset, checked_offset
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import (
    as_matrix,
    as_vector,
    check_each,
    check_row_order,
    check_rows,
    check_support,
)
from derive.runtime.model import Model

LEAST_SQUARABLE = 1e-150  # the square of a smaller number is lost, and with it every standard error


@dataclass(frozen=True, eq=False)
class RowArguments:
    """The arguments as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    censored: Any = None
    regress: Mapping[str, Any] = field(default_factory=dict)  # a matrix, by the name of a parameter
    data: Mapping[str, Any] = field(default_factory=dict)  # a column, by its name in the formula
    cluster: Any = None  # a label for each row
    event: Any = None  # true where y is exact, and false where it is right-censored
    truncated: Any = None  # (low, high)

    def mapped(self, change: Callable[[str, Any], Any]) -> RowArguments:
        """Return these with `change(label, values)` in place of each array that was given."""

        def changed(name: str, given: Any) -> Any:
            if isinstance(given, Mapping):
                return {key: changed(f"{name}[{key!r}]", values) for key, values in given.items()}
            if name == "truncated" and isinstance(given, tuple | list):
                return tuple(changed(f"{name}[{place}]", values) for place, values in enumerate(given))
            is_constant = name.startswith(("data[", "truncated[")) and isinstance(given, Real)
            if is_constant or (name == "censored" and isinstance(given, str)):
                return given
            return None if given is None else change(name, given)

        return RowArguments(**{f.name: changed(f.name, getattr(self, f.name)) for f in fields(self)})

    def checked(self, model: Model) -> MemoryRows:
        """Return them as rows, or raise a ValueError that names the argument and its first bad row."""
        check_row_order(vars(self))
        if model.target is not None:
            return MemoryRows(model.target.block(model, self), self._labels)
        return MemoryRows(self.block(model, len(model.outputs) or 1), self._labels)

    @property
    def _labels(self) -> tuple[str, ...]:
        return ("X", *(f"regress[{name!r}]" for name in self.regress))

    def block(self, model: Model, outputs: int = 1) -> Block:
        """Return them as one block, where y holds numbers and the model has so many predictors on X."""
        X, data = (self.X, self.data) if model.curve is None else model.curve.read(model, self.X, self.data)
        X = np.empty((len(np.atleast_1d(self.y)), 0)) if X is None else X
        designs = tuple(map(as_matrix, (X, *self.regress.values()), self._labels))
        count = designs[0].shape[0]
        for design, label in zip(designs, self._labels, strict=True):
            check_rows(design, label, count)
        columns, is_certain = self._target_columns(model, count)
        columns |= data_columns(model, data, count)
        weight = None
        if self.sample_weight is not None:
            weight = as_vector(self.sample_weight, "sample_weight", count)
            check_each(weight >= 0, weight, "sample_weight must not be negative")
        if self.offset is not None:
            is_certain = is_certain | certain_at_infinite_offset(model, columns, self.offset)
        if np.count_nonzero(is_certain):  # such a row says nothing, as "after time 0" does
            weight = np.where(is_certain, 0.0, 1.0 if weight is None else weight)
        if self.offset is not None:
            columns[OFFSET] = checked_offset(self.offset, weight, count, outputs)
        if self.cluster is not None:
            columns[CLUSTER] = cluster_labels(self.cluster, count)
        return Block(designs, columns, weight)

    def _target_columns(self, model: Model, count: int) -> tuple[dict[str, Any], Any]:
        """Return y with the columns of any censoring and truncation, and which rows are certain."""
        given = [name for name in ("censored", "event", "truncated") if getattr(self, name) is not None]
        if given and model.censoring is not None:
            return model.censoring.columns(
                model.support, count, self.y, self.censored, self.event, self.truncated
            )
        if given and not (given == ["censored"] and np.array_equal(self.censored, ["exact"] * count)):
            kind = "truncated" if given == ["truncated"] else "censored"
            raise ValueError(
                f"{kind} rows are not supported for the model {model.name!r}: its target is a class"
            )
        y = as_vector(self.y, "y", count)
        check_support(y, model.support)
        if 0 < max(y.max(initial=0.0), -y.min(initial=0.0)) < LEAST_SQUARABLE:
            raise ValueError("y is too small to square: rescale it")
        return {"y": y}, False
