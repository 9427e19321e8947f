"""Intervals of the survival function and of quantiles, against the delta method worked by hand."""

import numpy as np
import pytest
from scipy import stats

from derive.generated import poisson, weibull

RNG = np.random.default_rng(0)
X = RNG.normal(size=400)
LIFE = np.exp(1 + X / 2) * RNG.weibull(1.5, 400)
FIT = weibull.fit(X, np.minimum(LIFE, 4), event=LIFE < 4)
NEW = np.array([-1.0, 0.5])
LIVES = weibull.distribution(FIT, NEW)
SIDES = stats.norm.ppf([[0.025], [0.975]])
ALLOWANCE = 3e-3  # for the correction to a scale that is estimated from 400 rows


def delta_interval(function):
    """Return the normal interval of function(intercept, slope, shape)."""
    theta = np.array([*FIT.estimates.values()])
    gradient = np.array([function(*(theta + h)) - function(*(theta - h)) for h in 1e-6 * np.eye(3)]) / 2e-6
    return function(*theta) + SIDES * np.sqrt(np.einsum("ji,jk,ki->i", gradient, FIT.cov, gradient))


def test_a_quantile_has_its_interval_on_the_log_scale():
    ends = delta_interval(lambda b, w, shape: b + w * NEW + np.log(-np.log(0.9)) / shape)
    np.testing.assert_allclose(LIVES.ppf_interval(0.1), np.exp(ends), rtol=ALLOWANCE)


def test_survival_has_its_interval_on_the_probit_scale():
    ends = delta_interval(lambda b, w, shape: stats.norm.ppf(np.exp(-((2 / np.exp(b + w * NEW)) ** shape))))
    np.testing.assert_allclose(LIVES.sf_interval(2), stats.norm.cdf(ends), rtol=ALLOWANCE)


def test_the_ends_of_the_support_are_certain():
    np.testing.assert_array_equal(LIVES.sf_interval([[0], [np.inf]]), [[[1, 1], [0, 0]]] * 2)
    np.testing.assert_array_equal(LIVES.ppf_interval([[0], [1]]), [[[0, 0], [np.inf, np.inf]]] * 2)


def test_a_quantile_of_counts_lies_between_those_at_the_ends_of_the_mean():
    counts = poisson.distribution(poisson.fit(X[:6], [38, 45, 52, 41, 36, 47]), [0.0])
    expected = stats.poisson.ppf(0.5, counts.mean_interval())
    np.testing.assert_allclose(counts.ppf_interval(0.5), expected, atol=1)  # quantiles move in steps of 1


def test_a_wrong_level_is_refused():
    with pytest.raises(ValueError, match="level"):
        LIVES.sf_interval(1, level=95)
