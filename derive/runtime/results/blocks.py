"""The blocks of a fit: the estimates of a linear predictor, or a parameter that has one value."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.alerts import CollinearityWarning, listed, warn
from derive.runtime.arrays import Array, Indices, Vector
from derive.runtime.data.validation import as_matrix, as_vector, check_finite, check_row_order, column_names
from derive.runtime.domains import warn_outside_domain
from derive.runtime.intervals import Estimate
from derive.runtime.links import LINKS

PREDICTION_BLOCK = 16384  # rows at a time, lest a float32 X be copied whole
RELATION_ROUNDING = 1e-13  # of the terms of a relation among columns, which may be as large as timestamps


def class_block(label: object) -> str:
    """Return the name of the block that holds a class's score."""
    return f"class {label!r}"


def cut_names(class_count: int) -> list[str]:
    """Return the names of the cut points between so many ordered classes."""
    return [f"cut_{k}" for k in range(class_count - 1)]


def distinct_names(columns: Sequence[str], reserved: Collection[str]) -> tuple[str, ...]:
    """Return the columns' names as estimates bear them: apart from each other, and from the model's own."""
    taken = {"intercept", *reserved}
    names = []
    for column in columns:
        name = column
        copy = 1
        while name in taken:
            name = f"{column} (column)" if copy == 1 else f"{column} (column {copy})"
            copy += 1
        taken.add(name)
        names.append(name)
    return tuple(names)


@dataclass(frozen=True, eq=False)
class Constant:
    """A parameter that has one value, on its natural scale. One that was held has no link or estimate."""

    value: float
    link: str | None = None
    se: float | None = None

    @property
    def size(self) -> int:
        """The number of its estimates."""
        return int(self.link is not None)

    def estimates(self, name: str) -> Iterator[Estimate]:
        """Yield its estimate, if it has one."""
        if self.link is not None:
            yield Estimate(self.value, np.nan if self.se is None else self.se, name)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor, X @ coef + intercept, on the link scale of its parameter. X has n columns."""

    coef: Vector  # (n,)
    intercept: float
    coef_se: Vector | None
    intercept_se: float | None
    link: str
    features: tuple[str, ...] | None  # the columns' names, where they had any
    domain: str = "real"  # of the parameter
    # Where columns were collinear, |[1, x] @ null_vector| <= 1 for each row x that the data can predict.
    null_vector: Vector | None = None
    has_intercept: bool = True

    @property
    def size(self) -> int:
        """The number of its estimates."""
        return self.has_intercept + len(self.coef)

    def estimates(self, name: str) -> Iterator[Estimate]:
        """Yield the intercept, if it has one, and then the coefficients."""
        if self.has_intercept:
            yield Estimate(self.intercept, np.nan if self.intercept_se is None else self.intercept_se)
        errors = np.full(len(self.coef), np.nan) if self.coef_se is None else self.coef_se
        yield from map(Estimate, self.coef, errors)

    def predict(self, X: Any = None, *, offset: Any = None) -> Vector:
        """Return the parameter for each row, on its natural scale. Named columns are matched by name.

        With no features, X may be None: there is then one value, or one for each offset.
        """
        check_row_order({"X": X, "offset": offset})
        matrix = self.matrix(np.empty((1 if offset is None else np.size(offset), 0)) if X is None else X)
        eta = self.linear(matrix, self.coef, self.intercept)
        return self.natural(eta if offset is None else eta + as_vector(offset, "offset", len(eta)))

    @np.errstate(all="ignore")
    def natural(self, eta: Vector) -> Vector:
        """Return the parameter at these values of the predictor, and warn of any outside its domain."""
        values = LINKS[self.link].inverse(eta)
        warn_outside_domain(values, self.domain)
        return values

    @np.errstate(all="ignore")
    def linear(self, matrix: Any, coef: Any, intercept: Any) -> Array:
        """Return matrix @ coef + intercept, for this predictor or for several on the same columns."""
        if len(outside := self.rows_outside_span(matrix)):
            warn(outside_span_warning(outside))
        eta = np.empty((matrix.shape[0], *np.shape(intercept)))
        for start in range(0, len(eta), PREDICTION_BLOCK):
            rows = slice(start, start + PREDICTION_BLOCK)
            block = matrix[rows]
            check_finite(block, "X", start)
            eta[rows] = block @ coef + intercept
        eta[outside] = np.nan
        return eta

    @np.errstate(all="ignore")
    def rows_outside_span(self, X: Any) -> Indices:
        """Return the rows of a matrix whose prediction depends on which collinear column was dropped."""
        found = [np.empty(0, int)]
        if self.null_vector is None:
            return found[0]
        constant, direction = self.null_vector[0], self.null_vector[1:]
        for start in range(0, X.shape[0], PREDICTION_BLOCK):
            block = X[start : start + PREDICTION_BLOCK]
            rounding = RELATION_ROUNDING * (abs(block) @ np.abs(direction))
            found.append(start + np.flatnonzero(np.abs(block @ direction + constant) > 1 + rounding))
        return np.concatenate(found)

    def matrix(self, X: Any) -> Any:
        """Return the columns of the fit, in its order."""
        given = column_names(X) if hasattr(X, "columns") else None
        if self.features is not None and given is not None and given != self.features:
            for name in self.features:
                if given.count(name) != 1:
                    raise ValueError(f"X must have one column named {name!r}, as it had in the fit")
            X = X[[X.columns[given.index(name)] for name in self.features]]
        is_series = given is None and hasattr(X, "iloc")
        if is_series and self.features and all(name in X.index for name in self.features):
            raise ValueError("X is one row of a table, which would be read as a column: pass X.iloc[[i]]")
        matrix = as_matrix(X)
        if matrix.shape[1] != len(self.coef):
            is_one_row = np.ndim(X) == 1 and matrix.shape[0] == len(self.coef)
            fault = f"X has {matrix.shape[1]} columns, but the fit has {len(self.coef)}"
            hint = ". A flat array is one column; for one row, pass [row] or X.iloc[[i]]"
            raise ValueError(fault + hint if is_one_row else fault)
        return matrix


def outside_span_warning(rows: Any, result: str = "NaN") -> CollinearityWarning:
    """Return the warning for these rows, which a collinear fit cannot predict."""
    return CollinearityWarning(
        f"the data do not determine the prediction for row {listed(rows)}: the fit had "
        f"collinear columns, and no combination of its rows gives these values. The result is {result} there"
    )
