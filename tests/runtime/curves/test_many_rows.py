"""Curves on so many rows that the fit saves passes."""

import numpy as np
import pytest

from derive.generated import michaelis_menten


@pytest.mark.parametrize("wave", [0.0, 1.0], ids=["right", "misspecified"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_optimum_and_its_errors_are_those_of_gauss_newton_by_hand(wave, is_weighted):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 120_000)
    y = rng.normal(3 * x / (2 + x) + wave * np.sin(x / 2), 0.2)
    weight = rng.integers(0, 8, len(x)) if is_weighted else np.ones(len(x))
    fit = michaelis_menten.fit(x, y, sample_weight=weight if is_weighted else None)

    top, half = found = np.array(list(fit.estimates.values())[:2])
    jacobian, residual = np.array([x / (half + x), -top * x / (half + x) ** 2]), y - top * x / (half + x)
    inverse = np.linalg.inv((jacobian * weight) @ jacobian.T)
    errors = np.sqrt(inverse.diagonal() * (weight @ residual**2) / (weight.sum() - 2))
    assert fit.converged
    assert (np.abs(inverse @ (jacobian @ (weight * residual))) < 1e-10 * np.abs(found)).all()
    np.testing.assert_allclose(list(fit.standard_errors.values())[:2], errors, rtol=1e-10)


def test_observed_errors_include_the_bending_of_the_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 3000)
    y = rng.normal(3 * x / (2 + x) + np.sin(x / 2), 0.2)
    fit = michaelis_menten.fit(x, y, cov="observed")

    top, half, sigma = fit.estimates.values()
    jacobian, residual = np.array([x / (half + x), -top * x / (half + x) ** 2]), y - top * x / (half + x)
    cross, own = residual @ (-x / (half + x) ** 2), residual @ (2 * top * x / (half + x) ** 3)
    hessian = jacobian @ jacobian.T - np.array([[0, cross], [cross, own]])
    np.testing.assert_allclose(fit.cov[:2, :2], sigma**2 * np.linalg.inv(hessian), rtol=1e-8)
