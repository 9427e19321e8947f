"""An estimate that the data cannot identify is named, whichever way rounding falls."""

import numpy as np
import pytest

import derive
from derive.generated import zero_inflated_poisson
from derive.runtime.alerts import ConvergenceWarning

GUMBEL_WITH_SHIFT = {
    "noise": "exp(-(e - a)/s - exp(-(e - a)/s))/s",
    "parameters": {"a": "real", "s": "positive"},
}
WEIBULL_WITH_TWO_SHAPES = {
    "density": "(a + b)/mu*(y/mu)^(a + b - 1)*exp(-(y/mu)^(a + b))",
    "predicts": "mu",
    "support": "positive",
    "parameters": dict.fromkeys(["mu", "a", "b"], "positive"),
}


@pytest.mark.parametrize("seed", [0, 1, 2, 34])  # rounding leads to 1, nowhere, to 0, and to convergence
@pytest.mark.slow
def test_zero_inflation_is_not_identified_without_zeros(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(0.5 + 0.5 * x))
    with pytest.warns(ConvergenceWarning, match="not identified: p_zero can change"):
        fit = zero_inflated_poisson.fit(x[y > 0], y[y > 0], truncated=(0, None), cov=None)
    assert not fit.converged


def test_a_parameter_that_repeats_the_intercept_is_named():
    module, rng = derive.build(GUMBEL_WITH_SHIFT), np.random.default_rng(0)
    for _ in range(8):
        x = rng.normal(size=200)
        with pytest.warns(ConvergenceWarning, match="not identified: the intercept and a can change"):
            module.fit(x, x + rng.gumbel(size=200))


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "samples"), [(200, 20), (40_000, 4)])
def test_parameters_of_which_only_the_sum_matters_are_named(rows, samples):
    module, rng = derive.build(WEIBULL_WITH_TWO_SHAPES), np.random.default_rng(0)
    for _ in range(samples):
        x = rng.normal(size=rows)
        with pytest.warns(ConvergenceWarning, match="not identified: [ab]"):
            module.fit(x, rng.exponential(np.exp(x)))
