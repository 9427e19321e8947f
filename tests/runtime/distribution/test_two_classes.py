"""The law of two classes, which is found from its two masses."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.generated import logistic

SIGNED = {"density": "1/(1 + exp(-y*mu))", "support": "signed", "parameters": {"mu": "real"}}


@pytest.mark.parametrize("is_signed", [False, True])
def test_two_classes_have_the_law_of_a_coin(is_signed):
    module, low = (derive.build(SIGNED), -1) if is_signed else (logistic, 0)
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 1))
    fit = module.fit(x, np.where(x[:, 0] + random.logistic(size=200) > 0, 1, low))
    rows = np.array([[-9.0], [0.0], [0.4], [9.0]])
    law, coin = module.distribution(fit, rows), stats.bernoulli(stats.logistic.cdf(fit.scores(rows)))
    y, q = np.array([[-2.0], [low], [0.5], [1], [np.nan]]), np.array([[1e-9], [0.3], [0.7], [1 - 1e-9], [1]])
    np.testing.assert_allclose(law.cdf(y), coin.cdf((y - low) / (1 - low)))
    np.testing.assert_allclose(law.sf(y), coin.sf((y - low) / (1 - low)))
    np.testing.assert_array_equal(law.ppf(q), low + (1 - low) * coin.ppf(q))
    np.testing.assert_array_equal(law.ppf(law.cdf(low)), low)
    np.testing.assert_allclose(law.mean(), low + (1 - low) * coin.mean())
    np.testing.assert_allclose(law.std(), (1 - low) * coin.std())
