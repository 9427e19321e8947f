"""The result of a fit: its estimates and their uncertainty, its predictions, and its saved form."""

from __future__ import annotations

import json
import tomllib
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import as_matrix, as_vector, check_finite, column_names
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.summary import Report

FIT_FORMAT = "derive-fit"
FIT_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor, X @ coef + intercept, on the link scale of its parameter."""

    coef: Vector
    intercept: float
    coef_se: Vector | None
    intercept_se: float | None
    link: str
    features: tuple[str, ...] | None  # the columns' names, where they had any

    def predict(self, X: Any, *, offset: Any = None) -> Vector:
        """Return the parameter for each row, on its natural scale. Named columns are matched by name."""
        given = column_names(X) if hasattr(X, "columns") else None
        if self.features is not None and given is not None and given != self.features:
            for name in self.features:
                if given.count(name) != 1:
                    raise ValueError(f"X must have one column named {name!r}, as it had in the fit")
            X = X[[X.columns[given.index(name)] for name in self.features]]
        X = as_matrix(X)
        if X.shape[1] != len(self.coef):
            raise ValueError(f"X has {X.shape[1]} columns, but the fit has {len(self.coef)}")
        eta = np.empty(X.shape[0])
        with np.errstate(all="ignore"):
            for start in range(0, len(eta), 16384):  # in blocks, lest float32 X be copied whole
                block = X[start : start + 16384]
                check_finite(block, "X", start)
                eta[start : start + 16384] = block @ self.coef + self.intercept
            if offset is not None:
                eta += as_vector(offset, "offset", len(eta))
            return LINKS[self.link].inverse(eta)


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
    n_obs: float  # the sum of the weights

    params: dict[str, float]  # every parameter that has one value: estimated, fixed or a setting
    params_se: dict[str, float] | None  # of the estimated ones
    params_link: dict[str, str]  # the link of each estimated one
    predictors: dict[str, Predictor]
    names: list[str]  # the intercept, the coefficients, then the other estimated parameters
    cov: Matrix | None
    cov_type: str | None  # "classical", "observed", "robust", or at a kink "scores" or "kernel"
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

    def predict(self, X: Any, *, offset: Any = None) -> Vector:
        """Return the regressed parameter for each row, which need not be the mean of y."""
        if self.has_offset and offset is None:
            raise ValueError("this fit was made with an offset, so predict needs one too")
        return super().predict(X, offset=offset)

    def conf_int(self, level: float = 0.95) -> Matrix:
        """Return (lower, upper) for each of `names`, made on the link scale and so inside each domain."""
        if not 0 < level < 1:
            raise ValueError(f"level must be strictly between 0 and 1, not {level}")
        if self.cov is None:
            raise ValueError(f"this fit has no standard errors: {self.cov_note}")
        tail = (1 - level) / 2
        reach = special.ndtri(tail) if self.df_resid is None else special.stdtrit(self.df_resid, tail)
        bounds = []
        with np.errstate(all="ignore"):
            for value, se, parameter in self._estimates():
                link = LINKS[self.params_link[parameter] if parameter else "identity"]
                centre = link.link(value)
                half = np.array([reach, -reach]) * se / link.slope(centre)
                bounds.append(link.inverse(centre + half) if se != 0 else [value, value])
        return np.array(bounds).reshape(-1, 2)

    def summary(self) -> str:
        """Return the estimates, their uncertainty and how they were made, as a table."""
        return self._report().text()

    def to_json(self) -> str:
        """Return the fit as strict JSON, which the module's `from_json` reads back exactly."""
        saved = {"format": FIT_FORMAT, "version": FIT_FORMAT_VERSION, **_as_plain(self)}
        return json.dumps(saved, allow_nan=False)

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, threshold=8, separator=", ", max_line_width=999)
        params = "".join(f", {name}={value:.6g}" for name, value in self.params.items())
        estimates = f"intercept={self.intercept:.6g}, coef={coef}{params}"
        return f"<Fit of {self.model}: {estimates}, converged={self.converged}>"

    def _repr_html_(self) -> str:
        return self._report().html()

    def _estimates(self) -> list[tuple[float, float, str | None]]:
        """Return for each of `names` its value, its standard error, and its parameter if it is one."""
        rows: list[tuple[float, float, str | None]] = []

        def add(part: Predictor, has_intercept: bool) -> None:
            values = np.r_[part.intercept, part.coef]
            errors = (
                np.r_[part.intercept_se or 0.0, part.coef_se] if part.coef_se is not None else values * np.nan
            )
            rows.extend([(v, se, None) for v, se in zip(values, errors, strict=True)][not has_intercept :])

        add(self, self.fit_intercept)
        for name in self.params_link:
            if name in self.predictors:
                add(self.predictors[name], True)
            else:
                rows.append((self.params[name], (self.params_se or {}).get(name, np.nan), name))
        return rows

    def _report(self) -> Report:
        state = "converged" if self.converged else "NOT CONVERGED"
        steps = f"{self.n_iter} iteration{'' if self.n_iter == 1 else 's'}"
        facts = [("Predicts", f"{self.predicts} ({self.link} link)"), ("Observations", f"{self.n_obs:.10g}")]
        facts += [("Also predicts", f"{name} ({p.link} link)") for name, p in self.predictors.items()]
        held = [f"{name} = {value:g}" for name, value in self.params.items() if name not in self.params_link]
        facts += [("Held fixed", ", ".join(held))] if held else []
        facts += [("Penalty", f"l1 = {self.l1:g}, l2 = {self.l2:g}")] if self.l1 or self.l2 else []
        facts += [("Solver", f"{self.solver}, {state} after {steps}"), ("Objective", f"{self.objective:.8g}")]
        if self.loglik is not None:
            facts += [
                ("Log-likelihood", f"{self.loglik:.8g}"),
                ("AIC, BIC", f"{self.aic:.8g}, {self.bic:.8g}"),
            ]
        facts += [("Standard errors", self.cov_note)] + [("Warning", text) for text in self.warnings]

        estimates = self._estimates()
        table = [["", "estimate"]]
        table += [[name, f"{row[0]:.7g}"] for name, row in zip(self.names, estimates, strict=True)]
        if self.cov is not None:
            statistic = "z" if self.df_resid is None else "t"
            table[0] += ["std. error", statistic, f"P>|{statistic}|", "2.5%", "97.5%"]
            for cells, (value, se, parameter), ends in zip(
                table[1:], estimates, self.conf_int(), strict=True
            ):
                test = ["", ""]  # zero is no natural hypothesis for a scale or a shape
                if parameter is None and se > 0:
                    z = -abs(value / se)
                    p = 2 * (special.ndtr(z) if self.df_resid is None else special.stdtr(self.df_resid, z))
                    test = [f"{value / se:.2f}", f"{p:.3g}"]
                cells += [f"{se:.7g}", *test, f"{ends[0]:.5g}", f"{ends[1]:.5g}"]
        return Report(self.title, facts, table)


def _as_plain(value: Any) -> Any:
    """Return lists, dicts and numbers. JSON has no NaN or infinity, so those become text."""
    if is_dataclass(value):
        value = {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, dict):
        return {key: _as_plain(part) for key, part in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else [_as_plain(part) for part in value]
    if isinstance(value, list | tuple):
        return [_as_plain(part) for part in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _from_plain(kind: Any, saved: Any) -> Any:
    """Rebuild a Predictor or a Fit, holding each field to its declared type."""

    def read(declared: str, value: Any) -> Any:
        if value is None and declared.endswith(" | None"):
            return None
        outer, _, inner = declared.removesuffix(" | None").removesuffix("]").partition("[")
        if outer == "dict":
            return {key: read(inner.removeprefix("str, "), part) for key, part in value.items()}
        if outer in ("list", "tuple"):
            parts = [read(inner.removesuffix(", ..."), part) for part in value]
            return parts if outer == "list" else tuple(parts)
        if outer in ("Vector", "Matrix"):
            array = np.array(list(value), dtype=float)
            return array.reshape((len(array),) * (1 if outer == "Vector" else 2))
        if outer == "Predictor":
            return _from_plain(Predictor, value)
        if outer != "float" and type(value).__name__ != outer:
            raise TypeError(f"expected {outer}, found {value!r}")
        return float(value) if outer == "float" else value

    result = kind(**{part.name: read(str(part.type), saved[part.name]) for part in fields(kind)})
    if result.link not in LINKS:
        raise ValueError(f"unknown link {result.link!r}")
    return result


def read_saved(text: str | bytes, kind: str, newest: int) -> dict[str, Any]:
    """Return the keys of a saved fit or transform, and refuse a foreign file or a newer one."""
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not a saved {kind}: it is not JSON ({error})") from None
    if not isinstance(saved, dict) or saved.get("format") != f"derive-{kind}":
        raise ValueError(f'this is not a saved {kind}: it lacks "format": "derive-{kind}"')
    if saved.get("version") not in range(1, newest + 1):
        raise ValueError(
            f"this {kind} was saved in format version {saved.get('version')!r}, and this release of derive "
            f"reads versions up to {newest}: a newer release is needed"
        )
    return saved


def read_fit(text: str | bytes) -> Fit:
    """Read a saved fit of any model. Nothing in it is executed, and unknown keys are ignored."""
    saved = read_saved(text, "fit", FIT_FORMAT_VERSION)
    try:
        result = _from_plain(Fit, saved)
        if len(result._estimates()) != len(result.names):
            raise ValueError("its names do not match its estimates")
    except KeyError as error:
        raise ValueError(f"the saved fit is damaged: it lacks {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"the saved fit is damaged: {error}") from None
    return result


def _formula_of(spec: str) -> dict[str, Any]:
    """Return the formula of a spec, whatever its spacing."""
    keys = tomllib.loads(spec)
    return {key: "".join(str(keys[key]).split()) for key in ("noise", "density", "loss") if key in keys}


def fit_from_json(model: Model, text: str | bytes) -> Fit:
    """Read a saved fit, and refuse one of another model."""
    result = read_fit(text)
    same_formula = _formula_of(result.spec) == _formula_of(model.spec)
    if not same_formula or (result.predicts, result.link) != (model.predicts.name, model.predicts.link):
        other = repr(result.model) if result.model != model.name else "another formula of the same name"
        raise ValueError(f"this is a fit of {other}, not of the model {model.name!r}")
    return result
