"""The result of a fit: its estimates and their uncertainty, its predictions, and its saved form."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.runtime.alerts import CollinearityWarning, warn_unless_converged
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import as_matrix, as_vector, check_finite, check_row_order, column_names
from derive.runtime.domains import declared_domain, warn_outside_domain
from derive.runtime.intervals import Correction, Estimate
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.saving.fit_format import FIT_FORMAT, GAINED_SETTINGS, read_fit_keys
from derive.runtime.saving.readers import FIT_READERS
from derive.runtime.saving.schema import formula_keys
from derive.runtime.summary import summarize_fit

PREDICTION_BLOCK = 16384  # rows at a time, lest a float32 X be copied whole
RELATION_ROUNDING = 1e-13  # of the terms of a relation among columns, which may be as large as timestamps
MOST_NAMED_ROWS = 12


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor, X @ coef + intercept, on the link scale of its parameter."""

    coef: Vector
    intercept: float
    coef_se: Vector | None
    intercept_se: float | None
    link: str
    features: tuple[str, ...] | None  # the columns' names, where they had any
    domain: str = field(default="real", kw_only=True)  # of the parameter; a saved fit has it in its spec
    # Where columns were collinear, |[1, x] @ null_vector| <= 1 for each row x that the data can predict.
    null_vector: Vector | None = field(default=None, kw_only=True)

    def predict(self, X: Any = None, *, offset: Any = None) -> Vector:
        """Return the parameter for each row, on its natural scale. Named columns are matched by name.

        With no features, X may be None: there is then one value, or one for each offset.
        """
        return self._predict(X, offset)

    def _predict(self, X: Any, offset: Any) -> Vector:
        if X is None:
            X = np.empty((1 if offset is None else np.size(offset), 0))
        check_row_order({"X": X, "offset": offset})
        X = self._matrix(X)
        if len(outside := self.rows_outside_span(X)):
            warnings.warn(outside_span_alert(outside), stacklevel=3)  # at the line that called predict
        eta = np.empty(X.shape[0])
        with np.errstate(all="ignore"):
            for start in range(0, len(eta), PREDICTION_BLOCK):
                rows = slice(start, start + PREDICTION_BLOCK)
                block = X[rows]
                check_finite(block, "X", start)
                eta[rows] = block @ self.coef + self.intercept
            if offset is not None:
                eta += as_vector(offset, "offset", len(eta))
            values = LINKS[self.link].inverse(eta)
        warn_outside_domain(values, self.domain, stacklevel=3)
        return values

    def rows_outside_span(self, X: Any) -> Any:
        """Return the rows of a matrix whose prediction depends on which collinear column was dropped."""
        if self.null_vector is None:
            return np.empty(0, int)
        constant, direction, found = self.null_vector[0], self.null_vector[1:], [np.empty(0, int)]
        with np.errstate(all="ignore"):
            for start in range(0, X.shape[0], PREDICTION_BLOCK):
                block = X[start : start + PREDICTION_BLOCK]
                rounding = RELATION_ROUNDING * (abs(block) @ np.abs(direction))
                found.append(start + np.flatnonzero(np.abs(block @ direction + constant) > 1 + rounding))
        return np.concatenate(found)

    def _matrix(self, X: Any) -> Any:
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
            hint = (
                ". A flat array is one column; for one row, pass [row] or X.iloc[[i]]" if is_one_row else ""
            )
            raise ValueError(f"X has {matrix.shape[1]} columns, but the fit has {len(self.coef)}{hint}")
        return matrix

    def _coefficients(self, has_intercept: bool) -> Iterator[Estimate]:
        if has_intercept:
            yield Estimate(self.intercept, np.nan if self.intercept_se is None else self.intercept_se)
        errors = np.full(len(self.coef), np.nan) if self.coef_se is None else self.coef_se
        yield from map(Estimate, self.coef, errors)


def outside_span_alert(rows: Any) -> CollinearityWarning:
    """Return the warning for these rows, which a collinear fit cannot predict."""
    listed = ", ".join(map(str, rows[:MOST_NAMED_ROWS]))
    if len(rows) > MOST_NAMED_ROWS:
        listed += f" and {len(rows) - MOST_NAMED_ROWS} more"
    return CollinearityWarning(
        f"the data do not determine the prediction for row {listed}: the fit had collinear columns, and "
        "no combination of its rows gives these values. The result is arbitrary there"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictor):
    """A fitted model. It keeps no training data. Standard errors are None where there are none."""

    model: str
    title: str
    spec: str  # TOML that rebuilds the model
    predicts: str
    fit_intercept: bool
    has_offset: bool
    l1: float
    l2: float
    n_obs: float  # the sum of frequency weights, or else the number of rows

    params: dict[str, float]  # every parameter that has one value: estimated, fixed or a setting
    params_se: dict[str, float] | None  # of the estimated ones
    params_link: dict[str, str]  # the link of each estimated one
    predictors: dict[str, Predictor]
    names: list[str]  # the intercept, the coefficients, then the other estimated parameters
    cov: Matrix | None
    cov_type: str | None  # "classical", "observed", "robust", "HC1", "HC3", "cluster", "scores" or "kernel"
    cov_note: str  # the estimator in words, or why there is none
    df_resid: float | None  # the degrees of freedom of t intervals; None for normal ones

    loglik: float | None
    aic: float | None
    bic: float | None
    objective: float
    solver: str
    converged: bool
    n_iter: int
    history: list[float]  # the objective after each iteration
    warnings: list[str] = field(default_factory=list)
    weight_type: str = "frequency"
    correction: Correction | None = None  # of the intervals, where few rows carry an estimate
    penalty_factor: Vector | None = None  # for each column, unless all are 1
    bounds: Matrix | None = None  # (2, columns): the lower and the upper limits, if there were any
    params_note: dict[str, str] = field(default_factory=dict)  # where a scaled setting's value came from
    classes: Any = None  # where y is a label, the array of its classes, in the order of `predict`'s columns

    def predict(self, X: Any = None, *, offset: Any = None) -> Vector:
        """Return the regressed parameter for each row, which need not be the mean of y."""
        warn_unless_converged(self.converged, stacklevel=2)
        if self.has_offset and offset is None:
            raise ValueError("this fit was made with an offset, so predict needs one too")
        return self._predict(X, offset)

    @property
    def estimates(self) -> dict[str, float]:
        """The estimate of each of `names`."""
        return {name: float(each.value) for name, each in zip(self.names, self._estimates(), strict=True)}

    @property
    def standard_errors(self) -> dict[str, float]:
        """The standard error of each of `names`: NaN where there is none, and `cov_note` says why."""
        return {name: float(each.se) for name, each in zip(self.names, self._estimates(), strict=True)}

    def conf_int(self, level: float = 0.95) -> Matrix:
        """Return (lower, upper) for each of `names`, made on the link scale and so inside each domain."""
        if not 0 < level < 1:
            raise ValueError(f"level must be strictly between 0 and 1, not {level}")
        if self.cov is None:
            raise ValueError(f"this fit has no standard errors: {self.cov_note}")
        with np.errstate(all="ignore"):
            bounds = [
                each.interval(level, self.params_link[each.parameter] if each.parameter else "identity")
                for each in self._estimates()
            ]
        return np.array(bounds).reshape(-1, 2)

    def summary(self) -> str:
        """Return the estimates, their uncertainty and how they were made, as a table."""
        return summarize_fit(self, self._estimates()).text()

    def to_json(self) -> str:
        """Return the fit as strict JSON, which the module's `from_json` reads back exactly."""
        return FIT_FORMAT.dumps(self)

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, threshold=8, separator=", ", max_line_width=999)
        params = "".join(f", {name}={value:.6g}" for name, value in self.params.items())
        estimates = f"intercept={self.intercept:.6g}, coef={coef}{params}"
        return f"<Fit of {self.model}: {estimates}, converged={self.converged}>"

    def _repr_html_(self) -> str:
        return summarize_fit(self, self._estimates()).html()

    def _estimates(self) -> list[Estimate]:
        """Return the estimate of each of `names`."""
        estimates = list(self._coefficients(self.fit_intercept))
        for name in self.params_link:
            if name in self.predictors:
                estimates += self.predictors[name]._coefficients(has_intercept=True)
            else:
                estimates.append(Estimate(self.params[name], (self.params_se or {}).get(name, np.nan), name))
        if self.correction is None:
            return [each._replace(df=self.df_resid or np.inf) for each in estimates]
        parts = zip(
            estimates, self.correction.df, self.correction.stretch, self.correction.shift, strict=True
        )
        return [each._replace(df=df, stretch=stretch, shift=shift) for each, df, stretch, shift in parts]


def read_fit(text: str | bytes) -> Fit:
    """Read a saved fit of any model. Nothing in it is executed, and unknown keys are ignored."""
    return FIT_READERS[-1](text)


def read_linear_fit(text: str | bytes) -> Fit:
    """Read the format derive-fit, without the code that a curve or a latent noise needs to predict."""
    saved = read_fit_keys(text)
    saved["predictors"] = {
        name: Predictor(**keys, domain=declared_domain(saved["spec"], name))
        for name, keys in saved["predictors"].items()
    }
    saved["correction"] = saved["correction"] and Correction(**saved["correction"])
    return Fit(**saved, domain=declared_domain(saved["spec"], saved["predicts"]))


def fit_from_json(model: Model, text: str | bytes) -> Fit:
    """Read a saved fit, and refuse one of another model."""
    result = read_linear_fit(text)
    check_fit_is_of(model, result)
    return result


def check_fit_is_of(model: Model, result: Fit) -> None:
    """Refuse a fit of another formula or link."""
    forms = ("curve", "noise", "density", "loss", "prior", "data")
    saved, own = formula_keys(result.spec, forms), formula_keys(model.spec, forms)
    same_formula = own in (saved, {key: GAINED_SETTINGS.get(text, text) for key, text in saved.items()})
    if not same_formula or (result.predicts, result.link) != (model.predicts.name, model.predicts.link):
        other = repr(result.model) if result.model != model.name else "another formula of the same name"
        raise ValueError(f"this is a fit of {other}, not of the model {model.name!r}")
