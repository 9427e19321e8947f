"""Curves with no start: in any units, under any family, and honest where there is no answer."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

from derive.generated import dose_response, exponential_decay, gaussian, michaelis_menten
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from tests.runtime.curves.built import NOISE, SATURATION, X, Y, curve


def saturation(x, V, K):
    return V * x / (K + x)


def polished(objective, start):
    return optimize.minimize(objective, start, method="Nelder-Mead", options={"xatol": 1e-11, "fatol": 1e-15})


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e12), (3600.0, 1e-15)])
def test_units_do_not_matter(x_unit, y_unit):
    module = curve("A*exp(-(x - mu)^2/(2*sigma^2)) + c")
    y = 3 * np.exp(-((X - 6) ** 2) / 0.5) + 1 + 0.05 * NOISE
    plain, scaled = module.fit(X, y), module.fit(X * x_unit, y * y_unit)
    assert plain.names == ["A", "mu", "sigma", "c", "noise_sigma"]
    assert plain.params["sigma"] == pytest.approx(0.5, rel=0.05)
    units = np.array([y_unit, x_unit, x_unit, y_unit, y_unit])
    np.testing.assert_allclose([*scaled.estimates.values()] / units, [*plain.estimates.values()], 1e-8)
    np.testing.assert_allclose(scaled.cov / units / units[:, None], plain.cov, 1e-6, 1e-12)


@pytest.mark.parametrize(
    ("formula", "x", "truth"),
    [
        ("L/(1 + exp(b - k*x))", np.arange(1950.0, 2021), {"L": 7e9, "b": 199, "k": 0.1}),
        ("A*sin(2*pi*x/T + p)", np.arange(200.0), {"A": 2, "T": 7.3, "p": -2}),
        ("V*x^h/(K^h + x^h)", np.r_[0, np.geomspace(1e-9, 1e-5, 20)], {"V": 100, "h": 0.7, "K": 2e-7}),
        ("a + b*max(0, x - k)", X, {"a": 1, "b": -3, "k": 6.1}),
    ],
)
def test_exact_data_give_back_their_coefficients(formula, x, truth):
    module = curve(formula)
    fit = module.fit(x, module.prediction(x, truth))
    assert fit.converged and {name: fit.params[name] for name in truth} == pytest.approx(truth, rel=1e-8)


def test_many_rows_agree_with_scipy():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 40_000)
    y = saturation(x, 5, 2) + random.standard_normal(len(x))
    expected, cov = optimize.curve_fit(saturation, x, y, [5, 2], xtol=1e-14, ftol=1e-14)
    fit = michaelis_menten.fit(x, y)
    np.testing.assert_allclose([fit.params["Vmax"], fit.params["K"]], expected, 1e-7)
    np.testing.assert_allclose(fit.cov[:2, :2], cov, 1e-5)


def test_a_full_start_keeps_its_own_optimum_and_a_hint_chooses_the_labels():
    peaks = 3 * np.exp(-((X - 2) ** 2)) + np.exp(-((X - 8) ** 2)) + 0.01 * NOISE
    module = curve("A*exp(-(x - m)^2)")
    assert module.fit(X, peaks).params["m"] == pytest.approx(2, abs=0.01)
    assert module.fit(X, peaks, {"A": 1, "m": 7.5}).params["m"] == pytest.approx(8, abs=0.02)
    module = curve("A*exp(-(x - m)^2) + B*exp(-(x - n)^2)")
    assert module.fit(X, peaks).params["m"] == pytest.approx(2, abs=0.01)
    assert module.fit(X, peaks, {"m": 7}).params["m"] == pytest.approx(8, abs=0.02)


@pytest.mark.parametrize("tau", [0.5, 0.6])
def test_a_quantile_curve_is_exact(tau):
    y = Y + np.where(np.arange(len(X)) == 10, 50, 0)
    fit = curve(SATURATION, "quantile").fit(X, y, fixed={"tau": tau})

    def check_loss(W):
        e = y - saturation(X, *W)
        return np.maximum(tau * e, (tau - 1) * e).mean()

    expected = polished(check_loss, [5, 2])
    assert fit.converged and fit.objective <= expected.fun + 1e-14
    np.testing.assert_allclose([*fit.estimates.values()], expected.x, 1e-6)
    assert np.count_nonzero(np.abs(y - fit.predict(X)) < 1e-11) == 2  # one for each coefficient


def test_counts_may_have_a_mean_of_zero_but_no_count_there():
    module, counts = curve(SATURATION, "poisson"), np.random.default_rng(0).poisson(saturation(X, 20, 2))
    expected = polished(lambda W: -stats.poisson.logpmf(counts, saturation(X, *W)).sum(), [20, 2])
    fit = module.fit(X, counts)
    assert [*fit.estimates.values(), fit.loglik] == pytest.approx([*expected.x, -expected.fun], rel=1e-6)
    with pytest.raises(ValueError, match=r"impossible in row 0 \(x = 0\)"):
        module.fit(X, counts + 1)


def test_censored_rows():
    is_over = Y > 3.8

    def loss(W):
        z = (np.minimum(Y, 3.8) - saturation(X, *W[:2])) / W[2]
        return -np.where(is_over, stats.norm.logsf(z), stats.norm.logpdf(z) - np.log(W[2])).sum()

    fit = michaelis_menten.fit(X, np.minimum(Y, 3.8), censored=np.where(is_over, "right", "exact"))
    np.testing.assert_allclose([*fit.estimates.values()], polished(loss, [5, 2, 0.1]).x, 1e-6)


def test_fixed_and_regress_work_on_coefficients():
    held = michaelis_menten.fit(X, Y, fixed={"K": 2})
    line = gaussian.fit(X / (2 + X), Y, fit_intercept=False)
    np.testing.assert_allclose([*held.estimates.values()], [*line.estimates.values()])
    np.testing.assert_allclose(held.cov, line.cov, atol=1e-14)

    group = np.arange(len(X)) % 2
    y = saturation(X, 5, 2 * np.exp(group)) + 0.05 * NOISE
    expected, cov = optimize.curve_fit(
        lambda x, V, a, b: saturation(x, V, np.exp(a + b * group)), X, y, [5, 1, 1]
    )
    fit = michaelis_menten.fit(X, y, regress={"K": group})
    assert fit.names == ["Vmax", "K.intercept", "K.x0", "sigma"]
    np.testing.assert_allclose([*fit.estimates.values()][:3], expected, 1e-6)
    np.testing.assert_allclose(fit.cov[:3, :3], cov, 1e-4)
    with pytest.raises(ValueError, match="'K' was regressed"):
        fit.predict(X)


def test_the_sandwich_is_that_of_the_tangent():
    fit = michaelis_menten.fit(X, Y, cov="HC1")
    V, K = fit.params["Vmax"], fit.params["K"]
    G, e = np.c_[X / (K + X), -V * X / (K + X) ** 2], Y - saturation(X, V, K)
    bread = np.linalg.inv(G.T @ G)
    np.testing.assert_allclose(fit.cov[:2, :2], bread @ (G.T * e**2) @ G @ bread * 50 / 48, 1e-7)


def test_a_dose_of_zero():
    dose = np.r_[0, 0, np.geomspace(1e-9, 1e-5, 12)]
    y = 100 - 90 * dose**0.8 / (dose**0.8 + 1e-7**0.8) + NOISE[:14]
    fit = dose_response.fit(dose, y)
    assert fit.predict([0.0]) == pytest.approx(fit.params["E0"])
    assert fit.params["EC50"] == pytest.approx(1e-7, rel=0.2) and np.isfinite(fit.cov).all()


@pytest.mark.parametrize(
    ("module", "x", "y", "message"),
    [
        (lambda: curve("a*b*x"), X, X + NOISE, "a and b can change with no effect"),
        (lambda: michaelis_menten, X, X + 0.02 * X**2, "K runs to its limit, infinity"),
        (lambda: michaelis_menten, X[1:], 3 + 1 / X[1:], "K runs to its limit, 0"),
        (lambda: exponential_decay, X, np.r_[5, 0.9, np.ones(48)], "k runs to its limit, infinity"),
    ],
)
def test_a_coefficient_that_has_no_estimate_is_named(module, x, y, message):
    with pytest.warns(ConvergenceWarning, match=message):
        fit = module().fit(x, y)
    assert not fit.converged and fit.cov is None


def test_a_pole_among_the_data_is_named():
    with pytest.warns(FitWarning, match="pole among the data, at x = 4.5"):
        curve(SATURATION).fit(X, saturation(X, 1, -4.5) + 0.001 * NOISE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X - 1}, r"undefined in row 0 \(x = -1\), whatever"),
        ({"start": {"V": 1, "h": 0.5, "K": -1}}, "undefined in row 0 .* at the start"),
        ({"start": {"k": 1}}, "start names 'k'"),
        ({"l2": 0.1}, "say which are penalized"),
        ({"X": {"t": X}}, "needs a column 'x', but X has t"),
        ({"X": X[:2], "y": Y[:2]}, "3 coefficients to estimate, but only 2 rows"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        curve("V*x^h/(K^h + x^h)").fit(**{"X": X, "y": Y, **arguments})


def test_a_fit_is_saved_and_pickled():
    module = curve(SATURATION)
    fit = module.fit(X, Y)
    for copy in (module.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary() and (copy.predict(X) == fit.predict(X)).all()
    for other in (gaussian, michaelis_menten):
        with pytest.raises(ValueError, match="this is a fit of"):
            other.from_json(fit.to_json())


def test_a_descent_along_a_plateau_ends_soon_and_names_what_runs_away():
    dose = np.logspace(-2, 2, 8).repeat(3)
    y = np.repeat([1, 1, 1, 0.8, 5, 9.2, 9, 9], 3) + np.tile([-0.3, 0, 0.3], 8)  # one dose is on the slope
    with pytest.warns(ConvergenceWarning, match="converge: hill runs to its limit, infinity"):
        fit = dose_response.fit(dose, y, {"E0": 1, "Emax": 9, "EC50": 1.5, "hill": 1})
    step = np.repeat([y[:12].mean(), 5, y[15:].mean()], [12, 3, 9])
    assert fit.n_iter < 50
    assert fit.params["sigma"] == pytest.approx(np.std(y - step), rel=1e-4)


def test_sigma_is_that_of_the_residuals_where_a_corner_lies_on_a_row():
    x = np.arange(12.0)
    y = np.maximum(0, x - 5) - (x == 5) + 0.01 * NOISE[:12]
    fit = curve("a + b*max(0, x - k)").fit(x, y)
    assert fit.params["k"] == pytest.approx(5)
    assert fit.params["sigma"] == pytest.approx(np.sqrt(np.mean((y - fit.predict(x)) ** 2)), rel=1e-9)


def test_a_descent_that_leaves_a_plateau_is_no_runaway():
    dose = np.logspace(-2, 2, 6).repeat(3)
    y = [1.69, 2.06, 1.65, 0.78, 0.82, 1.62, 1.22, 2.32, 0.9]
    y += [6.36, 7.45, 7.07, 11.14, 9.67, 8.51, 10.02, 9.36, 9.58]
    expected = optimize.least_squares(
        lambda W: W[0] + (W[1] - W[0]) / (1 + (W[2] / dose) ** W[3]) - y, [1, 10, 2, 3], ftol=1e-15
    )
    fit = dose_response.fit(dose, y, {"E0": 1.45, "Emax": 9.71, "EC50": 2.3, "hill": 8})
    assert fit.converged
    assert fit.params["hill"] == pytest.approx(expected.x[3], rel=1e-2)
