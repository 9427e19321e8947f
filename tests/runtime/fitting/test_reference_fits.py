"""Fits against R's, and against NIST's certified values."""

import importlib
import json

import numpy as np
import pandas as pd
import pytest

from derive.generated import gaussian

MODELS = {
    "beta_food": "beta",
    "cloglog_birthwt": "cloglog",
    "gamma_trees": "gamma",
    "hetero_cars": "gaussian",
    "huber_stackloss": "huber",
    "invgauss_trees": "inverse_gaussian",
    "lad_stackloss": "quantile",
    "logit_birthwt": "logistic",
    "lognormal_lung": "lognormal",
    "negbin_quine": "negative_binomial",
    "ols_boston": "gaussian",
    "poisson_insurance": "poisson",
    "probit_birthwt": "probit",
    "quantile90_engel": "quantile",
    "student_t_stackloss": "student_t",
    "tobit_tobin": "gaussian",
    "weibull_lung": "weibull",
    "wls_states": "gaussian",
    "zip_biochemists": "zero_inflated_poisson",
}
REGRESSED = {"log_sigma": "sigma", "zero": "p_zero"}


def fit_case(reference, name, **options):
    case = json.loads((reference / "cases" / f"{name}.json").read_text())
    data = pd.read_csv(reference / case["data"])
    y, fixed = data[case["target"]], case.get("fixed", {})
    names = {"df": "nu", "tau": "tau", "delta": "delta"}
    options["fixed"] = {names[key]: value for key, value in fixed.items() if key in names}
    options["regress"] = {ours: data[case[key]["features"]] for key, ours in REGRESSED.items() if key in case}
    if "exposure" in case:
        options["offset"] = np.log(data[case["exposure"]])
    if "weights" in case:
        options["sample_weight"] = data[case["weights"]]
    if "event" in case:
        options["censored"] = np.where(data[case["event"]] == 1, "exact", "right")
    if "left" in fixed:
        options["censored"] = np.where(y > fixed["left"], "exact", "left")
    module = importlib.import_module(f"derive.generated.{MODELS[name]}")
    return case, module.fit(data[case["features"]], y, **options)


def errors_by_name(fit):
    """Return the standard errors under the names that the cases use."""
    errors = dict(zip(fit.names, np.sqrt(np.diag(fit.cov)), strict=True))
    for name, error in list(errors.items()):
        errors[name.replace("sigma.", "log_sigma.").replace("p_zero.", "zero.")] = error
    for scale in {"sigma", "shape"} & set(fit.params_se):
        errors["log_sigma"] = fit.params_se[scale] / fit.params[scale]
    return errors


def test_every_regression_case_is_listed(reference):
    cases = [json.loads(path.read_text()) for path in (reference / "cases").glob("*.json")]
    assert {case["name"] for case in cases if not case["name"].startswith(("boxcox", "yeojohnson"))} == set(
        MODELS
    )


@pytest.mark.parametrize("name", MODELS)
def test_estimates_agree_with_r(reference, name):
    case, fit = fit_case(reference, name)
    assert fit.converged
    assert fit.intercept == pytest.approx(case["intercept"], rel=1e-6)
    assert fit.coef == pytest.approx(list(case["coef"].values()), rel=1e-6)
    for key, ours in REGRESSED.items():
        if key in case:
            found = fit.predictors[ours]
            assert found.intercept == pytest.approx(case[key]["intercept"], rel=1e-6)
            assert found.coef == pytest.approx(list(case[key]["coef"].values()), rel=1e-6)
    if "weights" in case:  # R's are precision weights, so nothing else compares
        return
    for key, value in case.get("params", {}).items():
        found = 1 / fit.params["shape"] if name == "weibull_lung" else fit.params[key]
        assert found == pytest.approx(value, rel=1e-6)
    if "loglik" in case:
        assert fit.loglik == pytest.approx(case["loglik"], abs=1e-9)
    else:
        assert fit.objective * case["n"] == pytest.approx(case["objective"], rel=1e-12)


@pytest.mark.parametrize(
    "name", [n for n in MODELS if MODELS[n] not in ("huber", "quantile") and n != "wls_states"]
)
def test_observed_standard_errors_agree_with_r(reference, name):
    case, fit = fit_case(reference, name, cov="observed")
    errors = errors_by_name(fit)
    for key, value in case["verified"]["se_observed_numeric"].items():
        assert errors[key] == pytest.approx(value, rel=1e-4), key


@pytest.mark.parametrize(
    ("name", "cov", "key"),
    [
        ("ols_boston", "auto", "se_classical"),
        ("ols_boston", "robust", "se_hc0"),
        ("poisson_insurance", "robust", "se_hc0"),
    ],
)
def test_classical_and_sandwich_errors_agree_with_r(reference, name, cov, key):
    case, fit = fit_case(reference, name, cov=cov)
    assert [fit.intercept_se, *fit.coef_se] == pytest.approx(list(case[key].values()), rel=1e-7)


def test_boston_mean_squared_error(reference):
    data = pd.read_csv(reference / "data" / "boston.csv")
    X, y = data.drop(columns="medv"), data["medv"]
    assert np.mean((y - gaussian.fit(X, y).predict(X)) ** 2) == pytest.approx(21.8948311817292, rel=1e-13)


def nist_digits(path):
    """Return the correct digits of the worst coefficient, and of the worst standard error."""
    case = json.loads(path.read_text())
    data = pd.read_csv(path.parent / case["data"])
    has_intercept, X = "b0" in case["certified"], data[case["features"]].to_numpy(float)
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(case["certified"]) + 1 - has_intercept)
    fit = gaussian.fit(X, data[case["target"]], fit_intercept=has_intercept)
    assert fit.converged

    def digits(found, key):
        certified = np.array([float(value) for value in case[key].values()])
        error = np.abs(np.array(found[not has_intercept :]) - certified) / np.where(
            certified, abs(certified), 1
        )
        return -np.log10(max(error.max(), 1e-15))

    return digits([fit.intercept, *fit.coef], "certified"), digits(
        [fit.intercept_se, *fit.coef_se], "certified_sd"
    )


def test_nist_linear_problems(reference):
    coefficients, errors = np.array(
        [nist_digits(path) for path in sorted((reference / "nist").glob("*.json"))]
    ).T
    assert len(coefficients) == 11
    assert coefficients.min() >= 7
    assert errors.min() >= 6
    assert coefficients.mean() >= 13.3
