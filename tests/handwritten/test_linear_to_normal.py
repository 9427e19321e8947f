"""The worked example, typed from the textbook."""

import numpy as np
import pytest
from scipy import stats

from derive.generated import linear_to_normal


def F(x):
    return 3 * x / 2 - x**2 / 2


def sampler(u):
    return (3 - np.sqrt(9 - 8 * u)) / 2


def g(x):
    return stats.norm.ppf(F(x))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_emitted_functions_match_the_textbook(shape):
    x = u = np.linspace(0.001, 0.999, 200).reshape(shape)
    slope = (3 / 2 - x) / stats.norm.pdf(g(x))
    for emitted, textbook in [
        (linear_to_normal.pdf(x), 3 / 2 - x),
        (linear_to_normal.cdf(x), F(x)),
        (linear_to_normal.transform(x), g(x)),
        (linear_to_normal.inverse(stats.norm.ppf(u)), sampler(u)),
        (linear_to_normal.log_jacobian(x), np.log(slope)),
    ]:
        np.testing.assert_allclose(emitted, textbook, rtol=1e-11, strict=True)


def test_the_midpoint():
    assert linear_to_normal.transform(0.5) == pytest.approx(0.318639363964375, rel=1e-14)


def test_samples_follow_the_textbook_sampler():
    textbook = sampler(np.random.default_rng(1).random(20_000))
    assert stats.ks_2samp(linear_to_normal.sample(20_000, seed=2), textbook).pvalue > 0.01


def test_a_million_draws_become_normal():
    z = linear_to_normal.transform(sampler(np.random.default_rng(0).random(1_000_000)))
    assert stats.normaltest(z).pvalue > 0.01
    assert stats.kstest(z, "norm").pvalue > 0.01
