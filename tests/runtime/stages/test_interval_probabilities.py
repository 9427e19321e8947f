"""The loss of an interval and its derivatives, closed and numeric, against mpmath and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from mpmath import mp
from scipy import stats

from derive.generated import (
    binomial,
    gamma,
    gaussian,
    laplace,
    negative_binomial,
    poisson,
    weibull,
    zero_inflated_poisson,
)
from derive.runtime.model import Parameter
from derive.runtime.stages.numeric_mass import RowKernels
from derive.runtime.stages.tails import interval_loss, log_tails


def normal_mass(a, b, eta, s):
    low, high = ((end - eta) / mp.exp(s) for end in (a, b))
    return mp.ncdf(-low) - mp.ncdf(-high) if low > 0 else mp.ncdf(high) - mp.ncdf(low)


def weibull_mass(a, b, eta, s):
    return mp.exp(-((a / mp.exp(eta)) ** mp.exp(s))) - mp.exp(-((b / mp.exp(eta)) ** mp.exp(s)))


def gamma_mass(a, b, eta, s):
    return mp.gammainc(mp.exp(s), a * mp.exp(s - eta), b * mp.exp(s - eta), regularized=True)


def count_mass(a, b, eta, s):
    theta, share = mp.exp(s), 1 / (1 + mp.exp(s - eta))
    terms = (
        mp.binomial(k + theta - 1, k) * share**k * (1 - share) ** theta for k in range(int(a) + 1, int(b) + 1)
    )
    return mp.fsum(terms)


CASES = [
    *((gaussian, normal_mass, low, low + width) for low in (-1000, 0.1, 30) for width in (1e-12, 1e-3, 2)),
    (gaussian, normal_mass, -np.inf, -50),
    (weibull, weibull_mass, 1e-9, 2e-9),
    (weibull, weibull_mass, 300, 300 + 1e-10),
    (weibull, weibull_mass, 0, 7),
    (gamma, gamma_mass, 0, 1e-5),
    (gamma, gamma_mass, 90, 90.5),
    (negative_binomial, count_mass, -1, 3),
    (negative_binomial, count_mass, 5000, 5010),
]


def losses(model, low, high, *variables):
    with np.errstate(all="ignore"):
        kernels = RowKernels(model, [np.array([variables[0]]), *variables[1:]])
        return interval_loss(kernels, 2, np.array([low], float), np.array([high], float))[:, 0]


@pytest.mark.parametrize(("module", "mass", "low", "high"), CASES)
def test_narrow_and_remote_intervals_keep_their_digits(module, mass, low, high):
    def loss(eta, s):
        return -mp.log(mass(mp.mpf(low), mp.mpf(high), eta, s))

    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    with mp.workdps(40):
        expected = [float(mp.diff(loss, (0.3, 0.2), order)) for order in orders]
    for model in (module.MODEL, replace(module.MODEL, left=None, right=None)):
        assert losses(model, low, high, 0.3, 0.2) == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("link", ["identity", "log"])  # with the second, no piece ends at the kink
def test_a_kink_inside_the_interval_counts_in_the_curvature(link):
    numeric = replace(laplace.MODEL, left=None, right=None, predicts=Parameter("mu", link=link))
    assert losses(numeric, -1, 2, 0.3, 0.2) == pytest.approx(losses(laplace.MODEL, -1, 2, 0.3, 0.2), rel=1e-6)


@pytest.mark.parametrize(
    ("module", "arguments", "law", "y"),
    [
        (poisson, [np.log(400)], stats.poisson(400), [-1, 250, 399.5, 400, 900]),
        (negative_binomial, [np.log(1e3), np.log(0.2)], stats.nbinom(0.2, 0.2 / 1000.2), [0, 5, 1e3, 1e6]),
        (binomial, [0.0, 10.0], stats.binom(10, 0.5), [0, 5, 9, 10, 11]),
        (gamma, [0.0, -4.0], stats.gamma(np.exp(-4), scale=np.exp(4)), [-1, 0, 1e-200, 1, 500, np.inf]),
    ],
)
def test_numeric_tails_are_scipys(module, arguments, law, y):
    below, above = log_tails(replace(module.MODEL, left=None, right=None), y, *arguments)
    assert np.exp(below) == pytest.approx(law.cdf(y), rel=1e-9, abs=0)
    assert np.exp(above) == pytest.approx(law.sf(y), rel=1e-9, abs=0)


def test_a_sum_finds_a_distant_second_mode():
    assert np.exp(log_tails(zero_inflated_poisson.MODEL, [0, 1e6], np.log(1e6), 0.0)[0]) == pytest.approx(
        0.5 + 0.5 * stats.poisson.cdf([0, 1e6], 1e6), rel=1e-7
    )
