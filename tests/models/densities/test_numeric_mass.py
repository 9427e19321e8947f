"""`normalize` where the mass has no closed form, against likelihoods that are written out by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.integrate import quad

import derive
from derive.runtime.stages import normalizer


def normalized(density, support, predicts, **domains):
    keys = {"density": density, "support": support, "predicts": predicts}
    return {**keys, "normalize": True, "parameters": domains}


CONWAY_MAXWELL = normalized("lam^y/factorial(y)^nu", "count", "lam", lam="positive", nu="positive")
PARETO = normalized("y^(-a)", [5, "inf"], "a", a="positive")
PEAK = normalized(
    "f*phi((y - m)/s)/s + (1 - f)*exp(-(y/tau)^3 - y/50)",
    [100, 160],
    "m",
    m="real",
    s="positive",
    tau="positive",
    f="unit",
)
HYPERBOLIC = {"noise": "exp(-cosh(e/s))", "normalize": True, "parameters": {"s": "positive"}}
COUNTS = np.arange(400)
X = np.random.default_rng(0).normal(size=(300, 1))
Y = np.random.default_rng(1).binomial(12, special.expit(X[:, 0] / 2 - 1))


@pytest.fixture(scope="module")
def counts():
    return derive.build(CONWAY_MAXWELL)


def probabilities(eta, nu):
    """Return each row's probability of each count. The arguments may be complex."""
    terms = np.exp(np.outer(eta, COUNTS) - nu * special.gammaln(COUNTS + 1))
    return terms / terms.sum(axis=1, keepdims=True)


def window_rule(low, high):
    nodes, weights = special.roots_legendre(400)
    return low + (high - low) * (1 + nodes) / 2, weights * (high - low) / 2


def assert_is_the_optimum(fit, loglik):
    """Solve the likelihood equations from nearby, with the gradient by complex steps."""

    def gradient(at):
        return np.array([loglik(at + 1e-30j * axis).imag / 1e-30 for axis in np.eye(len(at))])

    def hessian(at):
        steps = np.diag(1e-5 * np.abs(at))
        return np.array([(gradient(at + step) - gradient(at - step)) / (2 * step.sum()) for step in steps])

    estimates = np.array(list(fit.estimates.values()))
    best = optimize.root(gradient, estimates * 1.001, jac=hessian, tol=1e-12).x
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik(best).real, rel=1e-10)
    np.testing.assert_allclose(estimates, best, rtol=1e-6)
    errors = np.sqrt(np.diag(np.linalg.inv(-hessian(best))))
    np.testing.assert_allclose(list(fit.standard_errors.values()), errors, rtol=1e-4)


def test_conway_maxwell_regression_of_the_articles_of_biochemists(counts, reference):
    table = pd.read_csv(reference / "data" / "biochemists.csv")
    features, y = table[["female", "kid5", "phd"]].to_numpy(), table["art"].to_numpy()

    def loglik(at):
        return np.log(probabilities(at[0] + features @ at[1:-1], at[-1])[np.arange(len(y)), y]).sum()

    assert_is_the_optimum(counts.fit(features, y, cov="observed"), loglik)


@pytest.mark.slow
def test_a_power_law_with_a_cutoff_on_a_window_of_rainfall(reference):
    y = pd.read_csv(reference / "more" / "data" / "rain.csv").iloc[:, -1].to_numpy()
    y = y[(y > 5) & (y < 80)]
    spec = normalized("y^(-a)/(1 + (y/c)^4)", [5, 80], "c", c="positive", a="real")
    nodes, weights = window_rule(5, 80)

    def loglik(at):
        heights, at_nodes = (t ** -at[1] / (1 + (t / np.exp(at[0])) ** 4) for t in (y, nodes))
        return np.log(heights / (weights @ at_nodes)).sum()

    assert_is_the_optimum(derive.build(spec).fit(None, y, cov="observed"), loglik)


@pytest.mark.slow
def test_a_peak_on_a_background_in_physical_units():
    rng = np.random.default_rng(2)
    background = 100 + rng.exponential(15, 3000)
    y = np.r_[rng.normal(145, 1.5, 150), background[background < 160]]
    nodes, weights = window_rule(100, 160)

    def loglik(at):
        m, s, tau, f = at
        heights, at_nodes = (
            f * np.exp(-(((t - m) / s) ** 2) / 2) / s / np.sqrt(2 * np.pi)
            + (1 - f) * np.exp(-((t / tau) ** 3) - t / 50)
            for t in (y, nodes)
        )
        return np.log(heights / (weights @ at_nodes)).sum()

    fit = derive.build(PEAK).fit(None, y, cov="observed")
    assert fit.intercept == pytest.approx(145, abs=0.5)
    assert_is_the_optimum(fit, loglik)


@pytest.mark.slow
def test_a_small_peak_far_down_a_falling_spectrum_is_found():
    density = "f*phi((y - m)/s)/s + (1 - f)*(y/1000)^(-a - b*log(y/1000))/1000"
    spec = normalized(density, [1000, 5000], "m", m="real", s="positive", a="real", b="real", f="unit")
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(2500, 60, 300), 1000 * (1 + rng.pareto(3, 5000))]
    fit = derive.build(spec).fit(None, y[y < 5000])
    np.testing.assert_allclose([fit.intercept, fit.params["s"]], [2500, 60], atol=15)


def test_censored_and_truncated_counts(counts):
    features, y = X[Y > 0][:80], Y[Y > 0][:80]

    def loglik(at):
        table = probabilities(at[0] + at[1] * features[:, 0], at[2])
        own = np.where(y < 6, table[np.arange(len(y)), y], table[:, 7:].sum(axis=1))
        return np.log(own / (1 - table[:, 0])).sum()

    fit = counts.fit(features, np.minimum(y, 6), event=y < 6, truncated=(0, None), cov="observed")
    assert_is_the_optimum(fit, loglik)


def test_the_distribution_and_a_saved_fit(counts):
    fit = counts.from_json(counts.fit(X, Y).to_json())
    table = probabilities(fit.intercept + X @ fit.coef, fit.params["nu"])
    law = counts.distribution(fit, X)
    np.testing.assert_allclose(law.mean(), table @ COUNTS, rtol=1e-9)
    np.testing.assert_allclose(law.cdf(3), table[:, :4].sum(axis=1), rtol=1e-9)
    np.testing.assert_array_equal(law.ppf(0.9), np.argmax(table.cumsum(axis=1) >= 0.9, axis=1))


@pytest.mark.parametrize("rows", [0, 3, 3000])
def test_the_functions_of_a_row_are_poissons_at_a_power_of_one(counts, rows):
    eta, y = np.linspace(-3, 5, rows), np.arange(rows) % 7
    np.testing.assert_allclose(counts.loss(y, eta, nu=1), -stats.poisson.logpmf(y, np.exp(eta)), rtol=1e-9)
    np.testing.assert_allclose(counts.loss_gradient(y, eta, nu=1), np.exp(eta) - y, atol=1e-8)
    np.testing.assert_allclose(counts.loss_hessian(y, eta, nu=1), np.exp(eta), rtol=1e-9)


def test_one_integral_serves_all_the_rows_of_noise():
    y = np.array([-3.0, 0.2, 5.0])
    expected = np.cosh((y - X[:3, 0]) / 2) + np.log(4 * special.k0(1))
    np.testing.assert_allclose(derive.build(HYPERBOLIC).loss(y, X[:3, 0], s=2), expected, rtol=1e-11)


@pytest.mark.slow
def test_a_kink_costs_no_integral_for_each_row(monkeypatch):
    module = derive.build(normalized("exp(-abs(y - m)/s)/(1 + y^2)", "real", "m", m="real", s="positive"))
    y = np.random.default_rng(0).laplace(0.5, 1, 200)
    integrals = []
    integrate = normalizer.numeric_interval_loss

    def counted(kernels, order, low, high):
        integrals.append(len(low))
        return integrate(kernels, order, low, high)

    monkeypatch.setattr(normalizer, "numeric_interval_loss", counted)
    fit = module.fit(None, y, start={"intercept": 1.0, "s": 2.0})

    def formula(y, m, s):
        return np.exp(-abs(y - m) / s) / (1 + y**2)

    def loglik(m, s):
        mass = sum(quad(formula, *ends, args=(m, s))[0] for ends in ((-np.inf, m), (m, np.inf)))
        return np.log(formula(y, m, s) / mass).sum()

    m, s = fit.estimates.values()
    assert fit.loglik == pytest.approx(loglik(m, s))
    assert all(loglik(m + a, s + b) < fit.loglik for a, b in 1e-3 * np.r_[np.eye(2), -np.eye(2)])
    assert sum(integrals) < 2 * len(y)


def test_a_fit_stays_where_the_mass_is_finite():
    module = derive.build(PARETO)
    y = stats.pareto.rvs(0.3, scale=5, size=200, random_state=0)
    assert np.exp(module.fit(None, y).intercept) == pytest.approx(1 + 1 / np.log(y / 5).mean(), rel=1e-8)
    assert module.loss(6.0, np.log(0.9)) == np.inf


def test_two_outcomes_are_added_up():
    module = derive.build(normalized("odds^y", "binary", "odds", odds="positive"))
    np.testing.assert_allclose(module.loss([0, 1], [0.3, 0.3]), -np.log(special.expit([-0.3, 0.3])))


@pytest.mark.parametrize("style", ["textbook", "compact", "torch", "jax"])
def test_a_style_with_no_quadrature_refuses_by_name(style):
    with pytest.raises(derive.SpecError, match="normalize.*only the standalone and linked styles"):
        derive.build(PARETO, style=style)


def test_a_support_that_moves_needs_a_closed_mass():
    with pytest.raises(derive.SpecError, match="a support that moves"):
        derive.build(normalized("exp(-y^3 - k*y^2) if y > k else 0", "positive", "k", k="positive"))


def test_a_wrong_sum_names_the_remedy():
    with pytest.raises(derive.SpecError, match="normalize = true"):
        derive.build({**CONWAY_MAXWELL, "normalize": False})


@pytest.mark.slow
def test_a_standalone_file_and_a_notebook_run(counts):
    alone = derive.build(CONWAY_MAXWELL, style="standalone")
    assert alone.fit(X, Y).estimates == pytest.approx(counts.fit(X, Y).estimates)
    pytest.importorskip("matplotlib").use("Agg")
    cells = json.loads(derive.explain(CONWAY_MAXWELL).notebook())["cells"]
    names = {"__name__": "notebook"}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        exec("".join(cell["source"]), names)
    assert names["loss"](2, 0.0, nu=1) == pytest.approx(-stats.poisson.logpmf(2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("spec", [CONWAY_MAXWELL, PARETO, HYPERBOLIC])
def test_the_slope_of_log_z_is_derived_and_checked(spec):
    report = derive.check(spec)
    assert report.ok, str(report)
    assert "normalizer-slope" in str(report)
    assert "得分函数" in derive.explain(spec, lang="zh").text()
