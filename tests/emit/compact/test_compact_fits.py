"""The compact solvers against R, against the full `fit`, and on data that have no answer."""

import json
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import special

from tests.artifacts import compiled_once

pytestmark = pytest.mark.filterwarnings("ignore:.*too few for large-sample")
slow = pytest.mark.slow

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
ETA = 0.3 + X @ [0.8, -0.5]
REAL = ETA + RNG.standard_t(3, 300)
BINARY = RNG.binomial(1, special.expit(ETA))
COUNT = RNG.negative_binomial(2, 2 / (2 + np.exp(ETA)))
POSITIVE = RNG.gamma(3, np.exp(ETA) / 3)
SHARE = RNG.beta(5 * special.expit(ETA), 5 * special.expit(-ETA))
GRADE = np.digitize(REAL, [-0.5, 0.5, 1.5])
WEIGHT = RNG.integers(0, 4, 300)
TARGETS = {
    **dict.fromkeys(["gaussian", "student_t", "cauchy", "logistic_noise", "laplace", "quantile"], REAL),
    **dict.fromkeys(["huber", "tukey", "log_cosh", "pseudo_huber", "expectile"], REAL),
    **dict.fromkeys(["logistic", "probit", "cloglog", "focal"], BINARY),
    **dict.fromkeys(["poisson", "negative_binomial", "zero_inflated_poisson", "tweedie"], COUNT),
    **dict.fromkeys(["gamma", "lognormal", "weibull", "inverse_gaussian", "log_logistic"], POSITIVE),
    **dict.fromkeys(["softmax", "ordered_logit", "ordered_probit"], GRADE),
    "exponential": POSITIVE,
    "beta": SHARE,
    "linex": ETA + SHARE,
    "hinge": 2 * BINARY - 1,
}
QUICK = ("gaussian", "logistic", "student_t", "quantile", "huber", "softmax")


@cache
def compact(name):
    return compiled_once(name).module_in("compact")


def full(name):
    return import_module(f"derive.generated.{name}")


def sampled(names):
    return [pytest.param(name, marks=() if name in QUICK else slow) for name in names]


@pytest.mark.parametrize("name", sampled(TARGETS))
def test_a_weighted_fit_is_the_full_one(name):
    ours, theirs = (module(name).fit(X, TARGETS[name], sample_weight=WEIGHT) for module in (compact, full))
    assert ours.converged
    assert ours.estimates == pytest.approx(theirs.estimates, rel=1e-6, abs=1e-7)
    assert ours.params == pytest.approx(theirs.params, rel=1e-6)
    assert ours.loglik == (theirs.loglik and pytest.approx(theirs.loglik, rel=1e-9))
    assert ours.predict(X[:3]) == pytest.approx(theirs.predict(X[:3]), rel=1e-5)
    # The full fit corrects for small samples, and has another estimate of the density at a kink.
    if name not in ("laplace", "hinge"):
        tolerance = 0.3 if name == "quantile" else 0.1
        assert ours.standard_errors == pytest.approx(theirs.standard_errors, rel=tolerance)
    assert "large-sample" in ours.summary()


@pytest.mark.parametrize("name", sampled(["gaussian", "logistic", "student_t", "softmax", "ordered_logit"]))
def test_l2_is_the_penalty_of_the_full_fit(name):
    ours, theirs = (module(name).fit(X * [1, 9], TARGETS[name], l2=0.05) for module in (compact, full))
    assert ours.coef == pytest.approx(theirs.coef, abs=1e-7)
    assert ours.intercept == pytest.approx(theirs.intercept, abs=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(
    "name", sampled(["gaussian", "student_t", "quantile", "huber", "tukey", "gamma", "inverse_gaussian"])
)
def test_units_do_not_change_the_predictions(name, unit):
    moved = (X + 1e4) * [1e-7, 1e7]
    fit = compact(name).fit(moved, TARGETS[name] * unit)
    assert fit.converged
    assert fit.predict(moved) / unit == pytest.approx(
        compact(name).fit(X, TARGETS[name]).predict(X), abs=1e-6
    )


@pytest.mark.parametrize("name", sampled(["student_t", "tukey"]))
def test_gross_outliers_do_not_capture_a_nonconvex_fit(name):
    y = np.where(np.arange(300) % 5, REAL, 1e6)
    assert compact(name).fit(X, y).coef == pytest.approx([0.8, -0.5], abs=0.25)


@pytest.mark.parametrize(
    ("name", "features", "y", "problem"),
    [
        ("logistic", X, X[:, 0] > 0, "separation"),
        ("logistic", np.c_[X, (BINARY == 1) & (X[:, 0] > 1)], BINARY, "separation"),
        ("softmax", X, np.digitize(X[:, 0], [-1, 1]), "separation"),
        ("student_t", X, ETA + np.linspace(-1, 1, 300), "nu.* limit"),
        ("gaussian", X, ETA, "sigma runs to its limit"),
        *((name, np.c_[X, X.sum(axis=1)], TARGETS[name], "collinear") for name in QUICK),
        ("logistic", np.c_[X, np.full(300, 0.1)], BINARY, "collinear"),
        pytest.param("negative_binomial", X, BINARY, "theta.* limit", marks=slow),
        pytest.param("hinge", X, np.sign(X[:, 0]), "separated", marks=slow),
    ],
)
def test_a_fit_with_no_answer_says_why(name, features, y, problem):
    with pytest.warns(RuntimeWarning, match=problem):
        fit = compact(name).fit(features, y)
    assert not fit.converged
    assert np.isnan(list(fit.standard_errors.values())).all()


@slow
def test_a_skewness_leaves_its_stationary_point_at_zero():
    artifact = compiled_once(
        {"noise": "2/s * phi(e/s) * Phi(a*e/s)", "parameters": {"s": "positive", "a": "real"}}
    )
    y = ETA - np.sqrt(np.random.default_rng(1).exponential(size=300))
    assert artifact.module_in("compact").fit(X, y).estimates == pytest.approx(
        artifact.module.fit(X, y).estimates
    )


@slow
def test_huge_counts_in_one_group_do_not_hide_another():
    group = np.arange(300) % 2
    y = np.where(group, COUNT, 1e9 + COUNT)
    assert compact("poisson").fit(group, y).predict([1]) == pytest.approx(y[group == 1].mean(), rel=1e-6)


def test_many_rows_start_from_a_sample_and_end_at_the_same_fit():
    copies = compact("logistic").fit(np.tile(X, (70, 1)), np.tile(BINARY, 70))
    assert copies.estimates == pytest.approx(compact("logistic").fit(X, BINARY).estimates, rel=1e-8)


def test_few_rows_are_warned_of():
    with pytest.warns(RuntimeWarning, match="12 rows are too few") as caught:
        assert compact("gaussian").fit(X[:12], REAL[:12]).converged
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("logistic", {"y": BINARY + 1}, "y must be 0 or 1"),
        ("logistic", {"y": BINARY[1:]}, "one value for each"),
        ("logistic", {"X": X * np.nan}, "X must be finite"),
        ("logistic", {"sample_weight": -WEIGHT}, "must not be negative"),
        ("logistic", {"l2": -1}, "l2 must be"),
        ("logistic", {"data": {"t": 1}}, "no data columns"),
        ("student_t", {"fixed": {"df": 4}}, "takes only sigma, nu"),
        ("quantile", {"fixed": {"tau": 1}}, "tau must lie inside"),
        ("quantile", {"l2": 1}, "standalone"),
    ],
)
def test_bad_input_is_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        compact(name).fit(**{"X": X, "y": TARGETS[name]} | arguments)


def read_case(folder, name):
    case = json.loads((folder / "cases" / f"{name}.json").read_text())
    return case, pd.read_csv(folder / "data" / case["data"].removeprefix("data/"))


R_CASES = [
    ("ols_boston", "gaussian", {}),
    ("wls_states", "gaussian", {}),
    ("logit_birthwt", "logistic", {}),
    ("student_t_stackloss", "student_t", {"nu": 4}),
    ("huber_stackloss", "huber", {}),
    ("lad_stackloss", "quantile", {}),
    ("quantile90_engel", "quantile", {"tau": 0.9}),
    ("probit_birthwt", "probit", {}),
    ("cloglog_birthwt", "cloglog", {}),
    ("beta_food", "beta", {}),
    ("gamma_trees", "gamma", {}),
    ("invgauss_trees", "inverse_gaussian", {}),
    ("negbin_quine", "negative_binomial", {}),
    ("binomial_lirat", "binomial", {}),
    ("betabinomial_lirat", "beta_binomial", {}),
    ("cluster_poisson_epil", "poisson", {}),
]


@pytest.mark.parametrize(
    ("case_name", "name", "fixed"), [pytest.param(*c, marks=() if c[1] in QUICK else slow) for c in R_CASES]
)
def test_a_regression_agrees_with_r(reference, case_name, name, fixed):
    is_first = (reference / "cases" / f"{case_name}.json").exists()
    case, table = read_case(reference if is_first else reference / "more", case_name)
    fit = compact(name).fit(
        table[case["features"]],
        table[case["target"]],
        fixed=fixed,
        sample_weight=table[case["weights"]] if "weights" in case else None,
        data={"trials": table[case["trials"]]} if "trials" in case else None,
    )
    expected = {"intercept": case["intercept"], **case["coef"]}
    if "weights" not in case:  # R's are precision weights
        expected |= case.get("params", {})
    assert fit.converged
    assert {key: fit.estimates[key] for key in expected} == pytest.approx(expected, rel=1e-6)
    if case_name in ("logit_birthwt", "student_t_stackloss"):
        assert fit.standard_errors["intercept"] == pytest.approx(case["se"]["intercept"], rel=1e-6)


@pytest.mark.parametrize(
    ("case_name", "family"),
    [
        ("curve_puromycin", {}),
        *(pytest.param(f"curve_{name}", {}, marks=slow) for name in ("dnase", "indometh", "wtloss")),
        pytest.param("curve_gamma_indometh", {"family": "gamma"}, marks=slow),
        pytest.param("curve_poisson_downs", {"family": "poisson"}, marks=slow),
        pytest.param("curve_student_t_calcium", {"family": "student_t"}, marks=slow),
    ],
)
def test_a_curve_agrees_with_r(reference, case_name, family):
    case, table = read_case(reference / "more", case_name)
    module = compiled_once({"curve": case["mean"], "data": case["features"], **family}).module_in("compact")
    fit = module.fit(table, table[case["target"]], start=case["start"], fixed=case.get("fixed"))
    assert fit.converged
    errors = case["se"] if family else case["se_classical"]  # least squares has those of the tangent
    for name, value in case["coef"].items():
        assert fit.estimates[name] == pytest.approx(value, rel=1e-6)
        assert fit.standard_errors[name] == pytest.approx(errors[name], rel=1e-5)


def test_a_curve_reports_a_coefficient_that_runs_away():
    conc = np.linspace(1, 9, 40)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not compact("michaelis_menten").fit(conc, conc**1.2, start={"Vmax": 9, "K": 2}).converged


@slow
@pytest.mark.parametrize("name", ["huber", "tukey", "cauchy"])
def test_on_real_tables_it_agrees_with_the_full_fit_or_warns(reference, name):
    tables = {}
    for path in sorted(reference.glob("**/cases/*.json")):
        case = json.loads(path.read_text())
        if case.get("features") and isinstance(case.get("target"), str):
            table = read_case(path.parent.parent, path.stem)[1]
            if table[case["target"]].nunique() > 15:
                tables[case["data"]] = table[case["features"]], table[case["target"]]
    assert len(tables) >= 20
    differing = []
    for label, (features, y) in tables.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ours = compact(name).fit(features, y)
        if not caught:
            theirs = full(name).fit(features, y, cov=None)
            differing += [label] * (ours.estimates != pytest.approx(theirs.estimates, rel=1e-5))
    assert not differing


TRANSFORMS = {
    "box_cox": POSITIVE,
    "yeo_johnson": REAL,
    "gamma_to_normal": POSITIVE * 1e6,
    "weibull_to_normal": POSITIVE * 1e-6,
    "lognormal_to_normal": POSITIVE * 1e6,
    "exponential_to_normal": POSITIVE,
    "student_t_to_normal": REAL * 1e4 + 1e7,
    "beta_to_normal": SHARE,
    "pareto_to_normal": 1 + POSITIVE,
    "linear_to_normal": SHARE,
    "empirical": REAL,
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n == "box_cox" else slow) for n in TRANSFORMS])
def test_a_transform_is_the_full_one(name):
    x = TRANSFORMS[name]
    ours, theirs = compact(name).fit(x), full(name).fit(x)
    assert ours.converged
    assert ours.transform(x[:5]) == pytest.approx(theirs.transform(x[:5]), abs=1e-6)
    assert ours.inverse(ours.transform(x[:2])) == pytest.approx(x[:2], rel=1e-6)
