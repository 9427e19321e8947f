"""A prior or a penalty acts on several outputs, on a curve under a kinked loss, and on a curve of classes."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive

NORMAL = "exp(-e^2/2)/sqrt(2*pi)"
ON_OUTPUTS = {
    "prior": ({"prior": "exp(-8*w^2)"}, lambda W, m: 8 * (W**2).sum() / m),
    "penalty": ({"penalty": "w^2/5"}, lambda W, m: (W**2).sum() / 5),
}


def simplex_minimum(objective, start):
    options = {"xatol": 1e-10, "fatol": 1e-14, "maxfev": 9000, "maxiter": 9000}
    return optimize.minimize(objective, start, method="Nelder-Mead", options=options).fun


@pytest.mark.parametrize("key", ["prior", "penalty"])
@pytest.mark.slow
def test_each_output_is_shrunk(key):
    keys, penalty = ON_OUTPUTS[key]
    spec = {"family": "gaussian", "predicts": ["mu", "sigma"], **keys}
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=60)

    def objective(theta):
        W, b = theta[:4].reshape(2, 2), theta[4:]
        mu, log_sigma = (X @ W + b).T
        return -stats.norm.logpdf(y, mu, np.exp(log_sigma)).mean() + penalty(W, len(y))

    best = optimize.minimize(objective, np.zeros(6), tol=1e-10)
    module = derive.build(spec)
    fit = module.fit(X, y)
    np.testing.assert_allclose(np.r_[fit.coef.ravel(), fit.intercept], best.x, atol=1e-5)
    for each in (module, derive.build(spec, style="textbook")):
        rise = each.cost_function(X, y, fit.coef, fit.intercept) - each.cost_function(
            X, y, 0 * fit.coef, [0, 0]
        )
        assert rise == pytest.approx(best.fun - objective(np.zeros(6)))
        assert np.abs(each.gradient(X, y, fit.coef, fit.intercept)[0]).max() < 1e-8
    assert derive.check(spec).ok


@pytest.mark.parametrize(
    ("l1", "l2", "factors"),
    [(0, 0.01, [0.1, 5, 1, 0]), (0.3, 0, [0, 0, 0.1, 5]), (0.03, 0.01, [0.1, 1, 0, 5])],
)
def test_a_curve_under_a_kinked_loss_takes_a_penalty(l1, l2, factors, median_decay):
    t = np.linspace(0, 10, 60)
    y = 30 * np.exp(-t / 2) + 5 + np.random.default_rng(0).laplace(size=60)

    def objective(w):
        errors = y - (w[0] * np.exp(-w[1] * t) + w[2] + w[3] * t)
        return np.abs(errors).mean() / 2 + np.dot(factors, l1 * np.abs(w) + l2 * w**2 / 2)

    fit = median_decay.fit(t, y, l1=l1, l2=l2, penalty_factor=dict(zip("Akcd", factors, strict=True)))
    found = np.array([fit.params[name] for name in "Akcd"])
    assert fit.converged and fit.objective == pytest.approx(objective(found), rel=1e-12)
    assert fit.objective <= simplex_minimum(objective, 1.01 * found) + 1e-12
    assert (found[3] == 0) == (l1 == 0.3)


@pytest.fixture(scope="module")
def median_decay():
    spec = {"curve": "A*exp(-k*t) + c + d*t", "data": ["t"], "family": "quantile"}
    return derive.build(spec | {"parameters": {"k": "positive"}})


@pytest.mark.slow
def test_a_curve_of_ordered_classes_takes_a_prior():
    spec = {"curve": "a*log(x) + c*x", "data": ["x"], "support": "ordered", "noise": NORMAL}
    spec |= {"prior": "exp(-20*w^2)"}
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 5, 150)
    y = np.digitize(np.log(x) + 0.3 * x + rng.normal(size=150), [0.5, 2])

    def objective(theta):
        ends = np.r_[-np.inf, theta[2:], np.inf]
        mean = theta[0] * np.log(x) + theta[1] * x
        chances = special.ndtr(ends[y + 1] - mean) - special.ndtr(ends[y] - mean)
        return -np.log(chances).sum() + 20 * theta[1] ** 2

    fit = derive.build(spec).fit(x, y, penalty_factor={"c": 1})
    best = optimize.minimize(objective, [1, 0, 0.5, 2], method="Nelder-Mead", tol=1e-10).x
    np.testing.assert_allclose(list(fit.estimates.values()), best, atol=1e-5)
    assert derive.check(spec).ok
