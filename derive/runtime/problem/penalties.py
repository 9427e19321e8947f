"""Penalties on coefficients: a smooth part, and an l1 rate for each coordinate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.basis import Basis


@dataclass(frozen=True)
class Penalty:
    """l1*|W|_1 + l2/2*|W|^2, on the coefficients of one variable in the user's units."""

    l1: float = 0.0
    l2: float = 0.0


class TotalPenalty:
    """The penalties of all variables, as a function of theta. No intercept is penalized."""

    def __init__(self, size: int, parts: Iterable[tuple[Penalty, Basis, slice]]) -> None:
        self.l1_rates = np.zeros(size)  # the l1 penalty on a unit of each coordinate
        self._ridges: list[tuple[slice, Any]] = []  # each l2 penalty's Hessian: a matrix, or its diagonal
        self.has_l1 = False
        for penalty, basis, span in parts:
            coefs, whitening = slice(span.start + basis.first_coef, span.stop), basis.whitening
            if penalty.l1:
                self.l1_rates[coefs], self.has_l1 = penalty.l1 / basis.scale, True
            if penalty.l2 and whitening is None:
                self._ridges.append((coefs, penalty.l2 / basis.scale**2))
            elif penalty.l2 and whitening is not None:
                self._ridges.append((coefs, penalty.l2 * whitening.T @ whitening))
        self.has_l2 = bool(self._ridges)

    def __call__(self, theta: Vector) -> float:
        """Return the whole penalty."""
        lasso: Any = self.l1_rates @ np.abs(theta) if self.has_l1 else 0.0
        return lasso + (theta @ self.ridge_times(theta) / 2 if self.has_l2 else 0.0)

    def ridge_times(self, vector: Vector) -> Vector:
        """Return the Hessian of the smooth part times a vector; at theta, that is its gradient."""
        product = np.zeros_like(vector)
        for coefs, ridge in self._ridges:
            product[coefs] = ridge * vector[coefs] if ridge.ndim == 1 else ridge @ vector[coefs]
        return product

    def add_ridge(self, hessian: Any, factor: float = 1.0) -> Any:
        """Add the Hessian of the smooth part to a matrix or a diagonal, in place."""
        diagonal = hessian if hessian.ndim == 1 else np.einsum("ii->i", hessian)
        for coefs, ridge in self._ridges:
            if hessian.ndim == ridge.ndim == 2:
                hessian[coefs, coefs] += factor * ridge
            else:
                diagonal[coefs] += factor * (ridge if ridge.ndim == 1 else ridge.diagonal())
        return hessian
