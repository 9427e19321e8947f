"""Ridge and the lasso against their formulas, typed by hand."""

import numpy as np
import pytest
from scipy import stats

from derive.generated import lasso, ridge

RNG = np.random.default_rng(0)
SETTINGS = {"sigma": 1.5, "tau": 0.2}


@pytest.mark.parametrize(("m", "n"), [(40, 3), (6, 10)])
def test_ridge_solution(m, n):
    X, y = RNG.normal(3, 2, (m, n)), RNG.normal(size=m)
    Z, strength = X - X.mean(axis=0), 1.5**2 / (m * 0.2**2)
    W = np.linalg.inv(Z.T @ Z + m * strength * np.eye(n)) @ Z.T @ y
    b = np.mean(y - X @ W)
    fit = ridge.fit(X, y, fixed=SETTINGS)
    np.testing.assert_allclose(np.r_[fit.coef, fit.intercept], np.r_[W, b], rtol=1e-11)
    loglik = stats.norm(X @ W + b, 1.5).logpdf(y).sum()
    assert fit.loglik == pytest.approx(loglik, rel=1e-12)
    assert fit.objective == pytest.approx((-loglik + W @ W / (2 * 0.2**2)) / m, rel=1e-12)

    W, e = W + 1, y - X @ (W + 1) - b
    assert ridge.cost_function(X, y, W, b, **SETTINGS) == pytest.approx(
        e @ e / (2 * m) + strength / 2 * W @ W
    )
    np.testing.assert_allclose(ridge.gradient(X, y, W, b, **SETTINGS)[0], -X.T @ e / m + strength * W)


def test_the_lasso_soft_thresholds_orthonormal_columns():
    m, A = 50, RNG.normal(size=(50, 4))
    X = np.linalg.qr(A - A.mean(axis=0))[0] * np.sqrt(m)
    y = X @ [1, 0.1, -0.05, -2] + 0.1 * RNG.normal(size=m)
    z, strength = X.T @ y / m, 1.5**2 / (m * 0.2)
    fit = lasso.fit(X, y, fixed=SETTINGS)
    np.testing.assert_allclose(fit.coef, np.sign(z) * np.maximum(np.abs(z) - strength, 0), rtol=1e-11)
    assert np.count_nonzero(fit.coef) == 2
