"""A start that outliers in X cannot capture: least trimmed squares, from random elemental subsets.

See Rousseeuw and Van Driessen (2006). A convex fit, however robust, follows a few far rows of X.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector, is_sparse
from derive.runtime.data.rows import MemoryRows
from derive.runtime.numerics.quantiles import robust_size
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.start_search import best_seeds, tuned_start
from derive.runtime.solvers.starts import judging_rows, residuals_from

MOST_SUBSETS, SUBSET_WORK = 40, 1000  # their number times the coefficients squared stays below the second
ROWS_PER_TRIMMED_COEFFICIENT = 5  # with fewer, half of the rows can be fitted by chance
CONCENTRATION_STEPS = 3
SUBSET_RIDGE = 1e-9  # keeps a subset solvable when it lacks a rare dummy
CLEARLY_TIGHTER = 0.9  # a median residual this much smaller is worth a run of the solver


def trimmed_starts(problem: Problem, fit: Vector) -> list[Vector]:
    """Return a start that fits half of the rows clearly better than `fit` does, if there is one."""
    rows = problem.rows
    basis = problem.eta.basis
    design = problem.eta.design
    assert isinstance(rows, MemoryRows)
    if not problem.structure.location or design is None or not len(basis.scale):
        return []
    small = judging_rows(rows)
    if small.count < ROWS_PER_TRIMMED_COEFFICIENT * basis.size:
        return []
    block = small.take(slice(None))
    errors = block.y - problem.reader(fit)(block)[0]
    theta = fit.copy()
    X = block.designs[design]
    A = basis.standardized(X.toarray() if is_sparse(X) else X)
    theta[problem.spans[0]] += _least_trimmed_squares(A, errors)
    spread, before = (
        robust_size(residuals_from(problem, at, np.asarray), rows.weights) for at in (theta, fit)
    )
    if not 0 < spread < CLEARLY_TIGHTER * before:
        return []
    judged = replace(problem, rows=small)
    theta[problem.others] = 0.0
    return [tuned_start(judged, best_seeds(judged, theta, spread, 1)[0], spread)]


def _least_trimmed_squares(A: Matrix, y: Vector) -> Vector:
    """Return the best of many concentrated fits. The first begins with the rows nearest the middle of A."""
    count, width = A.shape
    random = np.random.default_rng(0)
    half = (count + width + 1) // 2
    ridge = SUBSET_RIDGE * np.eye(width)

    def fits(subsets: Any) -> Matrix:
        rows = A[subsets]  # (subsets, rows, width)
        return np.linalg.solve(rows.mT @ rows + ridge, rows.mT @ y[subsets][..., None])[..., 0]

    deviations = np.abs(A - np.median(A, axis=0))
    remoteness = ((deviations / (deviations.mean(axis=0) + SUBSET_RIDGE)) ** 2).sum(axis=1)
    draws = random.random((min(MOST_SUBSETS, SUBSET_WORK // width**2), count))
    coefs = np.r_[fits(np.argsort(remoteness)[None, :half]), fits(np.argsort(draws, axis=1)[:, :width])]
    for _ in range(CONCENTRATION_STEPS):
        coefs = fits(np.argpartition(np.abs(y - coefs @ A.T), half - 1, axis=1)[:, :half])
    trimmed = np.partition(np.abs(y - coefs @ A.T), half - 1, axis=1)[:, :half]
    return coefs[np.argmin((trimmed**2).sum(axis=1))]
