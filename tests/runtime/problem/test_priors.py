"""Fits under typed priors, against the posterior typed by hand, and what is refused."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import gaussian, lasso, logistic, ridge
from derive.pipeline import compile_spec
from derive.verify.prior import check_prior
from derive.verify.steps.claims import check_steps

UNITS = np.array([1.0, 40.0, 0.1, 1.0])
RNG = np.random.default_rng(5)
X = RNG.normal(size=(80, 4)) * UNITS + [0, 900, 0, 0]
Y = (X - X.mean(axis=0)) @ [1.5, 0.02, 0.3, 0] + RNG.normal(size=80)
SPECS = {
    "cauchy": {"family": "logistic", "prior": "1/(pi*(1 + (w/s)^2))", "parameters": {"s": 0.5}},
    "net": {"family": "gaussian", "prior": "exp(-12*abs(w) - 3*w^2)/7"},
    "log": {"loss": "e^2/2", "prior": "(1 + 2*abs(w))^(-8)"},
    "median": {"loss": "abs(e)", "prior": "(1 + w^2)^(-6)"},
    "tilted": {"loss": "e^2/2", "prior": "exp(-20*w) if w > 0 else exp(9*w)"},
}
# The negative log-posterior at eta, W and any other parameters, and whether the prior has a kink.
POSTERIORS = {
    "cauchy": lambda eta, W: (
        -special.log_expit(np.sign(Y) * eta).sum() + np.log(np.pi * (1 + 4 * W**2)).sum()
    ),
    "net": lambda eta, W, s: -stats.norm.logpdf(Y, eta, s).sum() + (12 * abs(W) + 3 * W**2 + np.log(7)).sum(),
    "log": lambda eta, W: ((Y - eta) ** 2).sum() / 2 + 8 * np.log1p(2 * abs(W)).sum(),
    "median": lambda eta, W: abs(Y - eta).sum() + 6 * np.log1p(W**2).sum(),
    "tilted": lambda eta, W: ((Y - eta) ** 2).sum() / 2 + np.maximum(20 * W, -9 * W).sum(),
}


@cache
def artifact(name):
    return compile_spec(SPECS[name])


@pytest.mark.parametrize("name", SPECS)
def test_the_fit_is_the_mode_of_the_posterior(name):
    fit = artifact(name).module.fit(X, Y > 0 if name == "cauchy" else Y)

    def posterior(theta):
        W = theta[1:5] / UNITS
        return POSTERIORS[name](theta[0] + (X - X.mean(axis=0)) @ W, W, *theta[5:]) / len(Y)

    others = [fit.params[each] for each in fit.params_link]
    found = np.r_[fit.intercept + X.mean(axis=0) @ fit.coef, fit.coef * UNITS, others]
    assert fit.converged and fit.objective == pytest.approx(posterior(found), rel=1e-10)
    for start in (found, np.ones_like(found)):
        assert optimize.minimize(posterior, start, method="Nelder-Mead").fun > fit.objective - 1e-12
    assert (fit.coef[2] == 0) == (name in ("net", "log", "tilted"))


@pytest.mark.parametrize("name", ["cauchy", "log", "tilted"])
def test_the_code_and_the_steps_pass_their_checks(name):
    built = artifact(name)
    findings = check_prior(built.mathematics.derivation, built.module) + check_steps(built.steps)
    assert [finding for finding in findings if not finding.passed] == []


def test_ridge_and_lasso_are_known_by_their_form():
    squares = derive.explain({"loss": "(y - mu)^2", "prior": "phi(w/3)"}).text()
    assert "ridge" in squares and "identity matrix" in squares
    assert "soft thresholding" in derive.explain({"loss": "e^2", "prior": "2^(-max(w, -w))"}).text()
    assert "ridge" not in artifact("cauchy").explanation.text()


def test_a_prior_counts_weights_as_rows_and_takes_the_factors():
    counts, factor = RNG.integers(1, 4, 80), [1, 0, 2, 0.5]
    for model, penalty in ((ridge, "l2"), (lasso, "l1")):
        fit = model.fit(X, Y, sample_weight=counts, penalty_factor=factor, fixed={"sigma": 3})
        repeated = np.repeat(X, counts, axis=0), np.repeat(Y, counts)
        plain = gaussian.fit(*repeated, penalty_factor=factor, **{penalty: 9 / counts.sum()})
        np.testing.assert_allclose(fit.coef, plain.coef, rtol=1e-9)


def test_a_prior_tames_separation_and_is_saved():
    module, x = artifact("cauchy").module, np.array([-2.0, -1, 1, 2])
    fit = module.fit(x, x > 0)
    assert fit.converged and "posterior" in fit.cov_note and "Prior:" in fit.summary()
    assert module.from_json(fit.to_json()).objective == fit.objective
    with pytest.raises(ValueError, match="this is a fit of"):
        logistic.from_json(fit.to_json())


@pytest.mark.parametrize(
    ("prior", "parameters", "message"),
    [
        ("exp(-w^2/t)", {"t": "positive"}, "needs a `value`"),
        ("exp(-w*y)", {}, "`y`"),
        ("2", {}, "must depend on the coefficient"),
        ("abs(w)", {}, "not at w = 0"),
        ("exp(-w) if w >= 0 else 0", {}, "bounds"),
        ("exp(w^2)", {}, "minus sign"),
        ("exp(-abs(w - 1))", {}, "only a kink at 0"),
        ("exp(-sqrt(abs(w)))", {}, "cusp"),
        ("2 if abs(w) < 1 else 1", {}, "jumps"),
    ],
)
def test_what_cannot_be_fitted_is_refused(prior, parameters, message):
    with pytest.raises(derive.SpecError, match=message):
        compile_spec({"loss": "e^2", "prior": prior, "parameters": parameters})


@pytest.mark.parametrize("family", ["softmax", "ordered_logit"])
def test_classes_take_a_prior_and_bounds(family):
    built = compile_spec({"family": family, "prior": "exp(-k*abs(w))/(1 + w^2)", "parameters": {"k": 2}})
    module, grades = built.module, np.digitize(Y, [-1, 0, 1])
    fit = module.fit(X, grades, bounds=(None, 1))
    others = fit.intercept if family == "softmax" else [fit.params[f"cut_{k}"] for k in range(3)]
    W, own = fit.coef, fit.predict(X)[np.arange(80), grades]
    objective = (-np.log(own).sum() + (2 * abs(W) + np.log1p(W**2)).sum()) / 80
    assert fit.converged and fit.objective == pytest.approx(objective) and W.max() == 1
    for style in (module, built.module_in("textbook")):
        assert style.cost_function(X, grades, W, others) == pytest.approx(objective)
        slopes = style.gradient(X, grades, W, others)[0]
        assert abs(slopes[(W != 0) & (W < 1)]).max() < 1e-7 and abs(slopes[W == 0]).max() < 2 / 80
    assert [finding for finding in built.check_code(True) if not finding.passed] == []


@pytest.mark.parametrize("shape", [(200, 1), (30, 60)])
def test_the_errors_of_ridge_are_the_posteriors_with_the_noise_from_the_residuals(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, 0] / 2 + 20 * rng.normal(size=len(X))
    design, prior = np.c_[np.ones(len(X)), X], np.diag([0.0, *np.ones(X.shape[1])])

    known = ridge.fit(X, y, fixed={"sigma": 20})
    np.testing.assert_allclose(known.cov, np.linalg.inv(design.T @ design / 400 + prior), atol=1e-10)

    fit = ridge.fit(X, y)
    information = design.T @ design / np.mean((y - fit.predict(X)) ** 2)
    bread = np.linalg.inv(information + prior)
    df = len(X) - np.trace(bread @ information)
    assert fit.df_resid == pytest.approx(df)
    np.testing.assert_allclose(fit.cov, bread @ (len(X) / df * information + prior) @ bread, atol=1e-6)
    assert ridge.from_json(fit.to_json()).df_resid == fit.df_resid
