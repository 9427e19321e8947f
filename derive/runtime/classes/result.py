"""A fit of classes: a column of coefficients for each, their probabilities, and the saved form."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.alerts import warn_unless_converged
from derive.runtime.arrays import Matrix
from derive.runtime.data.validation import check_finite
from derive.runtime.intervals import Estimate
from derive.runtime.model import Model
from derive.runtime.result import PREDICTION_BLOCK, Fit, check_fit_is_of, outside_span_alert
from derive.runtime.saving.fit_format import FIT_V2
from derive.runtime.saving.schema import (
    NUMBER,
    FormatVersion,
    Labels,
    MatrixOf,
    Nullable,
    OneOf,
    Record,
    SavedFormat,
    VectorOf,
    check_saved,
)
from derive.runtime.summary import Report, summarize_fit

CLASS_FIT_V1 = Record(
    {
        **FIT_V2.keys,
        "coef": MatrixOf(NUMBER),
        "intercept": VectorOf(NUMBER),
        "coef_se": Nullable(MatrixOf(NUMBER)),
        "intercept_se": Nullable(VectorOf(NUMBER)),
        "link": OneOf(("softmax",)),
        "classes": Labels(),
    }
)
CLASS_FIT_FORMAT = SavedFormat("derive-class-fit", "fit", (FormatVersion(CLASS_FIT_V1),))
MOST_LISTED_CLASSES = 12


@dataclass(frozen=True, eq=False, repr=False)
class ClassFit(Fit):
    """`coef` is (n, K) and `intercept` (K,), in the order of `classes`. A baseline has zeros and no names."""

    intercept: Any
    intercept_se: Any

    def predict(self, X: Any = None, *, offset: Any = None) -> Matrix:
        """Return the probability of each class for each row, (m, K)."""
        warn_unless_converged(self.converged, stacklevel=2)
        if offset is not None:
            raise ValueError("offset is not supported for classes")
        return special.softmax(self._scores(X), axis=1)

    def scores(self, X: Any = None) -> Matrix:
        """Return X @ coef + intercept, (m, K). Named columns are matched by name."""
        return self._scores(X)

    def _scores(self, X: Any) -> Matrix:
        X = self._matrix(np.empty((1, 0)) if X is None else X)
        if len(outside := self.rows_outside_span(X)):
            warnings.warn(outside_span_alert(outside), stacklevel=3)  # at the user's line
        scores = np.empty((X.shape[0], len(self.classes)))
        for start in range(0, len(scores), PREDICTION_BLOCK):
            rows = slice(start, start + PREDICTION_BLOCK)
            check_finite(X[rows], "X", start)
            scores[rows] = X[rows] @ self.coef + self.intercept
        return scores

    def summary(self) -> str:
        """Return the estimates, their uncertainty and how they were made, as a table."""
        return self._report().text()

    def to_json(self) -> str:
        """Return the fit as strict JSON, which the module's `from_json` reads back exactly."""
        return CLASS_FIT_FORMAT.dumps(self)

    def __repr__(self) -> str:
        estimates = f"classes {self._listed()}; coef of shape {self.coef.shape}"
        return f"<Fit of {self.model}: {estimates}, converged={self.converged}>"

    def _repr_html_(self) -> str:
        return self._report().html()

    @property
    def _has_baseline(self) -> bool:
        return len(self.names) < len(self.classes) * self._rows_of_estimates

    @property
    def _rows_of_estimates(self) -> int:
        return len(self.coef) + (1 if self.fit_intercept else 0)

    def _listed(self) -> str:
        more = len(self.classes) - MOST_LISTED_CLASSES
        return ", ".join(map(str, self.classes[:MOST_LISTED_CLASSES])) + (
            f" and {more} more" if more > 0 else ""
        )

    def _report(self) -> Report:
        report = summarize_fit(self, self._estimates())
        facts = [("Classes", self._listed())]
        if self._has_baseline:
            facts.append(("Baseline", f"{self.classes[0]}, whose coefficients are 0"))
        return replace(report, facts=[report.facts[0], *facts, *report.facts[1:]])

    def _estimates(self) -> list[Estimate]:
        values = np.vstack([self.intercept, self.coef]) if self.fit_intercept else self.coef
        named = values[:, 1:] if self._has_baseline else values
        errors = (
            np.full(named.size, np.nan) if self.cov is None else np.sqrt(np.maximum(self.cov.diagonal(), 0))
        )
        return [
            Estimate(*each, df=self.df_resid or np.inf) for each in zip(named.T.flat, errors, strict=True)
        ]


def read_class_fit(text: str | bytes) -> ClassFit:
    """Read a saved fit of classes. Nothing in it is executed."""
    saved = CLASS_FIT_FORMAT.loads(text)
    count, width = len(saved["classes"]), len(saved["coef"])
    for key in ("coef", "coef_se"):
        if saved[key] is not None and not saved[key].size:  # JSON keeps no width for a matrix with no rows
            saved[key] = np.empty((0, count))
    each, named = width + (1 if saved["fit_intercept"] else 0), len(saved["names"])
    shapes = {"features": (width,), "null_vector": (width + 1,), "cov": (named, named)}
    shapes |= {
        "coef": (width, count),
        "coef_se": (width, count),
        "intercept": (count,),
        "intercept_se": (count,),
    }
    with CLASS_FIT_FORMAT.reporting_damage():
        for key, shape in shapes.items():
            found = shape if saved[key] is None else np.shape(saved[key])
            check_saved(found == shape, key, f"of shape {shape}", found)
        is_complete = named in (each * count, each * (count - 1))
        check_saved(is_complete, "names", f"{each} for each class", saved["names"])
        for key in ("predictors", "params_link", "correction", "has_offset"):
            check_saved(not saved[key], key, "empty in a fit of classes", saved[key])
        for key, other in (("aic", "loglik"), ("bic", "loglik"), ("coef_se", "cov")):
            is_paired = (saved[key] is None) == (saved[other] is None)
            check_saved(is_paired, key, f"null just if {other!r} is", saved[key])
    return ClassFit(**saved, domain="unit")


def class_fit_from_json(model: Model, text: str | bytes) -> ClassFit:
    """Read a saved fit, and refuse one of another model."""
    result = read_class_fit(text)
    check_fit_is_of(model, result)
    return result
