"""An estimate keeps every row inside the model's domain, and a row that the model cannot have is named."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.emit.code.bundle import standalone
from derive.generated import logistic, poisson, weibull
from derive.pipeline import compile_spec
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from derive.runtime.fitting.fit import fit_model
from derive.runtime.fitting.solvers import NEWTON
from derive.runtime.jets import Jet
from derive.runtime.problem.constraints import Constraint
from derive.runtime.solvers.constrained.method import prepare_constrained
from tests.runtime.fits import estimates, model

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")
UNLINKED = {"domain": "positive", "link": "identity"}
BERNOULLI = {"density": "p^y*(1-p)^(1-y)", "support": "binary"}
SPECS = {
    "risk_ratio": {**BERNOULLI, "parameters": {"p": {"domain": "unit", "link": "log"}}},
    "risk_difference": {**BERNOULLI, "parameters": {"p": {"domain": "unit", "link": "identity"}}},
    "additive": {"density": "mu^y*exp(-mu)/factorial(y)", "support": "count", "parameters": {"mu": UNLINKED}},
    "normal": {"noise": "phi(e/s)/s", "parameters": {"mu": UNLINKED, "s": UNLINKED}},
    "absolute": {"loss": "abs(e)", "parameters": {"mu": UNLINKED}},
    "ten_trials": {
        "density": "binomial(10,y)*p^y*(1-p)^(10-y)",
        "support": "count",
        "parameters": {"p": "unit"},
    },
    "relative": {"loss": "abs(e)/y"},
}
x, counts = np.arange(8.0), np.array([0, 0, 0, 1, 2, 4, 6, 9])


@cache
def built(name):
    return compile_spec(SPECS[name]).module


def on_edge(name, edge, X, y, **options):
    with pytest.warns(FitWarning, match=f"edge of the model's domain: {edge}") as caught:
        fit = built(name).fit(X, y, **options)
    assert len(caught) == 1 and fit.converged and np.isfinite(fit.objective)
    assert fit.cov is None and "edge" in fit.cov_note
    return fit


def test_a_probability_stops_at_one():
    X, y = [0] * 4 + [1] * 4 + [2] * 4, [1, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1]
    fit = on_edge("risk_ratio", r"p = 1 in row 8 \(y = 1\) and 3 more", X, y)
    assert estimates(fit) == pytest.approx([-1.00448, 0.50224], abs=5e-6)
    assert fit.loglik == pytest.approx(stats.bernoulli.logpmf(y, fit.predict(X)).sum())
    fit = on_edge(
        "risk_difference", "p = 1 in row 8", [0, 0, 0, 0, 1, 1, 1, 1, 2], [1, 0, 0, 0, 1, 1, 1, 0, 1]
    )
    assert estimates(fit) == pytest.approx([0.29654, 0.35173], abs=5e-6)


@pytest.mark.parametrize(("origin", "factor"), [(0, 1), (2000, 1e6)])
def test_a_rate_stops_at_zero(origin, factor):
    fit = on_edge("additive", "mu = 0 in row 0", x + origin, factor * counts)
    assert fit.predict(x + origin) / factor == pytest.approx(x * 22 / 28, abs=1e-9)


@pytest.mark.filterwarnings("error")
def test_a_density_is_checked_only_inside_its_domain():
    assert derive.build(SPECS["risk_ratio"]).MODEL.predicts.link == "log"


def test_an_edge_under_a_penalty():
    fit = on_edge("additive", "mu = 0", x, counts, l1=0.1)
    assert estimates(fit) == pytest.approx([0, 22 / (28 + 8 * 0.1)], abs=1e-10)
    fit = on_edge("normal", "mu = 0", x, counts, l2=1.0)  # least squares penalizes J
    assert estimates(fit) == pytest.approx([0, x @ counts / (x @ x + 8)], abs=1e-10)


@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_least_squares_and_kinks_stop_at_the_edge(unit):
    fit, slope = on_edge("normal", "mu = 0", x, unit * counts), x @ counts / (x @ x)
    assert estimates(fit) / unit == pytest.approx([0, slope], abs=1e-10)
    assert fit.params["s"] / unit == pytest.approx(np.sqrt(np.mean((counts - slope * x) ** 2)))
    assert estimates(on_edge("absolute", "mu = 0", x, unit * counts)) / unit == pytest.approx(
        [0, 0.8], abs=1e-8
    )


def test_several_rows_on_two_edges_agree_with_scipy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    A, y = np.c_[np.ones(200), X], rng.random(200) < stats.norm.cdf(2 * X[:, 0])
    fit = on_edge("risk_difference", "p = 0 .* p = 1", X, y)
    best = optimize.minimize(
        lambda b: -np.log(np.maximum(np.where(y, A @ b, 1 - A @ b), 1e-300)).mean(),
        [0.5, 0, 0, 0],
        constraints=optimize.LinearConstraint(A, 0, 1),
        tol=1e-14,
    )
    assert estimates(fit) == pytest.approx(best.x, abs=1e-6)


def test_an_optimum_inside_is_an_ordinary_one():
    fit = built("additive").fit([0, 0, 1, 1], [1, 3, 4, 8])
    assert estimates(fit) == pytest.approx([2, 4]) and fit.coef_se == pytest.approx([2.0])
    with pytest.warns(ConvergenceWarning, match="separation"):
        built("risk_ratio").fit(x, 0 * x)


def test_predictions_outside_the_domain_warn():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=200)
    fit = built("normal").fit(z, 5 + 3 * z + (0.2 + z) * rng.normal(size=200), regress={"s": z})
    for result in (fit, built("normal").from_json(fit.to_json())):
        for predictor in (result, result.predictors["s"]):
            with pytest.warns(FitWarning, match="1 of 2 predictions lie outside.*row 1") as caught:
                predictor.predict([0.5, -10])
            assert caught[0].filename == __file__


def test_a_constraint_may_be_nonlinear_and_read_the_data():
    def slack(order, block, values):  # every residual is below 1
        error = block.y - values[0]
        return Jet(1 - error**2, [2 * error], [-2.0])

    held = partial(prepare_constrained, NEWTON.prepare, source=lambda problem: [Constraint(slack, "|e| = 1")])
    with pytest.warns(FitWarning, match=r"\|e\| = 1 in row 3"):
        fit = fit_model(
            model("log_cosh").MODEL, [replace(NEWTON, prepare=held)], np.empty((4, 0)), [0, 0, 0, 1.8]
        )
    assert fit.converged and fit.intercept == pytest.approx(0.8, abs=1e-12)


def test_only_a_model_that_can_leave_its_domain_carries_the_barrier():
    assert "BarrierMethod" not in standalone(Path(logistic.__file__).read_text(encoding="utf-8"))


def test_a_row_that_no_estimate_can_bring_inside_is_named():
    with pytest.raises(ValueError, match="mu = 0: row 0"):
        built("additive").fit(x, counts, fit_intercept=False)


def test_a_row_of_probability_zero_is_named():
    with pytest.raises(ValueError, match=r"probability is zero.* row 2 \(y = 12\)"):
        built("ten_trials").fit(x[:6], [1, 3, 12, 4, 6, 5], sample_weight=[0, 1, 1, 1, 1, 1])
    assert built("ten_trials").fit(x[:6], [1, 3, 12, 4, 6, 5], sample_weight=[1, 1, 0, 1, 1, 1]).converged


def test_a_row_where_the_loss_is_undefined_is_named():
    with pytest.raises(ValueError, match=r"undefined in row 3 \(y = 0\)\."):
        built("relative").fit(x[:6], [1, 2, 3, 0, 5, 7])


def test_a_row_of_weight_zero_may_have_no_exposure():
    offset, weight = np.r_[-np.inf, np.log(x[1:])], np.sign(x)
    fit = poisson.fit(x, counts, offset=offset, sample_weight=weight)
    assert estimates(fit) == pytest.approx(estimates(poisson.fit(x[1:], counts[1:], offset=offset[1:])))
    with pytest.raises(ValueError, match="offset must be finite.*row 0"):
        poisson.fit(x, np.add(counts, 1), offset=offset, sample_weight=1 + x)


def test_a_row_censored_at_time_zero_adds_nothing():
    time, censored = np.array([0, 2, 1, 5, 3, 9, 4, 8]), np.array(["right", *["exact"] * 6, "right"])
    fit, rest = weibull.fit(x, time, censored=censored), weibull.fit(x[1:], time[1:], censored=censored[1:])
    assert estimates(fit) == pytest.approx(estimates(rest)) and fit.loglik == pytest.approx(rest.loglik)
    with pytest.raises(ValueError, match="support.*row 0"):
        weibull.fit(x, time, censored=["left", *censored[1:]])
