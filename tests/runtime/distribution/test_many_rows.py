"""Thousands of rows, which are interpolated, against scipy.stats row by row."""

import numpy as np
import pytest
from scipy import stats

from derive.generated import beta_binomial, inverse_gaussian, negative_binomial, poisson, student_t
from tests.runtime.distribution.laws import distribution_at

RANDOM = np.random.default_rng(0)
SPREAD = np.exp(RANDOM.normal(size=3000))


def test_quantiles_and_tails_without_a_closed_form():
    lam = RANDOM.uniform(2, 4, len(SPREAD))
    found, law = (
        distribution_at(inverse_gaussian, SPREAD, {"lam": lam}),
        stats.invgauss(SPREAD / lam, scale=lam),
    )
    np.testing.assert_allclose(law.cdf(found.ppf(1e-6)), 1e-6, rtol=1e-8)
    np.testing.assert_allclose(found.sf(2.0), law.sf(2.0), rtol=1e-8, atol=1e-300)


def test_a_moment_may_exist_in_only_some_rows():
    nu = np.linspace(0.5, 4, 400)
    found = distribution_at(student_t, np.ones(400), {"sigma": 2, "nu": nu})
    with pytest.warns(UserWarning, match="the mean does not exist in 58 of 400 rows"):
        np.testing.assert_array_equal(found.mean(), np.where(nu > 1, 1, np.nan))
    with pytest.warns(UserWarning, match="standard deviation does not exist"):
        np.testing.assert_allclose(found.std(), stats.t(nu, scale=2).std())


@pytest.mark.parametrize(
    ("module", "means", "others", "law"),
    [
        (poisson, 700 * SPREAD, {}, stats.poisson(700 * SPREAD)),
        (negative_binomial, 90 * SPREAD, {"theta": 0.8}, stats.nbinom(0.8, 0.8 / (0.8 + 90 * SPREAD))),
    ],
)
def test_every_count_is_exact(module, means, others, law):
    np.testing.assert_array_equal(distribution_at(module, means, others).ppf(0.83), law.ppf(0.83))


def test_the_quantile_of_a_counts_own_probability_is_that_count():
    counts = np.arange(0.0, 1200, 37)
    found = distribution_at(negative_binomial, [40], {"theta": 0.6})
    np.testing.assert_array_equal(found.ppf(found.cdf(counts)), counts)


def test_draws_follow_each_rows_law_and_their_seed():
    found = distribution_at(student_t, SPREAD, {"sigma": 2, "nu": 3})
    assert stats.kstest(stats.t(3, SPREAD, 2).cdf(found.sample(1)), "uniform").pvalue > 0.01
    np.testing.assert_array_equal(found.sample(1), found.sample(1))
    trials = RANDOM.integers(0, 9, len(SPREAD))
    counts = distribution_at(beta_binomial, np.full(len(trials), 0.3), {"precision": 4, "trials": trials})
    draws = counts.sample(1)
    np.testing.assert_array_equal(counts.ppf(1), trials)
    assert np.all(draws <= trials) and abs(draws.sum() / trials.sum() - 0.3) < 0.02
