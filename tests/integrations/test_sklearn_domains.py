"""Scores on the link scale may be any number; only a prediction has a domain."""

import warnings

import numpy as np
import pytest

from derive.integrations.sklearn import Classifier, Regressor, negative_loss

X = np.linspace(-3, 3, 40)[:, None]


def test_negative_scores_give_no_warning_of_the_domain():
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        poisson = Regressor("poisson").fit(X, counts)
        assert poisson.predict(X) == pytest.approx(np.exp(X @ poisson.coef_ + poisson.intercept_))
        assert negative_loss(poisson, X, counts) < 0
        assert Classifier().fit(X, counts > 0).decision_function(X).min() < 0
