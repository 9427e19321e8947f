"""Standard errors and intervals of the fitted distribution, and what it refuses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import derive
from derive.generated import gamma, gaussian, huber, lognormal, michaelis_menten, poisson, weibull
from derive.pipeline import compile_spec
from derive.symbolic import closed_forms
from derive.symbolic.distribution.moments import Moments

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
    np.testing.assert_allclose(found.mean_interval(), stats.norm(mean, error).interval(0.95), rtol=1e-5)
    assert found.ppf_se([[0.1], [0.9]]).shape == (2, 40)


def test_a_collinear_column_changes_no_error():
    with pytest.warns(UserWarning, match="collinear"):
        fit = gaussian.fit(wide := np.c_[X, X.sum(axis=1)], Y)
    found, expected = gaussian.distribution(fit, wide), gaussian.distribution(gaussian.fit(X, Y), X)
    np.testing.assert_allclose(found.prediction_interval(), expected.prediction_interval())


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
