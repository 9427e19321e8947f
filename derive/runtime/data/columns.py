"""The data columns of a formula, as the user gave them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_numbers, as_vector, check_support
from derive.runtime.model import Model


def check_data_names(model: Model, data: Mapping[str, Any]) -> None:
    """Refuse `data` unless it names each of the model's columns, and no other."""
    names = [column.name for column in model.data]
    for name in data:
        if name not in names:
            has = ", ".join(names) or "none: declare them under `data` in the spec"
            raise ValueError(f"data names {name!r}, which is no data column of {model.name} (it has {has})")
    for name in names:
        if data.get(name) is None:
            raise ValueError(f"the model {model.name} needs {name} for each row: pass data={{{name!r}: ...}}")


def data_columns(model: Model, data: Mapping[str, Any], count: int) -> dict[str, Vector]:
    """Return `count` checked values of each column. A number stands for a constant column.

    Those of a curve were checked when they were taken from X, and are passed on.
    """
    own = {column.name for column in model.data}
    columns = dict[str, Vector]()
    if model.curve is not None:
        columns = {column.name: data[column.name] for column in model.curve.columns if column.name in data}
    of_family = {name: values for name, values in data.items() if name in own or name not in columns}
    check_data_names(model, of_family)
    for column in model.data:
        label = f"data[{column.name!r}]"
        values = as_numbers(data[column.name], label)
        columns[column.name] = as_vector(values if values.ndim else np.full(count, values), label, count)
        check_support(columns[column.name], column.support, label)
    return columns
