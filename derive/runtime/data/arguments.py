"""The arguments of a fit that have rows, checked against each other and the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from derive.runtime.data.blocks import CENSORING, CLUSTER, Block, offset_column
from derive.runtime.data.clusters import cluster_labels
from derive.runtime.data.columns import data_columns
from derive.runtime.data.idle_rows import checked_offset, checked_target_weights
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import as_matrix, as_vector, check_each, check_rows
from derive.runtime.model import Model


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

    @property
    def designs(self) -> tuple[Any, ...]:
        """X, then the matrix of each other regressed parameter."""
        return (self.X, *self.regress.values())

    def mapped(self, change: Callable[[str, Any], Any]) -> RowArguments:
        """Return these with `change(label, values)` in place of each array that was given."""

        def changed(name: str, given: Any) -> Any:
            if isinstance(given, Mapping):
                return {key: changed(f"{name}[{key!r}]", values) for key, values in given.items()}
            if name.startswith("data[") and isinstance(given, Real):  # a constant column
                return given
            return None if given is None else change(name, given)

        return RowArguments(**{f.name: changed(f.name, getattr(self, f.name)) for f in fields(self)})

    def checked(self, model: Model) -> MemoryRows:
        """Return them as rows, or raise a ValueError that names the argument and its first bad row."""
        labels = ("X", *(f"regress[{name!r}]" for name in self.regress))
        X = np.empty((len(np.atleast_1d(self.y)), 0)) if self.X is None else self.X
        designs = tuple(map(as_matrix, (X, *self.regress.values()), labels))
        count = designs[0].shape[0]
        for design, label in zip(designs, labels, strict=True):
            check_rows(design, label, count)
        columns = {"y": as_vector(self.y, "y", count), **data_columns(model, self.data, count)}
        weight = None
        if self.sample_weight is not None:
            weight = as_vector(self.sample_weight, "sample_weight", count)
            check_each(weight >= 0, weight, "sample_weight must not be negative")
        if self.censored is not None and (sides := _censored_sides(model, self.censored, count)).any():
            columns[CENSORING] = sides
        weight = checked_target_weights(columns["y"], model.support, weight, columns.get(CENSORING))
        if self.offset is not None:
            columns[offset_column(model.predicts.name)] = checked_offset(self.offset, weight, count)
        if self.cluster is not None:
            columns[CLUSTER] = cluster_labels(self.cluster, count)
        return MemoryRows(Block(designs, columns, weight), labels)


def _censored_sides(model: Model, censored: Any, count: int) -> Any:
    """Return -1, 0 or 1 for each row."""
    words = np.asarray(censored)
    demand = 'censored must hold "left", "exact" or "right" for each row'
    if words.dtype.kind in "biuf" and words.size:
        raise ValueError(f"{demand}; numbers and booleans are refused, since packages read 1 both ways")
    if words.shape[1:] not in ((), (1,)) or words.ndim == 0:
        raise ValueError(f"{demand}, but its shape is {words.shape}")
    check_rows(words, "censored", count)
    words = words.astype(str).ravel()
    sides = np.select([words == "left", words == "right"], [-1, 1]).astype(np.int8)
    check_each((sides != 0) | (words == "exact"), words, demand)
    if (model.left is None and (sides < 0).any()) or (model.right is None and (sides > 0).any()):
        reason = "its CDF is not known; give `cdf` in the spec" if model.likelihood else "it is a plain loss"
        raise ValueError(f"censored rows are not supported for the model {model.name!r}: {reason}")
    return sides
