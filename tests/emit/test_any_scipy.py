"""Neither emitted text nor a far quantile depends on how good SciPy's inverse CDFs are."""

import mpmath
import numpy as np
import pytest
from scipy import special

from derive.generated import student_t_to_normal
from derive.pipeline import compile_spec
from derive.runtime.numerics.incomplete import student_quantile

CHI = {"kind": "transform", "density": "x^2*exp(-x^2/2)*sqrt(2/pi)", "support": "positive"}
STUDENT = {"kind": "transform", "density": "(1 + x^2/5)^(-3)", "normalize": True}
BETA = {"kind": "transform", "density": "x^1.5*(1 - x)^2.5", "support": "unit", "normalize": True}


@pytest.mark.parametrize("spec", [CHI, STUDENT, BETA], ids=["gamma", "student", "beta"])
def test_a_closed_inverse_is_emitted_whatever_scipy_makes_of_it(spec, monkeypatch):
    for name in ("stdtrit", "gammaincinv", "gammainccinv", "betaincinv", "betainccinv"):
        exact = getattr(special, name)
        monkeypatch.setattr(special, name, lambda *args, exact=exact: exact(*args) * (1 + 1e-6))
    assert hasattr(compile_spec(spec).module, "upper_quantile")


@pytest.mark.parametrize("nu", [0.3, 1, 3, 41.5, 1e4])
def test_student_quantiles_give_their_probability_back(nu):
    levels = np.array([1e-300, 1e-150, 1e-60, 1e-17, 1e-3, 0.3, 0.5 - 1e-12, 0.9])
    levels = levels[np.log10(levels) / nu > -300]  # beyond, the quantile is no float
    with mpmath.workdps(50):
        for level, t in zip(levels, map(mpmath.mpf, student_quantile(nu, levels)), strict=True):
            tail = mpmath.betainc(nu / 2, 0.5, 0, nu / (nu + t**2), regularized=True) / 2
            assert float(tail if t < 0 else 1 - tail) == pytest.approx(level, rel=1e-10, abs=0)


def test_far_and_exact_student_quantiles():
    far = -((2 * np.sqrt(3) / np.pi / 1e-300) ** (1 / 3))  # the tail is 2 sqrt(3) / (pi |t|^3)
    assert student_t_to_normal.quantile(1e-300, 0, 1, 3) == pytest.approx(far, rel=1e-12)
    assert student_quantile(3, np.array([0, 0.5, 1])).tolist() == [-np.inf, 0, np.inf]
