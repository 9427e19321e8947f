"""Splits the rows of a fitted curve into groups, in each of which it depends on one column alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Indices, Matrix, Vector, is_sparse
from derive.runtime.data.validation import as_vector
from derive.runtime.result import Fit
from derive.runtime.saving.schema import formula_keys
from derive.runtime.stages.numeric_mass import distinct_rows

_MOST_LINES = 8  # more cannot be told apart by colour
_MOST_FEATURES = 32  # a wider design has too many distinct rows, and is not made dense to find that out


@dataclass(frozen=True)
class CurveLine:
    """The rows of one group, and the arguments that give its curve on a grid."""

    label: str  # what sets the group apart; empty if it is the only one
    rows: Indices
    X: Matrix  # (points, columns of the curve)
    options: dict[str, Any]  # `regress`, `offset` and `data`, with a row for each point


def _regressors(fit: Fit, regress: Mapping[str, Any] | None) -> dict[str, Matrix] | None:
    """Return the dense design of each regressed parameter that moves the curve, or None if one is wide."""
    assert fit.curve is not None
    moving = {coefficient.name for coefficient in fit.curve.coefficients}
    has_response = formula_keys(fit.spec, ["response"])
    given = (regress or {}).items()
    designs = {name: fit.predictors[name].matrix(Z) for name, Z in given if has_response or name in moving}
    if any(Z.shape[1] > _MOST_FEATURES for Z in designs.values()):
        return None
    return {name: Z.toarray() if is_sparse(Z) else Z for name, Z in designs.items()}


def _label(settings: Mapping[str, Vector], row: int) -> str:
    """Name the settings of a row. An indicator is named alone, and only where it is 1."""
    parts = []
    for name, values in settings.items():
        if values.min() == values.max():
            continue
        if not (name.endswith("]") and np.isin(values, (0, 1)).all()):
            parts.append(f"{name} = {values[row]:.4g}")
        elif values[row]:
            parts.append(name)
    return ", ".join(parts) or "reference level"


def curve_lines(
    fit: Fit, columns: Mapping[str, Vector], along: str, grid: Vector, by_row: Mapping[str, Any]
) -> list[CurveLine]:
    """Return a line for each distinct setting of all but the column `along`, or none if there are many.

    `columns` are the curve's, each (m,), and `by_row` has the fit's `regress`, `offset` and `data`.
    """
    count = len(columns[along])
    fit.predict(columns, offset=by_row["offset"], regress=by_row["regress"])  # refuses what does not suit
    designs = _regressors(fit, by_row["regress"])
    if designs is None:
        return []
    offset = None if by_row["offset"] is None else as_vector(by_row["offset"], "offset", count)
    given = by_row["data"] if by_row["data"] and formula_keys(fit.spec, ["response"]) else {}
    data = {name: np.broadcast_to(np.ravel(values), count) for name, values in given.items()}
    settings = {name: values for name, values in columns.items() if name != along} | data
    for name, Z in designs.items():
        features = fit.predictors[name].features or [f"{name}.x{place}" for place in range(Z.shape[1])]
        settings |= zip(features, Z.T, strict=True)
    if offset is not None:
        settings["offset"] = offset
    regressors = (column for Z in designs.values() for column in Z.T)  # two of them may share a name
    firsts, groups = distinct_rows([np.zeros(count), *settings.values(), *regressors])
    if len(firsts) > min(_MOST_LINES, max(count // 2, 1)):
        return []
    lines = []
    for first in np.sort(firsts):
        repeated = np.full(len(grid), first)
        X = np.column_stack([grid if name == along else values[repeated] for name, values in columns.items()])
        options = {
            "regress": {name: Z[repeated] for name, Z in designs.items()} or None,
            "offset": None if offset is None else offset[repeated],
            "data": {name: values[repeated] for name, values in data.items()} or None,
        }
        label = _label(settings, first) if len(firsts) > 1 else ""
        lines.append(CurveLine(label, np.flatnonzero(groups == groups[first]), X, options))
    return lines
