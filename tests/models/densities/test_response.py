"""The key `response`: a map of y, with its Jacobian, inside a regression."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import box_cox_regression, gaussian, lognormal
from derive.integrations.plots import plot_curve
from derive.spec.loading import load, parse_toml

# R's `trees`: the girth, height and volume of 31 black cherry trees.
GIRTH = [8.3, 8.6, 8.8, 10.5, 10.7, 10.8, 11, 11, 11.1, 11.2, 11.3, 11.4, 11.4, 11.7, 12, 12.9, 12.9, 13.3]
GIRTH += [13.7, 13.8, 14, 14.2, 14.5, 16, 16.3, 17.3, 17.5, 17.9, 18, 18, 20.6]
HEIGHT = [70, 65, 63, 72, 81, 83, 66, 75, 80, 75, 79, 76, 76, 69, 75, 74, 85, 86, 71, 64, 78, 80, 74, 72, 77]
HEIGHT += [81, 82, 80, 80, 80, 87]
VOLUME = [10.3, 10.3, 10.2, 16.4, 18.8, 19.7, 15.6, 18.2, 22.6, 19.9, 24.2, 21, 21.4, 21.3, 19.1, 22.2, 33.8]
VOLUME += [27.4, 25.7, 24.9, 34.5, 31.7, 36.3, 38.3, 42.6, 55.4, 55.7, 58.3, 51.5, 51, 77]
X = np.log(np.column_stack([HEIGHT, GIRTH]))
Y = np.array(VOLUME)


@pytest.fixture(scope="module")
def trees():
    return box_cox_regression.fit(X, Y)


def test_box_cox_regression_agrees_with_r(trees):
    """The maximum of MASS::boxcox's profile, and `lm` there with the Jacobian added to its log-likelihood."""
    assert trees.params["lam"] == pytest.approx(-0.0673168, abs=1e-6)
    np.testing.assert_allclose([trees.intercept, *trees.coef], [-5.091353, 0.9174485, 1.584233], rtol=1e-6)
    assert trees.loglik == pytest.approx(-65.8052420869, abs=1e-8)


def test_the_error_of_the_power_is_the_curvature_of_its_profile(trees):
    design = np.column_stack([np.ones(len(Y)), X])

    def profile(lam):
        squares = np.linalg.lstsq(design, special.boxcox(Y, lam), rcond=None)[1][0]
        return -len(Y) / 2 * np.log(squares) + (lam - 1) * np.log(Y).sum()

    lam, step = trees.params["lam"], 1e-4
    curvature = (2 * profile(lam) - profile(lam - step) - profile(lam + step)) / step**2
    assert trees.standard_errors["lam"] == pytest.approx(curvature**-0.5, rel=1e-4)


def test_quantiles_are_in_the_units_of_y(trees):
    normal = stats.norm(trees.intercept + X @ trees.coef, trees.params["sigma"])
    law = box_cox_regression.distribution(trees, X)
    for q in (0.05, 0.5, 0.95):
        np.testing.assert_allclose(law.ppf(q), special.inv_boxcox(normal.ppf(q), trees.params["lam"]))


def test_the_same_noise_with_no_response_is_another_model(trees):
    with pytest.raises(ValueError, match="this is a fit of 'box_cox_regression'"):
        gaussian.distribution(trees, X)


def test_a_power_of_zero_is_the_lognormal_model():
    assert box_cox_regression.fit(X, Y, fixed={"lam": 0}).loglik == pytest.approx(lognormal.fit(X, Y).loglik)


@pytest.mark.parametrize(
    ("response", "support", "names"),
    [
        ("(y^lam - 1)/lam", "positive", ["sigma", "lam"]),
        ("log(y/(1 - y))", "unit", ["sigma"]),
        ("log(y + 1)", "interval", ["sigma"]),
        ("asinh(y)", "real", ["sigma"]),
    ],
)
def test_the_map_alone_states_a_model(response, support, names):
    spec = load({"response": response})
    assert spec.support.kind == support
    assert [parameter.name for parameter in spec.parameters] == names
    assert parse_toml(spec.toml) == spec


@pytest.mark.slow
def test_a_curve_may_share_the_map_so_that_both_sides_are_transformed():
    curve = "((a*girth^power)^lam - 1)/lam"
    fit = derive.build({"response": "(y^lam - 1)/lam", "curve": curve, "data": ["girth"]}).fit(GIRTH, Y)

    def cost(theta):
        log_a, power, lam = theta
        errors = special.boxcox(Y, lam) - special.boxcox(np.exp(log_a) * np.power(GIRTH, power), lam)
        return len(Y) / 2 * np.log(2 * np.pi * np.e * np.mean(errors**2)) - (lam - 1) * np.log(Y).sum()

    best = optimize.minimize(cost, [-2, 2, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13})
    assert not fit.warnings
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-9)
    assert [fit.params["power"], fit.params["lam"]] == pytest.approx(best.x[1:], abs=1e-6)
    girth, drawn = plot_curve(fit, GIRTH, Y).axes[0].lines[0].get_data()
    np.testing.assert_allclose(drawn, np.exp(best.x[0]) * girth ** best.x[1], rtol=1e-5)


def test_any_noise_may_follow_the_map():
    module = derive.build({"family": "logistic_noise", "response": "log(y)"})
    eta = np.linspace(2, 4, len(Y))
    expected = -stats.fisk(1 / 0.4, scale=np.exp(eta)).logpdf(Y)
    np.testing.assert_allclose(module.loss(Y, eta, scale=0.4), expected)


@pytest.mark.slow
def test_noise_with_no_elementary_cdf_may_follow_a_map_of_bounded_range():
    module = derive.build({"family": "student_t", "response": "(y^lam - 1)/lam"})
    expected = -stats.t(4, 6, 2).logpdf(special.boxcox(Y, 0.3)) - (0.3 - 1) * np.log(Y)
    np.testing.assert_allclose(module.loss(Y, 6.0, sigma=2, nu=4, lam=0.3), expected)


def test_a_shifted_logarithm_rises_wherever_it_is_defined():
    module = derive.build({"response": "log(y + c)"})
    y = np.array([0.0, 1.5, 9.0])
    expected = -stats.lognorm(0.7, loc=-2, scale=np.e).logpdf(y)
    np.testing.assert_allclose(module.loss(y, 1.0, sigma=0.7, c=2), expected)


GUMBEL = {"noise": "exp(-e/s - exp(-e/s))/s", "parameters": {"s": "positive"}}


def test_a_cdf_with_cases_keeps_the_digits_of_its_far_tail():
    module = derive.build({**GUMBEL, "response": "log(y + c)", "parameters": {"s": "positive", "c": 1}})
    eta = np.array([-5.0, -30.0, -400.0])
    with np.errstate(all="ignore"):  # as the solvers call it
        (value,) = module.MODEL.right(0, np.expm1(1.0), eta, 0.0, 1.0)
    np.testing.assert_allclose(value, -stats.gumbel_r.logsf(1 - eta), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"family": "student_t", "response": "asinh(y/c)", "parameters": {"c": "positive"}},  # a tail in log y
        {**GUMBEL, "response": "log(y + c)"},  # not real at every trial value of c
    ],
)
def test_the_censored_terms_of_a_response_pass_the_check(keys):
    report = derive.check(keys)
    assert report.ok, report


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"response": "-log(y)"}, "`response`: must increase"),
        ({"response": "y^2"}, "`response`: falls at y = -"),
        ({"response": "2*k"}, "must depend on `y`"),
        ({"response": "log(y)", "family": "huber"}, "loss"),
        ({"response": "log(y)", "family": "poisson"}, "continuous"),
        ({"response": "log(y)", "noise": "exp(-e^2)"}, "mass"),
    ],
)
def test_what_has_no_likelihood_is_refused(keys, message):
    with pytest.raises(derive.SpecError, match=message):
        derive.build(keys)
