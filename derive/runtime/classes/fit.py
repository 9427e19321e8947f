"""A fit of classes, from its labels to its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from derive.runtime.arrays import Matrix
from derive.runtime.classes.covariance import class_covariance
from derive.runtime.classes.result import ClassFit
from derive.runtime.classes.solver import ClassSolution, prepare_classes
from derive.runtime.covariance.outcome import Covariance
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.labels import label_column, label_places, sorted_classes
from derive.runtime.data.validation import as_vector, column_names
from derive.runtime.fitting.fit import fit_rows
from derive.runtime.fitting.options import check_arguments_order, split_options
from derive.runtime.fitting.reporting import Features, column_labels
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.fitting.span import null_vector
from derive.runtime.model import Model
from derive.runtime.solvers.solution import Solution

CLASS_OPTIONS = (
    *("data", "sample_weight", "fit_intercept", "fixed", "l1", "l2", "penalty_factor", "bounds"),
    *("cov", "cluster", "weight_type", "tol", "max_iter", "callback"),
)


def fit_classes(model: Model, solvers: Sequence[Solver], X: Any, y: Any, **options: Any) -> ClassFit:
    """Find the classes among the labels, and fit as any model is fitted."""
    request, arguments = class_request(model, X, y, options)
    features = list(map(column_names, arguments.designs))
    return cast(ClassFit, fit_rows(request, solvers, arguments.checked(request.model), features))


def class_request(
    model: Model, X: Any, y: Any, options: Mapping[str, Any]
) -> tuple[FitRequest, RowArguments]:
    """Return a fit of the model of the labels' classes, in whose rows y is a place among those."""
    refuse_other_options(options)
    check_arguments_order(X, y, options)
    labels, is_idle = weighted_labels(y, options.get("sample_weight"))
    if len(labels) and is_idle.all():
        raise ValueError("there are no rows to fit: every sample_weight is zero")
    classes = sorted_classes(labels[~is_idle])
    model = with_classes(model, classes)
    return split_options(model, X, label_places(labels, classes, is_idle), options)


def refuse_other_options(options: Mapping[str, Any]) -> None:
    """Refuse an option of `fit` that has no meaning for classes."""
    for name, value in options.items():
        if name not in CLASS_OPTIONS and value is not None:
            raise ValueError(f"{name} is not supported for a model of classes")


def weighted_labels(y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Return the labels, and which rows have no weight. A label that only those have is no class."""
    labels = label_column(y)
    weight = np.ones(len(labels)) if sample_weight is None else as_vector(sample_weight, "sample_weight")
    if len(weight) != len(labels):
        raise ValueError(f"sample_weight has {len(weight)} rows, but y has {len(labels)}")
    return labels, weight == 0


def with_classes(model: Model, classes: Sequence[Any]) -> Model:
    """Return the model of these classes."""
    return replace(model, support=replace(model.support, classes=tuple(classes)))


def class_estimate_fields(
    request: FitRequest, solution: Solution, covariance: Covariance, features: Features
) -> dict[str, Any]:
    """Return the fields of a ClassFit that hold the estimates and their uncertainty."""
    assert isinstance(solution, ClassSolution)
    model, problem, basis = request.model, solution.problem, solution.problem.eta.basis
    lines = np.array([np.r_[intercept, coef] for intercept, coef in solution.coefficients()])  # (K, 1 + n)
    classes, cov = model.support.classes or (), covariance.matrix
    if solution.has_baseline:
        lines, classes = np.vstack([np.zeros(lines.shape[1]), lines]), classes[1:]
    else:
        lines[:, 0] -= lines[:, 0].mean()
        # With l1 alone and an even number of classes, the optimum is a range of shifts.
        if not (problem.penalty.has_smooth_part or problem.penalty.has_bounds):
            lines[:, 1:] -= np.median(lines[:, 1:], axis=0)
        cov = None if cov is None else _centred_across_classes(cov, len(classes))
    errors = None
    if cov is not None:
        errors, found = np.zeros(lines.shape), np.sqrt(np.maximum(cov.diagonal(), 0.0))
        errors[-len(classes) :, 1 - basis.first_coef :] = found.reshape(
            len(classes), len(found) // len(classes)
        )
    columns = column_labels(solution, features)[0]
    return {
        "coef": lines[:, 1:].T.copy(),
        "intercept": lines[:, 0].copy(),
        "coef_se": None if errors is None else errors[:, 1:].T.copy(),
        "intercept_se": errors[:, 0].copy() if errors is not None and basis.intercept else None,
        "link": model.predicts.link,
        "features": features[0],
        "domain": model.predicts.domain,
        "null_vector": null_vector(problem.rows, 0, basis),
        "params": {p.name: float(request.fixed.get(p.name, p.value or 0.0)) for p in model.parameters},
        "params_se": None if cov is None else {},
        "params_link": {},
        "predictors": {},
        "names": [f"{k}.{name}" for k in classes for name in ("intercept",) * basis.first_coef + columns],
        "cov": cov,
        "cov_type": covariance.kind,
        "cov_note": covariance.note,
        "df_resid": covariance.df_resid,
    }


def _centred_across_classes(cov: Matrix, count: int) -> Matrix:
    """Return the covariance of the estimates less their means over the classes, which no data can tell."""
    each = len(cov) // count
    by_class = cov.reshape(count, each, count, each)
    for axis in (0, 2):
        by_class = by_class - by_class.mean(axis=axis, keepdims=True)
    return by_class.reshape(cov.shape)


CLASSES = Solver(prepare_classes, class_covariance, estimates=class_estimate_fields, result=ClassFit)
