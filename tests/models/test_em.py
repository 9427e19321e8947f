"""EM for mixtures: the function `em_step`, and the section of the derivation."""

import numpy as np
import pytest

from derive.verify.steps.claims import check_steps
from tests.artifacts import compiled_once
from tests.models.mixtures import MIXTURES, REALS, X

QUICK = ("inflated", "poissons")
CASES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in MIXTURES]


@pytest.mark.parametrize("name", CASES)
def test_em_never_lowers_the_likelihood_and_ends_at_the_optimum(name):
    spec, y, b, params = MIXTURES[name]
    artifact = compiled_once(spec)
    em_step, W = artifact.module_in("textbook").em_step, np.zeros((1, *np.shape(b)))
    logliks = []
    for _ in range(60):
        logliks.append(-artifact.module.loss(y, X @ W + b, **params).sum())
        W, b, params = em_step(X, y, W, b, **params)
    fit = artifact.module.fit(X, y)
    assert np.diff(logliks).min() > -1e-9  # the rounding of a sum
    assert logliks[-1] == pytest.approx(fit.loglik, abs=1e-6)
    sizes = [np.sort(np.abs(each), axis=None) for each in (W, fit.coef)]  # the components may swap places
    assert sizes[0] == pytest.approx(sizes[1], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXTURES)
def test_every_step_of_a_mixture_holds(name):
    steps = compiled_once(MIXTURES[name][0]).steps
    assert {"complete-likelihood", "lower-bound", "e-step", "m-step-2"} <= set(steps.equations)
    assert [finding for finding in check_steps(steps) if not finding.passed] == []


@pytest.mark.slow
def test_a_kinked_component_is_not_taken_for_least_squares():
    noise = "w*phi(e/s)/s + (1 - w)*exp(-abs(e)/t)/(2*t)"
    artifact = compiled_once({"noise": noise, "parameters": {"s": "positive", "t": "positive", "w": "unit"}})
    em_step, logliks = artifact.module_in("textbook").em_step, []
    W, b, params = np.zeros(1), -2.0, {"s": 1.0, "t": 3.0, "w": 0.5}
    for _ in range(60):
        logliks.append(-artifact.module.loss(REALS, X @ W + b, **params).sum())
        W, b, params = em_step(X, REALS, W, b, **params)
    assert np.diff(logliks).min() > -1e-9 and logliks[-1] > logliks[0] + 1


@pytest.mark.parametrize("spec", ["poisson", "student_t"])
def test_a_density_that_is_no_mixture_has_no_em(spec):
    assert not hasattr(compiled_once(spec).module_in("textbook"), "em_step")
