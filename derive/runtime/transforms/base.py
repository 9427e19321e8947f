"""What all transforms share: columns, input checks, the fitted object and its saved form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from derive.runtime.alerts import ConvergenceWarning, FitWarning, warn
from derive.runtime.arrays import Matrix, Values, Vector, is_sparse
from derive.runtime.data.validation import as_numbers, check_domain, check_each, column_names
from derive.runtime.model import Parameter, Support
from derive.runtime.saving.schema import ListOf, Record, formula_keys
from derive.runtime.saving.transform_format import TRANSFORM_FORMAT, column_schema, read_transform_keys
from derive.runtime.threads import parallel_map

LOG_SQRT_2PI = 0.9189385332046728
TRANSFORM_BLOCK = 32768  # rows at a time: temporaries stay in cache, and threads seldom wait for each other
INVERSE_BLOCK = 262144  # larger, since each block brackets its own roots
POINT_MASS_FRACTION = 0.1  # of the rows; a value that fewer hold hardly shows in the scores
POINT_MASS_COUNT = 3  # in a short column, a pair of equal values may be chance
POINT_MASS_SAMPLE = 4096  # rows; enough that a value held by a tenth of them stands out


class ColumnTransform(ABC):
    """The increasing map of one column. Its methods take flat arrays, in which NaN passes through."""

    params: dict[str, float]
    support: Support  # `closed`: a finite end has a finite score
    range: tuple[float, float] = (-np.inf, np.inf)  # of the scores

    @abstractmethod
    def forward(self, x: Vector) -> Vector: ...

    @abstractmethod
    def backward(self, z: Vector) -> Vector: ...

    @abstractmethod
    def log_slope(self, x: Vector) -> Vector: ...

    def state(self) -> dict[str, Any]:
        """Return what `TransformFamily.column` needs to make this again, as JSON can hold it."""
        return {"params": self.params}


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformFamily(ABC):
    """A transform as emitted. The functions that it holds end in the parameters, in their order."""

    name: str
    spec: str  # TOML that rebuilds it
    parameters: tuple[Parameter, ...] = ()
    fits_columns_in_threads: ClassVar[bool] = True

    @abstractmethod
    def column(self, **state: Any) -> ColumnTransform:
        """Return the transform of a column, given its state."""

    @abstractmethod
    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[ColumnTransform, list[str]]:
        """Fit finite values or NaN, with some parameters held. Also say why, if no optimum was reached."""

    def fit(self, x: Any, fixed: Mapping[str, Any] | None = None) -> FittedTransform:
        """Fit each column of x, leaving out NaN."""
        fitted, warnings = self.fit_quietly(x, fixed)
        for warning in warnings:
            warn(warning)
        return fitted

    def fit_quietly(
        self, x: Any, fixed: Mapping[str, Any] | None = None
    ) -> tuple[FittedTransform, list[Warning]]:
        """Return what `fit` does, and the warnings that it would give."""
        table, shape = _as_table(x, "x")
        if table.shape[1] == 0:
            raise ValueError("x has no columns")
        if len(table) == 0:
            raise ValueError("x is empty, so it has no values to fit")
        features = column_names(x)
        settings = {p.name: p.value for p in self.parameters if p.value is not None}
        held = self.by_column({**settings, **(fixed or {})}, table.shape[1])

        def fit_one(j: int) -> tuple[ColumnTransform, list[Warning]]:
            values = np.array(table[:, j], dtype=float)
            label = _column_label("x", j, shape, features)
            check_each(~np.isinf(values), values, f"{label} must be finite or NaN")
            with np.errstate(all="ignore"):
                column, failures = self.fit_column(values, held[j], label)
            warnings: list[Warning] = [ConvergenceWarning(f"{label}: {failure}") for failure in failures]
            return column, warnings + _point_mass(values, label) + _values_at_ends(
                values, column.support, label
            )

        each = parallel_map if self.fits_columns_in_threads and len(table) > TRANSFORM_BLOCK else map
        columns, by_column = zip(*each(fit_one, range(table.shape[1])), strict=True)
        warnings = [warning for found in by_column for warning in found]
        converged = not any(isinstance(warning, ConvergenceWarning) for warning in warnings)
        texts = tuple(map(str, warnings))
        return FittedTransform(self, columns, len(shape) < 2, features, converged, texts), warnings

    def by_column(self, given: Mapping[str, Any], count: int) -> list[dict[str, float]]:
        """Check values of parameters, each one number or one for each column, and deal them out."""
        known = {parameter.name: parameter for parameter in self.parameters}
        dealt: list[dict[str, float]] = [{} for _ in range(count)]
        for name, value in given.items():
            if name not in known:
                raise ValueError(
                    f"{self.name} has no parameter {name!r}; it has {', '.join(known) or 'none'}"
                )
            check_domain(value, known[name])
            if np.shape(value) not in ((), (1,), (count,)):
                raise ValueError(f"{name} must be one number, or one for each of the {count} column(s)")
            for values, number in zip(dealt, np.broadcast_to(value, count), strict=True):
                values[name] = float(number)
        return dealt

    def in_order(self, params: Mapping[str, float]) -> tuple[Any, ...]:
        """Return the parameters as emitted functions take them: NumPy floats, which overflow quietly."""
        for parameter in self.parameters:
            check_domain(params[parameter.name], parameter)
        return tuple(np.float64(params[parameter.name]) for parameter in self.parameters)

    def from_json(self, text: str | bytes) -> FittedTransform:
        """Read a saved transform, and refuse one of another formula. Nothing in it is executed."""
        saved = read_transform_keys(text)
        if _transform_formula(saved["spec"]) != _transform_formula(self.spec):
            other = repr(saved["name"]) if saved["name"] != self.name else "another formula of the same name"
            raise ValueError(f"this is a saved transform of {other}, not of {self.name!r}")
        with TRANSFORM_FORMAT.reporting_damage():
            states = ListOf(self.column_schema).read(saved["columns"], "columns")
        columns = []
        for j, state in enumerate(states):
            with TRANSFORM_FORMAT.reporting_damage(f"columns[{j}]"), np.errstate(all="ignore"):
                columns.append(self.column(**state))
        return FittedTransform(
            self, tuple(columns), saved["flat"], saved["features"], saved["converged"], saved["warnings"]
        )

    @property
    def column_schema(self) -> Record:
        """The saved state of each column."""
        return column_schema(self.spec, (parameter.name for parameter in self.parameters))


@dataclass(frozen=True, eq=False, repr=False)
class FittedTransform:
    """A transform to N(0, 1) for each column. Results have the shape of their input."""

    family: TransformFamily
    columns: tuple[ColumnTransform, ...]
    flat: bool  # fitted to a flat array
    features: tuple[str, ...] | None = None  # the columns' names, where they had any
    converged: bool = True
    warnings: tuple[str, ...] = ()
    from_data: bool = True  # and not from given parameters, by a caller who knows the support

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def spec(self) -> str:
        return self.family.spec

    @property
    def params(self) -> dict[str, Any]:
        """Each parameter's value; after a fit to a table, an array with one for each column."""
        if self.flat:
            return dict(self.columns[0].params)
        return {name: np.array([c.params[name] for c in self.columns]) for name in self.columns[0].params}

    def transform(self, x: Any) -> Values:
        """Return the normal scores of x, and warn where a finite value gets an infinite one."""
        z = self.scores(x)
        if self.from_data and np.isinf(z).any():
            table, shape, order = self._matched(x, "x")
            lost = np.isinf(np.reshape(z, table.shape)) & np.isfinite(table)
            for j in np.flatnonzero(lost.any(axis=0)).tolist():
                label = _column_label("x", order[j], shape, self.features)
                row = lost[:, j].argmax()
                warn(
                    FitWarning(
                        f"{label}: {lost[:, j].sum()} value(s) get an infinite score, since {self.name} ends "
                        f"there (row {row} holds {table[row, j]:g}); yeo_johnson and empirical have no end"
                    )
                )
        return z

    def scores(self, x: Any) -> Values:
        """Return what `transform` does, with no warning."""
        return self.apply(x, lambda column, values: column.forward(values))

    def log_jacobian(self, x: Any) -> Values:
        """Return the logarithm of the slope of `transform`, at each value of x."""
        return self.apply(x, lambda column, values: column.log_slope(values))

    def inverse(self, z: Any) -> Values:
        """Return the values whose scores are z. A score that none has gives an end of the support."""
        table, shape, order = self._matched(z, "z")
        result = np.empty(table.shape)
        for j, k in enumerate(order):
            column = self.columns[k]
            scores = np.asarray(table[:, j], dtype=float)
            with np.errstate(all="ignore"):
                for start in range(0, len(scores), INVERSE_BLOCK):
                    rows = slice(start, start + INVERSE_BLOCK)
                    result[rows, j] = column.backward(scores[rows])
            ends = (column.support.low, column.support.high)
            for side, bound, end in zip((-1, 1), column.range, ends, strict=True):
                if np.isfinite(bound) and np.any((side * scores > side * bound) & np.isfinite(scores)):
                    label = _column_label("z", k, shape, self.features)
                    problem = f"the transform's range ends at {bound:.5g}; past it, the inverse is {end:g}"
                    warn(FitWarning(f"{label}: {problem}"))
        return result.reshape(shape)[()]

    def apply(self, x: Any, function: Callable[[Any, Vector], Vector], inside: bool = True) -> Values:
        """Return `function(column, values)` for each column of x; if `inside`, check the support."""
        table, shape, order = self._matched(x, "x")
        result = np.empty(table.shape, order="F")  # since it is filled by columns

        def fill_block(start: int) -> None:
            rows = slice(start, start + TRANSFORM_BLOCK)
            for j, k in enumerate(order):
                column = self.columns[k]
                values = np.ascontiguousarray(table[rows, j], dtype=float)
                if inside:
                    check_inside(values, column.support, _column_label("x", k, shape, self.features), start)
                result[rows, j] = function(column, values)

        with np.errstate(all="ignore"):
            parallel_map(fill_block, range(0, len(table), TRANSFORM_BLOCK))
        return result.reshape(shape)[()]

    def to_json(self) -> str:
        """Return the transform as strict JSON, which the module's `from_json` reads back exactly."""
        states = ListOf(self.family.column_schema).write(column.state() for column in self.columns)
        return TRANSFORM_FORMAT.dumps({**vars(self), "name": self.name, "spec": self.spec, "columns": states})

    def __repr__(self) -> str:
        shown = {name: " ".join(f"{v:.6g}" for v in np.ravel(value)) for name, value in self.params.items()}
        params = "".join(f", {name}={text if self.flat else f'[{text}]'}" for name, text in shown.items())
        return f"<FittedTransform {self.name}: {len(self.columns)} column(s){params}>"

    def _matched(self, x: Any, name: str) -> tuple[Matrix, tuple[int, ...], Sequence[int]]:
        """Return x as a table, its shape, and which fitted column each of its columns is."""
        table, shape = _as_table(x, name)
        if shape == (0,):  # no rows, and so no columns to count
            return np.empty((0, len(self.columns))), shape, range(len(self.columns))
        if table.shape[1] != len(self.columns):
            raise ValueError(f"{name} has {table.shape[1]} column(s), but the fit has {len(self.columns)}")
        given = column_names(x)
        if self.features is None or given in (None, self.features) or len(self.columns) == 1:
            return table, shape, range(len(self.columns))
        for feature in self.features:
            if given.count(feature) != 1:
                raise ValueError(f"{name} must have one column named {feature!r}, as it had in the fit")
        return table, shape, [self.features.index(feature) for feature in given]


def _as_table(x: Any, name: str) -> tuple[Matrix, tuple[int, ...]]:
    if is_sparse(x):
        raise ValueError(
            f"{name} is a sparse matrix, but a transform does not keep zeros: pass {name}.toarray()"
        )
    array = as_numbers(x, name)
    if array.ndim > 2:
        raise ValueError(
            f"{name} must be flat or have one row for each sample, but its shape is {array.shape}"
        )
    return (array if array.ndim == 2 else array.reshape(-1, 1)), array.shape


def _column_label(name: str, j: int, shape: tuple[int, ...], features: tuple[str, ...] | None) -> str:
    if features is not None:
        return f"column {features[j]!r}"
    return f"column {j} of {name}" if len(shape) == 2 else name


def check_inside(x: Vector, support: Support, label: str, first_row: int = 0) -> None:
    """Refuse a value outside the support. An end is inside, and so is NaN."""
    low, high = support.low, support.high
    if (low > -np.inf and np.fmin.reduce(x) < low) or (high < np.inf and np.fmax.reduce(x) > high):
        demand = f"{label} must lie in the support, from {low:g} to {high:g}"
        check_each(~((x < low) | (x > high)), x, demand, first_row)


def observed_values(x: Vector, label: str, varied: bool = True) -> Vector:
    """Return the values that are not NaN, and refuse them if there are none, or none that differ."""
    missing = np.isnan(x)
    values = x[~missing] if missing.any() else x
    if len(values) == 0:
        raise ValueError(f"{label} has no values to fit")
    if varied and values.min() == values.max():
        raise ValueError(f"{label} is constant (every value is {values[0]:g}), so it cannot be made normal")
    return values


def _point_mass(x: Vector, label: str) -> list[Warning]:
    """Warn of a value that many of the rows hold. A seeded sample finds it; all rows count it."""
    sample = x
    if len(x) > POINT_MASS_SAMPLE:
        sample = x[np.random.default_rng(0).integers(len(x), size=POINT_MASS_SAMPLE)]
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(values) == 0 or counts.max() < POINT_MASS_COUNT:
        return []
    value = values[counts.argmax()]
    fraction = np.count_nonzero(x == value) / np.count_nonzero(~np.isnan(x))
    problem = f"{fraction:.0%} of the values equal {value:g}, and a point mass cannot become normal"
    return [FitWarning(f"{label}: {problem}")] if fraction >= POINT_MASS_FRACTION else []


def _values_at_ends(x: Vector, support: Support, label: str) -> list[Warning]:
    ends = [end for end in (support.low, support.high) if np.isfinite(end) and not support.closed]
    counts = {end: np.count_nonzero(x == end) for end in ends}
    problem = "value(s) equal {:g}, an end of the support, whose score is infinite"
    return [FitWarning(f"{label}: {count} {problem.format(end)}") for end, count in counts.items() if count]


def _transform_formula(spec: str) -> dict[str, str]:
    """Return the keys of a spec that decide its mathematics."""
    return {"support": "real", **formula_keys(spec, ("density", "map", "method", "support"))}


def saved_spec(text: str | bytes) -> str:
    """Return the TOML of the module that reads a saved transform."""
    return read_transform_keys(text)["spec"]
