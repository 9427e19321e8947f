"""Fits of formulas that name data columns."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import beta_binomial, binomial, gaussian, logistic
from derive.pipeline import compile_spec
from derive.verify.steps.claims import check_steps

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")
x = np.arange(1.0, 9.0)
y = np.array([2.1, 3.9, 6.2, 7.8, 10.3, 11.7, 14.4, 15.8])
s = np.array([0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4])
SUCCESSES, TRIALS = np.array([0, 2, 1, 3, 6, 4, 9, 7]), np.array([4, 9, 3, 8, 10, 5, 12, 7])
SPECS = {
    "known_sigma": {"family": "gaussian", "data": ["sigma"]},
    "costs": {"loss": "max(under*e, -b*e)", "data": {"under": "positive", "b": "positive"}},
}


@cache
def artifact(name):
    return compile_spec(SPECS[name])


def estimates(fit):
    return np.r_[fit.intercept, fit.coef]


def test_a_known_sigma_gives_weighted_least_squares():
    fit = artifact("known_sigma").module.fit(x, y, data={"sigma": s})
    line, cov = np.polyfit(x, y, 1, w=1 / s, cov="unscaled")
    assert estimates(fit) == pytest.approx(line[::-1], rel=1e-12)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, np.polyval(line, x), s).sum(), rel=1e-12)
    assert fit.cov == pytest.approx(cov[::-1, ::-1], rel=1e-10)


def test_a_known_sigma_with_censored_rows():
    sides = np.array(["left", *["exact"] * 5, "right", "right"])

    def negative_log_likelihood(line):
        law = stats.norm(line[0] + line[1] * x, s)
        return -np.select(
            [sides == "left", sides == "right"], [law.logcdf(y), law.logsf(y)], law.logpdf(y)
        ).sum()

    best = optimize.minimize(negative_log_likelihood, [0, 2], method="Nelder-Mead", tol=1e-10)
    fit = artifact("known_sigma").module.fit(x, y, data={"sigma": s}, censored=sides)
    assert estimates(fit) == pytest.approx(best.x, abs=1e-6)
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-10)


def test_costs_by_row_give_the_optimum_of_the_linear_program():
    rng = np.random.default_rng(0)
    X, (under, over) = rng.normal(size=(300, 2)), rng.lognormal(size=(2, 300))
    target = X @ [1, 2] + rng.normal(size=300)
    fit = artifact("costs").module.fit(X, target, data={"under": under, "b": over}, cov=None)
    dual = optimize.linprog(-target, A_eq=np.c_[np.ones(300), X].T, b_eq=[0] * 3, bounds=np.c_[-over, under])
    assert fit.objective == pytest.approx(-dual.fun / 300, rel=1e-10)


def test_the_textbook_functions_take_data_as_keywords():
    module, e = artifact("known_sigma").module, y - 2 * x
    assert module.cost_function(x, y, [2], 0, sigma=s) == pytest.approx(np.mean((e / s) ** 2) / 2)
    dW, db = module.gradient(x, y, [2], 0, sigma=s[:, None])
    assert [*dW, db] == pytest.approx([-np.mean(x * e / s**2), -np.mean(e / s**2)])
    assert artifact("costs").module.loss([1, -1], [0, 0], under=3, b_=[5, 7]).tolist() == [3, 7]
    with pytest.raises(ValueError, match="sigma must lie in .* row 1 holds -1"):
        module.loss([1, 2], [0, 0], sigma=[1, -1])


@pytest.mark.parametrize("name", SPECS)
def test_the_code_and_the_derivation_hold(name):
    findings = artifact(name).check_code(True) + check_steps(artifact(name).steps)
    assert [str(finding) for finding in findings if not finding.passed] == []


def test_a_column_has_its_row_s_superscript_and_stays_in_the_objective():
    assert "J(W, b) = 1/(2m) · Σᵢ (e⁽ⁱ⁾)²/(σ⁽ⁱ⁾)²" in artifact("known_sigma").explanation.text()


def test_no_cdf_is_guessed_where_data_chooses_the_case():
    density = "r*exp(-r*y) if age < 65 else 2*r*exp(-2*r*y)"
    spec = {"density": density, "support": "positive", "data": ["age"], "parameters": {"r": "positive"}}
    module = derive.build(spec)
    assert module.MODEL.left is None
    fit = module.fit(None, y, data={"age": 10 * x}, censored=["exact"] * 7 + ["right"])
    assert fit.predict()[0] == pytest.approx(7 / np.dot(np.where(10 * x < 65, 1, 2), y), rel=1e-9)


def test_successes_out_of_trials_are_repeated_rows():
    fit = binomial.fit(x, SUCCESSES, data={"trials": TRIALS})
    repeated = logistic.fit([*x, *x], [1] * 8 + [0] * 8, sample_weight=[*SUCCESSES, *(TRIALS - SUCCESSES)])
    assert estimates(fit) == pytest.approx(estimates(repeated), rel=1e-9)
    assert fit.cov == pytest.approx(repeated.cov, rel=1e-8)
    assert fit.loglik == pytest.approx(stats.binom.logpmf(SUCCESSES, TRIALS, fit.predict(x)).sum())


def test_a_number_is_a_constant_column():
    fit = binomial.fit(np.empty((8, 0)), SUCCESSES, data={"trials": 12})
    assert fit.intercept == pytest.approx(special.logit(SUCCESSES.mean() / 12))


@pytest.mark.parametrize("module", [binomial, beta_binomial])
def test_successes_above_the_trials_name_their_row(module):
    with pytest.raises(ValueError, match="row 6"):
        module.fit(x, SUCCESSES, data={"trials": 8})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "needs trials for each row"),
        (TRIALS, "data must be a dict"),
        ({"trails": TRIALS}, r"data names 'trails', .* \(it has trials\)"),
        ({"trials": TRIALS[1:]}, r"data\['trials'\] has 7 rows, but X has 8"),
        ({"trials": TRIALS + 0.5}, r"data\['trials'\] must be whole numbers"),
        ({"trials": [12, np.nan] * 4}, "NaN in row 1"),
        ({"trials": "litter"}, "must hold numbers"),
    ],
)
def test_faulty_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        binomial.fit(x, SUCCESSES, data=data)


def test_a_saved_fit_needs_no_data_and_knows_its_model():
    module = artifact("known_sigma").module
    fit = module.fit(x, y, data={"sigma": s})
    assert module.from_json(fit.to_json()).predict(x).tolist() == fit.predict(x).tolist()
    with pytest.raises(ValueError, match="not of the model 'gaussian'"):
        gaussian.from_json(fit.to_json())


@pytest.mark.parametrize(("name", "module"), [("binomial", binomial), ("betabinomial", beta_binomial)])
def test_against_r(reference, name, module):
    case = json.loads((reference / "more" / "cases" / f"{name}_lirat.json").read_text())
    table = pd.read_csv(reference / "more" / "data" / case["data"])
    fit = module.fit(table[case["features"]], table[case["target"]], data={"trials": table[case["trials"]]})
    assert fit.estimates == pytest.approx(
        {"intercept": case["intercept"]} | case["coef"] | case["params"], rel=1e-6
    )
    assert fit.standard_errors == pytest.approx(case["se"], rel=1e-4)
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-10)
