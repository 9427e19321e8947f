"""The Hessian that the standard errors need also takes the last step of a large fit."""

from dataclasses import replace

import numpy as np
from scipy import special

from derive.generated import logistic
from derive.runtime.fitting.fit import fit_model

ROWS = 60_000


def test_standard_errors_cost_no_pass_of_their_own():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 8))
    y = (X[:, 0] + rng.logistic(size=ROWS) > 0) * 1.0

    def counted(**options):
        seen = []

        def kernel(order, y, eta):
            seen.append(len(y))
            return logistic.exact_rows(order, y, eta)

        return fit_model(replace(logistic.MODEL, exact=kernel), logistic.SOLVERS, X, y, **options), sum(seen)

    (fit, rows_with_errors), (bare, rows_without) = counted(), counted(cov=None)
    assert rows_with_errors <= rows_without
    np.testing.assert_allclose(fit.coef, bare.coef, rtol=0, atol=1e-9)
    A = np.c_[np.ones(ROWS), X]
    p = special.expit(A @ np.r_[fit.intercept, fit.coef])
    assert np.abs(A.T @ (p - y) / ROWS).max() < 1e-11
    errors = np.sqrt(np.linalg.inv(A.T * (p * (1 - p)) @ A).diagonal())
    np.testing.assert_allclose(list(fit.standard_errors.values()), errors, rtol=1e-7)
