"""Data columns in scikit-learn, Dask, the boosters and the plots."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold, cross_validate

from derive.generated import beta_binomial, binomial
from derive.integrations import dask, plots
from derive.integrations.boosters import LightGBMObjective, XGBoostObjective
from derive.integrations.sklearn import Classifier, Regressor

rng = np.random.default_rng(0)
X, TRIALS = rng.normal(size=(120, 2)), rng.integers(1, 30, 120)
y = rng.binomial(TRIALS, special.expit(X @ [1, -0.5] + rng.normal(0, 0.5, 120)))


def test_cross_validation_splits_a_table_of_data():
    params = {"data": pd.DataFrame({"trials": TRIALS})}
    found = cross_validate(Regressor("binomial"), X, y, cv=KFold(2), params=params, return_estimator=True)
    expected = binomial.fit(X[60:], y[60:], data={"trials": TRIALS[60:]})
    assert found["estimator"][0].coef_ == pytest.approx(expected.coef, rel=1e-12)


@pytest.mark.parametrize("trials", [TRIALS, 30])
def test_dask_takes_a_collection_or_a_number(trials):
    data = {"trials": da.from_array(trials, 70) if np.ndim(trials) else trials}
    fit = dask.fit("binomial", da.from_array(X, (50, 2)), da.from_array(y, 50), data=data)
    expected = binomial.fit(X, y, data={"trials": trials})
    assert [*fit.coef, fit.loglik] == pytest.approx([*expected.coef, expected.loglik], rel=1e-8)


def test_what_cannot_take_data_says_so():
    with pytest.raises(ValueError, match="Classifier does not support data columns, .* 'cost'"):
        Classifier({"loss": "cost*(y - mu)^2", "data": ["cost"]}).fit(X, y > 5)
    for objective in (XGBoostObjective, LightGBMObjective):
        with pytest.raises(ValueError, match="binomial needs trials for each row"):
            objective("binomial", y)


def test_quantile_residuals_use_each_row_s_trials():
    fit = beta_binomial.fit(X, y, data={"trials": TRIALS})
    figure = plots.plot_residuals(fit, X, y, data={"trials": TRIALS})
    p, residuals = figure.axes[0].collections[0].get_offsets().T
    law = stats.betabinom(TRIALS, p * fit.params["precision"], (1 - p) * fit.params["precision"])
    shares = special.ndtr(residuals)
    assert np.all((law.cdf(y - 1) - 1e-6 <= shares) & (shares <= law.cdf(y) + 1e-6))
    with pytest.raises(ValueError, match="needs trials"):
        plots.plot_fit(fit, X, y)


def test_a_loss_is_drawn_at_a_value_of_its_data():
    eta, loss = plots.plot_losses(("binomial", {"trials": 10}), y=2).axes[0].lines[0].get_data()
    assert eta[loss.argmin()] == pytest.approx(special.logit(0.2), abs=0.01)
    with pytest.raises(ValueError, match="needs a value of trials"):
        plots.plot_losses("binomial", y=2)
