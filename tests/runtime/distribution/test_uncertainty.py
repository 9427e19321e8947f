"""Standard errors and intervals of the fitted distribution, and what it refuses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import derive
from derive.generated import gamma, gaussian, huber, lognormal, michaelis_menten, poisson, weibull
from derive.pipeline import compile_spec
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from derive.symbolic import closed_forms
from derive.symbolic.distribution.moments import Moments
from tests.calibration.coverage import measure
from tests.calibration.from_fits import PREDICTIONS

RANDOM = np.random.default_rng(5)
X = RANDOM.uniform(1, 3, size=(40, 2))
Y = RANDOM.weibull(2, 40) * np.exp(X[:, 0])


@pytest.mark.parametrize(
    ("name", "spec"),
    [("lm_prestige", "gaussian"), ("logit_pima", "logistic"), ("weibull_veteran", "weibull")],
)
def test_predictions_agree_with_r(reference, name, spec):
    case = json.loads((reference / "more" / "cases" / f"predict_{name}.json").read_text())
    options = {"event": case["event"]} if case["event"] else {}
    table = reference / "more" / "data" / case["data"]
    fit = derive.fit(spec, table, target=case["target"], features=case["features"], **options)
    for row in case["predictions"]:
        found = fit.distribution(pd.DataFrame([row["at"]]))
        pairs = [(found.mean(), row["mean"]), (found.mean_se(), row["se_mean"])]
        pairs += [
            (found.mean_interval(), row["confidence_95"]),
            (found.prediction_interval(), row["prediction_95"]),
        ]
        for q in row["quantiles"] or ():
            pairs += [
                (found.ppf(float(q)), row["quantiles"][q]),
                (found.ppf_se(float(q)), row["se_quantiles"][q]),
            ]
        for value, expected in pairs:
            if expected is not None:
                np.testing.assert_allclose(np.ravel(value), expected, rtol=1e-6)


def test_the_prediction_interval_of_least_squares_in_a_logarithm_is_students():
    A = np.c_[np.ones(40), X]
    coef, (rss,) = np.linalg.lstsq(A, np.log(Y))[:2]
    leverage = np.einsum("ij,jk,ik->i", A, np.linalg.inv(A.T @ A), A)
    expected = np.exp(stats.t(37, A @ coef, np.sqrt(rss / 37 * (1 + leverage))).interval(0.9))
    np.testing.assert_allclose(
        lognormal.distribution(lognormal.fit(X, Y), X).prediction_interval(0.9), expected
    )
    known = gaussian.distribution(gaussian.fit(X, np.log(Y), fixed={"sigma": 2}), X).prediction_interval(0.9)
    np.testing.assert_allclose(known, stats.norm(A @ coef, 2 * np.sqrt(1 + leverage)).interval(0.9))


def test_the_delta_method_takes_in_a_regressed_parameter():
    fit = weibull.fit(X, Y, regress={"shape": X[:, 1:]})
    found = weibull.distribution(fit, sparse.csr_array(X), regress={"shape": X[:, 1:]})
    shape = fit.predictors["shape"].predict(X[:, 1:])
    mean = fit.predict(X) * special.gamma(1 + 1 / shape)
    in_log_shape = -special.digamma(1 + 1 / shape) / shape
    G = mean[:, np.newaxis] * np.c_[np.ones(40), X, in_log_shape, in_log_shape * X[:, 1]]
    error = np.sqrt(np.einsum("ij,jk,ik->i", G, fit.cov, G))
    np.testing.assert_allclose(found.mean_se(), error, rtol=1e-5)
    assert found.ppf_se([[0.1], [0.9]]).shape == (2, 40)


def test_the_interval_of_a_skewed_mean_is_symmetric_in_its_logarithm():
    time = 1000 * np.random.default_rng(0).weibull(1, 2000)
    found = weibull.distribution(weibull.fit(None, np.minimum(time, 41), event=time < 41))
    expected = np.exp(stats.norm(np.log(found.mean()), found.mean_se() / found.mean()).interval(0.95))
    np.testing.assert_allclose(found.mean_interval(), expected)


@pytest.mark.slow
def test_the_interval_of_a_mean_between_two_ends_is_symmetric_in_its_logit():
    density = "y^(a - 1)*(1 - y)^(b - 1)*gamma(a + b)/(gamma(a)*gamma(b))"
    parameters = {"a": "positive", "b": "positive"}
    module = derive.build({"density": density, "support": "unit", "predicts": "a", "parameters": parameters})
    found = module.distribution(module.fit(None, np.random.default_rng(0).beta(0.5, 8, 100)))
    mean = found.mean()
    ends = stats.norm(special.logit(mean), found.mean_se() / (mean * (1 - mean))).interval(0.95)
    np.testing.assert_allclose(found.mean_interval(), special.expit(ends))


@pytest.mark.parametrize(
    "name", ["gamma 12 × 3", "weibull 12 × 3", "gamma 100 × 20", "weibull 500 × 0, 96% censored"]
)
@pytest.mark.slow
def test_intervals_of_means_and_predictions_cover(name):
    [scenario] = [each for each in PREDICTIONS if f"{each.model} {each.condition}" == name]
    of_means, of_predictions = measure(scenario, 40).hits.mean(axis=0)
    assert of_means >= 0.88 and 0.9 <= of_predictions < 0.98


def test_the_prediction_interval_of_a_count_allows_for_the_error_of_its_mean():
    # From one count, the difference of a second has twice the variance of either.
    found = poisson.distribution(poisson.fit(None, [10_000])).prediction_interval()
    np.testing.assert_allclose(np.ravel(found), stats.norm(10_000, np.sqrt(20_000)).interval(0.95), atol=5)


def test_a_prediction_interval_without_errors_says_that_it_is_too_narrow():
    found = weibull.distribution(weibull.fit(X, Y, cov=None), X)
    with pytest.warns(FitWarning, match="too narrow"):
        np.testing.assert_allclose(found.prediction_interval(0.9), found.ppf([[0.05], [0.95]]))


def test_the_distribution_of_a_fit_that_did_not_converge_warns():
    with pytest.warns(ConvergenceWarning):
        fit = weibull.fit(X, Y, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="predictions come from") as caught:
        weibull.distribution(fit, X)
    assert caught[0].filename == __file__


def test_a_collinear_column_changes_no_error():
    with pytest.warns(UserWarning, match="collinear"):
        fit = gaussian.fit(wide := np.c_[X, X.sum(axis=1)], Y)
    found, expected = gaussian.distribution(fit, wide), gaussian.distribution(gaussian.fit(X, Y), X)
    np.testing.assert_allclose(found.prediction_interval(), expected.prediction_interval())


@pytest.mark.parametrize("module", [gaussian, weibull])
def test_a_row_that_the_data_cannot_predict_has_no_distribution_and_one_warning(module):
    with pytest.warns(UserWarning, match="collinear"):
        fit = module.fit(np.c_[X, X.sum(axis=1)], Y)
    with pytest.warns(UserWarning, match="row 1") as caught:
        found = module.distribution(fit, [[1, 2, 3], [1, 2, 4]])
        values = np.array(
            [found.mean(), found.mean_se(), *found.mean_interval(), *found.prediction_interval()]
        )
    assert len(caught) == 1 and np.isfinite(values[:, 0]).all() and np.isnan(values[:, 1]).all()


def test_a_curves_errors_are_those_of_its_linearization():
    conc = X[:, 0] ** 3
    fit = michaelis_menten.fit(conc, 9 * conc / (4 + conc) + RANDOM.normal(0, 0.3, 40))
    top, half = fit.estimates["Vmax"], fit.estimates["K"]
    G = np.c_[conc / (half + conc), -top * conc / (half + conc) ** 2]
    variance = np.einsum("ij,jk,ik->i", G, fit.cov[:2, :2], G)
    found, spread = michaelis_menten.distribution(fit, {"conc": conc}), fit.params["sigma"] ** 2 * 40 / 38
    np.testing.assert_allclose(found.mean_se(), np.sqrt(variance))
    expected = stats.t(38, fit.predict(conc), np.sqrt(variance + spread)).interval(0.95)
    np.testing.assert_allclose(found.prediction_interval(), expected)


def test_values_outside_the_support_and_missing_ones():
    found = poisson.distribution(poisson.fit(None, [1, 2, 6]))
    y, law = np.array([-np.inf, -1, 0, 1.5, np.inf, np.nan]), stats.poisson(3)
    np.testing.assert_allclose(found.pdf(y), [0, 0, law.pmf(0), 0, 0, np.nan])
    np.testing.assert_allclose([found.cdf(y), found.sf(y)], [law.cdf(y), law.sf(y)])
    np.testing.assert_array_equal(found.ppf([0, 1, np.nan]), [0, np.inf, np.nan])


def test_a_wrong_closed_form_is_dropped(monkeypatch):
    monkeypatch.setattr(closed_forms, "_moments", lambda d: Moments(mu := d.spec.predicts.symbol, 2 * mu))
    artifact = compile_spec("poisson")
    assert artifact.module.CLOSED_FORMS.variance is None and "variance" not in artifact.steps.equations
    assert "mean" in artifact.steps.equations
    found = artifact.module.distribution(poisson.fit(None, [1, 2, 9]))
    np.testing.assert_allclose(found.std(), 2)


def test_a_standalone_file_has_the_distribution():
    module = compile_spec("poisson").module_in("standalone")
    np.testing.assert_allclose(
        module.distribution(module.fit(None, [1, 2, 6])).sf(30), stats.poisson(3).sf(30)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: huber.distribution(fit, X), "huber is a plain loss"),
        (lambda fit: gamma.distribution(fit, X), "a fit of 'weibull'"),
        (lambda fit: weibull.distribution(fit), "0 columns, but the fit has 2"),
        (lambda fit: weibull.distribution(fit, X, regress={"shape": X}), "did not regress"),
        (lambda fit: weibull.distribution(fit, X).ppf(95), "between 0 and 1"),
        (lambda fit: weibull.distribution(fit, X).cdf([1, 2, 3]), "pass them as a column"),
        (lambda fit: weibull.distribution(fit, X).prediction_interval(95), "level must be"),
        (lambda _: weibull.distribution(weibull.fit(X, Y, cov=None), X).mean_se(), "no standard errors"),
        (lambda _: weibull.distribution(weibull.fit(X, Y, offset=X[:, 0]), X), "needs one too"),
        (lambda _: poisson.distribution(poisson.fit(None, [1, 2])).ppf_se(0.5), "not supported for counts"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(weibull.fit(X, Y))
