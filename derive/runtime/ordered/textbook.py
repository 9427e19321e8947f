"""The textbook functions of ordered classes, with their arguments checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.validation import as_matrix, as_vector, check_domain, check_row_order, check_support
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Support
from derive.runtime.ordered.cuts import class_terms, log_class_probabilities
from derive.runtime.problem.numeric_mass import RowKernels
from derive.runtime.textbook import linear_predictor


def noise_parameters(model: Model, *values: float) -> list[Values]:
    """Return natural values of the noise's parameters as kernels take them."""
    others = []
    for parameter, value in zip(model.parameters, values, strict=True):
        check_domain(value, parameter)
        others.append(
            LINKS[parameter.link if parameter.value is None else "identity"].link(np.float64(value))
        )
    return others


def _rising_cuts(cuts: Any) -> Vector:
    values = as_vector(np.atleast_1d(cuts), "cuts")
    if not len(values) or not (np.diff(values) > 0).all():
        raise ValueError(f"cuts must be one or more increasing numbers, not {values.tolist()}")
    return values


def ordered_probabilities(model: Model, X: Any, W: Any, cuts: Any, *values: float) -> Matrix:
    """Return the probability of each class, for each row."""
    eta, others = linear_predictor(X, W, 0.0).ravel(), noise_parameters(model, *values)
    return np.exp(log_class_probabilities(model, eta, _rising_cuts(cuts), others))


@np.errstate(all="ignore")
def ordered_cost(
    model: Model, X: Any, y: Any, W: Any, cuts: Any, *values: float
) -> tuple[float, Vector, Vector]:
    """Return the mean loss, and its gradients in W and in the cuts."""
    check_row_order({"X": X, "y": y})
    eta, cuts = linear_predictor(X, W, 0.0).ravel(), _rising_cuts(cuts)
    y = as_vector(y, "y", len(eta))
    check_support(y, Support(0, len(cuts), closed=True, whole=True))
    kernels = RowKernels(model, [eta, *noise_parameters(model, *values)])
    # No derivative is made for the first cut, so one is put before it that no class touches.
    loss, slope, *rest = class_terms(kernels, 1, y.astype(np.intp) + 1, np.r_[-np.inf, cuts])
    by_cuts = np.mean(rest[-len(cuts) :], axis=1)
    return float(loss.mean()), (as_matrix(X).T @ slope / len(y)).reshape(np.shape(W)), by_cuts
